//! Files that stay the profiler's, in a program that closes or replaces descriptors at will.

use core::mem::{ManuallyDrop, MaybeUninit};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicU64};
use core::time::Duration;
use std::boxed::Box;
use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(target_os = "macos")]
use libc::__error as errno;

use crate::hosted::os::{Native, Process};

type Entry = (AtomicI32, AtomicU64);

/// The descriptor and `identity` of each kept file, for a forked child to close.
static OPEN: [Entry; 8] = [const { (AtomicI32::new(-1), AtomicU64::new(0)) }; 8];

/// Which file a descriptor is open on. Safe in a signal handler.
pub(super) fn identity(descriptor: RawFd) -> Option<u64> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: `status` is valid to write, and is filled in on success.
    let status = unsafe {
        (libc::fstat(descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }?;
    #[allow(clippy::unnecessary_cast, reason = "the type differs between systems")]
    Some((status.st_dev as u64).rotate_left(40) ^ status.st_ino)
}

/// Moves a file to a high descriptor, so that the program gets the numbers that it would have got.
fn out_of_the_way(file: File) -> File {
    // SAFETY: duplicates a descriptor that `file` owns.
    let duplicate =
        |least: i32| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, least) };
    match [900, 200].into_iter().map(duplicate).find(|&new| new >= 0) {
        // SAFETY: the descriptor is new, and nobody else has it.
        Some(high) => unsafe { File::from_raw_fd(high) },
        None => file,
    }
}

pub(super) fn close_in_child() {
    for (descriptor, known) in &OPEN {
        let descriptor = descriptor.swap(-1, SeqCst);
        if descriptor >= 0 && identity(descriptor) == Some(known.load(SeqCst)) {
            // SAFETY: the descriptor is that of a session which the child never uses or drops.
            unsafe { libc::close(descriptor) };
        }
    }
}

struct Descriptor {
    /// Closed only while the descriptor is still this file's.
    file: ManuallyDrop<File>,
    identity: Option<u64>,
    entry: Option<&'static Entry>,
}

impl Descriptor {
    fn new(file: File) -> Self {
        let file = out_of_the_way(file);
        let identity = identity(file.as_raw_fd());
        let claim = |entry: &&Entry| entry.0.compare_exchange(-1, file.as_raw_fd(), SeqCst, SeqCst);
        let entry = OPEN.iter().find(|entry| claim(entry).is_ok());
        entry.inspect(|entry| entry.1.store(identity.unwrap_or(0), SeqCst));
        Self { file: ManuallyDrop::new(file), identity, entry }
    }

    fn is_still_ours(&self) -> bool {
        identity(self.file.as_raw_fd()) == self.identity
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        self.entry.inspect(|entry| entry.0.store(-1, SeqCst));
        if self.is_still_ours() {
            // SAFETY: the descriptor is this file's, and is not used again. A child that is being
            // spawned may share the lock for a moment, so closing alone would not release it.
            unsafe {
                libc::flock(self.file.as_raw_fd(), libc::LOCK_UN);
                ManuallyDrop::drop(&mut self.file);
            }
        }
    }
}

/// A file on a high descriptor, which is opened again if the program takes that.
pub struct KeptFile {
    descriptor: Option<Descriptor>,
    path: PathBuf,
    open: fn(&Path) -> io::Result<File>,
    /// When a write found the descriptor taken.
    taken_at: Option<Instant>,
}

impl KeptFile {
    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "it reads no procfs"))]
    pub fn for_reading(path: &str) -> io::Result<Self> {
        Self::opened_by(path.as_ref(), |path| File::open(path))
    }

    pub fn opened_by(path: &Path, open: fn(&Path) -> io::Result<File>) -> io::Result<Self> {
        let mut kept = Self { descriptor: None, path: path.into(), open, taken_at: None };
        kept.get()?;
        Ok(kept)
    }

    pub fn get(&mut self) -> io::Result<&File> {
        self.descriptor.take_if(|descriptor| !descriptor.is_still_ours());
        match &mut self.descriptor {
            Some(descriptor) => Ok(&descriptor.file),
            none => Ok(&none.insert(Descriptor::new((self.open)(&self.path)?)).file),
        }
    }
}

/// Opening a file takes the lowest descriptor for a moment, and a program that has just closed them
/// all is about to count on those. So a write puts that off, unless a flush has come first.
impl Write for KeptFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        const DELAY: Duration = Duration::from_millis(200);
        if self.descriptor.as_ref().is_some_and(|descriptor| !descriptor.is_still_ours())
            && self.taken_at.get_or_insert_with(Instant::now).elapsed() < DELAY
        {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.taken_at = None;
        self.get()?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.descriptor.take_if(|descriptor| !descriptor.is_still_ours());
        Ok(())
    }
}

impl Process for Native {
    fn claim_file(file: &File) -> bool {
        // SAFETY: locks a descriptor that `file` owns.
        let locked = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0;
        // Some file systems have no locks.
        locked || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
    }

    fn keep_file(file: File, path: &Path) -> Box<dyn Write + Send> {
        let open = |path: &Path| {
            OpenOptions::new().append(true).open(path).inspect(|file| _ = Self::claim_file(file))
        };
        let descriptor = Some(Descriptor::new(file));
        Box::new(KeptFile { descriptor, path: path.into(), open, taken_at: None })
    }

    /// A FIFO whose reader has not come yet is opened at a later write.
    fn open_stream(path: &Path) -> io::Result<Box<dyn Write + Send>> {
        let open = |path: &Path| {
            let is_fifo = || path.metadata().is_ok_and(|about| about.file_type().is_fifo());
            match OpenOptions::new().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
                Err(error) if error.raw_os_error() == Some(libc::ENXIO) && is_fifo() => {
                    Err(io::ErrorKind::WouldBlock.into())
                }
                opened => opened,
            }
        };
        let mut kept = KeptFile { descriptor: None, path: path.into(), open, taken_at: None };
        match kept.get() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => Err(error),
            _ => Ok(Box::new(kept)),
        }
    }

    #[inline]
    fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
        // SAFETY: the location is the calling thread's own.
        let (before, result) = (unsafe { *errno() }, work());
        // SAFETY: as above.
        unsafe { *errno() = before };
        result
    }

    fn write_to_stderr(bytes: &[u8]) {
        if super::stderr::is_unchanged() {
            // SAFETY: `bytes` is valid to read.
            unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
        }
    }
}
