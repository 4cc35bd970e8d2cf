//! Handing a QEMU that was started by its full path over to `tickprof record`, before any of it runs.

use std::env;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

/// In a QEMU, becomes the stand-in that `record` names, which starts it again with a debugger stub.
pub fn hand_over() -> Option<()> {
    let (stand_in, file) = (env::var_os("TICKPROF_QEMU")?, env::current_exe().ok()?);
    let name = file.file_name()?.as_bytes();
    let is_qemu = name.starts_with(b"qemu-system-") || name == b"qemu-kvm";
    (is_qemu && Path::new(&stand_in).exists()).then_some(())?;
    let words = [stand_in, file.into()].into_iter().chain(env::args_os());
    let words: Vec<CString> = words.map(OsString::into_vec).flat_map(CString::new).collect();
    let list = Vec::from_iter(words.iter().map(|word| word.as_ptr()).chain([core::ptr::null()]));
    // SAFETY: no other thread runs yet, each word has a terminator, and a null ends their list.
    unsafe {
        env::remove_var("TICKPROF_RECORD");
        libc::execv(list[0], list.as_ptr());
    }
    None
}
