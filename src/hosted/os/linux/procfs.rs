//! What procfs says of this process's threads. Nothing here but names and the listing allocates.
//!
//! A program with one thread may count on which descriptor it gets next, or close any that it did
//! not open. So the profiler thread, which alone uses this, has a table of descriptors of its own.

use core::ffi::CStr;
use core::fmt::Write as _;
use core::mem::offset_of;
use std::io::Seek;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::string::String;
use std::vec::Vec;

use crate::ThreadId;
use crate::hosted::error::Error;
use crate::hosted::os::unix::KeptFile;
use crate::hosted::platform::ThreadFinder;

/// The folder of threads has a link for each, besides these: its own two, and the profiler's threads.
const LINKS_BESIDE_THE_PROGRAM: u64 = 4;

/// Whether the calling thread has a filter, which may kill it for any call that is not common.
#[inline]
pub fn is_under_seccomp() -> bool {
    // SAFETY: takes a plain number.
    unsafe { libc::prctl(libc::PR_GET_SECCOMP) > 0 }
}

/// Gives the calling thread an empty table of descriptors. False if the kernel cannot.
pub fn use_own_descriptors() -> bool {
    // SAFETY: with this flag, no descriptor of any other thread is closed.
    if unsafe { libc::syscall(libc::SYS_close_range, 0, u32::MAX, libc::CLOSE_RANGE_UNSHARE) } == 0
    {
        return true;
    }
    // Before Linux 5.9 the table can only be copied, and then emptied.
    // SAFETY: takes a plain number.
    if is_under_seccomp() || unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return false;
    }
    let entries = std::fs::read_dir("/proc/thread-self/fd").into_iter().flatten().flatten();
    let copies: Vec<i32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: these are this thread's own copies, which nothing uses.
    copies.into_iter().for_each(|copy| _ = unsafe { libc::close(copy) });
    true
}

fn hexadecimal(text: &[u8]) -> Option<usize> {
    usize::from_str_radix(str::from_utf8(text).ok()?.trim().trim_start_matches("0x"), 16).ok()
}

pub enum TaskState {
    /// On a CPU, or waiting for one.
    Runnable,
    Blocked {
        pc: usize,
        sp: usize,
    },
    /// Procfs does not say where, once a program has changed its user.
    BlockedSomewhere,
}

/// The folder of this process's threads.
pub struct Tasks {
    folder: KeptFile,
    links: u64,
    /// Where `/proc` is that of an outer PID namespace: its ids in order, each with the thread's own.
    outer_ids: Option<Vec<(ThreadId, ThreadId)>>,
}

impl Tasks {
    pub fn open() -> Result<Self, Error> {
        let failed =
            |source| Error::System { operation: "list the threads; is /proc mounted", source };
        let folder = KeptFile::for_reading("/proc/self/task").map_err(failed)?;
        let listed_as =
            std::fs::read_link("/proc/self").ok().and_then(|id| id.to_str()?.parse().ok());
        let is_outer = listed_as.is_some_and(|id: u32| id != std::process::id());
        Ok(Self { folder, links: 0, outer_ids: is_outer.then(Vec::new) })
    }

    /// The start of one of a thread's files.
    fn read<'a>(&mut self, thread: ThreadId, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        let find = |tasks: &Self| match &tasks.outer_ids {
            Some(ids) => ids.iter().find(|ids| ids.1 == thread).map(|ids| ids.0),
            None => Some(thread),
        };
        let listed = find(self).or_else(|| self.list(&mut Vec::new()).and_then(|()| find(self)))?;
        self.read_listed(listed, file, buffer)
    }

    /// Turns the ids of a listing into those that the threads know themselves by.
    fn translate(&mut self, threads: &mut Vec<ThreadId>) -> Option<()> {
        let Some(known) = self.outer_ids.take() else { return Some(()) };
        let mut ids = Vec::new();
        let has_room = ids.try_reserve(threads.len()).is_ok();
        threads.retain_mut(|thread| {
            let read = || {
                let mut buffer = [0; 4096];
                let text = self.read_listed(*thread, "status", &mut buffer)?;
                let line =
                    text.split(|&byte| byte == b'\n').find(|line| line.starts_with(b"NSpid:"))?;
                str::from_utf8(line).ok()?.rsplit('\t').next()?.parse().ok().map(ThreadId)
            };
            let found = known.binary_search_by_key(thread, |ids| ids.0).ok().map(|at| known[at].1);
            let own = found.or_else(read).filter(|_| has_room);
            ids.extend(own.map(|own| (core::mem::replace(thread, own), own)));
            own.is_some()
        });
        ids.sort_unstable();
        self.outer_ids = Some(ids);
        has_room.then_some(())
    }

    fn read_listed<'a>(
        &mut self,
        thread: ThreadId,
        file: &str,
        buffer: &'a mut [u8],
    ) -> Option<&'a [u8]> {
        let mut path = heapless::String::<32>::new();
        write!(path, "{}/{file}\0", thread.0).ok()?;
        let folder = self.folder.get().ok()?.as_raw_fd();
        // SAFETY: the path ends in a zero, `buffer` is valid to write, and the descriptor is this call's own.
        let len = unsafe {
            let file = libc::openat(folder, path.as_ptr().cast(), libc::O_RDONLY | libc::O_CLOEXEC);
            if file < 0 {
                return None;
            }
            let len = libc::read(file, buffer.as_mut_ptr().cast(), buffer.len());
            libc::close(file);
            len
        };
        buffer.get(..usize::try_from(len).ok()?)
    }

    pub fn name(&mut self, thread: ThreadId) -> Option<String> {
        let mut buffer = [0; 64];
        let name = self.read(thread, "comm", &mut buffer)?;
        Some(String::from_utf8_lossy(name.strip_suffix(b"\n").unwrap_or(name)).into_owned())
    }

    fn state(&mut self, thread: ThreadId) -> Option<u8> {
        let mut buffer = [0; 64];
        let text = self.read(thread, "stat", &mut buffer)?;
        // It follows the name, which may hold anything.
        text.get(text.iter().rposition(|&byte| byte == b')')? + 2).copied()
    }

    pub fn is_runnable(&mut self, thread: ThreadId) -> bool {
        self.state(thread) == Some(b'R')
    }

    /// A mask that has the C library's own signals too is that library's or our handler's, and is
    /// usually in force only for a moment. It counts only if it `may_last`.
    pub fn blocks_signal(&mut self, thread: ThreadId, signal: i32, may_last: bool) -> bool {
        const CANCELLATION: i32 = 32;
        let mut buffer = [0; 4096];
        let text = self.read(thread, "status", &mut buffer).unwrap_or_default();
        let mut lines = text.split(|&byte| byte == b'\n');
        let mask = lines.find_map(|line| hexadecimal(line.strip_prefix(b"SigBlk:")?));
        let has = |signal: i32| mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0);
        has(signal) && (may_last || !has(CANCELLATION))
    }

    /// Whether the thread is blocked in one of these system calls.
    pub fn is_in_one_of(&mut self, thread: ThreadId, calls: &[libc::c_long]) -> bool {
        let mut buffer = [0; 16];
        let text = self.read(thread, "syscall", &mut buffer).unwrap_or_default();
        let number =
            text.split(|&byte| byte == b' ').next().and_then(|number| str::from_utf8(number).ok());
        number.and_then(|number| number.parse().ok()).is_some_and(|call| calls.contains(&call))
    }

    pub fn task_state(&mut self, thread: ThreadId) -> TaskState {
        let mut buffer = [0; 256];
        let Some(text) = self.read(thread, "syscall", &mut buffer) else {
            let is_runnable = self.is_runnable(thread);
            return if is_runnable { TaskState::Runnable } else { TaskState::BlockedSomewhere };
        };
        let mut from_the_end = text.rsplit(|&byte| byte == b' ').map_while(hexadecimal);
        match (from_the_end.next(), from_the_end.next()) {
            (Some(0), _) => TaskState::BlockedSomewhere,
            (Some(pc), Some(sp)) => TaskState::Blocked { pc, sp },
            _ => TaskState::Runnable,
        }
    }

    fn count_links(&mut self) -> u64 {
        self.folder.get().and_then(|folder| folder.metadata()).map_or(0, |about| about.nlink())
    }
}

impl ThreadFinder for Tasks {
    const SHORTEST_INTERVAL_NANOS: u64 = 300_000;

    fn may_have_changed(&mut self) -> bool {
        self.count_links() != self.links
    }

    fn list(&mut self, threads: &mut Vec<ThreadId>) -> Option<()> {
        self.links = self.count_links();
        let (mut folder, mut buffer) = (self.folder.get().ok()?, [0_u8; 8192]);
        folder.rewind().ok()?;
        loop {
            let (descriptor, room) = (folder.as_raw_fd(), buffer.as_mut_ptr());
            // SAFETY: the buffer is valid to write, and the call is told its size.
            let len =
                unsafe { libc::syscall(libc::SYS_getdents64, descriptor, room, buffer.len()) };
            let mut entries = buffer.get(..usize::try_from(len).ok()?)?;
            if entries.is_empty() {
                return self.translate(threads);
            }
            while let Some(size) =
                entries.get(offset_of!(libc::dirent64, d_reclen)..).and_then(<[u8]>::first_chunk)
            {
                let entry = entries.split_off(..usize::from(u16::from_ne_bytes(*size)))?;
                let name = entry.get(offset_of!(libc::dirent64, d_name)..)?;
                let name = CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?;
                threads.try_reserve(1).ok()?;
                threads.extend(name.parse().ok().map(ThreadId));
            }
        }
    }

    /// A first thread that has ended stays listed until the process does.
    fn only_own_threads_run(&mut self, others: &[ThreadId]) -> bool {
        others.iter().all(|&thread| self.state(thread) == Some(b'Z'))
            && self.count_links() == others.len() as u64 + LINKS_BESIDE_THE_PROGRAM
    }
}
