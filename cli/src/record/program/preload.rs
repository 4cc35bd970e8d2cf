//! Having the loader put the profiler into the command and into all that it starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::{Switch, executable, library};
use crate::record::Options;
use crate::record::cache::SEPARATORS;

const IS_MACOS: bool = cfg!(target_os = "macos");
const PRELOAD_LIST: &str = if IS_MACOS { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" };
/// The library that only catches QEMU.
pub const CATCHER: &str = "libtickprof-catcher.so";

/// Without this, it ends a program in which another library comes before its own.
pub const ADDRESS_SANITIZER: (&str, &str) = ("ASAN_OPTIONS", "verify_asan_link_order=0");
/// It cannot see the profiler's atomics, and would report races in it.
const THREAD_SANITIZER: (&str, &str) = ("TSAN_OPTIONS", "ignore_noninstrumented_modules=1");

pub const WHY_NO_DUMP: &str = if IS_MACOS {
    "no process left a dump. macOS preloads nothing into a program that is signed with the hardened \
     runtime: record a build without it, or link tickprof in"
} else {
    "no process left a dump: the command ended before its libraries were loaded, or its loader \
     ignores LD_PRELOAD. In that case link tickprof in, or use --outside"
};

/// `program` is the file that `command` runs.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables, reason = "only Linux lends"))]
pub fn prepare(
    command: &mut Command,
    program: &Path,
    switch: &mut Switch,
    options: &Options<'_>,
) -> Result<()> {
    if executable::takes_preloading(program)? {
        let library: PathBuf = library::find(options.folder)?;
        add(command, &library, &[ADDRESS_SANITIZER, THREAD_SANITIZER]);
        #[cfg(target_os = "linux")]
        switch.lend_beside(&library, command);
    }
    Ok(())
}

pub fn add(command: &mut Command, library: &Path, sanitizer_options: &[(&str, &str)]) {
    command.env(PRELOAD_LIST, [others(), vec![library.into()]].concat().join(OsStr::new(":")));
    for (name, option) in sanitizer_options {
        let mut options = OsString::from(format!("{option}:"));
        options.push(env::var_os(name).unwrap_or_default());
        command.env(name, options);
    }
}

/// For a `command` that a recorded process starts.
pub fn leave_out(command: &mut Command) {
    match &others()[..] {
        [] => command.env_remove(PRELOAD_LIST),
        others => command.env(PRELOAD_LIST, others.join(OsStr::new(":"))),
    };
}

/// Whether `program` runs as another user, for whom it would clear our variables.
pub fn changes_user(program: &Path) -> bool {
    program.metadata().is_ok_and(|file| file.mode() & 0o6000 != 0)
}

/// The libraries that the user preloads, but for another copy of ours, which would count twice.
fn others() -> Vec<OsString> {
    let list = env::var_os(PRELOAD_LIST).unwrap_or_default();
    let entries = list.as_bytes().split(|byte| SEPARATORS.contains(byte)).map(OsStr::from_bytes);
    let is_ours = |name: &OsStr| name == library::NAME || name == CATCHER;
    let is_other = |entry: &&OsStr| Path::new(entry).file_name().is_some_and(|it| !is_ours(it));
    entries.filter(is_other).map(OsStr::to_owned).collect()
}
