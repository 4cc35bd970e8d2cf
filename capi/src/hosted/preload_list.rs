//! The loader's list of libraries to preload, and this library's entry in it.

use core::ffi::c_void;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use tickprof::hosted::__preload::file_of;

const IS_MACOS: bool = cfg!(target_vendor = "apple");
pub const VARIABLE: &str = if IS_MACOS { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" };

/// Unset in a program that is linked with the library, and starts the profiler when it wants to.
pub static OWN_ENTRY: OnceLock<Vec<u8>> = OnceLock::new();

pub fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b':' || (byte == b' ' && !IS_MACOS))
}

pub fn find_own_entry() -> Option<&'static [u8]> {
    let name = |path: &[u8]| Path::new(OsStr::from_bytes(path)).file_name().map(OsStr::to_owned);
    // SAFETY: the address is this library's.
    let own = name(unsafe { file_of(find_own_entry as *const c_void) }?.to_bytes())?;
    let list = std::env::var_os(VARIABLE)?;
    let entry = entries(list.as_bytes()).find(|entry| name(entry).as_ref() == Some(&own))?;
    Some(OWN_ENTRY.get_or_init(|| entry.to_vec()))
}
