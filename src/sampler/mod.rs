//! Sampling from a profiler thread, which signals its targets.

pub(crate) mod mailbox;
#[cfg(all(loom, test))]
mod models;
mod sys;
pub(crate) mod thread;

pub(crate) use sys::Job;
pub use sys::{Sys, SysError, Task};

use crate::format::{Clock, TakenBy};
use crate::sample::Field;
use crate::store::Stream;
use crate::word::{Word, const_fn, repeated, retry_briefly};
use crate::{Config, Error, Loss, Nanos, Profiler, Sample, ThreadId, Walker};
use mailbox::{Lost, Mailbox, Request};
use thread::{Targets, Tick, WakeSignal};

// What a target's slot is used for.
const FREE: usize = 0;
const RESERVED: usize = 1;
const WATCHED: usize = 2;

#[derive(Debug)]
struct Target {
    usage: Word,
    thread: Word,
    mailbox: Mailbox,
}

impl Target {
    fn watched(&self) -> Option<ThreadId> {
        (self.usage.acquire() == WATCHED).then(|| ThreadId(self.thread.get()))
    }
}

/// A profiler thread, and the mailboxes of up to `TARGETS` threads that it samples.
///
/// At each tick it signals every target, running or not, so shares follow wall time. A target that
/// answers late has not run meanwhile, and its sample counts for all the ticks that it waited.
///
/// ```no_run
/// use core::sync::atomic::AtomicU32;
/// use tickprof::*;
/// # mod kernel {
/// #     use core::sync::atomic::AtomicU32;
/// #     pub struct Serial;
/// #     impl core::fmt::Write for Serial { fn write_str(&mut self, _: &str) -> core::fmt::Result { Ok(()) } }
/// #     pub struct TrapFrame { pub pc: usize, pub sp: usize, pub fp: usize }
/// #     pub fn nanos() -> u64 { 0 }
/// #     pub fn current() -> usize { 0 }
/// #     pub fn futex_wait(_: &AtomicU32, _: u32, _: Option<u64>) {}
/// #     pub fn futex_wake(_: &AtomicU32) {}
/// #     pub fn signal(_: usize, _: fn(&TrapFrame)) -> bool { true }
/// #     pub fn spawn(_: (unsafe extern "C" fn(usize), usize)) -> Result<(), i32> { Ok(()) }
/// #     pub fn at_exit(_: (unsafe extern "C" fn(usize), usize)) -> Result<(), i32> { Ok(()) }
/// #     pub fn stack() -> core::ops::Range<usize> { 0..0 }
/// # }
///
/// static PROFILER: StaticProfiler<1024> = StaticProfiler::new();
/// static SAMPLER: Sampler<Kernel> = Sampler::new(Kernel, PROFILER.as_profiler(), |profiler| {
///     let _ = profiler.dump(&mut kernel::Serial);
/// });
///
/// struct Kernel;
///
/// impl Sys for Kernel {
///     fn now(&self) -> Nanos {
///         Nanos(kernel::nanos())
///     }
///     fn current_thread(&self) -> ThreadId {
///         ThreadId(kernel::current())
///     }
///     fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
///         kernel::futex_wait(word, expected, deadline.map(|deadline| deadline.0));
///     }
///     fn wake(&self, word: &AtomicU32) {
///         kernel::futex_wake(word);
///     }
///     fn signal(&self, thread: ThreadId) -> Result<(), SysError> {
///         if kernel::signal(thread.0, on_signal) { Ok(()) } else { Err(SysError::ThreadGone) }
///     }
///     fn spawn(&self, task: Task) -> Result<(), SysError> {
///         kernel::spawn(task.into_raw()).map_err(SysError::Other)
///     }
///     fn at_exit(&self, task: Task) -> Result<(), SysError> {
///         kernel::at_exit(task.into_raw()).map_err(SysError::Other)
///     }
/// }
///
/// fn on_signal(frame: &kernel::TrapFrame) {
///     // SAFETY: the running thread's stack is mapped, and the range does not depend on its registers.
///     let stack = unsafe { StackRange::new(kernel::stack()) };
///     SAMPLER.post(Sample::new(frame.pc), FramePointers::new(frame.sp, frame.fp, stack));
/// }
///
/// SAMPLER.init(Config::new())?;
/// # Ok::<(), Error>(())
/// ```
#[derive(Debug)]
pub struct Sampler<S, const TARGETS: usize = 8> {
    sys: S,
    profiler: &'static Profiler,
    on_exit: fn(&Profiler),
    wake_signal: WakeSignal,
    exit_hooked: Word,
    has_shut_down: Word,
    targets: [Target; TARGETS],
}

impl<S: Sys + 'static, const TARGETS: usize> Sampler<S, TARGETS> {
    const DEFAULT_RATE: u32 = 1000;

    const_fn! {
        /// A sampler that fills `profiler`. At exit it stops and calls `on_exit`, to dump.
        pub fn new(sys: S, profiler: &'static Profiler, on_exit: fn(&Profiler)) -> Self {
            Self {
                sys,
                profiler,
                on_exit,
                wake_signal: WakeSignal::new(),
                exit_hooked: Word::new(0),
                has_shut_down: Word::new(0),
                targets: repeated![
                    Target { usage: Word::new(FREE), thread: Word::new(0), mailbox: Mailbox::new() };
                    TARGETS
                ],
            }
        }
    }

    /// Initializes the profiler and starts the profiler thread, with the calling thread as its
    /// target. A second call is an error; after one that failed, it can be called again.
    ///
    /// Times are those of [`Sys::now`], whatever [`Config::clock_hz`] says: stamp events with it too.
    #[inline]
    pub fn init(&'static self, mut config: Config<'_>) -> Result<(), Error> {
        (config.taken_by, config.clock, config.clock_hz) =
            (TakenBy::ProfilerThread, Clock::Wall, 1_000_000_000);
        if config.rate == 0 {
            config.rate = Self::DEFAULT_RATE;
        }
        self.profiler.init_with(&config, || {
            let caller = self.sys.current_thread();
            let was_watched = self.target(caller).is_some();
            self.watch(caller)?;
            self.start_thread().inspect_err(|_| {
                if !was_watched {
                    self.unwatch(caller);
                }
            })
        })
    }

    fn start_thread(&'static self) -> Result<(), Error> {
        // A hook cannot be taken back, so it is set once, and does nothing if `init` fails later.
        if self.exit_hooked.get() == 0 {
            self.sys
                .at_exit(Task::new::<_, Exit>(self))
                .map_err(|error| error.during("set the exit hook"))?;
            self.exit_hooked.set(1);
        }
        self.sys
            .spawn(Task::new::<_, Run>(self))
            .map_err(|error| error.during("start the profiler thread"))?;
        self.profiler.set_waker(Task::new::<_, Wake>(self));
        Ok(())
    }

    /// Answers the signal: records the sample, wakes the profiler thread and returns. It never
    /// waits, and does nothing unless this thread has been asked.
    ///
    /// The thread and the time are filled in. To post on another thread's behalf, give
    /// [`Sample::thread`]. For the PC alone, pass an empty slice as `walker`.
    #[inline]
    pub fn post(&self, mut sample: Sample, mut walker: impl Walker) {
        self.answer(&mut sample, &mut walker);
    }

    fn answer(&self, sample: &mut Sample, walker: &mut dyn Walker) {
        let thread = sample.get(Field::Thread).map_or_else(|| self.sys.current_thread(), ThreadId);
        let Some(claim) = self.target(thread).and_then(|target| target.mailbox.claim()) else {
            return;
        };
        let Request { ticks, snapshot } = claim.request;
        sample.set(Field::Thread, thread.0);
        sample.set_time(self.sys.now().0);
        if snapshot {
            // A full queue counts the refusal.
            let _ = self.profiler.snapshot_of(sample, walker);
        }
        if ticks > 0 && self.profiler.is_running() && self.profiler.wants_samples_of(thread) {
            if ticks > 1 {
                sample.set(Field::Count, ticks);
            }
            self.profiler.add_context(sample);
            self.profiler.store(sample, Some(walker));
        } else {
            // As if the request had been withdrawn in time.
            self.lose(Lost(Loss::Unanswered, ticks));
        }
        drop(claim);
        self.wake_signal.notify(&self.sys);
    }

    /// Samples another thread too, until it ends or is [`unwatch`](Self::unwatch)ed.
    pub fn watch(&self, thread: ThreadId) -> Result<(), Error> {
        if self.target(thread).is_none() {
            let reserve = |target: &&Target| {
                target.usage.update(|usage| (usage == FREE).then_some(RESERVED)).is_some()
            };
            let target = self.targets.iter().find(reserve).ok_or(Error::TooManyThreads)?;
            target.thread.set(thread.0);
            target.usage.publish(WATCHED);
        }
        Ok(())
    }

    /// Stops sampling a thread.
    pub fn unwatch(&self, thread: ThreadId) {
        for target in self.targets.iter().filter(|target| target.watched() == Some(thread)) {
            self.lose(Lost(Loss::ThreadGone, target.mailbox.withdraw()));
            target.usage.update(|usage| (usage == WATCHED).then_some(FREE));
        }
    }

    /// Asks every target for a [`Profiler::snapshot`], which each takes when it next runs.
    /// [`Error::Busy`] says that one was in the middle of an answer; the others have been asked.
    pub fn snapshot(&self) -> Result<(), Error> {
        self.profiler.ready()?;
        let now = self.sys.now();
        let mut result = Ok(());
        for target in &self.targets {
            if retry_briefly(|| self.ask(target, now, Request::SNAPSHOT).then_some(())).is_none() {
                result = Err(Error::Busy);
            }
        }
        result
    }

    /// Stops sampling for good and ends the profiler thread. The data stays in the profiler.
    pub fn shut_down(&self) {
        self.has_shut_down.set(1);
        self.profiler.stop();
        self.withdraw_requests();
    }

    fn target(&self, thread: ThreadId) -> Option<&Target> {
        self.targets.iter().find(|target| target.watched() == Some(thread))
    }

    /// Returns false if the target is in the middle of an answer.
    fn ask(&self, target: &Target, now: Nanos, request: Request) -> bool {
        let Some(thread) = target.watched() else { return true };
        let Err(lost) = target.mailbox.ask(&self.sys, thread, now, request) else { return true };
        self.lose(lost);
        if lost.0 == Loss::ThreadGone {
            self.unwatch(thread);
        }
        lost.0 != Loss::Nested
    }

    fn withdraw_requests(&self) {
        for target in &self.targets {
            self.lose(Lost(Loss::Unanswered, target.mailbox.withdraw_ticks()));
        }
    }

    fn lose(&self, Lost(loss, ticks): Lost) {
        if ticks > 0 {
            self.profiler.lose(Stream::Time, 0, loss, ticks);
        }
    }
}

impl<S: Sys + 'static, const TARGETS: usize> Targets for &Sampler<S, TARGETS> {
    fn is_over(&self) -> bool {
        self.has_shut_down.get() != 0
    }

    fn collect(&mut self, now: Nanos) {
        for target in &self.targets {
            if let Err(lost) = target.mailbox.collect(now) {
                self.lose(lost);
            }
        }
    }

    fn ask(&mut self, tick: Tick) {
        let is_due = |target: &&Target| {
            target.watched().is_some_and(|id| self.profiler.wants_samples_of(id))
        };
        for target in self.targets.iter().filter(is_due) {
            self.lose(Lost(Loss::Overrun, tick.missed() as usize));
            Sampler::ask(self, target, tick.now, Request::TICK);
        }
    }

    fn rest(&mut self) {
        self.withdraw_requests();
    }
}

struct Run;
struct Wake;
struct Exit;

impl<S: Sys + 'static, const TARGETS: usize> Job<Sampler<S, TARGETS>> for Run {
    fn run(mut sampler: &'static Sampler<S, TARGETS>) {
        thread::run(&sampler.sys, sampler.profiler, &sampler.wake_signal, &mut sampler);
    }
}

impl<S: Sys, const TARGETS: usize> Job<Sampler<S, TARGETS>> for Wake {
    fn run(sampler: &'static Sampler<S, TARGETS>) {
        sampler.wake_signal.notify(&sampler.sys);
    }
}

impl<S: Sys + 'static, const TARGETS: usize> Job<Sampler<S, TARGETS>> for Exit {
    fn run(sampler: &'static Sampler<S, TARGETS>) {
        if sampler.profiler.ready().is_ok() {
            sampler.shut_down();
            (sampler.on_exit)(sampler.profiler);
        }
    }
}
