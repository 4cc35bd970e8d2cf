//! Starting and ending the profiler.

use core::ffi::c_int;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicPtr};

use tickprof::hosted::{self, Builder, Clock, Error, InterpretedFrames, Interrupted, Source};
use tickprof::{Frames, StackReader, Store, WhenFull};

use super::status::{DetailedFailure, status};
use crate::error::Failure;
use crate::pointers::{Reserved, Text, given};

const START_PAUSED: u32 = 1;
const COUNTED: u32 = 2;
const REFUSE_WHEN_FULL: u32 = 4;
const STOP_WHEN_FULL: u32 = 8;
const CPU_CLOCK: u32 = 16;
const WALL_CLOCK: u32 = 32;
const FLUSH_ON_SIGNALS: u32 = 128;
const SCAN_STACKS: u32 = 256;
const SOURCES: [(u32, Source); 4] =
    [(64, Source::Timers), (512, Source::Auto), (1024, Source::Events), (2048, Source::Signals)];
const ALL_FLAGS: u32 = 4095;

/// Whether preloading has started a profiler that the program has not asked for yet.
pub(super) static STARTED_BY_PRELOAD: AtomicBool = AtomicBool::new(false);
/// The `Walk` of the options.
static WALK: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());
/// Its `Interpreter`.
static INTERPRETER: AtomicPtr<()> = AtomicPtr::new(core::ptr::null_mut());

type Interpreter = extern "C" fn(&Stopped<'_>, &mut InterpretedFrames<'_, '_>);
type Walk = extern "C" fn(&Stopped<'_>, &mut Frames<'_>) -> c_int;

#[repr(C)]
struct Options {
    output: Text,
    flags: u32,
    rate: u32,
    depth: u32,
    stack_kib: u32,
    in_memory_kib: u32,
    stop_after: u32,
    allocation_interval: u32,
    signal: c_int,
    walk: Option<Walk>,
    interpreter: Option<Interpreter>,
    reserved: Reserved<7>,
}

#[repr(C)]
struct Stopped<'a> {
    thread: usize,
    pc: usize,
    sp: usize,
    fp: usize,
    link: usize,
    interrupted: &'a Interrupted<'a>,
}

impl<'a> Stopped<'a> {
    fn of(interrupted: &'a Interrupted<'a>) -> Self {
        let (thread, at) = (interrupted.thread().0, interrupted.registers());
        Self { thread, pc: at.pc(), sp: at.sp(), fp: at.fp(), link: at.link(), interrupted }
    }
}

fn walk(interrupted: &Interrupted<'_>, frames: &mut Frames<'_>) -> bool {
    // SAFETY: it is null or was stored from a `Walk`.
    let walk = unsafe { core::mem::transmute::<*mut (), Option<Walk>>(WALK.load(SeqCst)) };
    walk.is_some_and(|walk| walk(&Stopped::of(interrupted), frames) != 0)
}

fn interpret(interrupted: &Interrupted<'_>, calls: &mut InterpretedFrames<'_, '_>) {
    // SAFETY: it is null or was stored from an `Interpreter`.
    let list =
        unsafe { core::mem::transmute::<*mut (), Option<Interpreter>>(INTERPRETER.load(SeqCst)) };
    if let Some(list) = list {
        list(&Stopped::of(interrupted), calls);
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_push_interpreted(
    calls: Option<&mut InterpretedFrames<'_, '_>>,
    address: usize,
    local: usize,
) -> c_int {
    calls.is_some_and(|calls| calls.push(address, local)).into()
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_read_stack(
    stopped: Option<&Stopped<'_>>,
    address: usize,
    value: Option<&mut core::mem::MaybeUninit<usize>>,
) -> c_int {
    let word = stopped.and_then(|stopped| stopped.interrupted.stack().read(address));
    word.zip(value).map_or(Failure::Invalid as c_int, |(word, value)| {
        value.write(word);
        0
    })
}

impl Options {
    fn builder(&self) -> Result<Builder, Failure> {
        /// Applies a setting if C has given it.
        fn set<T>(
            builder: Builder,
            value: Option<T>,
            apply: impl FnOnce(Builder, T) -> Builder,
        ) -> Builder {
            if let Some(value) = value { apply(builder, value) } else { builder }
        }
        let has = |flag: u32| self.flags & flag != 0;
        let size = |value: u32| given(value as usize);
        let mut sources = SOURCES.into_iter().filter(|&(flag, _)| has(flag));
        let source = sources.next().map(|(_, source)| source);
        let contradicts = (has(CPU_CLOCK) && has(WALL_CLOCK))
            || (has(REFUSE_WHEN_FULL) && has(STOP_WHEN_FULL))
            || (self.walk.is_some() && self.interpreter.is_some())
            || sources.next().is_some();
        if self.flags > ALL_FLAGS || contradicts || !self.reserved.is_zero() {
            return Err(Failure::Invalid);
        }
        let output = if self.output.is_null() { None } else { Some(self.output.get()?) };
        let mut builder = Builder::new().paused(has(START_PAUSED)).scan_stacks(has(SCAN_STACKS));
        builder =
            set(builder, output, Builder::output).allocation_interval(self.allocation_interval);
        builder = set(builder, has(COUNTED).then_some(Store::Counted), Builder::store);
        builder =
            set(builder, has(REFUSE_WHEN_FULL).then_some(WhenFull::Refuse), Builder::when_full);
        builder = set(builder, has(STOP_WHEN_FULL).then_some(WhenFull::Stop), Builder::when_full);
        builder = set(builder, has(CPU_CLOCK).then_some(Clock::Cpu), Builder::clock);
        builder = set(builder, has(WALL_CLOCK).then_some(Clock::Wall), Builder::clock);
        builder = set(builder, source, Builder::source);
        builder = set(builder, given(has(FLUSH_ON_SIGNALS)), Builder::flush_on_signals);
        builder = set(builder, given(self.rate), Builder::rate);
        builder = set(builder, size(self.depth), Builder::depth);
        builder = set(builder, size(self.stack_kib), Builder::stack_kib);
        builder = set(builder, size(self.in_memory_kib), Builder::in_memory_kib);
        builder = set(builder, size(self.stop_after), Builder::stop_after);
        builder = set(builder, given(self.signal), Builder::signal);
        // SAFETY: the header asks the same of it as `Builder::interpreter` does.
        builder =
            set(builder, self.interpreter, |builder, _| unsafe { builder.interpreter(interpret) });
        // SAFETY: the header asks of `walk` what `walker` does.
        Ok(set(builder, self.walk, |builder, _| unsafe { builder.walker(walk) }))
    }
}

/// Starts the profiler. It says why it cannot, or a C program that does not look at the result would
/// never learn why it has no profile.
pub(super) fn init(builder: Builder) -> Result<(), Error> {
    without_cancellation(|| {
        builder.init().inspect_err(|error| hosted::__preload::say(format_args!("{error}")))
    })
}

/// Opening a file is a point of cancellation, which cannot unwind through this library.
#[cfg(unix)]
pub(super) fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        safe fn pthread_setcancelstate(state: c_int, before: &mut c_int) -> c_int;
    }
    const DISABLE: c_int = if cfg!(target_vendor = "apple") { 0 } else { 1 };
    let mut before = 0;
    pthread_setcancelstate(DISABLE, &mut before);
    let result = work();
    pthread_setcancelstate(before, &mut 0);
    result
}

#[cfg(windows)]
fn without_cancellation<T>(work: impl FnOnce() -> T) -> T {
    work()
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_init() -> c_int {
    if STARTED_BY_PRELOAD.swap(false, SeqCst) { 0 } else { tickprof_init_with(None) }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_init_with(options: Option<&Options>) -> c_int {
    status(|| {
        let builder = options.map_or(Ok(Builder::new()), Options::builder)?;
        // `tickprof record` must not make a call fail that works without it.
        if hosted::__preload::can_join_recording().is_some() {
            tickprof_end_preloaded();
        }
        init(builder)?;
        // Only now, so that a call which is refused leaves the running profiler's walker alone.
        let walk = options.and_then(|options| options.walk);
        WALK.store(walk.map_or(core::ptr::null_mut(), |walk| walk as *mut ()), SeqCst);
        let list = options.and_then(|options| options.interpreter);
        INTERPRETER.store(list.map_or(core::ptr::null_mut(), |list| list as *mut ()), SeqCst);
        Ok::<_, DetailedFailure>(())
    })
}

/// Not in the header. A program's own copy of the profiler looks it up, to take over.
#[cfg_attr(any(feature = "shared", target_vendor = "apple"), unsafe(no_mangle))]
extern "C" fn tickprof_end_preloaded() {
    if STARTED_BY_PRELOAD.swap(false, SeqCst) {
        // A failure to write has been reported when it happened.
        let _ = hosted::finish();
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_finish() -> c_int {
    STARTED_BY_PRELOAD.store(false, SeqCst);
    WALK.store(core::ptr::null_mut(), SeqCst);
    INTERPRETER.store(core::ptr::null_mut(), SeqCst);
    status(hosted::finish)
}
