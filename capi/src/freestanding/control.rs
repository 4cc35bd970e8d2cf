//! Changing what is sampled, and asking how the profiler stands.

use core::ffi::c_int;
use core::mem::MaybeUninit;

use tickprof::{Error, Profiler, ThreadId};

use super::state::export;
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

fn always(profiler: &Profiler, change: impl FnOnce(&Profiler)) -> Result<(), Error> {
    change(profiler);
    Ok(())
}

fn get_status(profiler: &Profiler, out: Option<&mut MaybeUninit<Status>>) -> Result<(), Failure> {
    out.ok_or(Failure::Invalid)?.write(profiler.status().into());
    Ok(())
}

export! { |profiler|
    tickprof_core_get_status(out: Option<&mut MaybeUninit<Status>>) = get_status(profiler, out);
    tickprof_core_start() = profiler.start();
    tickprof_core_stop() = always(profiler, Profiler::stop);
    tickprof_core_pause() = always(profiler, Profiler::pause);
    tickprof_core_resume() = profiler.resume();
    tickprof_core_clear() = profiler.clear().map(drop);
    tickprof_core_set_rate(rate: u32) = profiler.set_rate(rate);
    tickprof_core_set_capacity_kib(kib: usize) = profiler.set_capacity_kib(kib);
    tickprof_core_stop_after(samples: usize) = profiler.stop_after(given(samples));
    tickprof_core_pause_thread(thread: ThreadId) = profiler.pause_thread(thread);
    tickprof_core_resume_thread(thread: ThreadId) = profiler.resume_thread(thread);
    tickprof_core_hide_thread(thread: ThreadId, on: c_int) = profiler.hide_thread(thread, on != 0);
    tickprof_core_choose_thread(thread: ThreadId, on: c_int) = profiler.choose_thread(thread, on != 0);
    tickprof_core_forget_thread(thread: ThreadId) = profiler.forget_thread(thread);
}
