//! Everything that an interrupt handler, a signal handler or an allocator calls.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::sync::atomic::AtomicU32;

use footprint::{PROFILER, any, frame_pointers, paged_frame_pointers, stack_words};
use tickprof::{
    Divider, FramePointers, Name, Nanos, Phase, Profiler, Registers, Sample, Sampler, StackRange,
    StackScan, Stamp, Sys, SysError, Task, ThreadId, WithUserStack,
};

#[unsafe(no_mangle)]
extern "C" fn _start() {
    // A planted fault stands alone, so that it is quick to build.
    if cfg!(feature = "plant-panic") {
        black_box(any::<&[u8]>()[any::<usize>()]);
    } else if cfg!(feature = "plant-float") {
        black_box(any::<f64>() * any::<f64>());
    } else if cfg!(feature = "plant-allocation") {
        #[cfg(feature = "plant-allocation")]
        {
            extern crate alloc;
            black_box(alloc::boxed::Box::new(1));
        }
    } else {
        sample_path();
    }
}

fn sample_path() {
    // Of any size, in any state: both stores and every option are reached from here.
    let profiler: &Profiler = black_box(&PROFILER);
    let sample =
        Sample::new(any()).cpu(any()).time(any()).thread(any::<usize>()).user(any()).weight(any());
    let sample =
        sample.idle(any()).masked(any()).label(Name::from_raw(any())).phase(Phase::from_raw(any()));
    profiler.record(Sample::new(any()));
    profiler.record_stack(sample, frame_pointers());
    profiler.record_stack(sample, FramePointers::new(any(), any(), |_| any::<Option<usize>>()));
    profiler.record_stack(sample, any::<&[usize]>());
    // SAFETY: it never runs.
    let stack = unsafe { StackRange::to_boundary(any(), any()) };
    profiler.record_stack(sample, StackScan::new(any(), stack, |_| any()));
    // SAFETY: it never runs.
    let pages = unsafe { tickprof::PageTables::new(any()..any(), any()) }.reader(any());
    profiler
        .record_stack(sample.thread(profiler.thread(any::<&str>())), stack_words(pages.clone()));
    #[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
    {
        footprint::handler!();
    }
    profiler.record_stack(sample, FramePointers::new(any(), any(), pages));
    let both = WithUserStack::new(paged_frame_pointers(), any(), paged_frame_pointers());
    profiler.record_stack(sample.program(profiler.program(any::<&str>())), both);
    #[cfg(any(target_arch = "riscv32", target_arch = "riscv64"))]
    {
        let timer = tickprof::MachineTimer::new(|tick| PROFILER.record(tick.sample()));
        // SAFETY: it never runs.
        black_box(unsafe { black_box(timer).start(any::<&mut [_]>()) }.is_ok());
    }

    black_box(profiler.next_interval(any(), any()));
    black_box(black_box(&Divider::new(any())).advance(any()));
    if let Some(allocation) = profiler.choose_allocation(any(), any()) {
        let here = Registers::here();
        profiler.record_stack(here.sample().allocation(allocation), here.frame_pointers(stack));
    }
    let stamp = Stamp::new().time(any()).thread(any::<usize>());
    _ = black_box([
        profiler.event(stamp, any(), any()),
        profiler.mark(stamp, any()),
        profiler.frame(stamp),
    ]);

    static SAMPLER: Sampler<Unknown> = Sampler::new(Unknown, PROFILER.as_profiler(), |_| {});
    black_box(&SAMPLER).post(sample, frame_pointers());
}

struct Unknown;

impl Sys for Unknown {
    fn now(&self) -> Nanos {
        any()
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(any())
    }

    fn wait(&self, _: &AtomicU32, _: u32, _: Option<Nanos>) {}

    fn wake(&self, word: &AtomicU32) {
        black_box(word);
    }

    fn signal(&self, _: ThreadId) -> Result<(), SysError> {
        Ok(())
    }

    fn spawn(&self, _: Task) -> Result<(), SysError> {
        Ok(())
    }
}

/// If anything can reach this, the program does not link.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unsafe extern "C" {
        safe fn the_sample_path_can_panic() -> !;
    }
    the_sample_path_can_panic()
}
