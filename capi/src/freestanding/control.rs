//! Changing what is sampled, and asking how the profiler stands.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use tickprof::{Error, Profiler, ThreadId};

use super::state::with_profiler;
use crate::error::Failure;
use crate::pointers::given;

#[repr(C)]
pub struct Status {
    state: u32,
    rate: u32,
    samples: u64,
    drained: u64,
    lost: u64,
    percent_full: u32,
    capacity_kib: u32,
    max_capacity_kib: u32,
    reserved: [u32; 13],
}

impl From<tickprof::Status> for Status {
    fn from(status: tickprof::Status) -> Self {
        let kib = |kib: usize| kib.try_into().unwrap_or(u32::MAX);
        Self {
            state: match () {
                _ if status.is_running() => 1,
                _ if status.is_paused() => 2,
                _ if status.stopped_when_full() => 3,
                _ if status.stopped_at_limit() => 4,
                _ => 0,
            },
            rate: status.rate(),
            samples: status.samples(),
            drained: status.drained(),
            lost: status.lost(),
            percent_full: status.percent_full().into(),
            capacity_kib: kib(status.capacity_kib()),
            max_capacity_kib: kib(status.max_capacity_kib()),
            reserved: [0; 13],
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_get_status(out: Option<&mut MaybeUninit<Status>>) -> c_int {
    with_profiler(|profiler| {
        out.ok_or(Failure::Invalid)?.write(profiler.status().into());
        Ok::<(), Failure>(())
    })
}

fn always(change: impl FnOnce(&Profiler)) -> c_int {
    with_profiler(|profiler| {
        change(profiler);
        Ok::<(), Error>(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_start() -> c_int {
    with_profiler(Profiler::start)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_stop() -> c_int {
    always(Profiler::stop)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_pause() -> c_int {
    always(Profiler::pause)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_resume() -> c_int {
    with_profiler(Profiler::resume)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_clear() -> c_int {
    with_profiler(|profiler| profiler.clear().map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_set_rate(rate: u32) -> c_int {
    with_profiler(|profiler| profiler.set_rate(rate))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_set_capacity_kib(kib: usize) -> c_int {
    with_profiler(|profiler| profiler.set_capacity_kib(kib))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_stop_after(samples: usize) -> c_int {
    with_profiler(|profiler| profiler.stop_after(given(samples)))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_pause_thread(thread: ThreadId) -> c_int {
    with_profiler(|profiler| profiler.pause_thread(thread))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_resume_thread(thread: ThreadId) -> c_int {
    with_profiler(|profiler| profiler.resume_thread(thread))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_hide_thread(thread: ThreadId, hidden: c_int) -> c_int {
    with_profiler(|profiler| profiler.hide_thread(thread, hidden != 0))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_choose_thread(thread: ThreadId, chosen: c_int) -> c_int {
    with_profiler(|profiler| profiler.choose_thread(thread, chosen != 0))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_forget_thread(thread: ThreadId) -> c_int {
    with_profiler(|profiler| profiler.forget_thread(thread))
}
