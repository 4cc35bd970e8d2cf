//! Finding and ending processes, and ending like one.

use std::ffi::c_int;
use std::os::fd::BorrowedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};

use super::native;
pub use super::native::{arguments, is_alive, newest};

/// How long a process has to end by itself, once it has been asked to.
const PATIENCE: Duration = Duration::from_secs(3);

/// The process and all that descend from it.
pub fn family(process: u32) -> Vec<u32> {
    let (mut parents, mut family, mut next) = (native::parents(), vec![process], 0);
    while let Some(&member) = family.get(next) {
        family.extend(parents.extract_if(.., |(_, parent)| *parent == member).map(|pair| pair.0));
        next += 1;
    }
    family
}

pub(super) fn send(process: u32, signal: c_int) {
    // SAFETY: takes plain numbers.
    unsafe { libc::kill(process.cast_signed(), signal) };
}

/// Asks the process and its descendants to end, and kills those that will not. `reap` is called
/// meanwhile, since a child that has not been waited for can look alive.
pub fn end_family(process: u32, mut reap: impl FnMut()) {
    let (mut members, asked) = (family(process), Instant::now());
    for &member in &members {
        send(member, libc::SIGTERM);
        // One that is stopped would not hear it.
        send(member, libc::SIGCONT);
    }
    while !members.is_empty() && asked.elapsed() < PATIENCE {
        thread::sleep(Duration::from_millis(5));
        reap();
        members.retain(|&member| is_alive(member));
    }
    members.into_iter().flat_map(family).for_each(|member| send(member, libc::SIGKILL));
}

/// Returns early if the process ends, or one of `others` can be read. Where the system cannot say when
/// a process ends, it soon returns anyway.
pub fn wait_for_end<'a>(
    process: u32,
    others: impl Iterator<Item = BorrowedFd<'a>>,
    longest: Duration,
) {
    let end = native::end_of(process);
    let longest = if end.is_some() { longest } else { longest.min(Duration::from_millis(10)) };
    let mut all =
        Vec::from_iter(others.map(|other| PollFd::from_borrowed_fd(other, PollFlags::IN)));
    all.extend(end.iter().map(|end| PollFd::new(end, PollFlags::IN)));
    let _ = poll(&mut all, longest.try_into().ok().as_ref());
}

/// Of the children that have been waited for, and of those that they waited for.
pub fn cpu_time_of_children() -> Option<Duration> {
    // SAFETY: zero is a valid `rusage`, and it is valid to write.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        (libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage) == 0).then_some(usage)
    }?;
    let length = |time: libc::timeval| {
        Duration::from_secs(time.tv_sec as u64) + Duration::from_micros(time.tv_usec as u64)
    };
    Some(length(usage.ru_utime) + length(usage.ru_stime))
}

/// Dies of the same signal, since a shell tells that from any exit code: it leaves a loop for Ctrl-C.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // Ours could replace the command's.
    native::dump_no_core();
    // SAFETY: these take plain numbers.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    ExitCode::from(128 + signal as u8)
}
