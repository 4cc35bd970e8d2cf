//! Sampling from an exception handler of a Cortex-M.

use core::ffi::c_int;

use tickprof::{Interrupted, Profiler, ThreadId};

use super::sample::Sample;
use super::state::{Ram, code, profiler, ram};
use crate::error::status;
use crate::pointers::Text;

struct Task {
    interrupted: Interrupted,
    id: Option<ThreadId>,
    stack_top: usize,
}

#[inline(always)]
fn running() -> Option<&'static Profiler> {
    profiler().filter(|found| found.is_running())
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_record_interrupted(interrupted: Interrupted, more: Option<&Sample>) {
    record(&Task { interrupted, id: None, stack_top: 0 }, more);
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_record_task(
    interrupted: Interrupted,
    more: Option<&Sample>,
    name: Text,
    stack_top: usize,
) {
    record(&Task { interrupted, id: id_of(name), stack_top }, more);
}

/// These two are calls, so that their frames do not add up.
#[inline(never)]
fn id_of(name: Text) -> Option<ThreadId> {
    Some(running()?.thread(name.bytes().ok()?))
}

#[inline(never)]
fn record(task: &Task, more: Option<&Sample>) {
    let Some(profiler) = running() else { return };
    let sample = task.interrupted.sample();
    let sample = task.id.map_or(sample, |id| sample.thread(id));
    let (code, ram) = (code().unwrap_or(0..0), ram().map_or(0..0, Ram::range));
    // SAFETY: the header asks that both ranges can be read.
    let stacks = unsafe { task.interrupted.stack_words(code, ram) }.task_stack_top(task.stack_top);
    profiler.record_stack(more.map_or(sample, |more| more.add_to(sample)), stacks);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_start_systick(cycles: u32) -> c_int {
    // SAFETY: the header asks of the caller what this function does.
    status(|| Ok(unsafe { tickprof::start_systick(cycles) }?))
}
