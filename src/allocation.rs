//! Sampling allocations by their size.

use core::alloc::{GlobalAlloc, Layout};

use crate::Profiler;
use crate::random::Random;
use crate::store::Stream;

/// An allocation that has been chosen for a sample. Give it to
/// [`Sample::allocation`](crate::Sample::allocation).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Allocation {
    pub(crate) size: usize,
    pub(crate) stands_for: usize,
}

impl Allocation {
    /// Chooses with probability `size / interval`, and weighs by the inverse of that. So each
    /// allocation is expected to add exactly its size, whatever its size and whatever came before.
    #[inline]
    pub(crate) fn choose(size: usize, interval: u32, random: &mut Random) -> Option<Self> {
        let chosen = interval > 0 && (random.below(interval) as usize) < size;
        chosen.then(|| Self { size, stands_for: size.max(interval as usize) })
    }
}

impl Profiler {
    /// The hook for an allocator: call it with every allocation, and record a stack for those that
    /// it chooses. Neither step allocates. It chooses none without
    /// [`Config::allocation_interval`](crate::Config::allocation_interval).
    #[inline]
    pub fn choose_allocation(&self, cpu: usize, size: usize) -> Option<Allocation> {
        if !self.is_running() {
            return None;
        }
        let interval = self.header().settings.allocation_interval.get() as u32;
        // An unknown CPU draws from the first store, and its samples are counted as lost.
        let cpu_store = self
            .cpu_store(Stream::Allocations, cpu)
            .or_else(|| self.cpu_store(Stream::Allocations, 0))?;
        cpu_store.with_jitter(|jitter| Allocation::choose(size, interval, &mut jitter.random))
    }
}

/// Wraps an allocator, and calls a hook with the size of each allocation. A reallocation counts as
/// a new one.
///
/// ```
/// # use std::alloc::System as KernelHeap;
/// use tickprof::{Config, Registers, SampledAllocator, StackRange, StaticProfiler};
///
/// static PROFILER: StaticProfiler<256> = StaticProfiler::new();
///
/// #[global_allocator]
/// static HEAP: SampledAllocator<KernelHeap> = SampledAllocator::new(KernelHeap, allocated);
///
/// extern "C" fn allocated(size: usize) {
///     if let Some(allocation) = PROFILER.choose_allocation(0, size) {
///         let here = Registers::here();
///         // SAFETY: the page that the stack pointer is in is mapped.
///         let stack = unsafe { StackRange::to_boundary(here.sp(), 4096) };
///         PROFILER.record_stack(here.sample().allocation(allocation), here.frame_pointers(stack));
///     }
/// }
///
/// # fn main() -> Result<(), tickprof::Error> {
/// PROFILER.init(Config::new().allocation_interval(64 * 1024))
/// # }
/// ```
#[derive(Debug)]
pub struct SampledAllocator<A> {
    inner: A,
    hook: extern "C" fn(usize),
}

impl<A> SampledAllocator<A> {
    /// `hook` must not allocate. It is `extern "C"` so that a panic cannot unwind out of it.
    pub const fn new(inner: A, hook: extern "C" fn(usize)) -> Self {
        Self { inner, hook }
    }

    /// The wrapped allocator.
    pub const fn inner(&self) -> &A {
        &self.inner
    }

    #[inline]
    fn report(&self, block: *mut u8, size: usize) -> *mut u8 {
        if !block.is_null() {
            (self.hook)(size);
        }
        block
    }
}

// SAFETY: every call goes to `inner` unchanged, and the hook cannot unwind.
unsafe impl<A: GlobalAlloc> GlobalAlloc for SampledAllocator<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        self.report(unsafe { self.inner.alloc(layout) }, layout.size())
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        self.report(unsafe { self.inner.alloc_zeroed(layout) }, layout.size())
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller keeps this same contract.
        self.report(unsafe { self.inner.realloc(block, layout, new_size) }, new_size)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps this same contract.
        unsafe { self.inner.dealloc(block, layout) }
    }
}
