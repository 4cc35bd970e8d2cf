//! Sampling the allocations of a hosted program.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use super::context;
use crate::hosted::capture::{Capture, Recorder};
use crate::hosted::internals::{Random, fold};
use crate::hosted::os::{Native, PLATFORM, Process, System, ThreadState};
use crate::hosted::session;
use crate::{Allocation, Registers};

/// Mean bytes between samples, of the last profiler that was started, or 0.
static INTERVAL: AtomicU32 = AtomicU32::new(0);
/// Waiting for a buffer has been in vain, and is not tried again until some are free.
static COLLECTOR_IS_STUCK: AtomicBool = AtomicBool::new(false);

pub(super) fn set_interval(bytes: u32) {
    INTERVAL.store(bytes, Relaxed);
}

/// The hook for an allocator: call it with the size of every allocation. It never allocates, and
/// does nothing without [`Builder::allocation_interval`](super::Builder::allocation_interval).
///
/// ```
/// use std::alloc::System;
/// use tickprof::SampledAllocator;
///
/// #[global_allocator]
/// static HEAP: SampledAllocator<System> = SampledAllocator::new(System, tickprof::hosted::allocated);
/// # fn main() {}
/// ```
#[inline]
pub extern "C" fn allocated(size: usize) {
    let interval = INTERVAL.load(Relaxed);
    if interval > 0 {
        let state = ThreadState::get();
        let seed = || fold(0, PLATFORM.now().0 as usize);
        let mut random = Random(if state.random == 0 { seed() } else { state.random });
        let chosen = Allocation::choose(size, interval, &mut random);
        ThreadState { random: random.0, ..state }.set();
        if let Some(allocation) = chosen.filter(|_| !state.is_own_work) {
            tickprof_sample_allocation(allocation);
        }
    }
}

#[inline(never)]
fn tickprof_sample_allocation(allocation: Allocation) {
    let registers = Registers::here();
    Native::keeping_errno(|| {
        session::with(|session| {
            let (recorder, thread) = (&*session.recorder, PLATFORM.current_thread());
            if session.settings.samples_allocations && recorder.wants(thread) {
                wait_for_room(recorder);
                let mut capture = Capture::new(PLATFORM.now(), thread, registers.into());
                capture.sample = context::with_own(capture.sample.allocation(allocation));
                capture.is_sample = true;
                // SAFETY: the registers are this function's.
                let copy =
                    |room: &mut [u8]| unsafe { Native::copy_own_stack(registers.sp(), room) };
                recorder.post(&capture, |room| Some(copy(room)));
                recorder.wake_collector_if_filling();
            }
        })
    });
}

/// Allocations come in bursts, and dropping those would bias the totals. So this lets the collector
/// catch up, leaving half of the pool to samples of time. The wait is bounded, since the caller may
/// hold a lock that the collector needs.
fn wait_for_room(recorder: &Recorder) {
    let has_room = || recorder.has_buffers_to_spare();
    if has_room() {
        COLLECTOR_IS_STUCK.store(false, Relaxed);
    } else if !COLLECTOR_IS_STUCK.load(Relaxed) {
        recorder.wake_collector();
        let got_room = (0..500).any(|_| {
            PLATFORM.nap(Duration::from_micros(200));
            has_room()
        });
        COLLECTOR_IS_STUCK.store(!got_room, Relaxed);
    }
}
