//! The machine as the core's profiler thread sees it: a system with one target to signal.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::thread::sleep;
use std::time::{Duration, Instant};

use send_wrapper::SendWrapper;
use tickprof::{Nanos, Sys, SysError, Task, ThreadId, format};

use super::connection::Fault;
use super::recorder::Recorder;
use crate::record::Options;

/// A sleep is no longer than this, so that an end is noticed at any rate.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// Between stops the guest runs for as long as the last one took, up to this, whatever the rate.
const LEAST_RUN: Duration = Duration::from_micros(300);

/// Why sampling ended.
pub enum Ending {
    /// By `--duration`, or by a signal such as Ctrl-C.
    Asked,
    Fault(Fault),
}

struct State<'a> {
    recorder: &'a mut Recorder,
    options: &'a Options<'a>,
    next_stop: Instant,
    ending: Option<Ending>,
}

impl State<'_> {
    fn end(&mut self, ending: Ending) {
        self.recorder.dump.remote.stop_because(match ending {
            // QEMU gets the terminal's Ctrl-C too, and may end before we have seen it.
            Ending::Fault(Fault::Ended) if !self.options.signals.asked_to_stop() => {
                format::State::Ended
            }
            _ => format::State::Interrupted,
        });
        self.ending.get_or_insert(ending);
    }
}

struct Machine<'a> {
    started: Instant,
    /// The profiler thread is the one that made this, and no other ever sees it.
    state: SendWrapper<RefCell<State<'a>>>,
}

/// Samples until there is a reason to end. Also returns for how long.
pub fn run(recorder: &mut Recorder, options: &Options<'_>) -> (Ending, Duration) {
    let (remote, started) = (recorder.dump.remote, Instant::now());
    let state = State { recorder, options, next_stop: started, ending: None };
    let machine = Machine { started, state: SendWrapper::new(RefCell::new(state)) };
    remote.run(&machine);
    (machine.state.take().into_inner().ending.unwrap_or(Ending::Asked), started.elapsed())
}

impl Sys for Machine<'_> {
    fn now(&self) -> Nanos {
        Nanos(self.started.elapsed().as_nanos() as u64)
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(0)
    }

    fn wait(&self, _: &AtomicU32, _: u32, deadline: Option<Nanos>) {
        let mut state = self.state.borrow_mut();
        let Some(deadline) = deadline.filter(|_| state.ending.is_none()) else { return };
        let wake = (self.started + Duration::from_nanos(deadline.0)).max(state.next_stop);
        let length = wake.saturating_duration_since(Instant::now());
        sleep(length.min(LONGEST_SLEEP));
        if state.options.duration.is_some_and(|duration| self.started.elapsed() >= duration) {
            state.recorder.dump.remote.stop_because(format::State::StoppedAtLimit);
            state.end(Ending::Asked);
        } else if state.options.signals.asked_to_stop() {
            state.end(Ending::Asked);
        } else if length > LONGEST_SLEEP
            && let Err(fault) = state.recorder.guest.stub.check()
        {
            state.end(Ending::Fault(fault));
        }
    }

    /// Nothing but the profiler thread itself changes what it waits for.
    fn wake(&self, _: &AtomicU32) {}

    fn signal(&self, _: ThreadId) -> Result<(), SysError> {
        let mut state = self.state.borrow_mut();
        match state.recorder.sample(self.now().0) {
            Ok(Some(length)) => {
                state.next_stop = Instant::now() + length.min(LEAST_RUN);
                state.options.progress.add_samples(state.recorder.guest.cpus() as u64);
            }
            // A machine that is paused, or gone, has no time to lose a sample of.
            Ok(None) => {}
            Err(Fault::Ended) => state.end(Ending::Fault(Fault::Ended)),
            Err(fault) => {
                state.end(Ending::Fault(fault));
                return Err(SysError::ThreadGone);
            }
        }
        Ok(())
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        std::thread::Builder::new().spawn(move || task.run()).map(drop).or(Err(SysError::Other(0)))
    }
}
