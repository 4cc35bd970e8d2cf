//! Deciding when to sample, by the host's clock.
//!
//! The loop is the core's profiler thread, to which the machine is a system with one target to signal.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::thread::sleep;
use std::time::{Duration, Instant};

use send_wrapper::SendWrapper;
use tickprof::{Nanos, Sys, SysError, Task, ThreadId, format};

use super::connection::Fault;
use super::counting::{Phase, Plugin};
use super::interface::Machine;
use super::recorder::Recorder;
use super::times::Moment;
use crate::record::{Options, Signals};

/// A sleep is no longer than this, so that an end is noticed at any rate.
pub const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// A longer time between two looks at the clock may have been a suspension, as by Ctrl-Z.
const LONGEST_GAP: Duration = Duration::from_millis(100);
/// The signal that ends one may go to another thread, which gets so many milliseconds to count it.
const SIGNAL_MILLIS: usize = 20;
/// Between stops the guest runs for as long as the last one took, up to this, whatever the rate.
const LEAST_RUN: Duration = Duration::from_micros(300);

struct State<'a, 'b, M> {
    recorder: &'a mut Recorder<M>,
    /// It keeps the window, if there is one.
    plugin: Option<&'a mut Plugin<'b>>,
    options: &'a Options<'a>,
    clock: Clock,
    next_stop: Duration,
    is_over: bool,
    fault: Option<Fault>,
}

impl<M: Machine> State<'_, '_, M> {
    fn end(&mut self, reason: format::State) {
        self.recorder.dump.remote.stop_because(reason);
        self.is_over = true;
    }

    fn fail(&mut self, fault: Fault) {
        let reason = state_after(&fault, &mut self.recorder.machine, self.options);
        self.end(reason);
        self.fault = Some(fault);
    }

    /// False once the recording has ended.
    fn sleep(&mut self, length: Duration) -> bool {
        let Some(plugin) = &mut self.plugin else {
            sleep(length);
            return true;
        };
        let served = plugin.serve(self.recorder, length, &mut Duration::default);
        if plugin.table().phase() == Phase::After {
            self.end(format::State::Ended);
        }
        served.unwrap_or_else(|fault| self.fail(fault));
        !self.is_over
    }
}

/// How a run has ended that had this `fault`.
pub fn state_after(
    fault: &Fault,
    machine: &mut impl Machine,
    options: &Options<'_>,
) -> format::State {
    // QEMU gets the terminal's Ctrl-C too, and may end before we have seen it.
    let has_ended = matches!(fault, Fault::Ended) && !options.signals.asked_to_stop();
    if has_ended && machine.was_ended_by_guest() {
        format::State::Ended
    } else {
        format::State::Interrupted
    }
}

/// The host's time, without suspensions.
pub struct Clock {
    signals: Signals,
    /// How often the process had been continued at `read_at`.
    continuations: u32,
    read_at: Instant,
    now: Moment,
}

impl Clock {
    pub fn new(signals: Signals) -> Self {
        let (continuations, read_at) = (signals.continuations(), Instant::now());
        Self { signals, continuations, read_at, now: Moment::default() }
    }

    pub fn read(&mut self) -> Moment {
        let last = std::mem::replace(&mut self.read_at, Instant::now());
        let was_continued = |_| {
            let is_news = self.signals.continuations() != self.continuations;
            sleep(Duration::from_millis((!is_news).into()));
            is_news
        };
        let gap = self.read_at - last;
        let is_suspension = gap > LONGEST_GAP && (0..SIGNAL_MILLIS).any(was_continued);
        *(if is_suspension { &mut self.now.suspended } else { &mut self.now.time }) += gap;
        self.continuations = self.signals.continuations();
        self.now
    }
}

/// The profiler thread is the one that made this, and no other ever sees it.
struct Timer<'a, 'b, M>(SendWrapper<RefCell<State<'a, 'b, M>>>);

/// Samples until `--duration`, a signal such as Ctrl-C, or a fault. Also returns for how long.
pub fn run(
    recorder: &mut Recorder<impl Machine>,
    plugin: Option<&mut Plugin<'_>>,
    options: &Options<'_>,
) -> (Option<Fault>, Duration) {
    let clock = Clock::new(options.signals.clone());
    let (remote, next_stop) = (recorder.dump.remote, Duration::ZERO);
    let state = State { recorder, plugin, options, clock, next_stop, is_over: false, fault: None };
    let timer = Timer(SendWrapper::new(RefCell::new(state)));
    remote.run(&timer);
    let State { fault, mut clock, .. } = timer.0.take().into_inner();
    (fault, clock.read().time)
}

impl<M: Machine> Sys for Timer<'_, '_, M> {
    fn now(&self) -> Nanos {
        Nanos(self.0.borrow_mut().clock.read().time.as_nanos() as u64)
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(0)
    }

    fn wait(&self, _: &AtomicU32, _: u32, deadline: Option<Nanos>) {
        let mut state = self.0.borrow_mut();
        let Some(deadline) = deadline.filter(|_| !state.is_over) else { return };
        let wake = Duration::from_nanos(deadline.0).max(state.next_stop);
        let length = wake.saturating_sub(state.clock.read().time);
        if !state.sleep(length.min(LONGEST_SLEEP)) {
            return;
        }
        if state.options.duration.is_some_and(|duration| state.clock.read().time >= duration) {
            state.end(format::State::StoppedAtLimit);
        } else if state.options.signals.asked_to_stop() {
            state.end(format::State::Interrupted);
        } else if length > LONGEST_SLEEP
            && let Err(fault) = state.recorder.machine.check()
        {
            state.fail(fault);
        }
    }

    /// Nothing but the profiler thread itself changes what it waits for.
    fn wake(&self, _: &AtomicU32) {}

    fn signal(&self, _: ThreadId) -> Result<(), SysError> {
        let state = &mut *self.0.borrow_mut();
        if !state.recorder.machine.is_due() {
            return Ok(());
        }
        let is_within = || state.plugin.as_ref().is_none_or(|of| of.table().phase() < Phase::After);
        match state.recorder.sample(&mut || state.clock.read(), &is_within) {
            Ok(Some(length)) => {
                state.next_stop = state.clock.read().time + length.min(LEAST_RUN);
            }
            // A machine that is paused, past its window or gone has no time to lose a sample of.
            Ok(None) => {}
            Err(Fault::CutShort) => return Err(SysError::ThreadGone),
            Err(Fault::Ended) => state.fail(Fault::Ended),
            Err(fault) => {
                state.fail(fault);
                return Err(SysError::ThreadGone);
            }
        }
        Ok(())
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        std::thread::Builder::new().spawn(move || task.run()).map(drop).or(Err(SysError::Other(0)))
    }
}
