//! Every scenario runs on an allocator that aborts if it is entered from inside itself.

#![cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "misfires with MinGW"))]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tickprof::SampledAllocator;

#[global_allocator]
static HEAP: NotReentrant =
    NotReentrant(SampledAllocator::new(System, tickprof::hosted::allocated));

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

struct NotReentrant(SampledAllocator<System>);

fn alone<T>(work: impl FnOnce() -> T) -> T {
    if IS_INSIDE.replace(true) {
        std::process::abort();
    }
    let result = std::hint::black_box(work());
    IS_INSIDE.set(false);
    result
}

// SAFETY: both calls go to the inner allocator unchanged.
unsafe impl GlobalAlloc for NotReentrant {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        alone(|| unsafe { self.0.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps this same contract.
        alone(|| unsafe { self.0.dealloc(block, layout) });
    }
}
