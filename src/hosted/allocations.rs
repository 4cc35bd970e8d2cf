//! Sampling the allocations of a hosted program.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use core::time::Duration;

use super::capture::Capture;
use super::context;
use super::os::{self, System};
use super::session::{self, Session};
use crate::random::Random;
use crate::{Allocation, Registers, Sys};

/// Mean bytes between samples, or 0 while allocations are not sampled.
static INTERVAL: AtomicU32 = AtomicU32::new(0);
/// Waiting for a buffer has been in vain, and is not tried again until some are free.
static COLLECTOR_IS_STUCK: AtomicBool = AtomicBool::new(false);

std::thread_local! {
    static RANDOM: Cell<Option<Random>> = const { Cell::new(None) };
    static IS_PROFILERS_OWN: Cell<bool> = const { Cell::new(false) };
}

pub(super) fn set_interval(bytes: u32) {
    INTERVAL.store(bytes, Relaxed);
}

/// Runs work of the profiler's own, whose allocations are not the program's.
pub(super) fn unsampled<T>(work: impl FnOnce() -> T) -> T {
    let before = IS_PROFILERS_OWN.replace(true);
    let result = work();
    IS_PROFILERS_OWN.set(before);
    result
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
        let mut random =
            RANDOM.get().unwrap_or_else(|| Random(crate::random::fold(0, System.now().0 as usize)));
        let chosen = Allocation::choose(size, interval, &mut random);
        RANDOM.set(Some(random));
        if let Some(allocation) = chosen.filter(|_| !IS_PROFILERS_OWN.get()) {
            tickprof_sample_allocation(allocation);
        }
    }
}

#[inline(never)]
fn tickprof_sample_allocation(allocation: Allocation) {
    let registers = Registers::here();
    os::keeping_errno(|| {
        session::with(|session| {
            let thread = System.current_thread();
            if session.profiler().is_running() && session.profiler().wants_samples_of(thread) {
                wait_for_room(session);
                let (mut capture, own) =
                    (Capture::new(System.now(), thread, registers), context::own());
                capture.sample =
                    capture.sample.allocation(allocation).label(own.label).phase(own.phase);
                capture.post(session, |room| os::copy_own_stack(registers.sp, room), || None);
            }
        })
    });
}

/// Allocations come in bursts, and dropping those would bias the totals. So this lets the collector
/// catch up, leaving half of the pool to samples of time. The wait is bounded, since the caller may
/// hold a lock that the collector needs.
fn wait_for_room(session: &Session) {
    let has_room = || session.pool.in_use() < session.pool.capacity() / 2;
    if has_room() {
        COLLECTOR_IS_STUCK.store(false, Relaxed);
    } else if !COLLECTOR_IS_STUCK.load(Relaxed) {
        session.collector_bell.ring(&System);
        let got_room = (0..500).any(|_| {
            std::thread::sleep(Duration::from_micros(200));
            has_room()
        });
        COLLECTOR_IS_STUCK.store(!got_room, Relaxed);
    }
}
