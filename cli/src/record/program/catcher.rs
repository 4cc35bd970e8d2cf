//! Having the loader put `cli/catcher/`, and nothing else, into a command that is recorded from outside.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::preload::{self, CATCHER};
use crate::record::cache;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/catcher"));

/// What glibc's loader puts for `$PLATFORM`. musl's puts nothing, finds no file, and says nothing.
const NATIVE: &[&str] =
    if cfg!(target_arch = "x86_64") { &["x86_64", "haswell", "xeon_phi"] } else { &["aarch64"] };
const NARROW: &[&str] = if cfg!(target_arch = "x86_64") { &["i586", "i686"] } else { &[] };

/// Without a folder for it, a QEMU is still caught by its name, or else reported as missed.
pub fn prepare(command: &mut Command, temporary: &Path) {
    let file = |platform: &str, content: &[u8]| (Path::new(platform).join(CATCHER), content.into());
    let native = NATIVE.iter().map(|platform| file(platform, LIBRARY));
    let files: Vec<(PathBuf, Vec<u8>)> =
        native.chain(NARROW.iter().map(|platform| file(platform, &empty_i386_library()))).collect();
    if let Ok(folder) = cache::install_for_all(&files, temporary) {
        preload::add(
            command,
            &folder.join("$PLATFORM").join(CATCHER),
            &[preload::ADDRESS_SANITIZER],
        );
    }
}

/// For the loader of a 32-bit child, which would complain of any other.
fn empty_i386_library() -> Vec<u8> {
    const DYNAMIC: u32 = 52 + 3 * 32;
    const SYMBOLS: u32 = DYNAMIC + 3 * 8;
    const END: u32 = SYMBOLS + 16;
    #[rustfmt::skip]
    let words: &[&[u32]] = &[
        // The header of a shared object with three segments.
        &[0x464c_457f, 0x0001_0101, 0, 0, 0x0003_0003, 1, 0, 52, 0, 0, 0x0020_0034, 3, 0],
        // All of it is loaded, it has a dynamic section, and it needs no executable stack.
        &[1, 0, 0, 0, END, END, 6, 4096],
        &[2, DYNAMIC, DYNAMIC, DYNAMIC, 24, 24, 6, 4],
        &[0x6474_e551, 0, 0, 0, 0, 0, 6, 16],
        // Its tables of strings and of symbols, each with only its null entry.
        &[5, SYMBOLS, 6, SYMBOLS, 0, 0],
        &[0; 4],
    ];
    words.concat().into_iter().flat_map(u32::to_le_bytes).collect()
}
