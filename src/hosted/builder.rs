//! Starting a profiler: for the life of the program, or for a scope.

use std::boxed::Box;
use std::path::PathBuf;
use std::{fmt, io};

use super::capture::OwnWalker;
use super::error::say;
use super::output::Destination;
use super::settings::Settings;
use super::{Clock, Error, Interrupted, lifecycle};
use crate::{Config, Frames, Store, WhenFull};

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
    /// An ancestor has the named file, or an earlier program of this process had it.
    pub(super) descendant: bool,
    pub(super) rate: Option<u32>,
    pub(super) clock: Option<Clock>,
    pub(super) stack_kib: usize,
    pub(super) in_memory_kib: Option<usize>,
    pub(super) signal: Option<i32>,
    pub(super) timers_only: Option<bool>,
    pub(super) flush_on_signals: Option<bool>,
    pub(super) scan_stacks: bool,
    pub(super) walker: Option<OwnWalker>,
    pub(super) core: Config<'static>,
}

impl Builder {
    /// The settings of [`init`].
    pub fn new() -> Self {
        Self {
            destination: Destination::Unset,
            descendant: false,
            rate: None,
            clock: None,
            stack_kib: 64,
            in_memory_kib: None,
            signal: None,
            timers_only: None,
            flush_on_signals: None,
            scan_stacks: false,
            walker: None,
            core: Config::new().depth(Config::MAX_DEPTH),
        }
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
        Self { rate: Some(rate), ..self }
    }

    /// The default is `TICKPROF_CLOCK`, or [`Clock::Cpu`].
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// The most frames kept of a stack, up to the default of 2048.
    pub fn depth(self, depth: usize) -> Self {
        Self { core: self.core.depth(depth), ..self }
    }

    /// The most of a stack that is copied for unwinding, 64 KiB by default.
    pub fn stack_kib(self, kib: usize) -> Self {
        Self { stack_kib: kib, ..self }
    }

    /// Keeps samples in this much memory instead of writing them as they come. They can then be
    /// [`read`](super::read) and [`dump`](super::dump)ed, and are written at the end or on
    /// [`flush`](super::flush). A program that is killed loses them.
    pub fn in_memory_kib(self, kib: usize) -> Self {
        Self { in_memory_kib: Some(kib), ..self }
    }

    /// What happens when the memory of [`in_memory_kib`](Self::in_memory_kib) is full.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { core: self.core.when_full(when_full), ..self }
    }

    /// [`Store::Counted`] keeps stacks in memory, 8 MiB unless that is set.
    pub fn store(self, store: Store) -> Self {
        Self { core: self.core.store(store), ..self }
    }

    /// Starts with one pause in force, for [`resume`](super::resume) to lift.
    pub fn paused(self, paused: bool) -> Self {
        Self { core: self.core.paused(paused), ..self }
    }

    /// Stops after this many samples.
    pub fn stop_after(self, samples: usize) -> Self {
        Self { core: self.core.stop_after(samples), ..self }
    }

    /// Samples what is reported to [`allocated`](super::allocated), about once in this many bytes.
    pub fn allocation_interval(self, bytes: u32) -> Self {
        Self { core: self.core.allocation_interval(bytes), ..self }
    }

    /// On Linux, the signal that asks for a sample. The default is `TICKPROF_SIGNAL`, or `SIGURG`.
    pub fn signal(self, signal: i32) -> Self {
        Self { signal: Some(signal), ..self }
    }

    /// On Linux, samples through CPU timers alone, so that no system call is ever interrupted. The
    /// rate is then at most the kernel's tick rate. The default is `TICKPROF_TIMERS_ONLY`, or off.
    pub fn timers_only(self, on: bool) -> Self {
        Self { timers_only: Some(on), ..self }
    }

    /// Completes the profile when Ctrl-C, `SIGTERM` or a fault ends the program, which then ends as
    /// it would have. The default is `TICKPROF_FLUSH_ON_SIGNALS`, or off.
    pub fn flush_on_signals(self, on: bool) -> Self {
        Self { flush_on_signals: Some(on), ..self }
    }

    /// For generated code without frame pointers: from the first frame that is in no library, takes
    /// every word on the stack that points into known code for a caller, and flags the stack as guessed.
    pub fn scan_stacks(self, on: bool) -> Self {
        Self { scan_stacks: on, ..self }
    }

    /// Lets a runtime find the callers itself. `walker` returns false to have the stack unwound as
    /// usual. Frames that are not machine code can be given made-up addresses, and named with
    /// [`register_code`](super::register_code); a return address is looked up one byte back.
    ///
    /// # Safety
    /// `walker` runs while the thread is stopped at any instruction: on Linux in a signal handler
    /// with little stack, elsewhere on another thread. It must not allocate, lock, panic or fault.
    pub unsafe fn walker(self, walker: fn(&Interrupted<'_>, &mut Frames<'_>) -> bool) -> Self {
        Self { walker: Some(walker), ..self }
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

    fn begin(self) -> Result<u16, Error> {
        lifecycle::begin(Settings::resolve(&self)?, self.destination, self.descendant)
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
            .field("rate", &self.rate)
            .field("clock", &self.clock)
            .finish_non_exhaustive()
    }
}

/// Ends profiling and completes the profile when it is dropped.
#[derive(Debug)]
#[must_use = "profiling ends when the guard is dropped"]
pub struct Guard {
    serial: Option<u16>,
}

impl Guard {
    /// Like dropping the guard, but says whether the profile was written.
    pub fn finish(mut self) -> Result<(), Error> {
        self.end()
    }

    fn end(&mut self) -> Result<(), Error> {
        self.serial.take().map_or(Ok(()), |serial| lifecycle::end(Some(serial)))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        // A failure to write has been reported when it happened.
        if let Err(error @ Error::System { .. }) = self.end() {
            say(format_args!("{error}"));
        }
    }
}
