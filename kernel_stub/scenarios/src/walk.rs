//! Stacks that are wrong, and interrupted code that must notice nothing.

use kernel_stub::memory::{DIRECT_MAP, image};
use kernel_stub::profiling::{self, PROFILER, TABLES, kernel_stack, timer_config};
use kernel_stub::timer::{self, Source};
use kernel_stub::{println, stack};
use probes::{changed_registers, count_down};
use tickprof::Registers;

use crate::common::{counted_tick, profile, rounds_while, ticks};

pub fn bad_frames() {
    // Frame records on this stack that lead back to themselves, read upwards or downwards.
    let mut cycle = [0; 4];
    let middle = (&raw const cycle[2]).addr();
    cycle = [middle, image().start, middle, image().start];
    core::hint::black_box(&mut cycle);

    let sp = Registers::here().sp();
    let top = sp.next_multiple_of(stack::SIZE);
    let unmapped = [0xffff_9000_0000_0000, 0x7000_0000_0000, 0x8000_0000_0000_0000, usize::MAX - 7];
    let misaligned = [middle + 1, middle + 4, 1];
    let off_the_stack = [sp - 4096, top + 4096, DIRECT_MAP + 0x1000_0000, image().start];
    let cases = || unmapped.into_iter().chain(misaligned).chain(off_the_stack).chain([middle]);
    println!("cases={}", cases().count());
    profile(1000, || cases().for_each(|fp| count_down(50_000, fp)));
}

/// The demo's workload on pages of 4 KiB, if the image has been moved, and among frame pointers that
/// lead anywhere. Every stack is read through the page tables.
pub fn page_tables() {
    PROFILER.init(timer_config().stop_after(3000)).unwrap();
    timer::start_sampling(Source::Timer, |frame| {
        PROFILER.record_trap(frame.registers(), TABLES);
        PROFILER.next_interval(0, timer::TICK as u32).into()
    });
    // Unmapped, not canonical, and the devices of each machine.
    let devices = [0x0801_0010, 0x0c20_0010, 0xfee0_0030].map(|physical| DIRECT_MAP + physical);
    let wild = [0xffff_ffff_0000_0000, 0xfff0_0000_0000_0000, usize::MAX - 7];
    rounds_while(|| {
        wild.into_iter().chain(devices).for_each(|fp| count_down(2000, fp));
        PROFILER.is_running()
    });
    profiling::dump(&PROFILER);
}

pub fn registers() {
    let mut changed = 0;
    profile(1000, || changed |= changed_registers(100_000));
    println!("changed={changed}");
}

/// Records without pause, so that most NMIs or FIQs land inside `record`.
pub fn nested() {
    PROFILER.init(timer_config()).and_then(|()| PROFILER.set_capacity_kib(64)).unwrap();
    timer::start_sampling(Source::Unmaskable, |frame| counted_tick(&PROFILER, frame));
    let mut calls = 0;
    while ticks() < 1000 {
        let here = Registers::here();
        // SAFETY: this is a kernel thread's own stack pointer.
        PROFILER.record_stack(here.sample(), unsafe { kernel_stack(here.sp(), here.fp(), 0) });
        calls += 1;
    }
    PROFILER.stop();
    println!("ticks={} calls={calls}", ticks());
    profiling::dump(&PROFILER);
}
