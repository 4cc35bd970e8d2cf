//! Handing a QEMU that was started by its full path over to `tickprof record`, before any of it runs.
//!
//! The profiler's shared library is built from this file too.

use core::ffi::{c_char, c_int};

/// Pointers to terminated strings, with a null after the last.
pub type Texts = *const *const c_char;

unsafe extern "C" {
    fn calloc(count: usize, size: usize) -> *mut *const c_char;
    fn execv(path: *const c_char, words: Texts) -> c_int;
    fn getenv(name: *const c_char) -> *mut c_char;
    fn unsetenv(name: *const c_char) -> c_int;
}

/// In a QEMU, becomes the stand-in that `record` names, which starts it again with a debugger stub. If
/// that is gone, this returns, and QEMU runs as it was asked to.
///
/// # Safety
/// A terminator follows `file`, the program's path. It has `count` `arguments`, and no other thread yet.
pub unsafe fn hand_over(file: &[u8], count: usize, arguments: Texts) {
    let name: &[u8] = last_part(file);
    if !(starts_with(name, b"qemu-system-") || is_same(name, b"qemu-kvm")) {
        return;
    }
    // SAFETY: the new list has room for two more words than the arguments and their null.
    unsafe {
        let stand_in: *const c_char = getenv(c"TICKPROF_QEMU".as_ptr());
        let words: *mut *const c_char = calloc(count + 3, size_of::<*const c_char>());
        if !stand_in.is_null() && !words.is_null() {
            words.cast::<[*const c_char; 2]>().write([stand_in, file.as_ptr().cast()]);
            (0..count).for_each(|index| words.add(2 + index).write_volatile(*arguments.add(index)));
            // Or the stand-in would be recorded.
            unsetenv(c"TICKPROF_RECORD".as_ptr());
            execv(stand_in, words);
        }
    }
}

pub fn last_part(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// `==` would call `memcmp`, which a sanitizer may not be ready for.
pub fn starts_with(text: &[u8], prefix: &[u8]) -> bool {
    text.len() >= prefix.len() && text.iter().zip(prefix).all(|(one, other)| one == other)
}

pub fn is_same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && starts_with(one, other)
}
