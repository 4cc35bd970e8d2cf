//! The loader's list of libraries to preload, and this library's entry in it.

use core::ffi::{CStr, c_void};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

const IS_MACOS: bool = cfg!(target_vendor = "apple");
pub const VARIABLE: &str = if IS_MACOS { "DYLD_INSERT_LIBRARIES" } else { "LD_PRELOAD" };

/// Unset in a program that is linked with the library, and starts the profiler when it wants to.
pub static OWN_ENTRY: OnceLock<Vec<u8>> = OnceLock::new();

pub fn entries(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b':' || (byte == b' ' && !IS_MACOS))
}

/// The path by which the loader opened the file that has `address`.
pub fn file_of(address: *const c_void) -> Option<&'static CStr> {
    // SAFETY: zero is a valid `Dl_info`. The name has a terminator, and lasts as long as the
    // library, which is this one or one that it needs.
    unsafe {
        let mut info: libc::Dl_info = core::mem::zeroed();
        let is_known = libc::dladdr(address, &mut info) != 0 && !info.dli_fname.is_null();
        is_known.then(|| CStr::from_ptr(info.dli_fname))
    }
}

pub fn find_own_entry() -> Option<&'static [u8]> {
    let name = |path: &[u8]| Path::new(OsStr::from_bytes(path)).file_name().map(OsStr::to_owned);
    let own = name(file_of(find_own_entry as *const c_void)?.to_bytes())?;
    let list = std::env::var_os(VARIABLE)?;
    let entry = entries(list.as_bytes()).find(|entry| name(entry).as_ref() == Some(&own))?;
    Some(OWN_ENTRY.get_or_init(|| entry.to_vec()))
}
