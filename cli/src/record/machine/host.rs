//! QEMU's threads on this host. Only Linux tells of them; elsewhere none is found.

use std::fs::{self, File};
use std::io::{Read, Seek};
use std::time::Duration;

use crate::Map;

/// The shortest time slice that Linux gives, in nanoseconds; 0 asks for its default.
const SHORTEST_SLICE: u64 = 100_000;

/// A thread that runs one or more of the guest's CPUs.
struct CpuThread {
    statistics: File,
    status: File,
    cpus: Vec<usize>,
    /// The nanoseconds for which it has run and has waited for a core, and how often it has got one:
    /// at first, and as last read.
    first: [u64; 3],
    last: [u64; 3],
}

pub struct CpuThreads {
    all: Vec<CpuThread>,
    main_status: File,
}

impl CpuThreads {
    /// `ids` has each CPU's thread. `None` unless the host counts the time of all.
    pub fn open(ids: &[u32]) -> Option<Self> {
        let mut threads = Map::<u32, Vec<usize>>::default();
        ids.iter().enumerate().for_each(|(cpu, &id)| threads.entry(id).or_default().push(cpu));
        let open = |(id, cpus)| {
            let statistics = File::open(format!("/proc/{id}/schedstat")).ok()?;
            let first = read_times(&statistics).filter(|&[ran, ..]| ran > 0 && is_qemu(id))?;
            Some(CpuThread { statistics, status: status_of(id)?, cpus, first, last: first })
        };
        let all = threads.into_iter().map(open).collect::<Option<_>>()?;
        Some(Self { all, main_status: status_of(main_thread(*ids.first()?)?)? })
    }

    /// For how long each CPU has run since it was last read. A thread's time goes to its busy CPUs.
    pub fn take_times(&mut self, is_halted: &[bool], is_read: &[bool]) -> Vec<Duration> {
        let mut times = vec![Duration::ZERO; is_halted.len()];
        for thread in self.all.iter_mut().filter(|of| of.cpus.iter().any(|&cpu| is_read[cpu])) {
            let now = read_times(&thread.statistics).unwrap_or(thread.last);
            let ran = Duration::from_nanos(now[0].saturating_sub(thread.last[0]));
            thread.last = now;
            let busy = Vec::from_iter(thread.cpus.iter().copied().filter(|&cpu| !is_halted[cpu]));
            let sharers = if busy.is_empty() { &thread.cpus } else { &busy };
            sharers.iter().for_each(|&cpu| times[cpu] = ran / sharers.len() as u32);
        }
        times
    }

    /// Whether any has had a core since its time was last taken.
    pub fn have_run(&self) -> bool {
        self.all.iter().any(|thread| read_times(&thread.statistics) != Some(thread.last))
    }

    /// The main thread must be so too, since it may not have resumed them yet.
    pub fn are_asleep(&self) -> bool {
        let mut all = [&self.main_status].into_iter().chain(self.all.iter().map(|of| &of.status));
        all.all(|status| read_anew(status, state) == Some(b'S'))
    }

    /// For how long the thread that waited most has had no core.
    pub fn starved(&self) -> Duration {
        let waited = self.all.iter().map(|thread| thread.last[1].saturating_sub(thread.first[1]));
        Duration::from_nanos(waited.max().unwrap_or(0))
    }
}

fn status_of(thread: u32) -> Option<File> {
    File::open(format!("/proc/{thread}/task/{thread}/stat")).ok()
}

fn main_thread(thread: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

fn read_anew<T>(mut file: &File, parse: fn(&[u8]) -> Option<T>) -> Option<T> {
    let mut text = [0; 64];
    let length = file.rewind().and_then(|()| file.read(&mut text)).ok()?;
    parse(&text[..length])
}

fn read_times(statistics: &File) -> Option<[u64; 3]> {
    read_anew(statistics, |text| {
        let mut numbers = str::from_utf8(text).ok()?.split_whitespace().map(|of| of.parse().ok());
        Some([numbers.next()??, numbers.next()??, numbers.next()??])
    })
}

/// The letter that follows a thread's name in its `stat`.
fn state(status: &[u8]) -> Option<u8> {
    status.rsplit(|&byte| byte == b')').next()?.get(1).copied()
}

/// A stub may be on another host, where the number is that of another thread.
pub fn is_qemu(thread: u32) -> bool {
    let words = fs::read(format!("/proc/{thread}/cmdline")).unwrap_or_default();
    let program = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
    let has_name = |text: &[u8]| memchr::memmem::find(text, b"qemu").is_some();
    has_name(&words) || has_name(program.as_os_str().as_encoded_bytes())
}

/// Whether a thread of the process that has `thread` runs, or waits for a core or a disk.
pub fn is_busy(thread: u32) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{thread}/task")).into_iter().flatten().flatten();
    threads.any(|thread| {
        let status = fs::read(thread.path().join("stat")).unwrap_or_default();
        matches!(state(&status), Some(b'R' | b'D'))
    })
}

/// While this lives, our thread and QEMU's main one take a core from a guest's CPU when they wake.
/// Else a stop would wait until that CPU halts, and miss its short bursts of work.
pub struct PromptWakeups(Vec<u32>);

impl PromptWakeups {
    /// `thread` is any of QEMU's.
    pub fn new(thread: Option<u32>) -> Self {
        let threads = Vec::from_iter([0].into_iter().chain(thread.and_then(main_thread)));
        threads.iter().for_each(|&thread| set_slice(thread, SHORTEST_SLICE));
        Self(threads)
    }
}

impl Drop for PromptWakeups {
    fn drop(&mut self) {
        self.0.iter().for_each(|&thread| set_slice(thread, 0));
    }
}

/// It needs no privilege, and kernels before 6.12 ignore it. Thread 0 is the caller.
#[cfg(target_os = "linux")]
fn set_slice(thread: u32, nanos: u64) {
    let (thread, size) = (libc::c_long::from(thread as i32), size_of::<libc::sched_attr>());
    // SAFETY: zero is a valid `sched_attr`, and the calls are told its size.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, thread, &mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = nanos;
            libc::syscall(libc::SYS_sched_setattr, thread, &attributes, 0);
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn set_slice(_: u32, _: u64) {}
