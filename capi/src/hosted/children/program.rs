//! Finding the file that a child will run: along `PATH`, and through the first lines of scripts.

use core::ffi::{CStr, c_int};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use super::Text;

/// How many scripts may stand before an interpreter, as on Linux.
const MOST_SCRIPTS: usize = 4;

/// A regular file that can be executed.
pub struct Program(pub File);

fn open(folder: c_int, path: Text, access: c_int) -> Option<File> {
    // SAFETY: the kernel checks the path, and on success the descriptor is new. `faccessat` leaves
    // out the capabilities that `exec` is about to drop.
    unsafe {
        (!path.is_null() && libc::faccessat(folder, path, access, 0) == 0).then_some(())?;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        let descriptor = libc::openat(folder, path, flags);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
    }
}

pub fn can_read(path: &&CStr) -> bool {
    open(libc::AT_FDCWD, path.as_ptr(), libc::R_OK).is_some()
}

impl Program {
    fn open(folder: c_int, path: Text) -> Option<Self> {
        // Reading a folder fails.
        open(folder, path, libc::X_OK).filter(|file| file.read_at(&mut [0], 0).is_ok()).map(Self)
    }

    /// With zeros past its end.
    pub fn bytes<const N: usize>(&self, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        let _ = self.0.read_at(&mut bytes, offset);
        bytes
    }

    /// The file whose path is these pieces together.
    #[inline(never)]
    pub fn joined(pieces: &[&[u8]]) -> Option<Self> {
        let mut path = [0_u8; 1024];
        let mut room = path.split_last_mut()?.1;
        pieces.iter().try_for_each(|piece| room.write_all(piece)).ok()?;
        Self::open(libc::AT_FDCWD, path.as_ptr().cast())
    }

    /// Itself, or the interpreter of a script.
    fn runner(mut self) -> Option<Self> {
        for _ in 0..=MOST_SCRIPTS {
            let head = self.bytes::<256>(0);
            let Some(line) = head.strip_prefix(b"#!") else { return Some(self) };
            let mut words = line.split(|byte| b" \t\n\0".contains(byte));
            self = Self::joined(&[words.find(|word| !word.is_empty())?])?;
        }
        None
    }

    /// What `execve` runs.
    pub fn at(path: Text) -> Option<Self> {
        Self::open(libc::AT_FDCWD, path)?.runner()
    }

    /// What `execveat` runs: without a path, `folder` itself, which may not be open for reading.
    ///
    /// # Safety
    /// `path` is null or has a terminator.
    #[cfg(target_os = "linux")]
    pub unsafe fn in_folder(folder: c_int, path: Text) -> Option<Self> {
        // SAFETY: the caller vouches for the path.
        if unsafe { path.as_ref() } != Some(&0) {
            return Self::open(folder, path)?.runner();
        }
        let mut path = [0_u8; 32];
        write!(&mut path[..], "/proc/self/fd/{folder}").ok()?;
        Self::at(path.as_ptr().cast())
    }

    /// What `execvp` runs.
    ///
    /// # Safety
    /// `name` has a terminator, and no other thread changes the environment.
    #[cfg(target_os = "linux")]
    pub unsafe fn on_path(name: Text) -> Option<Self> {
        // SAFETY: the caller vouches for both.
        let (word, folders) = unsafe {
            let folders = libc::getenv(c"PATH".as_ptr());
            let folders =
                if folders.is_null() { c"/bin:/usr/bin" } else { CStr::from_ptr(folders) };
            (CStr::from_ptr(name).to_bytes(), folders.to_bytes())
        };
        if word.contains(&b'/') {
            return Self::at(name);
        }
        let look = |folder: &[u8]| match folder {
            [] => Self::joined(&[word]),
            _ => Self::joined(&[folder, b"/", word]),
        };
        folders.split(|&byte| byte == b':').find_map(look)?.runner()
    }
}
