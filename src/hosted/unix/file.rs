//! Files that stay the profiler's, in a program that closes or replaces descriptors at will.

use core::mem::{ManuallyDrop, MaybeUninit};
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicI32, AtomicU64};
use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::path::PathBuf;

/// The descriptor and `identity` of each kept file, for a forked child to close.
static OPEN: [(AtomicI32, AtomicU64); 2] = [const { (AtomicI32::new(-1), AtomicU64::new(0)) }; 2];

/// Which file a descriptor is open on. Safe in a signal handler.
fn identity(descriptor: RawFd) -> Option<u64> {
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

/// Takes the file for this process. False if another one is profiling into it.
pub(in crate::hosted) fn claim_file(file: &File) -> bool {
    // SAFETY: locks a descriptor that `file` owns.
    let locked = unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX | libc::LOCK_NB) } == 0;
    // Some file systems have no locks.
    locked || io::Error::last_os_error().kind() != io::ErrorKind::WouldBlock
}

pub(super) fn close_in_child() {
    for (descriptor, known) in &OPEN {
        let descriptor = descriptor.swap(-1, SeqCst);
        if identity(descriptor) == Some(known.load(SeqCst)) {
            // SAFETY: the descriptor is that of a session which the child never uses or drops.
            unsafe { libc::close(descriptor) };
        }
    }
}

pub(in crate::hosted) fn write_to_stderr(bytes: &[u8]) {
    // SAFETY: `bytes` is valid to read.
    unsafe { libc::write(libc::STDERR_FILENO, bytes.as_ptr().cast(), bytes.len()) };
}

/// A session keeps at most two files open: the profile, and a directory that it reads.
pub(in crate::hosted) struct KeptFile<const IS_OUTPUT: bool> {
    /// Closed only while the descriptor is still this file's.
    file: ManuallyDrop<File>,
    identity: Option<u64>,
    path: PathBuf,
}

pub(in crate::hosted) type OutputFile = KeptFile<true>;

impl<const IS_OUTPUT: bool> KeptFile<IS_OUTPUT> {
    pub(in crate::hosted) fn new(file: File, path: PathBuf) -> Self {
        let file = out_of_the_way(file);
        let identity = identity(file.as_raw_fd());
        let (descriptor, known) = &OPEN[usize::from(IS_OUTPUT)];
        known.store(identity.unwrap_or(0), SeqCst);
        descriptor.store(file.as_raw_fd(), SeqCst);
        Self { file: ManuallyDrop::new(file), identity, path }
    }

    fn is_still_ours(&self) -> bool {
        identity(self.file.as_raw_fd()) == self.identity
    }

    /// The file, opened again if the program has taken its descriptor.
    pub(in crate::hosted) fn get(&mut self) -> io::Result<&File> {
        if !self.is_still_ours() {
            let file = OpenOptions::new().read(!IS_OUTPUT).append(IS_OUTPUT).open(&self.path)?;
            if IS_OUTPUT {
                claim_file(&file);
            }
            let reopened = Self::new(file, core::mem::take(&mut self.path));
            core::mem::forget(core::mem::replace(self, reopened));
        }
        Ok(&self.file)
    }
}

impl<const IS_OUTPUT: bool> Drop for KeptFile<IS_OUTPUT> {
    fn drop(&mut self) {
        OPEN[usize::from(IS_OUTPUT)].0.store(-1, SeqCst);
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
