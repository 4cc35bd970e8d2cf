//! Linux's three sources. Each has a thread's CPU timer, and `events` and `signals` add to that.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI32, AtomicUsize};
use std::io;
use std::string::String;
use std::sync::Arc;

use super::clocks::{self, cpu_time};
use super::events::Events;
use super::handler::{self, SHARED, Shared, ThreadSampling};
use super::memory::ProcessMemory;
use super::procfs::{self, TaskState, Tasks};
use super::timer::{self, CpuTimer};
use super::waits::ThreadReading;
use super::{privileges, signal};
use crate::hosted::accounting::{Resolution, SignalWeights};
use crate::hosted::capture::{Recorder, Slot, Table};
use crate::hosted::error::Error;
use crate::hosted::internals::{Fallback, Lost, Request, SourceKind, Tick, fold};
use crate::hosted::os::system::SourceSettings;
use crate::hosted::platform::{Clock, SampleSource, Source, ThreadRegisters};
use crate::{Loss, Nanos, ThreadId};

/// A thread that has not run for this many ticks is dormant.
const TICKS_UNTIL_DORMANT: u32 = 8;
/// How late the profiler thread can wake if its timer's interrupt preempted straight into it.
const PROMPT_NANOS: u64 = 80_000;
/// How often the program is checked for having installed its own handler.
const HANDLER_CHECK_NANOS: u64 = 5_000_000;
/// The C library starts a thread with every signal blocked, and it stays so for less CPU time than this.
const STARTING_NANOS: u64 = 500_000;

/// The calls during which procfs may show another mask than the thread's own.
const WITH_ANOTHER_MASK: [libc::c_long; 6] = [
    libc::SYS_rt_sigtimedwait,
    libc::SYS_rt_sigsuspend,
    libc::SYS_ppoll,
    libc::SYS_pselect6,
    libc::SYS_epoll_pwait,
    libc::SYS_epoll_pwait2,
];

pub struct LinuxSource {
    shared: Arc<Shared>,
    settings: SourceSettings,
    events: Option<Events>,
    fallback: Fallback,
    tasks: Tasks,
    memory: ProcessMemory,
    next_handler_check: Nanos,
}

pub struct Thread {
    id: ThreadId,
    slot: usize,
    timer: Option<CpuTimer>,
    /// It blocks the sampling signal, and is left alone for as long.
    blocks_signal: bool,
    /// Its counts of signals and of events, each with its CPU clock when that last changed.
    signals: (u32, u64),
    events: (u32, u64),
    /// The time and its CPU clock at the last tick, and for how many it has not run.
    ticked: (Nanos, u64),
    still: u32,
    signal_weights: SignalWeights,
}

/// The events, or why there are none.
fn open_events(
    settings: SourceSettings,
    has_own_table: bool,
) -> Result<Events, (Fallback, io::Error)> {
    let is_asked_for = settings.source == Source::Events;
    if settings.signal.is_some_and(signal::is_real_time) {
        // When their queue overflows, an event sends `SIGIO`, which ends the program.
        Err((Fallback::Signal, io::Error::other("the sampling signal is a real-time one")))
    } else if !is_asked_for && procfs::is_under_seccomp() {
        Err((Fallback::Seccomp, io::ErrorKind::PermissionDenied.into()))
    } else if !has_own_table {
        Err((
            Fallback::Unsupported,
            io::Error::other("a thread cannot have descriptors of its own"),
        ))
    } else {
        Events::new(is_asked_for).map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => (Fallback::Forbidden, error),
            _ => (Fallback::Unsupported, error),
        })
    }
}

impl LinuxSource {
    pub fn open(recorder: Arc<Recorder>, settings: SourceSettings) -> Result<Self, Error> {
        let has_own_table = procfs::use_own_descriptors();
        let tasks = Tasks::open()?;
        let wants_events = matches!(settings.source, Source::Auto | Source::Events);
        let (events, fallback) = match wants_events.then(|| open_events(settings, has_own_table)) {
            Some(Err((_, source))) if settings.source == Source::Events => {
                let operation = "use perf events, which need kernel.perf_event_paranoid at 2 or less \
                                 (TICKPROF_SOURCE=auto falls back to timers)";
                return Err(Error::System { operation, source });
            }
            Some(Err((fallback, _))) => (None, fallback),
            Some(Ok(events)) if timer::cuts_calls_short() => (Some(events), Fallback::OldKernel),
            opened => (opened.and_then(Result::ok), Fallback::None),
        };
        privileges::install();
        let shared = SHARED.publish(|| {
            Ok::<_, Error>(Arc::new(Shared {
                recorder,
                signal: AtomicI32::new(take_signal(settings)?),
                tick_nanos: clocks::tick_nanos(),
                threads: Table::new(),
                event_slots: [const { AtomicUsize::new(0) }; _],
            }))
        });
        let shared = shared.ok_or(crate::Error::AlreadyInitialized)??;
        let (memory, next_handler_check) = (ProcessMemory::default(), Nanos(0));
        Ok(Self { shared, settings, events, fallback, tasks, memory, next_handler_check })
    }

    fn signal(&self) -> i32 {
        self.shared.signal.load(Relaxed)
    }

    /// Starts the thread's timer and its event. Returns how much of `behind` that makes up for.
    fn start(&mut self, thread: &mut Thread, clock: u64, behind: u64) -> Option<u64> {
        let shared = &*self.shared;
        let (slot, sampling) = parts(shared, thread)?;
        let (ticked, seed) =
            (clocks::ticked_time(thread.id)?, fold(thread.id.0 as u32, clock as usize));
        slot.accounts().cpu.start_ticks(ticked, shared.resolution(), seed);
        thread.signals = (sampling.signals.load(Relaxed), clock);
        thread.events = (sampling.events.load(Relaxed), clock);
        let made_up = self
            .events
            .as_mut()
            .and_then(|events| events.start(shared, thread.id, thread.slot, behind));
        let start =
            || CpuTimer::start(thread.id, shared.signal.load(Relaxed), signal::token(thread.slot));
        thread.timer = (self.fallback != Fallback::OldKernel).then(start).flatten();
        made_up
    }

    fn signal_if_steady(
        &mut self,
        thread: &mut Thread,
        tick: Tick,
        elapsed: u64,
        ran: u64,
    ) -> Option<()> {
        let (shared, tasks, id, clock) =
            (&*self.shared, &mut self.tasks, thread.id, thread.ticked.1);
        let (slot, sampling) = parts(shared, thread)?;
        // One that waits for a CPU has often lost it in a system call, and would make that call look
        // costly. So has one that gave way to the profiler thread only after making it wait.
        let is_running = || {
            cpu_time(id).is_some_and(|later| later > clock)
                || (tick.late_nanos <= PROMPT_NANOS && tasks.is_runnable(id))
        };
        let nanos =
            thread.signal_weights.weigh(elapsed, ran, shared.resolution().period, is_running);
        sampling.is_steady.store(thread.signal_weights.is_steady(), Relaxed);
        if nanos > 0 {
            slot.accounts().cpu.request(nanos);
            let (number, index) = (self.signal(), thread.slot);
            shared.recorder.ask(slot, Request::TICK, &|| signal::send(id, number, index));
        }
        Some(())
    }

    /// Whether a signal could be left pending in the thread, for a later call to meet.
    fn blocks_signal(&mut self, thread: &Thread, may_last: bool) -> bool {
        let sampling = self.shared.threads.get(thread.slot);
        let calls =
            &WITH_ANOTHER_MASK[..if thread.blocks_signal { WITH_ANOTHER_MASK.len() } else { 1 }];
        sampling.is_some_and(|sampling| sampling.unblocks_in_calls.load(Relaxed))
            || self.tasks.blocks_signal(thread.id, self.signal(), may_last || thread.blocks_signal)
            || self.tasks.is_in_one_of(thread.id, calls)
    }

    /// The mean CPU time between the thread's samples, if it took the signal.
    fn spacing(&self, thread: ThreadId) -> u64 {
        let resolution = self.resolution();
        match clocks::ticked_time(thread).filter(|_| self.events.is_some()) {
            Some(ticked) => resolution.spacing(ticked.system, ticked.all),
            None if self.sends_signals() => resolution.period,
            None => resolution.interval(),
        }
    }

    fn sends_signals(&self) -> bool {
        let Resolution { period, step } = self.resolution();
        self.settings.source == Source::Signals && period < step
    }
}

fn take_signal(settings: SourceSettings) -> Result<i32, Error> {
    signal::take(settings.signal, settings.source == Source::Signals, handler::on_signal)
}

fn parts<'a>(shared: &'a Shared, thread: &Thread) -> Option<(&'a Slot, &'a ThreadSampling)> {
    shared.recorder.slots.get(thread.slot).zip(shared.threads.get(thread.slot))
}

/// The CPU time that a thread has used since `count` last changed.
fn unchanged_for(seen: &mut (u32, u64), count: u32, clock: u64) -> u64 {
    if seen.0 != count {
        *seen = (count, clock);
    }
    clock.saturating_sub(seen.1)
}

impl Drop for LinuxSource {
    fn drop(&mut self) {
        SHARED.withdraw(&self.shared, self.shared.recorder.platform);
    }
}

impl SampleSource for LinuxSource {
    type Thread = Thread;
    type Finder = Tasks;

    fn kind(&self) -> (SourceKind, Fallback) {
        match self.settings.source {
            Source::Signals => (SourceKind::Signals, Fallback::None),
            _ if self.events.is_some() => (SourceKind::Events, self.fallback),
            _ => (SourceKind::Timers, self.fallback),
        }
    }

    fn resolution(&self) -> Resolution {
        self.shared.resolution()
    }

    fn needs_ticks(&self) -> bool {
        self.settings.source == Source::Signals || self.shared.recorder.clock == Clock::Wall
    }

    fn finder(&mut self) -> &mut Tasks {
        &mut self.tasks
    }

    fn attach(&mut self, id: ThreadId, slot: usize) -> Option<Thread> {
        cpu_time(id)?;
        let sampling = self.shared.threads.get_or_grow(slot)?;
        sampling.samples.store(0, Relaxed);
        sampling.unblocks_in_calls.store(false, Relaxed);
        Some(Thread {
            id,
            slot,
            timer: None,
            blocks_signal: false,
            signals: (0, 0),
            events: (0, 0),
            ticked: (Nanos(0), 0),
            still: 0,
            signal_weights: SignalWeights::default(),
        })
    }

    fn cpu_time(&mut self, thread: &Thread) -> Option<u64> {
        cpu_time(thread.id)
    }

    fn name(&mut self, thread: &mut Thread) -> Option<String> {
        self.tasks.name(thread.id)
    }

    fn arm(&mut self, thread: &mut Thread, clock: u64, behind: u64) -> u64 {
        (thread.ticked, thread.still) = ((self.shared.recorder.platform.now(), clock), 0);
        let is_starting = behind > 0 && clock < STARTING_NANOS;
        thread.blocks_signal = !is_starting && self.blocks_signal(thread, false);
        thread.signals.1 = clock;
        if thread.blocks_signal { 0 } else { self.start(thread, clock, behind).unwrap_or(0) }
    }

    fn disarm(&mut self, thread: &mut Thread) {
        (thread.timer, thread.signal_weights) = (None, SignalWeights::default());
        if let Some((_, sampling)) = parts(&self.shared, thread) {
            sampling.is_steady.store(false, Relaxed);
            self.events.iter_mut().for_each(|events| events.stop(sampling, thread.slot));
        }
    }

    fn tick(&mut self, thread: &mut Thread, tick: Tick) -> bool {
        let recorder = &*self.shared.recorder;
        let Some((slot, clock)) = recorder.slots.get(thread.slot).zip(cpu_time(thread.id)) else {
            return true;
        };
        let now = recorder.platform.now();
        let (then, before) = core::mem::replace(&mut thread.ticked, (now, clock));
        let ran = clock.saturating_sub(before);
        let is_still = match recorder.clock {
            Clock::Cpu => ran == 0,
            Clock::Wall => {
                let found = ThreadReading { recorder, slot, thread: thread.id, clock };
                found.follow(&mut self.tasks, &mut self.memory, now.0, ran)
            }
        };
        if self.sends_signals() && !thread.blocks_signal {
            self.signal_if_steady(thread, tick, now.0.saturating_sub(then.0), ran);
        }
        thread.still = if is_still { thread.still.saturating_add(1) } else { 0 };
        thread.still >= TICKS_UNTIL_DORMANT
    }

    /// A thread that is not blocked answers at its next sample or kernel tick.
    fn take_snapshot(&mut self, thread: &mut Thread) {
        let may_be_signalled = !self.blocks_signal(thread, true);
        let (recorder, id, index, number) =
            (&*self.shared.recorder, thread.id, thread.slot, self.signal());
        let Some((slot, clock)) = recorder.slots.get(index).zip(cpu_time(id)) else { return };
        if self.settings.source == Source::Signals && may_be_signalled {
            recorder.ask(slot, Request::SNAPSHOT, &|| signal::send(id, number, index));
        } else if let TaskState::Blocked { pc, sp } = self.tasks.task_state(id) {
            let at = ThreadRegisters::at(pc, sp);
            ThreadReading { recorder, slot, thread: id, clock }.post(&mut self.memory, at, None);
        } else if thread.timer.is_none() && may_be_signalled {
            // On an old kernel too: a thread that runs on has no other way to answer.
            thread.timer = CpuTimer::start(id, number, signal::token(index));
        }
    }

    /// Looks into a thread that uses CPU time and gives no samples.
    fn check(&mut self, thread: &mut Thread, clock: u64) {
        let shared = self.shared.clone();
        let Some((slot, sampling)) = parts(&shared, thread) else { return };
        let (recorder, resolution) = (&*shared.recorder, shared.resolution());
        let silent_for = unchanged_for(&mut thread.signals, sampling.signals.load(Relaxed), clock);
        let without_events_for =
            unchanged_for(&mut thread.events, sampling.events.load(Relaxed), clock);
        let is_silent = silent_for > if thread.blocks_signal { 0 } else { 2 * resolution.step };
        if is_silent || (sampling.unblocks_in_calls.load(Relaxed) && !thread.blocks_signal) {
            let is_blocked = self.blocks_signal(thread, silent_for > 8 * resolution.step);
            if is_blocked || thread.blocks_signal {
                let (nanos, spacing) = (recorder.write_off(slot, clock), self.spacing(thread.id));
                let due = clock / spacing - clock.saturating_sub(nanos) / spacing;
                recorder.core().lose(Lost(Loss::Unanswered, due as usize));
            }
            if is_blocked && !self.tasks.blocks_signal(thread.id, libc::SIGWINCH, true) {
                signal::leave_signal();
            }
            if is_blocked {
                // A signal that is pending would interrupt the call that unblocks it.
                self.disarm(thread);
            } else if thread.timer.is_none() {
                self.disarm(thread);
                self.start(thread, clock, 0);
            }
            thread.blocks_signal = is_blocked;
            thread.signals.1 = if is_blocked { clock } else { thread.signals.1 };
        } else if let Some(events) = self.events.as_mut().filter(|_| !thread.blocks_signal)
            && sampling.event_period.load(Relaxed) == 0
            && without_events_for > resolution.step
        {
            events.start_for_busy_thread(&shared, thread.id, thread.slot);
            thread.events.1 = clock;
        }
    }

    fn maintain(&mut self, now: Nanos) -> Result<bool, Error> {
        self.events.iter_mut().for_each(|events| events.maintain(&self.shared, now.0));
        let must_move = self.settings.signal.is_none() && signal::default() != self.signal();
        if now < self.next_handler_check && !must_move {
            return Ok(false);
        }
        self.next_handler_check = Nanos(now.0 + HANDLER_CHECK_NANOS);
        let signal = take_signal(self.settings)?;
        Ok(self.shared.signal.swap(signal, Relaxed) != signal)
    }
}
