//! The one word that says whether samples are wanted, and waking the profiler thread when it changes.

use crate::format::State;
use crate::{Error, Profiler, Task};

/// Started and not paused. It follows from the others, so that `record` has one bit to test.
pub(super) const RUNNING: usize = 1;
/// A feature is in use that each sample must be checked against. It is never cleared.
pub(super) const GENERAL: usize = 1 << 1;
/// A limit on the number of samples has been set. It is never cleared.
pub(super) const LIMITED: usize = 1 << 2;
const STARTED: usize = 1 << 3;
const ONE_PAUSE: usize = 1 << 4;

impl Profiler {
    /// Whether samples are being taken: started, and not paused.
    #[inline]
    pub fn is_running(&self) -> bool {
        self.header().run_state.acquire() & RUNNING != 0
    }

    /// Stops sampling, and keeps what has been collected.
    pub fn stop(&self) {
        self.stop_because(State::Stopped);
        self.wake_profiler_thread();
    }

    /// Starts sampling again. A limit on the number of samples counts from here.
    pub fn start(&self) -> Result<(), Error> {
        let header = self.ready()?;
        if header.run_state.get() & STARTED == 0 {
            header.finished.set(0);
            header.remaining.set(header.limit.get());
            header.interruptions.add(1);
            header.note_gap();
            self.set_started();
        }
        Ok(())
    }

    /// Drops samples and events until a matching [`resume`](Self::resume). Pauses nest, and are
    /// independent of start and stop.
    pub fn pause(&self) {
        self.change_run_state(|run_state| run_state.checked_add(ONE_PAUSE));
    }

    /// Lifts one pause.
    pub fn resume(&self) -> Result<(), Error> {
        let lift = |run_state: usize| {
            run_state.checked_sub(ONE_PAUSE).inspect(|_| self.header().note_gap())
        };
        self.change_run_state(lift).ok_or(Error::NotPaused)?;
        self.header().interruptions.add(1);
        Ok(())
    }

    /// True once, after the profiler has stopped by itself because it was full or had reached its
    /// limit. This is how a kernel that never exits gets its dump:
    ///
    /// ```
    /// # use tickprof::{Config, Sample, StaticProfiler};
    /// # static PROFILER: StaticProfiler<64> = StaticProfiler::new();
    /// # let (pc, mut serial) = (0x1000, String::new());
    /// PROFILER.init(Config::new().stop_after(1000))?;
    /// # for _ in 0..2000 {
    /// // In the timer handler:
    /// PROFILER.record(Sample::new(pc));
    /// if PROFILER.just_finished() {
    ///     PROFILER.dump(&mut serial)?;
    /// #   assert_eq!(PROFILER.status().samples(), 1000);
    /// }
    /// # }
    /// # assert!(!serial.is_empty());
    /// # Ok::<(), tickprof::Error>(())
    /// ```
    #[inline]
    pub fn just_finished(&self) -> bool {
        self.header().finished.update(|finished| (finished != 0).then_some(0)).is_some()
    }

    pub(crate) fn state(&self) -> State {
        let header = self.header();
        match header.run_state.acquire() {
            run_state if run_state & STARTED == 0 => {
                match State::from_code(header.stopped_by.get() as u64) {
                    State::Running => State::Stopped,
                    reason => reason,
                }
            }
            ONE_PAUSE.. => State::Paused,
            _ => State::Running,
        }
    }

    pub(super) fn set_started(&self) {
        self.change_run_state(|run_state| Some(run_state | STARTED));
    }

    pub(super) fn use_general_path(&self) {
        if self.header().run_state.get() & GENERAL == 0 {
            Self::link_general_path();
            self.update_run_state(|run_state| Some(run_state | GENERAL));
        }
    }

    pub(super) fn use_limit(&self) {
        self.update_run_state(|run_state| Some(run_state | LIMITED));
    }

    /// This wakes nobody, since it can happen in an NMI. The profiler thread finds out at its next
    /// tick, and then sleeps for good.
    #[inline(never)]
    pub(crate) fn stop_because(&self, reason: State) {
        let header = self.header();
        let was_started = self.update_run_state(|run_state| {
            (run_state & STARTED != 0).then(|| {
                header.stopped_by.set(reason as usize);
                run_state & !STARTED
            })
        });
        if was_started.is_some() && reason != State::Stopped {
            header.finished.publish(1);
        }
    }

    fn change_run_state(&self, change: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        self.update_run_state(change).inspect(|_| self.wake_profiler_thread())
    }

    #[inline]
    fn update_run_state(&self, mut change: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
        self.header().run_state.update(|run_state| {
            let run_state = change(run_state)? & !RUNNING;
            Some(if run_state & !(GENERAL | LIMITED) == STARTED {
                run_state | RUNNING
            } else {
                run_state
            })
        })
    }

    /// Has `waker` run whenever the profiler thread should look at the controls again. Only the
    /// first call counts, so that one task's function never meets another's argument.
    pub(crate) fn set_waker(&self, waker: Task) {
        let ((entry, argument), header) = (waker.into_raw(), self.header());
        // An argument is the address of a reference, so it is never zero.
        if header.waker_argument.update(|old| (old == 0).then_some(argument)).is_some() {
            header.waker_entry.publish((entry as *const ()).expose_provenance());
        }
    }

    pub(crate) fn wake_profiler_thread(&self) {
        let entry = self.header().waker_entry.acquire();
        if entry != 0 {
            let entry = core::ptr::with_exposed_provenance::<()>(entry);
            // SAFETY: `from_words` was promised that these two words start at zero, and only
            // `set_waker` writes them, once, from the parts of a `Task`.
            unsafe {
                let entry = core::mem::transmute::<*const (), unsafe extern "C" fn(usize)>(entry);
                entry(self.header().waker_argument.get());
            }
        }
    }
}
