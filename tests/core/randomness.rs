//! Jittered intervals, the divider, and the choice of allocations.

use proptest::prelude::*;
use tickprof::{Config, Divider, Profiler, Sample, Store};

use crate::support::*;

/// When the first `count` samples fall.
fn moments(profiler: &Profiler, cpu: usize, period: u32, count: usize) -> Vec<u64> {
    let intervals = (0..count).map(|_| u64::from(profiler.next_interval(cpu, period)));
    let sums = intervals.scan(0, |now, interval| {
        *now += interval;
        Some(*now)
    });
    sums.collect()
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn intervals_stay_near_the_period_and_never_drift(
        seed: u32,
        period in prop_oneof![1..20_u32, 1..=u32::MAX / 3 * 2],
    ) {
        let mut memory = Buffer::new(20);
        let moments = moments(memory.profiler(Config::new().seed(seed)), 0, period, 2000);
        let period = u64::from(period);
        for (index, pair) in moments.windows(2).enumerate() {
            prop_assert!((period - period / 2..=period + period / 2).contains(&(pair[1] - pair[0])));
            prop_assert_eq!(pair[0] / period, index as u64 + 1);
        }
    }

    #[test]
    fn a_divider_carries_its_remainder(
        period in prop_oneof![1..100_u32, 1..=u32::MAX],
        intervals in prop::collection::vec(prop_oneof![0..100_u32, any::<u32>()], 0..100),
    ) {
        let (divider, mut elapsed, mut ticks) = (Divider::new(period), 0, 0);
        for interval in intervals {
            elapsed += u64::from(interval);
            ticks += u64::from(divider.advance(interval));
            prop_assert_eq!(ticks, elapsed / u64::from(period));
        }
    }
}

#[test]
fn the_ends_of_the_range_of_periods_are_harmless() {
    let profiler = profiler(20, Config::new());
    assert_eq!(profiler.next_interval(0, 0), 0);
    assert!((0..1000).all(|_| profiler.next_interval(0, u32::MAX) >= u32::MAX / 2));
    assert!((0..1000).all(|_| (5..=15).contains(&profiler.next_interval(0, 10))));
    assert!(Divider::new(0).tick());
}

#[test]
fn work_in_step_with_the_period_gets_its_share() {
    for tick in [1000, 2000, 10_000] {
        let moments = moments(profiler(20, Config::new()), 0, 1000, 20_000);
        let early = moments.iter().filter(|&moment| moment % tick < tick * 3 / 10).count();
        assert!(early.abs_diff(6000) < 400, "{early} of 20,000 in the first 30% of {tick}");
    }
}

#[test]
fn a_seed_repeats_a_run_and_each_cpu_draws_for_itself() {
    let run =
        |seed, cpu| moments(profiler(64, Config::new().cpus(2).seed(seed)), cpu, 1 << 20, 200);
    assert_eq!(run(7, 0), run(7, 0));
    assert_ne!(run(7, 0), run(8, 0));
    let steps = |cpu| run(0, cpu).windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>();
    let (first, second) = (steps(0), steps(1));
    assert!(first.iter().filter(|step| second.contains(step)).count() < 5);
}

fn allocate(profiler: &Profiler, site: usize, size: usize) {
    if let Some(allocation) = profiler.choose_allocation(0, size) {
        profiler.record(Sample::new(site).allocation(allocation));
    }
}

#[test]
fn allocation_weights_are_unbiased_for_small_and_large_pieces() {
    const ROUNDS: usize = 6000;
    // Each site allocates 12 KiB a round, in step with the interval.
    const SIZES: [usize; 4] = [64, 1024, 3072, 12_288];
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(8192, Config::new().store(store).allocation_interval(4096));
        for _ in 0..ROUNDS {
            for size in SIZES {
                (0..12_288 / size).for_each(|_| allocate(profiler, size, size));
            }
        }
        let dump = Dump::after(0, profiler);
        assert_eq!((dump.taken[0], dump.lost[1].iter().sum::<u64>()), (0, 0));
        for size in SIZES.map(|size| size as u64) {
            let heads =
                dump.samples.iter().map(|sample| sample.head).filter(|head| head.pc == size);
            let bytes: u64 =
                heads.inspect(|head| assert_eq!(head.size, size)).map(|head| head.weight).sum();
            let ratio = bytes as f64 / (ROUNDS * 12_288) as f64;
            assert!((0.975..1.025).contains(&ratio), "pieces of {size} came to {ratio}");
        }
    }
}

#[test]
fn no_allocation_is_chosen_unless_that_is_on_and_running() {
    assert!(profiler(64, Config::new()).choose_allocation(0, usize::MAX).is_none());
    let profiler = profiler(64, Config::new().allocation_interval(1).paused(true));
    assert!(profiler.choose_allocation(0, 1).is_none());
    profiler.resume().unwrap();
    assert!(
        profiler.choose_allocation(0, 1).is_some() && profiler.choose_allocation(0, 0).is_none()
    );
}

#[test]
fn allocations_have_memory_and_counts_of_their_own() {
    let profiler = profiler(64, Config::new().allocation_interval(1).stop_after(2));
    profiler.record(Sample::new(1));
    (0..5000).for_each(|_| allocate(profiler, 2, 8));
    let allocation = profiler.choose_allocation(9, 8).unwrap();
    profiler.record(Sample::new(3).cpu(9).allocation(allocation));

    let dump = Dump::after(1, profiler);
    assert_eq!((dump.taken, dump.count_at(1), profiler.is_running()), ([1, 5001], 1, true));
    let mut jos = String::new();
    profiler.dump_jos(&mut jos).unwrap();
    assert_eq!(jos, "Profiling samples: 1\n");
}
