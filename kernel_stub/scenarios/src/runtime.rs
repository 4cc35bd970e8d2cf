//! Allocations, counted stacks, events and control calls.

use alloc::vec::Vec;
use core::hint::black_box;

use kernel_stub::console::Console;
use kernel_stub::profiling::{self, PROFILER, SAMPLER, timer_config};
use kernel_stub::timer::{self, Source};
use kernel_stub::{arch, options, println, stack, thread};
use tickprof::{Config, Phase, Registers, SampledAllocator, StackRange, Stamp, Store};

use crate::common::{MILLISECOND, counted_tick, named_work, rounds_while, sleep, ticks};
use kernel_stub::heap::Heap;

named_work!(draw, flush_cache, while_sampling, while_off);

#[global_allocator]
// SAFETY: this is the only heap.
static HEAP: SampledAllocator<Heap> = SampledAllocator::new(unsafe { Heap::new() }, allocated);

#[inline(never)]
extern "C" fn allocated(size: usize) {
    if let Some(allocation) = PROFILER.choose_allocation(arch::cpu(), size) {
        let here = Registers::here();
        let sample = here.sample().cpu(arch::cpu()).allocation(allocation);
        // SAFETY: every kernel stack is mapped, and aligned to its size.
        let stack = unsafe { StackRange::to_boundary(here.sp(), stack::SIZE) };
        PROFILER.record_stack(sample, here.frame_pointers(stack));
    }
}

const SMALL: (usize, usize) = (700, 100);
const LARGE: (usize, usize) = (1, 30_000);

/// 70% of the bytes in small pieces and 30% in large: `by=wrapper` from the heap, `by=hook` as an
/// allocator of the kernel's own would report them.
pub fn allocations() {
    const ROUNDS: usize = 400;
    let allocate: fn(usize) = match options::text("by") {
        Some("wrapper") => |size| drop(black_box(Vec::<u8>::with_capacity(size))),
        _ => |size| allocated(size),
    };
    PROFILER.init(Config::new().allocation_interval(4096)).unwrap();
    for _ in 0..ROUNDS {
        small_pieces(allocate);
        large_pieces(allocate);
    }
    let bytes = ROUNDS * (SMALL.0 * SMALL.1 + LARGE.0 * LARGE.1);
    println!("bytes={bytes} allocations={}", ROUNDS * (SMALL.0 + LARGE.0));
    profiling::dump(&PROFILER);
}

#[inline(never)]
fn small_pieces(allocate: fn(usize)) {
    (0..black_box(SMALL.0)).for_each(|_| allocate(SMALL.1));
}

#[inline(never)]
fn large_pieces(allocate: fn(usize)) {
    (0..black_box(LARGE.0)).for_each(|_| allocate(LARGE.1));
}

/// Counted stacks, taken out by another thread while sampling goes on.
pub fn counted() {
    PROFILER.init(timer_config().store(Store::Counted)).unwrap();
    timer::start_sampling(Source::Timer, |frame| counted_tick(&PROFILER, frame));
    thread::spawn("worker", || rounds_while(|| true));
    let mut stacks = 0;
    for goal in [4000, 12_000] {
        while ticks() < goal {
            sleep(100 * MILLISECOND);
        }
        PROFILER.read(&mut [], |_| stacks += 1).unwrap();
        PROFILER.drain(&mut Console).unwrap();
    }
    PROFILER.stop();
    PROFILER.finish(&mut Console).unwrap();
    println!("ticks={} stacks={stacks}", ticks());
}

/// A hundred frames, every tenth of them slow.
pub fn events() {
    PROFILER.init(timer_config()).unwrap();
    timer::start_sampling(Source::Timer, |frame| counted_tick(&PROFILER, frame));
    let flushing = Phase::flagged(PROFILER.name("flushing").unwrap());
    let stamp = || Stamp::new().time(arch::now()).thread(thread::ThreadId::current().0 as usize);
    for frame in 0..100 {
        PROFILER.frame(stamp()).unwrap();
        draw(arch::now() + 10 * MILLISECOND);
        if frame % 10 == 0 {
            PROFILER.event(stamp(), frame, &[1, 2, 3]).unwrap();
            PROFILER.set_phase(Some(flushing));
            flush_cache(arch::now() + 30 * MILLISECOND);
            PROFILER.set_phase(None);
            PROFILER.mark(stamp(), "cache flushed").unwrap();
        }
    }
    PROFILER.frame(stamp()).unwrap();
    PROFILER.stop();
    println!("ticks={}", ticks());
    profiling::dump(&PROFILER);
}

/// Three stretches of sampling, around three ways of being off.
pub fn control() {
    let turns = || thread::all().find(|thread| thread.name == "profiler").unwrap().turns;
    let mut wake_ups = 0;
    let mut off_then = |switch_on: fn()| {
        // The profiler thread has seen the change by the next tick.
        while_off(arch::now() + 2 * timer::TICK);
        let before = turns();
        while_off(arch::now() + 200 * MILLISECOND);
        wake_ups += turns() - before;
        switch_on();
        while_sampling(arch::now() + 200 * MILLISECOND);
    };
    SAMPLER.init(Config::new().paused(true)).unwrap();
    off_then(|| _ = PROFILER.resume());
    _ = (PROFILER.pause(), PROFILER.pause(), PROFILER.resume());
    off_then(|| _ = PROFILER.resume());
    PROFILER.stop();
    off_then(|| _ = PROFILER.start());
    SAMPLER.shut_down();
    println!("wake_ups_while_off={wake_ups} signals={}", thread::signals_sent());
}
