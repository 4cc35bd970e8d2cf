//! The profiler thread, for every system: sleep, signal those that are due, wake on their posts.

use core::sync::atomic::Ordering::{Acquire, Release};

use crate::jitter::Jitter;
#[cfg(not(target_has_atomic = "ptr"))]
use crate::one_core::Changes;
use crate::random::Random;
use crate::word::{AtomicU32, const_fn};
use crate::{Nanos, Profiler, Sys};

/// The word that the profiler thread sleeps on. It counts notifications, so none is missed.
#[derive(Debug)]
pub(crate) struct WakeSignal(AtomicU32);

impl WakeSignal {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self(AtomicU32::new(0))
        }
    }

    pub(crate) fn notify(&self, sys: &impl Sys) {
        self.0.fetch_add(1, Release);
        sys.wake(&self.0);
    }

    /// Read this before looking for work, and give it to `wait` after finding none.
    pub(crate) fn count(&self) -> u32 {
        self.0.load(Acquire)
    }

    pub(crate) fn wait(&self, sys: &impl Sys, count: u32, deadline: Option<Nanos>) {
        sys.wait(&self.0, count, deadline);
    }
}

/// A deadline that has come.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick {
    pub(crate) now: Nanos,
    /// For how long the profiler thread was kept from running.
    pub(crate) late_nanos: u64,
    period: u32,
}

impl Tick {
    /// How many deadlines passed meanwhile.
    pub(crate) fn missed(&self) -> u64 {
        self.late_nanos / u64::from(self.period.max(1))
    }
}

/// Decides who is sampled, and with what weight.
pub(crate) trait Targets {
    /// Whether the profiler thread should end.
    fn is_over(&self) -> bool;

    /// Takes in the answers that have come, and gives up on targets that have been silent too long.
    fn collect(&mut self, now: Nanos);

    /// Signals all that are due, without waiting for any.
    fn ask(&mut self, tick: Tick);

    /// Sampling has stopped or paused: nothing more is to be signalled until the next `ask`.
    fn rest(&mut self);

    /// False where the system interrupts the targets by itself, so that none is ever asked.
    fn needs_ticks(&self) -> bool {
        true
    }

    /// When `collect` has work of its own, whether or not a tick is due.
    fn wake_by(&self) -> Option<Nanos> {
        None
    }
}

/// The deadlines of one stretch of sampling at one rate.
struct Deadlines {
    period: u32,
    deadline: Nanos,
}

pub(crate) fn run(
    sys: &impl Sys,
    profiler: &Profiler,
    wake_signal: &WakeSignal,
    targets: &mut impl Targets,
) {
    let header = profiler.header();
    let mut jitter = None;
    let mut deadlines: Option<Deadlines> = None;
    let mut unreported_nanos = 0;
    loop {
        let count = wake_signal.count();
        if targets.is_over() {
            return targets.rest();
        }
        let now = sys.now();
        targets.collect(now);
        if !profiler.is_running() || !targets.needs_ticks() {
            if deadlines.take().is_some() {
                targets.rest();
            }
            wake_signal.wait(sys, count, targets.wake_by());
            continue;
        }
        let random = Random(header.settings.seed.get() as u32);
        let jitter = jitter.get_or_insert(Jitter { random, offset: 0 });
        let period = 1_000_000_000 / (header.rate.get() as u32).max(1);
        deadlines.take_if(|deadlines| deadlines.period != period);
        // A random start gives a stretch that is shorter than a period its fair chance of a sample.
        let deadlines = deadlines.get_or_insert_with(|| {
            jitter.offset = jitter.random.below(period);
            Deadlines { period, deadline: Nanos(now.0.saturating_add(jitter.offset.into())) }
        });
        if let Some(late_nanos) = now.0.checked_sub(deadlines.deadline.0) {
            let tick = Tick { now, late_nanos, period };
            targets.ask(tick);
            // From the deadline and not from now, so that lateness never adds up.
            let skipped = tick.missed() * u64::from(period);
            deadlines.deadline =
                Nanos(deadlines.deadline.0.saturating_add(skipped + jitter.next_interval(period)));
            unreported_nanos += skipped + u64::from(period);
            header.active_micros.add(unreported_nanos / 1000);
            unreported_nanos %= 1000;
            header.ticks.add(1);
        }
        let deadline =
            targets.wake_by().map_or(deadlines.deadline, |time| time.min(deadlines.deadline));
        wake_signal.wait(sys, count, Some(deadline));
    }
}
