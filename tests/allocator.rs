//! `SampledAllocator` as this program's own allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use tickprof::{Config, Sample, SampledAllocator, StaticProfiler, Store};

static PROFILER: StaticProfiler<256> = StaticProfiler::new();

#[global_allocator]
static HEAP: SampledAllocator<System> = SampledAllocator::new(System, allocated);

thread_local! {
    /// Stands in for the stack. Zero on the threads of the test harness.
    static SITE: Cell<usize> = const { Cell::new(0) };
    static IN_HOOK: Cell<bool> = const { Cell::new(false) };
}

extern "C" fn allocated(size: usize) {
    assert!(!IN_HOOK.replace(true), "sampling has allocated");
    if SITE.get() != 0
        && let Some(allocation) = PROFILER.choose_allocation(0, size)
    {
        PROFILER.record_stack(Sample::new(SITE.get()).allocation(allocation), [9].as_slice());
    }
    IN_HOOK.set(false);
}

struct Exhausted;

// SAFETY: it never hands out memory.
unsafe impl GlobalAlloc for Exhausted {
    unsafe fn alloc(&self, _: Layout) -> *mut u8 {
        std::ptr::null_mut()
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[test]
fn sites_get_their_bytes_by_every_way_of_allocating() {
    PROFILER.init(Config::new().allocation_interval(16 * 1024).store(Store::Counted)).unwrap();
    for _ in 0..2000 {
        SITE.set(1);
        (0..700).for_each(|_| drop(black_box(Box::new([1_u8; 100]))));
        SITE.set(2);
        let mut grown = black_box(vec![0_u8; 10_000]);
        grown.reserve_exact(10_000);
        assert!(black_box(grown).iter().take(10).all(|&byte| byte == 0));
    }
    SITE.set(3);
    let exhausted = SampledAllocator::new(Exhausted, allocated);
    // SAFETY: the size is not zero.
    assert!(unsafe { exhausted.alloc(Layout::new::<[u8; 1 << 20]>()) }.is_null());
    SITE.set(0);

    let (mut bytes, mut samples) = ([0; 4], 0);
    let read = PROFILER.read(&mut [], |sample| {
        bytes[sample.pc()] += sample.weight().unwrap();
        samples += sample.count();
    });
    let share = bytes[1] as f64 / (bytes[1] + bytes[2]) as f64;
    assert!(read.is_ok() && samples >= 4000 && (0.68..0.72).contains(&share), "{share}");
    assert_eq!(bytes[3], 0, "an allocation that failed was counted");
}
