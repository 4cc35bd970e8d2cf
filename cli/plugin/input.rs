//! Whether QEMU has read its standard input, which then reaches the guest at a moment of the host's.

use std::fs::File;
use std::io::Read;

/// It tells of each read, also of one that finds the end.
pub struct Input(File);

impl Input {
    #[cfg(target_os = "linux")]
    pub fn watch() -> Option<Self> {
        use std::ffi::{c_char, c_int};
        use std::io::IsTerminal;
        use std::os::fd::FromRawFd;
        use std::os::unix::fs::FileTypeExt;

        use crate::link::{Polled, READABLE};
        unsafe extern "C" {
            fn poll(files: &mut Polled, count: usize, millis: c_int) -> c_int;
            safe fn inotify_init1(flags: c_int) -> c_int;
            fn inotify_add_watch(watcher: c_int, path: *const c_char, events: u32) -> c_int;
        }
        const HUNG_UP: i16 = 0x10;
        let (file, mut polled) =
            (std::fs::metadata("/proc/self/fd/0").ok()?, Polled(0, READABLE, 0));
        // SAFETY: it is given one.
        let has_ended = unsafe { poll(&mut polled, 1, 0) } == 1 && polled.2 == HUNG_UP;
        let is_null = file.file_type().is_char_device() && !std::io::stdin().is_terminal();
        if has_ended || is_null || (file.is_file() && file.len() == 0) {
            return None;
        }
        const NO_WAIT_NO_INHERITING: c_int = 0o2_004_000;
        const ACCESS: u32 = 1;
        let watcher = Some(inotify_init1(NO_WAIT_NO_INHERITING)).filter(|&file| file >= 0)?;
        // SAFETY: the descriptor is new, and the path ends in a zero.
        unsafe {
            inotify_add_watch(watcher, c"/proc/self/fd/0".as_ptr(), ACCESS);
            Some(Self(File::from_raw_fd(watcher)))
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub fn watch() -> Option<Self> {
        None::<File>.map(Self)
    }

    /// Since the last call.
    pub fn has_been_read(&self) -> bool {
        (&self.0).read(&mut [0; 512]).is_ok()
    }
}
