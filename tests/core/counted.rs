//! Counted stacks.

use std::collections::HashMap;

use proptest::prelude::*;
use tickprof::format::{Architecture, Flags};
use tickprof::{Config, Error, FramePointers, Loss, Sample, Store};

use crate::support::*;

const COUNTED: Config<'_> = Config::new().store(Store::Counted);

fn kept_of(depth: usize, callers: usize) -> Stack {
    let callers: Vec<usize> = (1..=callers).collect();
    only_sample(COUNTED.depth(depth), |p| p.record_stack(Sample::new(1), callers.as_slice()))
}

#[test]
fn a_long_run_of_few_stacks_fits_in_the_least_memory() {
    let profiler = profiler(32, COUNTED);
    for time in 0..100_000 {
        let pc = time as usize % 10;
        profiler.record_stack(Sample::new(pc).time(time), callers_of(pc, 5).as_slice());
    }
    let dump = Dump::after(100_000, profiler);
    assert!(dump.pcs().into_iter().eq(0..10));
    assert!(dump.samples.iter().all(|s| s.head.count == 10_000 && s.head.time.is_none()));
}

#[test]
fn stacks_are_counted_apart_by_cpu_thread_label_and_flags() {
    let profiler = profiler(128, COUNTED.cpus(2));
    let (base, label) = (Sample::new(1), profiler.name("task").ok());
    let kinds =
        [base, base.thread(0), base.thread(1), base.label(label), base.idle(true), base.cpu(1)];
    for (sample, times) in kinds.into_iter().zip(1..) {
        (0..times).for_each(|_| profiler.record(sample));
    }
    let counts: Vec<u64> = Dump::after(21, profiler).samples.iter().map(|s| s.head.count).collect();
    assert_eq!(counts, [1, 2, 3, 4, 5, 6]);
}

#[test]
fn weights_add_up_without_overflow_and_apart_from_samples_that_have_none() {
    let profiler = profiler(64, COUNTED);
    profiler.record(Sample::new(1));
    (0..3).for_each(|_| profiler.record(Sample::new(1).weight(u32::MAX)));
    let samples = Dump::after(4, profiler).samples;
    assert_eq!((samples[0].head.count, samples[0].head.weight), (1, 0));
    assert_eq!(samples.iter().map(|s| s.head.weight).sum::<u64>(), 3 * u64::from(u32::MAX));
}

#[test]
fn a_link_near_the_pc_is_kept_at_any_address() {
    let (pc, caller) = (usize::MAX - 0x2000, usize::MAX - 0x1000);
    let stack = FramePointers::new(0x100, 0, |_| Some(caller)).link(caller);
    let kept = only_sample(COUNTED, |profiler| profiler.record_stack(Sample::new(pc), stack));
    assert_eq!(kept.head.link, caller as u64);
}

#[test]
fn sizes_of_allocations_are_rounded_to_the_nearest_of_five_bits() {
    let profiler = profiler(128, COUNTED.allocation_interval(1));
    for size in [31, 1007, 1008, 1024] {
        profiler.record(Sample::new(1).allocation(profiler.choose_allocation(0, size).unwrap()));
    }
    let samples = Dump::after(0, profiler).samples;
    let sizes = Vec::from_iter(samples.iter().map(|sample| (sample.head.size, sample.head.count)));
    assert_eq!(sizes, [(31, 1), (992, 1), (1024, 2)]);
}

#[test]
fn an_idle_loop_takes_a_table_once_it_is_half_full_and_loses_nothing() {
    let (profiler, mut text) = (profiler(32, COUNTED), String::new());
    for pc in 0..5000 {
        profiler.record(Sample::new(pc));
        profiler.drain_some(&mut text, 400).unwrap();
        assert!(pc > 10 || Dump::parse(&text).samples.is_empty(), "it was taken nearly empty");
    }
    let dump = Dump::finished_after(5000, profiler, text);
    assert_eq!((dump.samples.len(), dump.lost_to(Loss::Full)), (5000, 0));
}

#[test]
fn a_stack_over_the_limit_keeps_its_innermost_and_outermost_frames() {
    assert_eq!(kept_of(9, 8).callers, [1, 2, 3, 4, 5, 6, 7, 8]);
    for callers in (9..30).chain([4000]) {
        let kept = kept_of(9, callers);
        assert_eq!(kept.callers, [1, 2, 3, 4, 0, callers - 2, callers - 1, callers]);
        assert_eq!(kept.head.flags, Flags::empty());
    }
}

#[test]
fn a_stack_whose_outermost_frames_are_not_kept_says_so() {
    assert_eq!(kept_of(9, 10_000).head.flags, Flags::TRUNCATED);
    for depth in 1..=4 {
        let Stack { head, callers } = kept_of(depth, 100);
        assert_eq!((head.flags, callers), (Flags::TRUNCATED, (1..depth).collect()));
    }
}

#[test]
fn a_full_table_counts_what_it_turns_away_and_still_counts_what_it_has() {
    let profiler = profiler(32, COUNTED);
    for pc in (0..1000).chain([0; 50]) {
        profiler.record_stack(Sample::new(pc), callers_of(pc, 10).as_slice());
    }
    assert!(profiler.status().percent_full() > 95);
    let dump = Dump::after(1050, profiler);
    assert_eq!(dump.count_at(0), 51);
    assert_eq!(dump.lost_to(Loss::Full), 1000 - dump.samples.len() as u64);
}

#[test]
fn a_link_that_differs_every_time_does_not_fill_the_table() {
    let profiler = profiler(32, COUNTED);
    for link in 1..=5000 {
        let walker = FramePointers::new(0, 0, |_| None).link(link);
        profiler.record_stack(Sample::new(1), walker.of_architecture(Architecture::Aarch64));
    }
    let dump = Dump::after(5000, profiler);
    let links: Vec<u64> = dump.samples.iter().map(|sample| sample.head.link).collect();
    assert_eq!((links, dump.count_at(1)), (vec![1, 2, 3, 4, 5, 6, 7, 8, 0], 5000));
}

#[test]
fn a_table_with_a_writer_in_it_is_not_taken_and_its_dump_does_not_end() {
    let profiler = profiler(64, COUNTED);
    profiler.record(Sample::new(1));
    let mut text = String::new();
    record_interrupted(profiler, 2, || {
        profiler.drain(&mut text).unwrap();
        assert_eq!(profiler.finish(&mut text), Err(Error::Busy));
        assert_eq!(profiler.clear(), Err(Error::Busy));
    });
    assert_eq!(Dump::finished_after(2, profiler, text).pcs(), [1, 2]);
}

#[test]
fn a_clear_that_is_cut_short_leaves_the_counts_right() {
    let profiler = profiler(128, COUNTED.cpus(2));
    (0..2).for_each(|cpu| profiler.record(Sample::new(1).cpu(cpu)));
    profiler.record_stack(Sample::new(2).cpu(1), |_: &mut tickprof::Frames<'_>| {
        assert_eq!(profiler.clear(), Err(Error::Busy));
    });
    assert_eq!((profiler.status().taken(), profiler.status().lost()), (3, 1));
    assert_eq!(profiler.clear(), Ok(3));
}

proptest! {
    #![proptest_config(seeded(48))]

    /// Each step is a burst of one stack, or with a burst of 0 a drain that may fail half way.
    #[test]
    fn behaves_like_a_map(steps in prop::collection::vec((0..150_usize, 0..30_u64), 0..400)) {
        let mut memory = Buffer::new(5 * size_of::<usize>());
        let profiler = memory.profiler(COUNTED);
        let (mut model, mut text) = (HashMap::<usize, u64>::new(), String::new());
        let offered = steps.iter().map(|&(_, burst)| burst as usize).sum();
        for (pc, burst) in steps {
            if burst == 0 {
                let mut out = failing_after(pc % 8);
                prop_assert!(matches!(profiler.drain(&mut out), Ok(_) | Err(Error::Write)));
                text += &out.0;
            }
            let lost = profiler.status().lost();
            let callers = callers_of(pc, pc % 30);
            (0..burst).for_each(|_| profiler.record_stack(Sample::new(pc), callers.as_slice()));
            *model.entry(pc).or_default() += burst - (profiler.status().lost() - lost);
        }
        let dump = Dump::finished_after(offered, profiler, text);
        for (pc, count) in model {
            prop_assert_eq!(dump.count_at(pc), count);
        }
        for Stack { head, callers } in dump.samples {
            prop_assert_eq!(callers, callers_of(head.pc as usize, head.pc as usize % 30));
        }
    }
}
