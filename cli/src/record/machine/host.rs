//! QEMU's threads on this host. Only Linux tells of them; elsewhere none is found.

use std::fs;

/// The shortest time slice that Linux gives, in nanoseconds; 0 asks for its default.
const SHORTEST_SLICE: u64 = 100_000;

/// The nanoseconds for which `thread` has run, and has waited for a core.
pub fn times(thread: u32) -> Option<(u64, u64)> {
    let text = fs::read_to_string(format!("/proc/{thread}/schedstat")).ok()?;
    let mut numbers = text.split_whitespace().map(|number| number.parse().ok());
    numbers.next()?.zip(numbers.next()?)
}

/// A stub may be on another host, where the number is that of another thread.
pub fn is_qemu(thread: u32) -> bool {
    let program = fs::read_link(format!("/proc/{thread}/exe")).unwrap_or_default();
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("qemu"))
}

/// While this lives, our thread and QEMU's main one take a core from a guest's CPU when they wake.
/// Else a stop would wait until that CPU halts, and miss its short bursts of work.
pub struct PromptWakeups(Vec<u32>);

impl PromptWakeups {
    /// `thread` is any of QEMU's.
    pub fn new(thread: Option<u32>) -> Self {
        let main_thread = thread.and_then(|thread| {
            let status = fs::read_to_string(format!("/proc/{thread}/status")).ok()?;
            status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
        });
        let threads = Vec::from_iter([0].into_iter().chain(main_thread));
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
