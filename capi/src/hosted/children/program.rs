//! Finding the file that a child will run: along `PATH`, and through the first lines of scripts.

use core::ffi::{CStr, c_int};
use std::fs::File;
use std::io;
#[cfg(target_os = "linux")]
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use super::Text;

/// How many scripts may stand before an interpreter, as on Linux.
const MOST_SCRIPTS: usize = 4;

static OWN_EXECUTABLE: OnceLock<Option<Identity>> = OnceLock::new();

type Identity = (libc::dev_t, libc::ino_t);
pub type Found = Result<Program, Unread>;

/// A regular file that can be executed.
pub struct Program(File);

/// Why a file was not opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unread {
    Unusable,
    /// This process is short of descriptors or memory, which says nothing of the file.
    Shortage,
    /// It is this process's executable. To close that would drop the program's locks on it.
    Own,
}

fn checked(result: c_int) -> Result<c_int, Unread> {
    match (result < 0).then(|| io::Error::last_os_error().raw_os_error()) {
        None => Ok(result),
        Some(Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM)) => Err(Unread::Shortage),
        Some(_) => Err(Unread::Unusable),
    }
}

/// Only of a regular file: opening a pipe or a device has effects.
#[inline(never)]
fn identity(folder: c_int, path: Text) -> Result<Identity, Unread> {
    // SAFETY: zero is a valid `stat`, and the kernel checks the path.
    let status = unsafe {
        let mut status: libc::stat = core::mem::zeroed();
        checked(libc::fstatat(folder, path, &mut status, 0))?;
        status
    };
    let is_regular = status.st_mode & libc::S_IFMT == libc::S_IFREG;
    is_regular.then_some((status.st_dev, status.st_ino)).ok_or(Unread::Unusable)
}

pub fn prepare() {
    OWN_EXECUTABLE.get_or_init(|| identity(libc::AT_FDCWD, c"/proc/self/exe".as_ptr()).ok());
}

fn open(folder: c_int, path: Text, access: c_int) -> Result<File, Unread> {
    if path.is_null() {
        return Err(Unread::Unusable);
    }
    if OWN_EXECUTABLE.get() == Some(&Some(identity(folder, path)?)) {
        return Err(Unread::Own);
    }
    // SAFETY: the kernel checks the path, and on success the descriptor is new.
    unsafe {
        // Both leave out the capabilities that `exec` is about to drop. The loader calls `access`
        // too, so an inherited seccomp filter allows it.
        checked(match folder {
            libc::AT_FDCWD => libc::access(path, access),
            _ => libc::faccessat(folder, path, access, 0),
        })?;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC | libc::O_NONBLOCK | libc::O_NOCTTY;
        Ok(File::from_raw_fd(checked(libc::openat(folder, path, flags))?))
    }
}

pub fn is_out_of_reach(path: &&CStr) -> bool {
    open(libc::AT_FDCWD, path.as_ptr(), libc::R_OK).err() == Some(Unread::Unusable)
}

impl Program {
    pub fn open(folder: c_int, path: Text) -> Found {
        open(folder, path, libc::X_OK).map(Self)
    }

    /// With zeros past its end.
    pub fn bytes<const N: usize>(&self, offset: u64) -> [u8; N] {
        let mut bytes = [0; N];
        self.read(&mut bytes, offset);
        bytes
    }

    /// For more than a few bytes, of which `bytes` may leave a second copy on the stack.
    pub fn read(&self, bytes: &mut [u8], offset: u64) {
        let _ = self.0.read_at(bytes, offset);
    }

    /// The file whose path is these pieces together, if that is shorter than `N`.
    #[cfg(target_os = "linux")]
    #[inline(never)]
    fn joined<const N: usize>(pieces: &[&[u8]]) -> Found {
        let mut path = [0_u8; N];
        let mut room = &mut path[..N - 1];
        pieces.iter().try_for_each(|piece| room.write_all(piece)).or(Err(Unread::Unusable))?;
        Self::open(libc::AT_FDCWD, path.as_ptr().cast())
    }

    /// Itself, or the interpreter of a script.
    #[inline(never)]
    fn runner(mut self) -> Found {
        let is_gap = |byte: &u8| b" \t\n\0".contains(byte);
        for _ in 0..=MOST_SCRIPTS {
            let mut head = [0; 256];
            self.read(&mut head, 0);
            let [b'#', b'!', line @ ..] = &mut head else { return Ok(self) };
            let start = line.iter().take_while(|byte| is_gap(byte)).count();
            *line[start..].iter_mut().find(|byte| is_gap(byte)).ok_or(Unread::Unusable)? = 0;
            drop(self);
            self = Self::open(libc::AT_FDCWD, line[start..].as_ptr().cast())?;
        }
        Err(Unread::Unusable)
    }

    /// What `execve` runs.
    pub fn at(path: Text) -> Found {
        Self::open(libc::AT_FDCWD, path)?.runner()
    }

    /// What `execveat` runs: without a path, `folder` itself, which may not be open for reading.
    ///
    /// # Safety
    /// `path` is null or has a terminator.
    #[cfg(target_os = "linux")]
    pub unsafe fn in_folder(folder: c_int, path: Text) -> Found {
        // SAFETY: the caller vouches for the path.
        if unsafe { path.as_ref() } != Some(&0) {
            return Self::open(folder, path)?.runner();
        }
        let mut path = [0_u8; 32];
        write!(&mut path[..], "/proc/self/fd/{folder}").or(Err(Unread::Unusable))?;
        Self::at(path.as_ptr().cast())
    }

    /// What `execvp` runs.
    ///
    /// # Safety
    /// `name` has a terminator, and no other thread changes the environment.
    #[cfg(target_os = "linux")]
    pub unsafe fn on_path(name: Text) -> Found {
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
        let look = |folder: &[u8]| {
            let pieces: [&[u8]; 3] = [folder, if folder.is_empty() { b"" } else { b"/" }, word];
            match folder.len() + word.len() {
                ..255 => Self::joined::<256>(&pieces),
                _ => Self::joined::<1024>(&pieces),
            }
        };
        let mut all = folders.split(|&byte| byte == b':').map(look);
        let first = all.find(|found| !matches!(found, Err(Unread::Unusable)));
        first.ok_or(Unread::Unusable)??.runner()
    }
}
