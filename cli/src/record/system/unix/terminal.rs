//! The terminal that the command shares with us.

use std::os::fd::RawFd;

/// The modes of the terminal on a descriptor, if we are its foreground job.
pub(super) fn modes(descriptor: RawFd) -> Option<libc::termios> {
    // SAFETY: zero is a valid `termios`, and it is valid to write.
    unsafe {
        let mut modes = std::mem::zeroed();
        let is_ours = libc::tcgetpgrp(descriptor) == libc::getpgrp();
        (is_ours && libc::tcgetattr(descriptor, &mut modes) == 0).then_some(modes)
    }
}

/// Whether standard error is a terminal, and not lent to another job.
pub fn takes_a_title() -> bool {
    std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
        && modes(libc::STDERR_FILENO).is_some()
}

/// What ends a line on standard error now.
pub fn line_end() -> &'static str {
    let is_raw = modes(libc::STDERR_FILENO).is_some_and(|modes| modes.c_oflag & libc::OPOST == 0);
    if is_raw { "\r\n" } else { "\n" }
}
