//! What the profiler thread does on every system, inside the core's loop.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use super::job::Job;
use super::registry::Registry;
use super::search::ROUND_NANOS;
use super::snapshot;
use crate::hosted::capture::{Note, Recorder};
use crate::hosted::error::Error;
use crate::hosted::internals::{Targets, Tick};
use crate::hosted::platform::{PlatformSys, SampleSource};
use crate::{Nanos, ThreadId};

/// How often time without a new sample is reported, which a killed program would lose.
const REPORT_NANOS: u64 = 200_000_000;
const SHORT_REPORT_NANOS: u64 = 10_000_000;
/// Dormant threads are read in turn, for one part in this many of each period.
const DORMANT_DUTY: u64 = 50;

/// An idle program is looked at after as long as it has been idle, within these bounds.
const SHORTEST_DOZE_NANOS: u64 = 25_000_000;
const LONGEST_DOZE_NANOS: u64 = 700_000_000;

/// What other threads tell the profiler thread.
#[derive(Default)]
pub struct ScheduleControl {
    /// Arms the threads that have enrolled.
    pub adopt: Job,
    /// Acts on the controls as they are now, and reports all time that is known so far.
    pub report: Job,
    /// Also reports the time of threads that were never seen, for a dump that ends here.
    pub close_accounts: Job,
    pub snapshot: Job,
    pub snapshot_caller: AtomicUsize,
    /// New threads make themselves known, so nobody need look for them while the program is idle.
    pub may_doze: AtomicBool,
    /// The program will exit past all hooks, as Go does, so nothing can wait for a dump's end.
    pub ends_unannounced: AtomicBool,
    /// The thread that started the profiler has ended, so the profiler's own could become the last.
    pub is_orphaned: AtomicBool,
    /// Set by the profiler thread when they have.
    pub has_program_ended: AtomicBool,
}

pub struct Schedule<'a, S: SampleSource> {
    registry: Registry<'a, S>,
    control: &'a ScheduleControl,
    is_closing: &'a dyn Fn() -> bool,
    failure: Option<Error>,
    /// What the threads were armed with, and when the time since was last counted.
    period: u64,
    counted_at: Nanos,
    next_search: Nanos,
    next_round: Nanos,
    next_report: Nanos,
    /// The slot of the dormant thread that was read last.
    turn: usize,
    /// The CPU time that has been accounted for, and when that last changed.
    accounted: (u64, Nanos),
}

impl<'a, S: SampleSource> Schedule<'a, S> {
    /// Arms the threads, unless sampling is off. `own` is the calling thread and the collector. With
    /// `from_birth`, the time that the process has used so far counts.
    pub fn new(
        recorder: &'a Recorder,
        source: S,
        control: &'a ScheduleControl,
        is_closing: &'a dyn Fn() -> bool,
        own: [ThreadId; 2],
        from_birth: bool,
    ) -> Self {
        let (kind, fallback) = source.kind();
        recorder.note(Note::Source(kind, fallback));
        let (mut registry, now) = (Registry::new(recorder, source, own), recorder.platform.now());
        registry.search(now, true);
        let period = recorder.core().period_nanos();
        if recorder.core().is_running() {
            registry.begin_stretch(from_birth);
        }
        Self {
            registry,
            control,
            is_closing,
            failure: None,
            period,
            counted_at: now,
            next_search: now,
            next_round: now,
            next_report: now,
            turn: 0,
            accounted: (0, now),
        }
    }

    /// Samples until the session closes, the program's last thread ends or the source fails.
    pub fn run(mut self) -> Result<(), Error> {
        let recorder = self.registry.recorder;
        let sys = PlatformSys::new(recorder.platform);
        recorder.core().run_profiler_thread(&sys, &recorder.profiler_wake_signal, &mut self);
        self.set_sampling(false);
        self.registry.read_names();
        self.registry.close_accounts();
        self.failure.map_or(Ok(()), Err)
    }

    fn set_sampling(&mut self, is_on: bool) {
        let recorder = self.registry.recorder;
        let now = recorder.platform.now();
        let since = core::mem::replace(&mut self.counted_at, now);
        // Where there are ticks, the core's loop counts the time.
        if self.registry.is_sampling() && !self.needs_ticks() {
            recorder.core().add_active_time(now.0 / 1000 - since.0 / 1000);
        }
        match (self.registry.is_sampling(), is_on) {
            (false, true) => {
                self.period = recorder.core().period_nanos();
                self.registry.begin_stretch(false);
            }
            (true, false) => self.registry.end_stretch(),
            _ => {}
        }
    }

    fn follow_controls(&mut self) {
        let core = self.registry.recorder.core();
        if self.period != core.period_nanos() {
            self.set_sampling(false);
        }
        self.set_sampling(core.is_running());
    }

    fn serve(&mut self, now: Nanos) {
        let (control, platform) = (self.control, self.registry.recorder.platform);
        control.report.serve(platform, || {
            self.follow_controls();
            self.registry.report(now);
        });
        control.close_accounts.serve(platform, || {
            self.set_sampling(false);
            self.registry.close_accounts();
            self.follow_controls();
        });
        control.snapshot.serve(platform, || {
            snapshot::take(&mut self.registry, ThreadId(control.snapshot_caller.load(SeqCst)));
        });
    }

    /// A sample, or a new thread, ends the doze.
    fn doze_if_idle(&mut self, now: Nanos) {
        let recorder = self.registry.recorder;
        if self.accounted.0 != recorder.accounted() {
            self.accounted = (recorder.accounted(), now);
        }
        let doze = now.0.saturating_sub(self.accounted.1.0).min(LONGEST_DOZE_NANOS);
        if doze >= SHORTEST_DOZE_NANOS
            && self.control.may_doze.load(SeqCst)
            && !self.control.is_orphaned.load(SeqCst)
            && !self.needs_ticks()
        {
            recorder.doze.store(doze, SeqCst);
            self.next_search = Nanos(now.0 + doze);
        } else if recorder.doze.swap(0, SeqCst) > 0 {
            recorder.wake_collector();
        }
    }

    /// Has the source tick the thread in a slot, if that is as dormant as `dormant` says.
    fn tick_slot(&mut self, index: usize, dormant: bool, tick: Tick) -> bool {
        let Registry { threads, source, .. } = &mut self.registry;
        let Some(tracked) = threads[index].as_mut().filter(|tracked| tracked.is_dormant == dormant)
        else {
            return false;
        };
        tracked.is_dormant = source.tick(&mut tracked.handle, tick);
        true
    }
}

impl<S: SampleSource> Targets for Schedule<'_, S> {
    fn is_over(&self) -> bool {
        (self.is_closing)() || self.failure.is_some() || self.control.has_program_ended.load(SeqCst)
    }

    fn collect(&mut self, now: Nanos) {
        match self.registry.source.maintain(now) {
            Ok(false) => {}
            Ok(true) => self.set_sampling(false),
            Err(failure) => self.failure = Some(failure),
        }
        self.follow_controls();
        let platform = self.registry.recorder.platform;
        self.control.adopt.serve(platform, || {
            self.registry.adopt_new(now, false);
            self.accounted.1 = now;
        });
        // Whatever has ended a doze, there is now reason to look.
        self.next_search = self.next_search.min(Nanos(now.0 + 2 * ROUND_NANOS));
        self.registry.adopt_new(now, false);
        if now >= self.next_search {
            self.registry.search(now, false);
            self.next_search = Nanos(now.0 + self.registry.pace.interval(now.0));
            if self.control.is_orphaned.load(SeqCst) && self.registry.has_program_ended() {
                self.control.has_program_ended.store(true, SeqCst);
            }
        }
        if now >= self.next_round && self.registry.is_sampling() {
            self.next_round = Nanos(self.next_round.0 + ROUND_NANOS).max(now);
            self.registry.check_some(now);
        }
        if now >= self.next_report && self.registry.is_sampling() {
            let is_urgent: bool = self.control.ends_unannounced.load(SeqCst);
            self.next_report =
                Nanos(now.0 + if is_urgent { SHORT_REPORT_NANOS } else { REPORT_NANOS });
            self.registry.report(now);
        }
        self.serve(now);
        self.doze_if_idle(now);
        if !self.registry.is_sampling() {
            // It sleeps too, and there may be notes for it.
            self.registry.recorder.wake_collector();
        }
    }

    fn ask(&mut self, tick: Tick) {
        let (platform, slots) = (self.registry.recorder.platform, self.registry.threads.len());
        if !self.registry.is_sampling() {
            return;
        }
        // Those first that may be running, since the time of their samples matters.
        for index in 0..slots {
            self.tick_slot(index, false, tick);
        }
        let deadline = Nanos(platform.now().0 + self.period / DORMANT_DUTY);
        for _ in 0..slots {
            self.turn = (self.turn + 1) % slots;
            if self.tick_slot(self.turn, true, tick) && platform.now() >= deadline {
                break;
            }
        }
    }

    fn rest(&mut self) {
        self.set_sampling(false);
    }

    fn needs_ticks(&self) -> bool {
        self.registry.source.needs_ticks()
    }

    fn wake_by(&self) -> Option<Nanos> {
        let has_work = self.registry.is_sampling() || self.control.is_orphaned.load(SeqCst);
        if self.is_over() { Some(Nanos(0)) } else { has_work.then_some(self.next_search) }
    }
}
