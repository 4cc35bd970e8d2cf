//! Where the shared library is: unpacked from this command, or installed beside it.

use std::env::{self, consts};
use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Empty if this command was built without it.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library"));

const IS_MACOS: bool = cfg!(target_os = "macos");
pub const NAME: &str = if IS_MACOS { "libtickprof.dylib" } else { "libtickprof.so" };
/// What the loader splits its list of libraries at. It has no quoting.
pub const SEPARATORS: &[u8] = if IS_MACOS { b":" } else { b": " };

/// `temporary` is a private folder, for want of a lasting one.
pub fn find(temporary: &Path) -> Result<PathBuf> {
    if let Some(named) = env::var_os("TICKPROF_LIBRARY").filter(|path| !path.is_empty()) {
        let copy = fs::read(&named).with_context(|| {
            format!("cannot read {}, which TICKPROF_LIBRARY names", named.display())
        })?;
        ensure!(
            crate::input::magic::is_binary(&copy),
            "TICKPROF_LIBRARY names {}, which is no library: name {NAME}",
            named.display()
        );
        return unpack(&copy, temporary);
    }
    if !EMBEDDED.is_empty() {
        return unpack(EMBEDDED, temporary);
    }
    let command = env::current_exe()?;
    let installed = fs::read(command.with_file_name("../lib").join(NAME)).ok();
    let installed = installed.with_context(|| {
        format!(
            "this command was built without {NAME}, which records programs. In a checkout of \
             tickprof, `cargo xtask install` installs a command that has it; or build it there with \
             `cargo xtask capi`, and set TICKPROF_LIBRARY to its path. It exists for {} on x86_64 \
             and aarch64",
            if consts::OS == "macos" { "macOS" } else { "Linux with glibc" }
        )
    })?;
    unpack(&installed, temporary)
}

/// The cache comes first: a process that outlives the recording passes the path on to its own
/// children, and the loader complains in each if the file is gone.
fn unpack(library: &[u8], temporary: &Path) -> Result<PathBuf> {
    let version = format!("tickprof/{:08x}", crc32fast::hash(library));
    let cached = cache().and_then(|cache| write_privately(library, &cache.join(version)).ok());
    cached.map_or_else(|| write_privately(library, temporary), Ok).with_context(|| {
        format!("cannot unpack {NAME}; set XDG_CACHE_HOME or TMPDIR to a folder of your own")
    })
}

fn cache() -> Option<PathBuf> {
    let in_home =
        || Some(env::home_dir()?.join(if IS_MACOS { "Library/Caches" } else { ".cache" }));
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    named.into_iter().chain(in_home()).find(|cache| cache.is_absolute())
}

fn write_privately(library: &[u8], folder: &Path) -> Result<PathBuf> {
    // Before making anything, or `sudo` would leave folders of root's in the user's home.
    let existing = folder.ancestors().find(|folder| folder.exists());
    check_private(&existing.unwrap_or(folder).canonicalize()?)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let folder = folder.canonicalize()?;
    check_private(&folder)?;
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| SEPARATORS.contains(byte)),
        "the loader cannot take the space or colon in {}",
        folder.display()
    );
    let path = folder.join(NAME);
    let is_ours = |file: fs::Metadata| file.is_file() && is_trusted(&file);
    if !fs::symlink_metadata(&path).is_ok_and(is_ours) || fs::read(&path)? != library {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(library)?;
        draft.persist(&path)?;
    }
    // SAFETY: the mapping is never read.
    unsafe { memmap2::MmapOptions::new().map_exec(&fs::File::open(&path)?) }
        .with_context(|| format!("no code may run from {}", folder.display()))?;
    Ok(path)
}

/// Whoever can replace the library, or a folder above it, can run code as this user.
fn check_private(folder: &Path) -> Result<()> {
    folder.ancestors().try_for_each(|folder| {
        ensure!(is_trusted(&folder.metadata()?), "others can write to {}", folder.display());
        Ok(())
    })
}

fn is_trusted(entry: &fs::Metadata) -> bool {
    const OTHERS_WRITE: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    // SAFETY: it takes nothing, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let keeps_entries = entry.is_dir() && entry.mode() & STICKY != 0;
    [0, user].contains(&entry.uid()) && (entry.mode() & OTHERS_WRITE == 0 || keeps_entries)
}
