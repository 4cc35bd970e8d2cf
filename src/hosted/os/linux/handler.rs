//! The signal handler, and what it shares with the profiler thread.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64, AtomicUsize};
use std::sync::Arc;

use super::signal::{self, Origin};
use super::{Linux, arch, clocks, go, memory, restart};
use crate::hosted::accounting::Resolution;
use crate::hosted::capture::{Capture, Published, Recorder, Slot, Table};
use crate::hosted::internals;
use crate::hosted::os::Process;
use crate::hosted::os::unix::signals::Delivery;
use crate::{Registers, ThreadId};

/// Threads beyond this many at a time are sampled by their timers alone.
pub const MOST_EVENTS: usize = 256;

pub static SHARED: Published<Shared> = Published::new();

pub struct Shared {
    pub recorder: Arc<Recorder>,
    pub signal: AtomicI32,
    pub tick_nanos: u64,
    /// By slot.
    pub threads: Table<ThreadSampling>,
    /// By descriptor: one more than the slot of the thread that has or last had that event.
    pub event_slots: [AtomicUsize; MOST_EVENTS + 16],
}

/// How one thread is being sampled.
#[derive(Default)]
pub struct ThreadSampling {
    /// What each of its event's samples weighs; 0 without an event.
    pub event_period: AtomicU64,
    pub first_weight: AtomicU64,
    /// The reading of its CPU clock by which its event's series is to have begun; 0 once it has.
    pub first_deadline: AtomicU64,
    /// An event's signal before this time is left over from another period, and weighs nothing.
    pub event_counts_from: AtomicU64,
    /// Its ticked time when the rest was started. A tick that took its CPU before then is signalled after.
    pub waited_until: AtomicU64,
    /// It blocks the signal, and has unblocked it for the length of a call such as `ppoll`.
    pub unblocks_in_calls: AtomicBool,
    /// The profiler thread signals it, in place of its timer.
    pub is_steady: AtomicBool,
    /// How many signals it has handled, how many of those were its event's, and how many samples.
    pub signals: AtomicU32,
    pub events: AtomicU32,
    pub samples: AtomicU32,
}

impl ThreadSampling {
    /// Its series has begun, and the profiler thread is yet to start the rest. The timer stands in.
    pub fn is_event_waiting(&self) -> bool {
        self.event_counts_from.load(SeqCst) == u64::MAX
    }
}

impl Shared {
    pub fn resolution(&self) -> Resolution {
        Resolution { period: self.recorder.core().period_nanos(), step: self.tick_nanos }
    }
}

pub fn current_signal() -> Option<c_int> {
    SHARED.with(|shared| shared.signal.load(Relaxed))
}

pub fn on_signal(delivery: &Delivery) {
    let origin = signal::origin(delivery);
    // SAFETY: it is null or the kernel's.
    let context = unsafe { delivery.context().cast::<libc::ucontext_t>().as_ref() };
    let context = context.filter(|context| has_room(context));
    let was_sampled = match context {
        Some(context) if !matches!(origin, Origin::Program) => {
            SHARED.with(|shared| Linux::keeping_errno(|| sample(shared, origin, context)).is_some())
        }
        _ => None,
    };
    let is_programs = match origin {
        Origin::Program => true,
        // Only with these two can it not be an event that has been closed since.
        Origin::Descriptor { .. } => {
            was_sampled != Some(true) && ![libc::SIGURG, libc::SIGWINCH].contains(&delivery.signal)
        }
        _ => false,
    };
    // An event fires in user mode only.
    let may_be_in_call = !matches!(origin, Origin::Descriptor { .. });
    let has_lost_interruption = || {
        let context = context.filter(|_| may_be_in_call)?;
        let wait = restart::next_wait(context)?;
        Some(Linux::keeping_errno(|| restart::is_interrupted(wait, delivery.signal, context)))
    };
    let is_passed_on = is_programs && delivery.pass_on();
    let is_interrupted = !is_passed_on && has_lost_interruption() == Some(true);
    if is_programs && !is_passed_on {
        Linux::keeping_errno(|| signal::put_back(delivery));
    }
    if is_interrupted {
        let context = delivery.context().cast::<libc::ucontext_t>();
        // SAFETY: it is the kernel's, and the reference to it above is used no more.
        arch::interrupt_call(unsafe { &mut (*context).uc_mcontext });
    }
}

/// A signal stack may have room for the kernel's frame and little more.
#[inline]
fn has_room(context: &libc::ucontext_t) -> bool {
    const NEEDED_BYTES: usize = if cfg!(debug_assertions) { 8192 } else { 2048 };
    let here = core::ptr::from_ref(&context).addr();
    let left = here.wrapping_sub(context.uc_stack.ss_sp.addr());
    left >= NEEDED_BYTES.min(context.uc_stack.ss_size)
}

/// `None` if the signal was not for this thread's slot.
#[inline(never)]
fn sample(shared: &Shared, origin: Origin, context: &libc::ucontext_t) -> Option<()> {
    let index = match origin {
        Origin::Timer { slot } | Origin::ProfilerThread { slot } => slot,
        Origin::Descriptor { number } => {
            shared.event_slots.get(number)?.load(SeqCst).checked_sub(1)?
        }
        Origin::Program => return None,
    };
    let (recorder, thread) = (&*shared.recorder, memory::current_thread());
    let slot = recorder.slots.get(index).filter(|slot| slot.thread() == Some(thread))?;
    let sampling = shared.threads.get(index)?;
    sampling.signals.fetch_add(1, Relaxed);
    // SAFETY: the set is the kernel's.
    if unsafe { libc::sigismember(&context.uc_sigmask, shared.signal.load(Relaxed)) } == 1 {
        sampling.unblocks_in_calls.store(true, Relaxed);
        // It has waited since some earlier moment, which this place says nothing about.
        return Some(());
    }
    let time = recorder.platform.now();
    let (cpu_nanos, queued_nanos, is_system) =
        weigh(shared, slot, sampling, thread, origin, time.0, context);
    let is_wanted = cpu_nanos > 0 && recorder.wants(thread);
    if !is_wanted {
        recorder.account_for(cpu_nanos);
        if !slot.wants_snapshot.load(Relaxed) {
            return Some(());
        }
    }
    let mut capture = Capture::new(time, thread, arch::registers(context));
    // SAFETY: takes no arguments.
    capture.sample =
        internals::on_cpu(capture.sample, unsafe { libc::sched_getcpu() }.max(0) as usize);
    if is_wanted {
        capture.weigh(cpu_nanos + queued_nanos);
        capture.sample = internals::of_system_time(capture.sample, is_system);
    }
    // A thread that ends soon may never be asked its name again.
    if sampling.samples.fetch_add(1, Relaxed).is_multiple_of(256) {
        // SAFETY: a name has 16 bytes at most.
        unsafe { libc::prctl(libc::PR_GET_NAME, capture.name.insert([0; 16]).as_mut_ptr()) };
    }
    let (sp, fp) = (capture.registers.sp(), Registers::from(&capture.registers).fp());
    let copy = |room: &mut [u8]| {
        // SAFETY: this is the stack pointer of the code that this handler has interrupted.
        let mut copied = unsafe { memory::copy_own_stack(thread, sp, room) };
        if go::is_loaded() {
            go::join_stacks(thread, fp, &mut copied, room);
        }
        Some(copied)
    };
    if recorder.post_for(slot, &mut capture, copy) && is_wanted {
        recorder.account_for(cpu_nanos);
    }
    recorder.rouse();
    recorder.wake_collector_if_filling();
    Some(())
}

/// The CPU time that a signal stands for, if any, the time spent waiting for a CPU that goes with it,
/// and whether it is system time.
#[inline]
fn weigh(
    shared: &Shared,
    slot: &Slot,
    sampling: &ThreadSampling,
    thread: ThreadId,
    origin: Origin,
    now: u64,
    context: &libc::ucontext_t,
) -> (u64, u64, bool) {
    let event_period = sampling.event_period.load(Relaxed);
    let has_event = event_period > 0 && !sampling.is_event_waiting();
    let (mut ticked, mut event_weight, mut waits_from) = (None, event_period, None);
    match origin {
        Origin::Timer { .. } => ticked = clocks::ticked_time(thread),
        Origin::Descriptor { .. } if now < sampling.event_counts_from.load(SeqCst) => {
            event_weight = 0;
        }
        Origin::Descriptor { .. } if sampling.first_deadline.load(SeqCst) > 0 => {
            let clock = clocks::cpu_time(thread).unwrap_or(0);
            let is_on_time = clock < sampling.first_deadline.swap(0, SeqCst);
            event_weight = if is_on_time { sampling.first_weight.load(Relaxed) } else { 0 };
            waits_from = Some(clock);
            sampling.event_counts_from.store(u64::MAX, SeqCst);
            shared.recorder.wake_profiler_thread();
        }
        _ => {}
    }
    // Two signals that are pending at once become one, so any kind answers an open request.
    let claim = slot.mailbox.claim();
    let Some(mut accounts) = slot.try_accounts() else { return (0, 0, false) };
    let cpu = &mut accounts.cpu;
    let requested = if claim.is_some() { cpu.take_request() } else { 0 };
    let mut nanos = if arch::was_asleep(context) { 0 } else { cpu.charge(requested) };
    let mut is_system = ticked.is_some_and(|ticked| cpu.was_in_kernel(ticked));
    match (origin, ticked) {
        (_, Some(ticked)) if sampling.is_steady.load(Relaxed) => cpu.skip_ticks(ticked),
        (_, Some(ticked)) if has_event && ticked.all == sampling.waited_until.load(SeqCst) => {
            nanos += cpu.weigh_end_of_wait(ticked);
        }
        (_, Some(ticked)) => {
            nanos += cpu.weigh_ticks(now, ticked, has_event, shared.resolution());
            is_system |= has_event;
        }
        (Origin::Descriptor { .. }, _) => {
            sampling.events.fetch_add(1, Relaxed);
            nanos += cpu.weigh_event(event_weight);
            if let Some(clock) = waits_from {
                cpu.begin_wait(clock);
            }
        }
        _ => {}
    }
    (nanos, if nanos > 0 { accounts.wall.take_queued() } else { 0 }, is_system)
}
