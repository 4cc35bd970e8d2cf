//! Having the loader put the profiler into the command and into all that it starts.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::{executable, library};
use crate::record::Options;

const IS_MACOS: bool = cfg!(target_os = "macos");
const PRELOAD_LIST: &str = if IS_MACOS { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" };

/// AddressSanitizer ends a program in which another library comes before its own. ThreadSanitizer
/// cannot see the profiler's atomics, and would report races in it.
const SANITIZER_OPTIONS: [(&str, &str); 2] = [
    ("ASAN_OPTIONS", "verify_asan_link_order=0"),
    ("TSAN_OPTIONS", "ignore_noninstrumented_modules=1"),
];

pub const WHY_NO_DUMP: &str = if IS_MACOS {
    "no process left a dump. macOS preloads nothing into a program that is signed with the hardened \
     runtime: record a build without it, or link tickprof in"
} else {
    "no process left a dump: the command ended before its libraries were loaded, or its loader \
     ignores LD_PRELOAD. In that case link tickprof in, or use `perf record`"
};

/// `program` is the file that `command` runs.
pub fn prepare(command: &mut Command, program: &Path, options: &Options<'_>) -> Result<()> {
    if !executable::takes_preloading(program)? {
        return Ok(());
    }
    let library = library::find(options.folder)?;
    command
        .env(PRELOAD_LIST, after_others(&env::var_os(PRELOAD_LIST).unwrap_or_default(), &library));
    for (name, option) in SANITIZER_OPTIONS {
        let mut options = OsString::from(format!("{option}:"));
        options.push(env::var_os(name).unwrap_or_default());
        command.env(name, options);
    }
    Ok(())
}

/// The user's libraries keep their place, but for another copy of ours, which would count twice.
fn after_others(list: &OsStr, library: &Path) -> OsString {
    let entries = list.as_bytes().split(|byte| library::SEPARATORS.contains(byte));
    let mut entries: Vec<&OsStr> = entries.map(OsStr::from_bytes).collect();
    entries.retain(|entry| Path::new(entry).file_name().is_some_and(|name| name != library::NAME));
    entries.push(library.as_os_str());
    entries.join(OsStr::new(":"))
}
