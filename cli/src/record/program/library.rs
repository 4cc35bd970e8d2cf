//! Where the shared library is: unpacked from this command, or installed beside it.

use std::env::{self, consts};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::record::cache;

/// Empty if this command was built without it.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/library"));

const IS_MACOS: bool = cfg!(target_os = "macos");
pub const NAME: &str = if IS_MACOS { "libtickprof.dylib" } else { "libtickprof.so" };

/// `temporary` is a private folder, for want of a lasting one.
pub fn find(temporary: &Path) -> Result<PathBuf> {
    let folder = cache::install(&[(NAME.into(), content()?)], temporary);
    Ok(folder.with_context(|| format!("cannot unpack {NAME}"))?.join(NAME))
}

fn content() -> Result<Vec<u8>> {
    if let Some(named) = env::var_os("TICKPROF_LIBRARY").filter(|path| !path.is_empty()) {
        let copy = fs::read(&named).with_context(|| {
            format!("cannot read {}, which TICKPROF_LIBRARY names", named.display())
        })?;
        ensure!(
            crate::input::magic::is_binary(&copy),
            "TICKPROF_LIBRARY names {}, which is no library: name {NAME}",
            named.display()
        );
        return Ok(copy);
    }
    if !EMBEDDED.is_empty() {
        return Ok(EMBEDDED.into());
    }
    let command = env::current_exe()?;
    fs::read(command.with_file_name("../lib").join(NAME)).ok().with_context(|| {
        format!(
            "this command was built without {NAME}, which records programs. In a checkout of \
             tickprof, `cargo xtask install` installs a command that has it; or build it there with \
             `cargo xtask capi`, and set TICKPROF_LIBRARY to its path. It exists for {} on x86_64 \
             and aarch64",
            if consts::OS == "macos" { "macOS" } else { "Linux with glibc" }
        )
    })
}
