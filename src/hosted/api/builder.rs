//! Starting a profiler: for the life of the program, or for a scope.

use std::boxed::Box;
use std::path::PathBuf;
use std::{fmt, io};

use super::{allocations, context};
use crate::hosted::capture::{InterpretedFrames, Interrupted, OwnWalker};
use crate::hosted::error::Error;
use crate::hosted::os::{Native, Process};
use crate::hosted::platform::{Clock, Source};
use crate::hosted::session::{self, Choices, Destination, Lineage};
use crate::{Frames, Store, WhenFull};

/// Profiles every thread of the program from now until it exits.
///
/// The profile is written as it is taken, to `TICKPROF_OUT` or else to a new file
/// `<program>.<pid>.tickprof`. `TICKPROF_RATE` and `TICKPROF_CLOCK` choose the rate and the clock.
///
/// ```no_run
/// fn main() -> Result<(), tickprof::hosted::Error> {
///     tickprof::init()?;
///     // …
///     Ok(())
/// }
/// ```
pub fn init() -> Result<(), Error> {
    Builder::new().init()
}

/// A profiler's settings. What is not set here is taken from the environment, or has its default.
///
/// ```
/// use tickprof::hosted::{Builder, Clock};
///
/// # let path = std::env::temp_dir().join("tickprof-doc-%p.tickprof");
/// let sum = Builder::new().clock(Clock::Wall).output(&path).profile(|| (0..1000).sum::<u32>())?;
/// # assert_eq!(sum, 499_500);
/// # std::fs::remove_file(path.to_string_lossy().replace("%p", &std::process::id().to_string())).unwrap();
/// # Ok::<(), tickprof::hosted::Error>(())
/// ```
#[must_use]
pub struct Builder {
    destination: Destination,
    pub(super) lineage: Lineage,
    choices: Choices,
}

impl Builder {
    /// The settings of [`init`].
    pub fn new() -> Self {
        Self {
            destination: Destination::Unset,
            lineage: Lineage::First,
            choices: Choices::default(),
        }
    }

    fn with(mut self, choose: impl FnOnce(&mut Choices)) -> Self {
        choose(&mut self.choices);
        self
    }

    /// The file to write, which is replaced; `%p` stands for the process id. If another process is
    /// writing it, this one adds its id to the name. The default is `TICKPROF_OUT`.
    pub fn output(self, path: impl Into<PathBuf>) -> Self {
        Self { destination: Destination::Path(path.into()), ..self }
    }

    /// Writes to `writer` and not to a file. It is called on the profiler's own thread, and must
    /// not call the profiler.
    pub fn writer(self, writer: impl io::Write + Send + 'static) -> Self {
        Self { destination: Destination::Writer(Box::new(writer)), ..self }
    }

    /// Samples a second of each thread, from 1 to 10,000. The default is `TICKPROF_RATE`, or 1000.
    pub fn rate(self, rate: u32) -> Self {
        self.with(|choices| choices.rate = Some(rate))
    }

    /// The default is `TICKPROF_CLOCK`, or [`Clock::Cpu`].
    pub fn clock(self, clock: Clock) -> Self {
        self.with(|choices| choices.clock = Some(clock))
    }

    /// The most frames kept of a stack, up to 2048. The default is `TICKPROF_DEPTH`, or that.
    pub fn depth(self, depth: usize) -> Self {
        self.with(|choices| choices.depth = Some(depth))
    }

    /// The most of a stack that is copied for unwinding. The default is `TICKPROF_STACK_KIB`, or 64.
    pub fn stack_kib(self, kib: usize) -> Self {
        self.with(|choices| choices.stack_kib = Some(kib))
    }

    /// Keeps samples in this much memory instead of writing them as they come. They can then be
    /// [`read`](super::read) and [`dump`](super::dump)ed, and are written at the end or on
    /// [`flush`](super::flush). A program that is killed loses them.
    pub fn in_memory_kib(self, kib: usize) -> Self {
        self.with(|choices| choices.in_memory_kib = Some(kib))
    }

    /// What happens when the memory of [`in_memory_kib`](Self::in_memory_kib) is full.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        self.with(|choices| choices.when_full = when_full)
    }

    /// [`Store::Counted`] keeps stacks in memory, 8 MiB unless that is set.
    pub fn store(self, store: Store) -> Self {
        self.with(|choices| choices.store = store)
    }

    /// Starts with one pause in force, for [`resume`](super::resume) to lift.
    pub fn paused(self, paused: bool) -> Self {
        self.with(|choices| choices.paused = paused)
    }

    /// Stops after this many samples.
    pub fn stop_after(self, samples: usize) -> Self {
        self.with(|choices| choices.stop_after = Some(samples))
    }

    /// Samples what is reported to [`allocated`](super::allocated), about once in this many bytes.
    pub fn allocation_interval(self, bytes: u32) -> Self {
        self.with(|choices| choices.allocation_interval = bytes)
    }

    /// On Linux, the signal that asks for a sample. The default is `TICKPROF_SIGNAL`, or `SIGURG`.
    pub fn signal(self, signal: i32) -> Self {
        self.with(|choices| choices.signal = Some(signal))
    }

    /// On Linux, what interrupts a thread. The default is `TICKPROF_SOURCE`, or [`Source::Auto`].
    pub fn source(self, source: Source) -> Self {
        self.with(|choices| choices.source = Some(source))
    }

    /// Completes the profile when Ctrl-C, `SIGTERM` or a fault ends the program, which then ends as
    /// it would have. The default is `TICKPROF_FLUSH_ON_SIGNALS`, or off.
    pub fn flush_on_signals(self, on: bool) -> Self {
        self.with(|choices| choices.flush_on_signals = Some(on))
    }

    /// For generated code without frame pointers: from the first frame that is in no library, takes
    /// every word on the stack that points into known code for a caller, and flags the stack as guessed.
    pub fn scan_stacks(self, on: bool) -> Self {
        self.with(|choices| choices.scan_stacks = on)
    }

    /// Lets a runtime find the callers itself. `walker` returns false to have the stack unwound as
    /// usual. Frames that are not machine code can be given made-up addresses, and named with
    /// [`register_code`](super::register_code); a return address is looked up one byte back.
    ///
    /// # Safety
    /// `walker` runs while the thread is stopped at any instruction: on Linux in a signal handler,
    /// elsewhere on another thread. For a thread that is blocked it runs on another thread on Linux
    /// too, and that one may wake meanwhile. It must not allocate, lock, panic or fault.
    pub unsafe fn walker(self, walker: fn(&Interrupted<'_>, &mut Frames<'_>) -> bool) -> Self {
        self.with(|choices| choices.walker = Some(OwnWalker::Whole(walker)))
    }

    /// Lets an interpreter put its frames among the native ones, so that a native function shows
    /// under the script that called it. It takes the place of a [`walker`](Self::walker).
    ///
    /// # Safety
    /// As for [`walker`](Self::walker).
    pub unsafe fn interpreter(
        self,
        walker: fn(&Interrupted<'_>, &mut InterpretedFrames<'_, '_>),
    ) -> Self {
        self.with(|choices| choices.walker = Some(OwnWalker::Interpreter(walker)))
    }

    /// Profiles until the program exits, or until [`finish`](super::finish). One profiler runs at a time.
    pub fn init(self) -> Result<(), Error> {
        self.begin().map(drop)
    }

    /// Profiles, on all threads, until the guard is dropped.
    pub fn guard(self) -> Result<Guard, Error> {
        self.begin().map(|serial| Guard { serial: Some(serial) })
    }

    /// Profiles, on all threads, while `work` runs. If the profiler cannot start, `work` does not run.
    pub fn profile<T>(self, work: impl FnOnce() -> T) -> Result<T, Error> {
        let _guard = self.guard()?;
        Ok(work())
    }

    fn begin(self) -> Result<usize, Error> {
        let serial = session::begin(&self.choices, self.destination, self.lineage)?;
        allocations::set_interval(self.choices.allocation_interval);
        context::restate();
        Ok(serial)
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("rate", &self.choices.rate)
            .field("clock", &self.choices.clock)
            .finish_non_exhaustive()
    }
}

/// Ends profiling and completes the profile when it is dropped.
#[derive(Debug)]
#[must_use = "profiling ends when the guard is dropped"]
pub struct Guard {
    serial: Option<usize>,
}

impl Guard {
    /// Like dropping the guard, but says whether the profile was written.
    pub fn finish(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        self.serial.take().map_or(Ok(()), |serial| session::end(Some(serial)))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // A failure to write has been reported when it happened.
        if let Err(error @ Error::System { .. }) = self.end() {
            Native::say(format_args!("{error}"));
        }
    }
}
