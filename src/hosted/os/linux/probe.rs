//! Finding out whether memory can be read, with a call that any program makes.

use core::ptr;
use std::io;

pub const PAGE: usize = 4096;

/// The kernel reads a new signal mask before it looks at what to do with it, here nothing valid.
pub fn is_readable(address: usize) -> bool {
    // SAFETY: the call fails either way, and changes nothing.
    unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1, address & !7, 0_usize, 8_usize) };
    address >= PAGE && io::Error::last_os_error().raw_os_error() == Some(libc::EINVAL)
}

/// Reads whole words from an aligned `address`, until `room` is full or a page cannot be read.
///
/// # Safety
/// No other thread unmaps or protects this memory meanwhile.
pub unsafe fn read_after_probing(address: usize, room: &mut [u8]) -> usize {
    let mut len = 0;
    for word in room.as_chunks_mut::<8>().0 {
        let at = address + len;
        if (len == 0 || at.is_multiple_of(PAGE)) && !is_readable(at) {
            break;
        }
        // SAFETY: the page has just been found readable, and the caller vouches that it stays so.
        *word = unsafe { ptr::with_exposed_provenance::<u64>(at).read_volatile() }.to_ne_bytes();
        len += 8;
    }
    len
}
