//! The terminal that the command shares with us.

use std::os::fd::RawFd;

/// The modes of the terminal on a descriptor, if we are its foreground job.
fn modes(descriptor: RawFd) -> Option<libc::termios> {
    // SAFETY: zero is a valid `termios`, and it is valid to write.
    unsafe {
        let mut modes = std::mem::zeroed();
        let is_ours = libc::tcgetpgrp(descriptor) == libc::getpgrp();
        (is_ours && libc::tcgetattr(descriptor, &mut modes) == 0).then_some(modes)
    }
}

/// Whether standard error is a terminal that no editor or guest has switched to raw mode.
pub fn takes_a_title() -> bool {
    std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
        && modes(libc::STDERR_FILENO).is_some_and(|modes| modes.c_lflag & libc::ICANON != 0)
}

/// What ends a line on standard error now.
pub fn line_end() -> &'static str {
    let is_raw = modes(libc::STDERR_FILENO).is_some_and(|modes| modes.c_oflag & libc::OPOST == 0);
    if is_raw { "\r\n" } else { "\n" }
}

pub struct SavedModes(Option<libc::termios>);

impl SavedModes {
    pub fn new() -> Self {
        Self(modes(libc::STDIN_FILENO))
    }

    pub fn restore(&self) {
        if let Some(saved) = self.0.filter(|_| modes(libc::STDIN_FILENO).is_some()) {
            // SAFETY: `saved` is valid to read.
            unsafe { libc::tcsetattr(libc::STDIN_FILENO, libc::TCSANOW, &saved) };
        }
    }
}
