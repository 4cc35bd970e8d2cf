//! What procfs says of this process's threads. Nothing here but the listing allocates.
//!
//! A program with one thread may count on which descriptor it gets next, or replace any that it did
//! not open. So the listing keeps a high one, and the profiler thread has a table of its own.

use core::ffi::CStr;
use core::fmt::Write as _;
use core::mem::offset_of;
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::string::String;

use crate::ThreadId;
use crate::hosted::Error;
use crate::hosted::unix::KeptFile;

const TASKS: &str = "/proc/self/task";

/// The start of one of a thread's files.
fn read<'a>(thread: ThreadId, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = heapless::String::<64>::new();
    write!(path, "{TASKS}/{}/{file}\0", thread.0).ok()?;
    // SAFETY: the path ends in a zero, `buffer` is valid to write, and the descriptor is this call's own.
    let len = unsafe {
        let descriptor = libc::open(path.as_ptr().cast(), libc::O_RDONLY | libc::O_CLOEXEC);
        if descriptor < 0 {
            return None;
        }
        let len = libc::read(descriptor, buffer.as_mut_ptr().cast(), buffer.len());
        libc::close(descriptor);
        len
    };
    buffer.get(..usize::try_from(len).ok()?)
}

/// Gives the calling thread an empty table of descriptors, where the kernel can.
pub(super) fn use_own_descriptors() {
    // SAFETY: with this flag, no descriptor of any other thread is closed.
    unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) };
}

pub(super) fn name(thread: ThreadId) -> Option<String> {
    let mut buffer = [0; 64];
    let name = read(thread, "comm", &mut buffer)?;
    Some(String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(name)).into_owned())
}

fn state(thread: ThreadId) -> Option<u8> {
    let mut buffer = [0; 64];
    let text = read(thread, "stat", &mut buffer)?;
    // It follows the name, which may hold anything.
    text.get(text.iter().rposition(|&byte| byte == b')')? + 2).copied()
}

pub(super) fn is_runnable(thread: ThreadId) -> bool {
    state(thread) == Some(b'R')
}

pub(super) fn blocks_signal(thread: ThreadId, signal: i32) -> bool {
    let mut buffer = [0; 4096];
    let mut lines =
        read(thread, "status", &mut buffer).unwrap_or_default().split(|&byte| byte == b'\n');
    let mask = lines.find_map(|line| hexadecimal(line.strip_prefix(b"SigBlk:")?));
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

/// Whether the thread has asked for no signals at all, and so may not be ready for `EINTR`. Nothing
/// but a full set has this one in it.
pub(super) fn shuns_signals(thread: ThreadId) -> bool {
    blocks_signal(thread, libc::SIGILL)
}

fn hexadecimal(text: &[u8]) -> Option<usize> {
    usize::from_str_radix(core::str::from_utf8(text).ok()?.trim().trim_start_matches("0x"), 16).ok()
}

/// Where a thread is blocked; zeros if procfs does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Place {
    pub(super) sp: usize,
    pub(super) pc: usize,
    /// It is in `sigwait`, which would take our signal for the program's.
    pub(super) awaits_signals: bool,
}

/// `None` if the thread is running, or waiting for a CPU.
pub(super) fn blocked_at(thread: ThreadId) -> Option<Place> {
    let mut buffer = [0; 256];
    let Some(text) = read(thread, "syscall", &mut buffer) else {
        return (!is_runnable(thread)).then(Place::default);
    };
    let mut from_the_end = text.rsplit(|&byte| byte == b' ').map(hexadecimal);
    let call = text
        .split(|&byte| byte == b' ')
        .next()
        .and_then(|call| str::from_utf8(call).ok()?.parse().ok());
    let awaits_signals = call == Some(libc::SYS_rt_sigtimedwait);
    Some(Place { pc: from_the_end.next()??, sp: from_the_end.next()??, awaits_signals })
}

pub(in crate::hosted) struct ThreadFinder {
    tasks: KeptFile<false>,
    links: u64,
}

/// The directory has a link for each thread.
fn links() -> u64 {
    fs::metadata(TASKS).map_or(0, |tasks| tasks.nlink())
}

impl ThreadFinder {
    pub(in crate::hosted) fn new() -> Result<Self, Error> {
        let failed =
            |source| Error::System { operation: "list the threads; is /proc mounted", source };
        Ok(Self {
            tasks: KeptFile::new(File::open(TASKS).map_err(failed)?, TASKS.into()),
            links: 0,
        })
    }

    /// A cheap look, which misses one thread ending while another starts.
    pub(in crate::hosted) fn may_have_changed(&self) -> bool {
        links() != self.links
    }

    pub(in crate::hosted) fn list(&mut self) -> Option<HashSet<ThreadId>> {
        self.links = links();
        let mut tasks = self.tasks.get().ok()?;
        tasks.rewind().ok()?;
        let (mut threads, mut buffer) = (HashSet::new(), [0_u8; 8192]);
        loop {
            // SAFETY: the buffer is valid to write, and the call is told its size.
            let len = unsafe {
                libc::syscall(
                    libc::SYS_getdents64,
                    tasks.as_raw_fd(),
                    buffer.as_mut_ptr(),
                    buffer.len(),
                )
            };
            let mut entries = buffer.get(..usize::try_from(len).ok()?)?;
            if entries.is_empty() {
                return Some(threads);
            }
            while let Some(size) =
                entries.get(offset_of!(libc::dirent64, d_reclen)..).and_then(<[u8]>::first_chunk)
            {
                let entry = entries.split_off(..usize::from(u16::from_ne_bytes(*size)))?;
                let name =
                    CStr::from_bytes_until_nul(entry.get(offset_of!(libc::dirent64, d_name)..)?)
                        .ok()?;
                threads.extend(name.to_str().ok().and_then(|name| name.parse().ok()).map(ThreadId));
            }
        }
    }

    /// `others` is the last listing without the profiler's two threads. A first thread that has
    /// ended stays listed until the process does.
    pub(in crate::hosted) fn only_own_threads_run(&self, others: &HashSet<ThreadId>) -> bool {
        const OWN_THREADS_AND_DOTS: u64 = 4;
        others.iter().all(|&thread| state(thread) == Some(b'Z'))
            && links() == others.len() as u64 + OWN_THREADS_AND_DOTS
    }
}
