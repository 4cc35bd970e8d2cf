//! The `cpu` clock: shares follow CPU time, and a blocked thread is left alone.
//!
//! A thread's own timer finds it only when it is running, but no faster than the kernel's tick. A
//! signal from the profiler thread can come at any rate, but may find it asleep. So each thread
//! starts on its timer, is signalled directly once it has run for a while without blocking, and goes
//! back to its timer when it blocks.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, AtomicUsize};

use super::procfs;
use super::system::{System, current_cpu};
use super::thread::{cpu_time, ticked_time};
use crate::hosted::Clock;
use crate::hosted::census::write_off;
use crate::hosted::session::Session;
use crate::hosted::slots::Slot;
use crate::sampler::mailbox::{Lost, Request};
use crate::sampler::thread::Tick;
use crate::{Loss, Nanos, Sys, ThreadId};

/// CPU time without blocking after which a thread counts as steady.
const CALM_NANOS: u64 = 3_000_000;
/// CPU time that a thread spends on its timer after a crowded machine kept it from being found running.
const CROWDED_NANOS: u64 = 20_000_000;
/// Time off the CPU that is too short to have been a sleep, and may be the profiler thread's own.
const BLINK_NANOS: u64 = 40_000;
/// How late the profiler thread can wake if its timer's interrupt preempted straight into it.
const PROMPT_NANOS: u64 = 80_000;
/// A steady thread that has not run for this long goes back to its timer, which costs nothing.
const STALLED_NANOS: u64 = 30_000_000;
const MAX_STEADY: usize = 512;
/// Each sample pays this part of the difference between CPU time and the weights so far.
const REPAYMENT: i64 = 8;

/// The state of weighing one thread's samples.
#[derive(Default)]
pub(super) struct Meter {
    is_steady: AtomicBool,
    calm_nanos: AtomicU64,
    /// The reading of its CPU clock before which the thread stays on its timer.
    on_timer_until: AtomicU64,
    debt_nanos: AtomicI64,
    /// As they were at the last sample.
    time: AtomicU64,
    cpu: AtomicUsize,
    switches: AtomicU64,
    ticked: AtomicU64,
    interruptions: AtomicUsize,
    /// When the profiler thread last asked, and what the thread's clock read then.
    asked_at: AtomicU64,
    clock_when_asked: AtomicU64,
}

impl Meter {
    pub(super) fn reset(&self) {
        self.is_steady.store(false, SeqCst);
        self.calm_nanos.store(0, Relaxed);
        self.on_timer_until.store(0, Relaxed);
        self.debt_nanos.store(0, Relaxed);
        self.switches.store(u64::MAX, Relaxed);
    }

    pub(super) fn is_steady(&self) -> bool {
        self.is_steady.load(SeqCst)
    }

    pub(super) fn take_debt(&self) -> i64 {
        self.debt_nanos.swap(0, Relaxed)
    }

    pub(super) fn start_counting_ticks(&self, thread: ThreadId) {
        self.ticked.store(ticked_time(thread).unwrap_or(0), Relaxed);
    }

    /// A refusal is not for good: every thread looks that way while it is in our own handler.
    fn may_be_signalled(&self, thread: ThreadId, clock: u64) -> bool {
        let shuns = procfs::shuns_signals(thread);
        if shuns {
            self.calm_nanos.store(0, Relaxed);
            self.on_timer_until.store(clock + CROWDED_NANOS, Relaxed);
        }
        !shuns
    }

    /// Whether the calling thread has gone to sleep since this was last asked.
    fn has_blocked(&self) -> bool {
        // SAFETY: zero is a valid `rusage`, and it is valid to write.
        let switches = unsafe {
            let mut usage: libc::rusage = core::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage.ru_nvcsw as u64
        };
        self.switches.swap(switches, Relaxed) != switches
    }
}

/// What the signal handler found.
#[derive(Clone, Copy)]
pub(super) struct Stop {
    pub(super) time: Nanos,
    pub(super) cpu: usize,
    pub(super) by_timer: bool,
    /// The signal seems to have ended a system call's sleep.
    pub(super) was_asleep: bool,
}

/// In the signal handler: the CPU time that this sample stands for, or `None` if it is not to be taken.
///
/// Between samples of a thread that did not block, that is the time it used. Across a sleep it is
/// not: the first sample after waking would always be light, and what a thread does first would
/// look small. There each sample weighs the same, and the difference is repaid bit by bit.
pub(super) fn charge(
    session: &Session,
    slot: &Slot,
    thread: ThreadId,
    stop: Stop,
    is_wanted: bool,
) -> Option<u64> {
    let meter = &slot.os.meter;
    // In the usual case the profiler thread's reading will do, and the handler makes no system call.
    let is_prompt =
        !stop.by_timer && stop.time.0.wrapping_sub(meter.asked_at.load(SeqCst)) < BLINK_NANOS;
    let (time, clock) = match is_prompt {
        true => (meter.asked_at.load(Relaxed), meter.clock_when_asked.load(Relaxed)),
        false => (stop.time.0, cpu_time(thread)?),
    };
    let used = slot.see_cpu(clock);
    let elapsed = time.saturating_sub(meter.time.swap(time, Relaxed));
    meter.cpu.store(stop.cpu, Relaxed);
    let blocked =
        (stop.by_timer || stop.was_asleep || elapsed > used + BLINK_NANOS) && meter.has_blocked();
    let period = session.period_nanos();
    let nominal = if stop.by_timer {
        slot.os.timer.jitter(session);
        let ticked = ticked_time(thread)?;
        ticked.saturating_sub(meter.ticked.swap(ticked, Relaxed))
    } else {
        period
    };

    let is_restless = blocked || clock < meter.on_timer_until.load(Relaxed);
    let calm = if is_restless { 0 } else { meter.calm_nanos.load(Relaxed) + used };
    meter.calm_nanos.store(calm, Relaxed);
    if calm >= CALM_NANOS && !meter.is_steady() {
        session.os.has_candidates.store(true, Relaxed);
    }

    if !is_wanted {
        session.cpu.account(used);
        return None;
    }
    let interruptions = session.profiler().header().interruptions.get();
    if meter.interruptions.swap(interruptions, Relaxed) != interruptions && used > nominal {
        // Some of it may have been used during a pause that was too short to be seen.
        session.cpu.account(used - nominal);
        return Some(nominal);
    }
    let owed = meter.debt_nanos.load(Relaxed) + used as i64;
    if blocked && stop.was_asleep && !stop.by_timer {
        meter.debt_nanos.store(owed, Relaxed);
        return None;
    }
    let estimate = if blocked { nominal } else { used } as i64;
    // A young thread is never charged much more than it has used.
    let credit = (clock / 8).min(8 * nominal) as i64;
    let weight = (estimate + (owed - estimate) / REPAYMENT).min(owed + credit).max(1000);
    meter.debt_nanos.store(owed - weight, Relaxed);
    Some(weight as u64)
}

/// On the collector: looks into a thread that uses CPU time and gives no samples.
pub(in crate::hosted) fn check_thread(session: &Session, slot: &Slot, thread: ThreadId, cpu: u64) {
    let unseen = cpu.saturating_sub(slot.cpu_seen.load(Relaxed));
    let interval = session.period_nanos().max(session.os.jiffy_nanos);
    if session.settings.clock != Clock::Cpu || unseen < 2 * interval {
        return;
    }
    if unseen >= 8 * interval && procfs::blocks_signal(thread, session.settings.signal) {
        let nanos = write_off(session, slot, cpu);
        slot.os.meter.start_counting_ticks(thread);
        if session.profiler().wants_samples_of(thread) {
            session.lose(Lost(Loss::Unanswered, (nanos / session.period_nanos()) as usize));
        }
    } else if !slot.os.timer.exists() {
        slot.os.meter.calm_nanos.store(CALM_NANOS, Relaxed);
        session.os.has_candidates.store(true, Relaxed);
    }
}

/// A thread that is being signalled directly.
#[derive(Clone, Copy)]
struct Steady {
    index: usize,
    thread: ThreadId,
    clock: u64,
    read_at: Nanos,
    ran_at: Nanos,
}

pub(in crate::hosted) struct Chooser {
    session: &'static Session,
    /// Of fixed size, since the profiler thread does not allocate.
    steady: heapless::Vec<Steady, MAX_STEADY>,
    period: u64,
    /// How long the last tick's work took. A thread on the same CPU was kept waiting for that.
    own_nanos: u64,
}

impl Chooser {
    pub(super) fn new(session: &'static Session) -> Self {
        Self { session, steady: heapless::Vec::new(), period: 0, own_nanos: 0 }
    }

    /// Puts every thread on its timer, which runs if sampling is on.
    pub(super) fn set_timers(&mut self) {
        self.steady.clear();
        self.period = self.session.period_nanos();
        for (_, slot) in self.session.slots.live() {
            slot.os.meter.is_steady.store(false, SeqCst);
            if let Some(thread) = slot.thread() {
                slot.os.set_timer(self.session, thread);
            }
        }
    }

    pub(super) fn ask(&mut self, tick: Tick) {
        let session = self.session;
        if self.period != session.period_nanos() {
            self.set_timers();
        }
        self.steady.retain_mut(|steady| {
            let Some(slot) =
                session.slots.get(steady.index).filter(|slot| slot.thread() == Some(steady.thread))
            else {
                return false;
            };
            let stays = ask_if_running(session, slot, steady, tick, self.own_nanos);
            if !stays {
                slot.os.meter.calm_nanos.store(0, Relaxed);
                slot.os.meter.is_steady.store(false, SeqCst);
                slot.os.set_timer(session, steady.thread);
            }
            stays
        });
        if session.os.has_candidates.load(Relaxed) && !session.settings.timers_only {
            session.os.has_candidates.store(false, Relaxed);
            self.promote(tick.now);
        }
        self.own_nanos = System.now().0.saturating_sub(tick.now.0).min(PROMPT_NANOS);
    }

    fn promote(&mut self, now: Nanos) {
        let session = self.session;
        for (index, slot) in session.slots.live() {
            let meter = &slot.os.meter;
            if meter.calm_nanos.load(Relaxed) >= CALM_NANOS
                && !meter.is_steady()
                && (self.period < session.os.jiffy_nanos || !slot.os.timer.exists())
                && let Some(thread) =
                    slot.thread().filter(|&thread| session.profiler().wants_samples_of(thread))
                && let Some(clock) = cpu_time(thread)
                && meter.may_be_signalled(thread, clock)
                && self
                    .steady
                    .push(Steady { index, thread, clock, read_at: now, ran_at: now })
                    .is_ok()
            {
                meter.is_steady.store(true, SeqCst);
                slot.os.set_timer(session, thread);
            }
        }
    }
}

/// Returns whether the thread is still steady.
fn ask_if_running(
    session: &Session,
    slot: &Slot,
    steady: &mut Steady,
    tick: Tick,
    own_nanos: u64,
) -> bool {
    let meter = &slot.os.meter;
    if meter.calm_nanos.load(Relaxed) < CALM_NANOS
        || !session.profiler().wants_samples_of(steady.thread)
    {
        return false;
    }
    let Some(clock) = cpu_time(steady.thread) else { return false };
    let ran = clock.saturating_sub(core::mem::replace(&mut steady.clock, clock));
    let elapsed = tick.now.0 - core::mem::replace(&mut steady.read_at, tick.now).0;
    if ran == 0 {
        return tick.now.0 - steady.ran_at.0 < STALLED_NANOS;
    }
    steady.ran_at = tick.now;
    if slot.collect(session, tick.now) {
        return true;
    }
    // Only a thread that was running at this very moment is sampled. One that waits for a CPU has
    // often lost it in a system call, and would make that call look costly. So has one that gave way
    // to the profiler thread only after making it wait.
    let was_just_preempted = meter.cpu.load(Relaxed) == current_cpu()
        && elapsed <= ran + own_nanos + BLINK_NANOS
        && tick.late_nanos <= PROMPT_NANOS;
    if !was_just_preempted && cpu_time(steady.thread).is_none_or(|later| later == clock) {
        if !procfs::is_runnable(steady.thread) {
            return false;
        }
        let is_starved = clock.saturating_sub(slot.cpu_seen.load(Relaxed)) > session.os.jiffy_nanos;
        if is_starved {
            meter.on_timer_until.store(clock + CROWDED_NANOS, Relaxed);
        }
        return !is_starved;
    }
    meter.clock_when_asked.store(clock, Relaxed);
    meter.asked_at.store(tick.now.0, SeqCst);
    slot.ask(session, steady.index, tick.now, Request::TICK);
    true
}
