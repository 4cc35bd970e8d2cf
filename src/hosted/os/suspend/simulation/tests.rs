//! What the profile must say of programs whose time is known.

use std::vec;

use super::profile::Profile;
use super::program::Activity::{self, Blocked, Running, WaitingForCpu};
use super::program::Script;
use super::system::{Coarse, Exact, Model};
use super::{MICRO, MILLI, SECOND};
use crate::hosted::platform::Clock;

const HERE: usize = 0x100;
const THERE: usize = 0x200;

/// A thread that waits after its `steps`, until the profile has ended.
fn thread(start: u64, steps: impl IntoIterator<Item = (Activity, u64)>) -> Script {
    Script::new(start, steps.into_iter().chain([(Blocked, 100 * SECOND)]))
}

#[track_caller]
fn assert_within(found: u64, expected: u64, margin: u64) {
    assert!(found.abs_diff(expected) <= margin, "{found} is not within {margin} of {expected}");
}

/// The most that a thread's weights can be off at one moment: a step of its clock, and two periods.
fn margin<M: Model>(_: M) -> u64 {
    M::CLOCK_STEP + 2 * MILLI
}

macro_rules! on_both_models {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn exact() {
                super::$test(super::Exact);
            }

            #[test]
            fn coarse() {
                super::$test(super::Coarse);
            }
        }
    )*};
}

on_both_models!(
    a_higher_rate_gives_more_samples_and_no_more_time,
    a_busy_thread_among_a_thousand_idle_ones_has_its_time,
    each_of_a_thousand_idle_threads_has_its_wall_time,
    equal_work_weighs_the_same_alone_or_crowded,
    the_time_of_very_brief_threads_is_sampled_or_reported,
    what_a_thread_does_first_after_waking_has_its_share,
);

fn a_higher_rate_gives_more_samples_and_no_more_time(model: impl Model) {
    let busy = thread(0, [(Running(HERE), 2 * SECOND), (Running(THERE), 3 * SECOND)]);
    let rate = |now| if now < 2 * SECOND { 100 } else { 400 };
    let profile = Profile::of(model, Clock::Cpu, vec![busy], 4 * SECOND, rate);
    assert_eq!(profile.samples[&HERE], 200);
    assert_within(profile.samples[&THERE], 800, 8);
    assert_eq!((profile.samples.values().sum::<u64>(), profile.lost), (profile.suspensions, 0));
    assert_within(profile.time[&HERE], 2 * SECOND, 10 * MILLI);
    assert_within(profile.time[&THERE], 2 * SECOND, 10 * MILLI);
}

fn among_idle_threads(model: impl Model, clock: Clock) -> Profile {
    let mut threads = vec![thread(0, []); 1000];
    threads.push(thread(0, [(Blocked, 2 * SECOND), (Running(HERE), 2 * SECOND)]));
    Profile::of(model, clock, threads, 5 * SECOND, |_| 1000)
}

fn a_busy_thread_among_a_thousand_idle_ones_has_its_time<M: Model>(model: M) {
    let profile = among_idle_threads(model, Clock::Cpu);
    assert!(profile.thread_time.keys().eq(&[1001]), "{profile:?}");
    assert_within(profile.time[&HERE] + profile.unsampled, 2 * SECOND, margin(model));
    // It goes unseen until its turn. Each tick reads one idle thread, or a fiftieth of a period's.
    let round = 1001 * (50 * M::READING_NANOS).min(MILLI);
    assert!(profile.unsampled <= round + margin(model), "{profile:?}");
}

fn each_of_a_thousand_idle_threads_has_its_wall_time<M: Model>(model: M) {
    let profile = among_idle_threads(model, Clock::Wall);
    assert_eq!(profile.thread_time.len(), 1001);
    // The first is armed one reading of every thread before the last.
    for &time in profile.thread_time.values() {
        assert_within(time, 5 * SECOND, 1001 * M::READING_NANOS + MILLI);
    }
}

fn equal_work_weighs_the_same_alone_or_crowded(model: impl Model) {
    let mut threads = vec![thread(0, [(Running(HERE), 2400 * MILLI)])];
    // Eight take turns on two CPUs.
    threads.extend((0..8).map(|index| {
        let activity = |slice| if slice % 4 == index / 2 { Running } else { WaitingForCpu };
        thread(2400 * MILLI, (0..400).map(|slice| (activity(slice)(THERE), 3 * MILLI)))
    }));
    let profile = Profile::of(model, Clock::Cpu, threads, 4 * SECOND, |_| 1000);
    assert_within(profile.time[&HERE], 2400 * MILLI, margin(model));
    for id in 2..=9 {
        assert_within(profile.thread_time[&id], 300 * MILLI, margin(model) + 10 * MILLI);
    }
    assert_within(profile.time[&THERE], 2400 * MILLI, 24 * MILLI);
}

fn the_time_of_very_brief_threads_is_sampled_or_reported(model: impl Model) {
    let brief = |index: u64| Script::new(index * 701 * MICRO, [(Running(HERE), 500 * MICRO)]);
    let threads = (0..1500).map(brief).collect();
    let profile = Profile::of(model, Clock::Cpu, threads, 2 * SECOND, |_| 1000);
    assert_within(profile.time[&HERE] + profile.unsampled, 750 * MILLI, 10 * MICRO);
}

fn what_a_thread_does_first_after_waking_has_its_share(model: impl Model) {
    let burst =
        [(Running(HERE), 2030 * MICRO), (Running(THERE), 8120 * MICRO), (Blocked, 3 * MILLI)];
    let threads = vec![thread(0, burst.repeat(1000))];
    let profile = Profile::of(model, Clock::Cpu, threads, 14 * SECOND, |_| 1000);
    // One point of the whole.
    assert_within(profile.time[&HERE], 2030 * MILLI, 101 * MILLI);
    assert_within(profile.time[&THERE], 8120 * MILLI, 101 * MILLI);
}
