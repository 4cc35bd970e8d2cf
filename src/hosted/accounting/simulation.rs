//! A simulated thread and kernel, sampled by each source. Nothing here reads a clock.

use std::vec::Vec;

use super::cpu::Ticked;
use super::events::EventPeriods;
use super::running::{Activity, Place, RunState, ThreadStatus};
use super::steady::Steadiness;
use super::{CpuAccount, ProcessAccount, Resolution, WallAccount};
use crate::hosted::internals::Random;

use Place::{Program, SystemCall, Wait};

const MICRO: u64 = 1000;
const MILLI: u64 = 1_000_000;
const DURATION: u64 = 200_000 * MILLI;
const LINUX: Resolution = Resolution { period: MILLI, step: 4 * MILLI };
const EXACT: Resolution = Resolution { period: MILLI, step: 0 };
const COARSE: Resolution = Resolution { period: MILLI, step: 16 * MILLI };

/// A thread that repeats these steps, each so many nanoseconds long.
#[derive(Clone, Copy)]
struct Cycle<const N: usize>([(Place, u64); N]);

impl<const N: usize> Cycle<N> {
    fn length(self) -> u64 {
        self.0.iter().map(|step| step.1).sum()
    }

    /// The step at `time`, and when it ends.
    fn step_at(self, time: u64) -> (usize, u64) {
        let mut end = time - time % self.length();
        let index = self.0.iter().position(|step| {
            end += step.1;
            end > time
        });
        (index.unwrap(), end)
    }

    fn place_at(self, time: u64) -> Place {
        self.0[self.step_at(time).0].0
    }

    fn spent(self, place: Place, time: u64) -> u64 {
        let within = |mut left: u64| -> u64 {
            let parts = self.0.map(|(other, nanos)| {
                let part = nanos.min(left);
                left -= part;
                if other == place { part } else { 0 }
            });
            parts.iter().sum()
        };
        time / self.length() * within(self.length()) + within(time % self.length())
    }

    fn cpu_at(self, time: u64) -> u64 {
        time - self.spent(Wait, time)
    }

    /// The first time from `time` on at which the thread has used `cpu` more.
    fn after_using(self, mut time: u64, mut cpu: u64) -> u64 {
        loop {
            let (index, end) = self.step_at(time);
            if self.0[index].0 != Wait {
                if cpu < end - time {
                    return time + cpu;
                }
                cpu -= end - time;
            }
            time = end;
        }
    }

    /// Each step's weight must be its true part of the CPU time, within `points`.
    #[track_caller]
    fn assert_true(self, weights: [u64; N], points: f64) {
        let cpu = self.cpu_at(DURATION) as f64;
        let found = weights.map(|weight| 100.0 * weight as f64 / cpu);
        let cycles = DURATION as f64 / self.length() as f64;
        let truth =
            self.0.map(
                |(place, nanos)| {
                    if place == Wait { 0.0 } else { 100.0 * nanos as f64 * cycles / cpu }
                },
            );
        let is_near = found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() <= points);
        assert!(is_near, "{found:.2?} should be within {points} of {truth:.2?}");
    }

    /// The kernel's ticks. One inside a system call is signalled at the call's end. `is_skipped`
    /// says at which times another source has the thread, and `others` are that one's times and weights.
    fn timer(
        self,
        weights: &mut [u64; N],
        system_only: bool,
        resolution: Resolution,
        others: &[(u64, u64)],
        is_skipped: impl Fn(u64) -> bool,
    ) {
        let (mut account, mut ticked) = (CpuAccount::default(), Ticked::default());
        account.start_ticks(ticked, resolution, 1);
        let mut others = others.iter().peekable();
        for now in (0..DURATION).step_by(resolution.step as usize) {
            let (index, end) = self.step_at(now);
            let place = self.0[index].0;
            ticked.all += if place == Wait { 0 } else { resolution.step };
            ticked.system += if place == SystemCall { resolution.step } else { 0 };
            if place == Program || (place == SystemCall && now + resolution.step >= end) {
                while let Some((_, weight)) = others.next_if(|other| other.0 <= now) {
                    account.charge(*weight);
                }
                ticked.clock = self.cpu_at(if place == SystemCall { end } else { now });
                match is_skipped(now) {
                    true => account.skip_ticks(ticked),
                    false => {
                        weights[index] += account.weigh_ticks(now, ticked, system_only, resolution)
                    }
                }
            }
        }
    }

    fn timers(self, resolution: Resolution) -> [u64; N] {
        let mut weights = [0; N];
        self.timer(&mut weights, false, resolution, &[], |_| false);
        weights
    }

    /// The weights, and how many samples the event gave.
    fn events(self, resolution: Resolution) -> ([u64; N], u64) {
        let (mut weights, mut periods, mut now, mut all) = ([0; N], EventPeriods::new(1), 0, 0);
        let mut taken = Vec::new();
        while now < DURATION {
            let series = periods.next_series(resolution.period, 0);
            let (due, began, mut samples) = (self.cpu_at(now) + series.first, now, 0);
            now = self.after_using(now, series.first);
            while self.place_at(now) != Program {
                now = self.after_using(now, series.first);
            }
            let mut counts = EventPeriods::is_on_time(due, self.cpu_at(now));
            // The profiler thread ends a series at one of its rounds, which know nothing of the event.
            let (mut ends_at, mut weight) = (u64::MAX, series.first_weight);
            while now < ends_at.min(DURATION) {
                if counts {
                    weights[self.step_at(now).0] += weight;
                    taken.push((now, weight));
                    samples += 1;
                }
                if EventPeriods::is_series_over(samples, now - began) {
                    ends_at = ends_at.min((now + 1).next_multiple_of(10_007 * MICRO));
                }
                now = self.after_using(now, series.period);
                (counts, weight) = (self.place_at(now) == Program, series.period);
            }
            (now, all) = (now.min(ends_at), all + u64::from(samples));
        }
        self.timer(&mut weights, true, resolution, &taken, |_| false);
        (weights, all)
    }

    /// The profiler thread's ticks: one at a random point of each period.
    fn ticks(period: u64) -> impl Iterator<Item = u64> {
        let mut random = Random(1);
        (0..DURATION / period)
            .map(move |tick| tick * period + u64::from(random.below(period as u32)))
    }

    /// The weights, and how many signals were sent.
    fn signals(self) -> ([u64; N], usize) {
        let (mut weights, mut steadiness, mut then, mut sent) =
            ([0; N], Steadiness::default(), 0, 0);
        let (mut steady_from_then_on, mut taken) = (std::vec![(0, false)], Vec::new());
        for now in Self::ticks(LINUX.period) {
            let ran = self.cpu_at(now) - self.cpu_at(then);
            let weight =
                steadiness.weigh(now - then, ran, LINUX.period, || self.place_at(now) != Wait);
            weights[self.step_at(now).0] += weight;
            taken.push((now, weight));
            (then, sent) = (now, sent + usize::from(weight > 0));
            steady_from_then_on.push((now, steadiness.is_steady()));
        }
        let is_steady = |now| {
            steady_from_then_on[steady_from_then_on.partition_point(|tick| tick.0 <= now) - 1].1
        };
        self.timer(&mut weights, false, LINUX, &taken, is_steady);
        (weights, sent)
    }

    /// The weights, and how often the thread was suspended. `status` reads it at a time, and is
    /// told when it was last suspended.
    fn suspension(
        self,
        resolution: Resolution,
        status: impl Fn(u64, u64) -> ThreadStatus,
    ) -> ([u64; N], usize) {
        /// From a reading to the stop.
        const DELAY: u64 = 40 * MICRO;
        let (mut activity, mut account) = (Activity::default(), CpuAccount::default());
        let (mut weights, mut stops, mut stopped_at) = ([0; N], 0, 0);
        for now in Self::ticks(resolution.period) {
            if activity.is_due(now, status(now, stopped_at), resolution) {
                (stops, stopped_at) = (stops + 1, now);
                let (index, clock) = (self.step_at(now + DELAY).0, activity.clock());
                let weigh =
                    |ran_throughout| account.weigh_repaying(clock, ran_throughout, resolution);
                weights[index] +=
                    activity.weigh_if_running(now, self.0[index].0, resolution, weigh).unwrap_or(0);
            }
        }
        (weights, stops)
    }

    fn state_at(self, time: u64) -> RunState {
        if self.place_at(time) == Wait { RunState::Blocked } else { RunState::Runnable }
    }

    fn windows(self) -> ([u64; N], usize) {
        self.suspension(EXACT, |now, _| ThreadStatus {
            cpu_nanos: self.cpu_at(now),
            state: self.state_at(now),
        })
    }

    /// Clocks advance in steps, and states are unknown.
    fn wine(self) -> ([u64; N], usize) {
        let coarse = |nanos: u64| nanos - nanos % COARSE.step;
        self.suspension(COARSE, |now, _| ThreadStatus {
            cpu_nanos: coarse(self.cpu_at(now)),
            state: RunState::Unknown { kernel_nanos: coarse(self.spent(SystemCall, now)) },
        })
    }

    /// A clock is brought up to date only when its thread blocks, is suspended or ends a quantum.
    fn macos(self, resolution: Resolution) -> ([u64; N], usize) {
        const QUANTUM: u64 = 10 * MILLI;
        self.suspension(resolution, |now, stopped_at| {
            let mut since_start = (1..=N).map(|back| (self.step_at(now).0 + N - back) % N);
            let blocked = since_start.any(|index| self.0[index].0 == Wait);
            let (index, end) = self.step_at(now);
            let woke = (end - self.0[index].1)
                .saturating_sub(self.0[..index].iter().map(|step| step.1).sum());
            let updated = if self.place_at(now) == Wait {
                now
            } else {
                stopped_at.max(now - now % QUANTUM).max(if blocked { woke } else { 0 })
            };
            ThreadStatus { cpu_nanos: self.cpu_at(updated), state: self.state_at(now) }
        })
    }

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
    let (life, found_after, threads) = (5 * MILLI, 400 * MICRO, 10_000_u32);
    let sampled = |seed: u32| {
        let series = EventPeriods::new(seed * 7919).next_series(MILLI, found_after);
        let later = (found_after + series.first..life).step_by(series.period as usize).skip(1);
        series.first_weight + later.count() as u64 * series.period
    };
    let mean = (0..threads).map(sampled).sum::<u64>() / u64::from(threads);
    assert!(mean.abs_diff(life) < life / 100, "{mean}");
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

#[test]
fn a_thread_that_waits_for_a_cpu_is_not_suspended() {
    let status = ThreadStatus { cpu_nanos: MILLI, state: RunState::Runnable };
    assert!(!Activity::starting_at(MILLI).is_due(0, status, EXACT));
}

#[test]
fn a_thread_that_misses_the_kernel_s_ticks_on_a_crowded_machine_keeps_its_time() {
    let mut thread = CpuAccount::default();
    thread.start_ticks(Ticked::default(), LINUX, 1);
    let weigh = |tick| {
        let ticked = Ticked { all: tick * LINUX.step, system: 0, clock: tick * 7 * MILLI };
        thread.weigh_ticks(tick * 20 * MILLI, ticked, false, LINUX)
    };
    assert_eq!((1..=100).map(weigh).sum::<u64>().div_ceil(MILLI), 689);
}

#[test]
fn a_tick_that_outlives_its_account_weighs_nothing() {
    let ticked = Ticked { all: 900 * MILLI, system: 0, clock: 900 * MILLI };
    assert_eq!(CpuAccount::default().weigh_ticks(0, ticked, false, LINUX), 0);
}

#[test]
fn time_is_unsampled_only_beyond_chance() {
    // 100 ticks with breaks between them have a deviation of 40 ms.
    let mut thread = CpuAccount::default();
    thread.start_ticks(Ticked::default(), LINUX, 1);
    for tick in 1..=100 {
        thread.weigh_ticks(
            tick * 9 * MILLI,
            Ticked { all: tick * LINUX.step, system: 0, clock: tick * LINUX.step },
            false,
            LINUX,
        );
    }
    assert_eq!(thread.debt(500 * MILLI), 100 * MILLI);
    let mut process = ProcessAccount::default();
    assert_eq!(process.close(&thread, 89 * MILLI, LINUX), 89 * MILLI);
    assert_eq!(process.close(&thread, 88 * MILLI, LINUX), 0);
    process.end_stretch(488 * MILLI);
    assert_eq!(process.take_unsampled(400 * MILLI, LINUX), 0);
}

#[test]
fn small_debts_of_many_threads_add_up() {
    let mut process = ProcessAccount::default();
    process.begin_stretch(7 * MILLI);
    let mut thread = CpuAccount::default();
    assert_eq!(ProcessAccount::default().close(&thread, 300 * MICRO, COARSE), 300 * MICRO);
    thread.start_ticks(Ticked::default(), LINUX, 1);
    for _ in 0..1000 {
        assert_eq!(process.close(&thread, 300 * MICRO, LINUX), 0);
    }
    process.end_stretch(1007 * MILLI);
    assert_eq!(process.take_unsampled(700 * MILLI, LINUX), 300 * MILLI);
}

/// Follows a thread on the wall clock as Linux does, reading it every `interval`. Returns the time
/// of each step that is a wait.
fn waits<const N: usize>(cycle: Cycle<N>, interval: u64) -> [u64; N] {
    let (mut account, mut weights, mut held, mut clock) = (WallAccount::default(), [0; N], 0, 0);
    for now in Cycle::<N>::ticks(interval) {
        let ran = cycle.cpu_at(now) - core::mem::replace(&mut clock, cycle.cpu_at(now));
        account.advance(now, ran);
        if ran == 0 && account.stay() {
            weights[held] += account.take_held(MILLI);
        } else if cycle.place_at(now) == Wait {
            weights[held] += account.leave(MILLI, MILLI);
            held = cycle.step_at(now).0;
            weights[held] += account.pending();
            account.hold();
        } else {
            weights[held] += account.leave(0, MILLI);
            account.found_runnable(true, MILLI);
        }
    }
    assert_eq!(account.take_queued(), 0);
    weights
}

#[test]
fn each_wait_has_its_wall_time_and_none_is_lost() {
    for (first, second, work) in [(60_000, 30_000, 10_001), (3_000, 700, 101), (300, 100, 57)] {
        let work = (Program, work * MICRO);
        let cycle = Cycle([(Wait, first * MICRO), work, (Wait, second * MICRO), work]);
        let [found_first, 0, found_second, 0] = waits(cycle, MILLI) else {
            panic!("work has waited")
        };
        assert!((found_first + found_second).abs_diff(cycle.spent(Wait, DURATION)) < 10 * MILLI);
        let error = found_first as f64 / (found_first + found_second) as f64
            - first as f64 / (first + second) as f64;
        assert!(error.abs() < 0.02, "{error} for waits of {first} and {second} µs");
    }
}

#[test]
fn time_spent_waiting_for_a_cpu_goes_to_the_next_sample() {
    let mut account = WallAccount::starting_at(MILLI);
    account.advance(4 * MILLI, MILLI);
    account.found_runnable(true, MILLI);
    assert_eq!(account.take_queued(), 0);
    account.advance(5 * MILLI, 0);
    account.found_runnable(false, MILLI);
    assert_eq!((account.take_queued(), account.pending()), (3 * MILLI, 0));
}
