//! The profiler thread, over a table of C functions.

use core::ffi::c_int;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

use tickprof::{Config, Nanos, Profiler, Sampler, Sys, SysError, Task, ThreadId};

use super::output::Writer;
use super::sample::Sample;
use super::slot::Slot;
use super::stack::Stack;
use super::state::profiler;
use crate::error::{Failure, status};
use crate::pointers::Reserved;

const TARGETS: usize = 16;
const THREAD_GONE: c_int = 1;

type Entry = unsafe extern "C" fn(usize);
type Launch = extern "C" fn(Entry, usize) -> c_int;

static SAMPLER: Slot<Sampler<&'static Table, TARGETS>> = Slot::new();
/// A hook cannot be taken back, so one `init` after another that failed must not set a second.
static EXIT_IS_HOOKED: AtomicBool = AtomicBool::new(false);

#[repr(C)]
pub struct Table {
    now: Option<extern "C" fn() -> u64>,
    current_thread: Option<extern "C" fn() -> usize>,
    wait: Option<extern "C" fn(&AtomicU32, u32, u64)>,
    wake: Option<extern "C" fn(&AtomicU32)>,
    signal: Option<extern "C" fn(usize) -> c_int>,
    spawn: Option<Launch>,
    at_exit: Option<Launch>,
    exit_writer: Writer,
    reserved: Reserved<7>,
}

// SAFETY: the table is never written, and its functions are there to be called from any thread.
unsafe impl Sync for Table {}

impl Table {
    fn is_valid(&self) -> bool {
        let Self { now, current_thread, wait, wake, signal, spawn, reserved, .. } = self;
        now.and(*current_thread).and(*wait).and(*wake).and(*signal).and(*spawn).is_some()
            && reserved.is_zero()
    }
}

fn outcome(code: c_int) -> Result<(), SysError> {
    if code == 0 { Ok(()) } else { Err(SysError::Other(code)) }
}

impl Sys for &'static Table {
    fn now(&self) -> Nanos {
        Nanos(self.now.map_or(0, |now| now()))
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(self.current_thread.map_or(0, |current| current()))
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        if let Some(wait) = self.wait {
            wait(word, expected, deadline.map_or(u64::MAX, |deadline| deadline.0));
        }
    }

    fn wake(&self, word: &AtomicU32) {
        if let Some(wake) = self.wake {
            wake(word);
        }
    }

    fn signal(&self, thread: ThreadId) -> Result<(), SysError> {
        match self.signal.map_or(THREAD_GONE, |signal| signal(thread.0)) {
            THREAD_GONE => Err(SysError::ThreadGone),
            code => outcome(code),
        }
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        let (entry, argument) = task.into_raw();
        outcome(self.spawn.map_or(-1, |spawn| spawn(entry, argument)))
    }

    /// Sets `exit` in place of the task, which would outlive the memory of an `init` that failed.
    fn at_exit(&self, _: Task) -> Result<(), SysError> {
        if let Some(at_exit) = self.at_exit.filter(|_| !EXIT_IS_HOOKED.load(Relaxed)) {
            outcome(at_exit(exit, core::ptr::from_ref::<Table>(self).expose_provenance()))?;
            EXIT_IS_HOOKED.store(true, Relaxed);
        }
        Ok(())
    }
}

unsafe extern "C" fn exit(table: usize) {
    // SAFETY: `at_exit` gave a `&'static Table` as the argument.
    let table = unsafe { &*core::ptr::with_exposed_provenance::<Table>(table) };
    if let Some((sampler, profiler)) = SAMPLER.get().zip(profiler()) {
        sampler.shut_down();
        // There is nobody to tell that a writer failed or was not given.
        let _ = profiler.dump(&mut { table.exit_writer });
    }
}

/// # Safety
/// As for [`Slot::set`].
pub unsafe fn start(
    table: &'static Table,
    profiler: &'static Profiler,
    config: Config<'_>,
) -> Result<(), Failure> {
    if !table.is_valid() {
        return Err(Failure::Invalid);
    }
    // The first signal can come before `init` returns, so the sampler is put in place first.
    // SAFETY: an earlier sampler's `init` failed, so it has no thread, and sent no signal.
    let sampler = unsafe { SAMPLER.set(Sampler::new(table, profiler, |_| {})) };
    Ok(sampler.init(config).inspect_err(|_| SAMPLER.unset())?)
}

fn with_sampler(
    body: impl FnOnce(&Sampler<&'static Table, TARGETS>) -> Result<(), tickprof::Error>,
) -> c_int {
    status(|| Ok(body(profiler().and(SAMPLER.get()).ok_or(Failure::NotInitialized)?)?))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_post(sample: Option<&Sample>, stack: Option<&Stack>) {
    if let Some((sampler, sample)) = SAMPLER.get().zip(sample) {
        let walk = sample.walk(stack);
        sampler.post(sample.convert(&walk), walk);
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_watch(thread: ThreadId) -> c_int {
    with_sampler(|sampler| sampler.watch(thread))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_unwatch(thread: ThreadId) -> c_int {
    with_sampler(|sampler| {
        sampler.unwatch(thread);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_snapshot_watched() -> c_int {
    with_sampler(Sampler::snapshot)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_shut_down() -> c_int {
    with_sampler(|sampler| {
        sampler.shut_down();
        Ok(())
    })
}
