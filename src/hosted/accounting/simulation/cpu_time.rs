//! Each source puts CPU time where it was spent.

use super::cycle::Cycle;
use super::{COARSE, DURATION, EXACT, LINUX, MICRO, MILLI};
use crate::hosted::accounting::PcKind::{Program, SystemCall, Wait};
use crate::hosted::accounting::Resolution;
use crate::hosted::accounting::events::EventPeriods;

impl<const N: usize> Cycle<N> {
    #[track_caller]
    fn assert_true_under_every_source(self) {
        let slow = Resolution { period: 20 * MILLI, ..LINUX };
        self.assert_true(self.events(LINUX).0, 1.0);
        self.assert_true(self.events(slow).0, 2.0);
        self.assert_true(self.timers(LINUX), 1.0);
        self.assert_true(self.timers(slow), 2.0);
        self.assert_true(self.signals().0, 2.0);
        self.assert_true(self.windows().0, 4.0);
        self.assert_true(self.wine().0, 4.0);
        self.assert_true(self.macos(Resolution { step: 10 * MILLI, ..EXACT }).0, 4.0);
    }
}

#[test]
fn a_worker_s_time_is_not_put_in_its_sleep() {
    Cycle([(Program, 301 * MICRO), (Wait, 1502 * MICRO)]).assert_true_under_every_source();
}

#[test]
fn what_a_thread_does_first_after_waking_weighs_no_less() {
    let work = (Program, 1101 * MICRO);
    Cycle([work, work, (Wait, 3001 * MICRO)]).assert_true_under_every_source();
    Cycle([(Program, 2003 * MICRO), (Program, 8 * MILLI), (Wait, 3 * MILLI)])
        .assert_true_under_every_source();
}

#[test]
fn time_in_short_system_calls_counts() {
    Cycle([(Program, 311 * MICRO), (SystemCall, 930 * MICRO)]).assert_true_under_every_source();
}

#[test]
fn a_long_system_call_takes_none_of_the_time_before_it() {
    for call in [1_507, 4_411, 31_003] {
        let cycle = Cycle([(Program, MILLI), (SystemCall, call * MICRO)]);
        for resolution in [LINUX, Resolution { period: 20 * MILLI, ..LINUX }] {
            cycle.assert_true(cycle.events(resolution).0, 1.0);
            cycle.assert_true(cycle.timers(resolution), 1.0);
        }
    }
}

#[test]
fn events_keep_the_rate_and_never_lock_step_with_a_cycle() {
    for period in [100 * MICRO, MILLI, 10 * MILLI] {
        for length in [period / 2, period, 2 * period, period * 103 / 100] {
            let cycle = Cycle([(Program, length / 4), (Program, length - length / 4)]);
            let (weights, samples) = cycle.events(Resolution { period, ..LINUX });
            cycle.assert_true(weights, 1.0);
            assert!(
                samples.abs_diff(DURATION / period) * 500 < samples,
                "{samples} at {period} ns"
            );
        }
    }
}

#[test]
fn a_brief_thread_that_is_found_late_has_its_whole_time_sampled() {
    for (life, found_after) in [(5000, 400), (1500, 900), (400, 40), (200, 40)] {
        let (life, found_after, threads) = (life * MICRO, found_after * MICRO, 100_000_u32);
        let sampled = |seed: u32| {
            let series = EventPeriods::new(seed * 7919).first_series(MILLI, found_after);
            let times = (found_after + series.first..life).step_by(series.period as usize);
            let weights = core::iter::once(series.first_weight).chain([series.period; 9]);
            times.zip(weights).map(|(_, weight)| weight).sum::<u64>()
        };
        let mean = (0..threads).map(sampled).sum::<u64>() / u64::from(threads);
        // A first sample that is put off weighs the delay of the second, which the briefest never have.
        let delay = if life < MILLI { (found_after + 100 * MICRO).pow(2) / (2 * MILLI) } else { 0 };
        assert!(mean.abs_diff(life + delay) < life / 100, "{mean} of {life}");
    }
}

#[test]
fn signals_go_only_to_a_thread_that_has_run_for_a_while() {
    assert_eq!(Cycle([(Program, 2 * MILLI), (Wait, MILLI)]).signals().1, 0);
    let sent = Cycle([(Program, MILLI)]).signals().1;
    assert!((199_996..=199_998).contains(&sent), "{sent}");
}

#[test]
fn a_blocked_thread_is_not_suspended() {
    let blocked = Cycle([(Wait, MILLI)]);
    assert_eq!((blocked.windows(), blocked.macos(COARSE)), (([0], 0), ([0], 0)));
    // Without its state, it takes one stop to learn that it waits.
    assert_eq!(blocked.wine(), ([0], 1));
}

#[test]
fn a_clock_that_lags_must_not_be_taken_for_exact() {
    let worker = Cycle([(Program, 301 * MICRO), (Wait, 1502 * MICRO)]);
    let weight = |step| worker.macos(Resolution { step, ..EXACT }).0[0];
    let stops = |step| worker.macos(Resolution { step, ..EXACT }).1;
    assert!(weight(10 * MILLI) * 100 > worker.cpu_at(DURATION) * 99);
    // Its clock has stood still since it fell asleep, so it would seldom be thought to run.
    assert!(stops(0) * 2 < stops(10 * MILLI), "{} and {}", stops(0), stops(10 * MILLI));
}
