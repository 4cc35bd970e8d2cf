//! Perf events that signal a thread at any rate, and only while it runs in user mode.
//!
//! Their descriptors are in the profiler thread's own table. So they take none of the program's,
//! the program cannot close them, a forked child has no copy, and `exec` ends them with that thread.
//!
//! An event is never given a limit on its samples (`PERF_EVENT_IOC_REFRESH`). On Linux 6.16.8 to
//! 6.17.7, one that reaches its limit deadlocks in its own timer and freezes the machine.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::vec::Vec;

use super::clocks::{cpu_time, ticked_time};
use super::handler::{MOST_EVENTS, Shared, ThreadSampling};
use super::memory::current_thread;
use super::procfs::is_under_seccomp;
use crate::ThreadId;
use crate::hosted::accounting::{EventPeriods, Series};
use crate::hosted::internals::fold;

/// While other threads want an event, one whose thread has not run for this long is closed.
const IDLE_NANOS: u64 = 100_000_000;

// From `linux/perf_event.h` and `fcntl.h`.
const TYPE_SOFTWARE: u32 = 1;
const TASK_CLOCK: u64 = 1;
const DISABLED: u64 = 1;
const EXCLUDE_KERNEL: u64 = 1 << 5;
const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
const CLOSE_ON_EXEC: usize = 8;
const ENABLE: u32 = 0x2400;
const SET_PERIOD: u32 = 0x4008_2404;
const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;
const F_OWNER_TID: c_int = 0;

/// The first version of `perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    kind: u32,
    size: u32,
    config: u64,
    period: u64,
    sample_type: u64,
    read_format: u64,
    flags: u64,
    rest: [u64; 2],
}

/// An event on the thread's CPU time, which is not running yet.
fn open(thread: ThreadId) -> io::Result<OwnedFd> {
    let attributes = Attributes {
        kind: TYPE_SOFTWARE,
        size: size_of::<Attributes>() as u32,
        config: TASK_CLOCK,
        period: 1_000_000_000,
        flags: DISABLED | EXCLUDE_KERNEL | EXCLUDE_HYPERVISOR,
        ..Attributes::default()
    };
    // SAFETY: the attributes outlive the call, and on success the descriptor is new.
    unsafe {
        match libc::syscall(libc::SYS_perf_event_open, &attributes, thread.0, -1, -1, CLOSE_ON_EXEC)
        {
            ..0 => Err(io::Error::last_os_error()),
            descriptor => Ok(OwnedFd::from_raw_fd(descriptor as c_int)),
        }
    }
}

fn direct(event: &OwnedFd, thread: ThreadId, signal: c_int) -> bool {
    let (event, owner) = (event.as_raw_fd(), [F_OWNER_TID, thread.0 as c_int]);
    // SAFETY: the descriptor is open, and `owner` has the layout of an `f_owner_ex`.
    unsafe {
        libc::fcntl(event, F_SETOWN_EX, &owner) == 0
            && libc::fcntl(event, F_SETSIG, signal) == 0
            && libc::fcntl(event, libc::F_SETFL, libc::O_ASYNC) == 0
    }
}

struct Event {
    descriptor: OwnedFd,
    thread: ThreadId,
    slot: usize,
    periods: EventPeriods,
    /// The time and the thread's count of events when its series began, or `None` until then.
    series: Option<(u64, u32)>,
    /// The thread's count of signals, and when that last changed.
    signals: (u32, u64),
}

impl Event {
    /// The time until the next sample starts afresh.
    fn set_period(&self, nanos: u64) {
        // SAFETY: the descriptor is open, and the period outlives the call.
        unsafe { libc::syscall(libc::SYS_ioctl, self.descriptor.as_raw_fd(), SET_PERIOD, &nanos) };
    }

    /// At the first sample, the handler wakes the profiler thread, which sets the period of the rest.
    fn begin_series(&mut self, sampling: &ThreadSampling, series: Series, now: u64) {
        self.series = None;
        sampling.event_period.store(series.period, Relaxed);
        sampling.first_weight.store(series.first_weight, Relaxed);
        sampling.event_counts_from.store(now + series.first, SeqCst);
        // The first sample may come before its deadline is known.
        sampling.first_deadline.store(u64::MAX, SeqCst);
        self.set_period(series.first);
        // SAFETY: the descriptor is open, and the request takes a plain number.
        unsafe { libc::syscall(libc::SYS_ioctl, self.descriptor.as_raw_fd(), ENABLE, 0_usize) };
        let deadline = cpu_time(self.thread).unwrap_or(0) + series.first_deadline();
        let _ = sampling.first_deadline.compare_exchange(u64::MAX, deadline, SeqCst, SeqCst);
    }
}

pub struct Events {
    open: Vec<Event>,
    /// A busy thread has had to do without.
    is_short: bool,
    /// The user has asked for events by name, and so vouches for any seccomp filter.
    is_vouched_for: bool,
    /// The kernel takes many milliseconds over its first event, so one is always open.
    _first: OwnedFd,
}

impl Events {
    pub fn new(is_vouched_for: bool) -> io::Result<Self> {
        let _first = open(current_thread())?;
        Ok(Self { open: Vec::with_capacity(MOST_EVENTS), is_short: false, is_vouched_for, _first })
    }

    /// Gives the thread an event, unless there are too many. Returns how much of the CPU time that
    /// it is `behind` the event makes up for.
    pub fn start(
        &mut self,
        shared: &Shared,
        thread: ThreadId,
        slot: usize,
        behind: u64,
    ) -> Option<u64> {
        if self.open.len() == MOST_EVENTS || (!self.is_vouched_for && is_under_seccomp()) {
            return None;
        }
        let (sampling, descriptor) = (shared.threads.get(slot)?, open(thread).ok()?);
        shared.event_slots.get(descriptor.as_raw_fd() as usize)?.store(slot + 1, SeqCst);
        direct(&descriptor, thread, shared.signal.load(Relaxed)).then_some(())?;
        let (now, asked) = (shared.recorder.platform.now().0, shared.resolution().period);
        let mut periods = EventPeriods::new(fold(thread.0 as u32, now as usize));
        let series = periods.first_series(asked, behind.min(asked));
        let signals = (sampling.signals.load(Relaxed), now);
        let mut event = Event { descriptor, thread, slot, periods, series: None, signals };
        event.begin_series(sampling, series, now);
        self.open.push(event);
        Some(behind.min(asked))
    }

    /// For a thread that has been running on its timer alone.
    pub fn start_for_busy_thread(&mut self, shared: &Shared, thread: ThreadId, slot: usize) {
        if self.start(shared, thread, slot, 0).is_none() {
            // Room is made at once: the thread's next turn to ask may be far off.
            self.is_short = true;
            self.maintain(shared, shared.recorder.platform.now().0);
            self.is_short = self.start(shared, thread, slot, 0).is_none();
        }
    }

    pub fn stop(&mut self, sampling: &ThreadSampling, slot: usize) {
        if sampling.event_period.swap(0, Relaxed) > 0 {
            self.open.retain(|event| event.slot != slot);
        }
    }

    /// Moves each event on in its series, and closes idle ones if others need them.
    pub fn maintain(&mut self, shared: &Shared, now: u64) {
        let (is_short, asked) = (core::mem::take(&mut self.is_short), shared.resolution().period);
        self.open.retain_mut(|event| {
            let Some(sampling) = shared.threads.get(event.slot) else { return false };
            let (signals, events) = (sampling.signals.load(Relaxed), sampling.events.load(Relaxed));
            if signals != event.signals.0 {
                event.signals = (signals, now);
            }
            match event.series {
                None if sampling.is_event_waiting() => {
                    let period = sampling.event_period.load(Relaxed);
                    event.set_period(period);
                    let ticked = ticked_time(event.thread).unwrap_or_default();
                    sampling.waited_until.store(ticked.all, SeqCst);
                    sampling.event_counts_from.store(now + period, SeqCst);
                    event.series = Some((now, events));
                }
                Some((began, before))
                    if EventPeriods::is_series_over(events.wrapping_sub(before), now - began) =>
                {
                    let series = event.periods.next_series(asked);
                    event.begin_series(sampling, series, now);
                }
                _ if is_short && now.saturating_sub(event.signals.1) >= IDLE_NANOS => {
                    sampling.event_period.store(0, Relaxed);
                    return false;
                }
                _ => {}
            }
            true
        });
    }
}
