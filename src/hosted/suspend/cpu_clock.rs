//! The `cpu` clock: only a thread that is found running is sampled, and its weights add up to the
//! CPU time that it used.

use super::{Look, Place, Scale, State};
use crate::Nanos;

/// A thread whose clock has stood still for this long, and for as many quanta, is dormant.
const QUIET_NANOS: u64 = 100_000_000;
const QUIET_QUANTA: u64 = 25;
/// Where states are unknown, the quanta that show a system call to be work.
const BUSY_QUANTA: u64 = 2;
/// Each sample pays this part of the difference between CPU time and the weights so far.
const REPAYMENT: i64 = 8;
const LEAST_WEIGHT_NANOS: i64 = 1000;

/// The state of choosing and weighing one thread's samples.
#[derive(Default)]
pub(super) struct Meter {
    clock: u64,
    state: State,
    first_look: Option<Nanos>,
    ran_at: Option<Nanos>,
    /// It has not been seen to run, and was not in its own code when it was stopped.
    is_idle: bool,
    /// For how many looks in a row it has seemed to be running.
    streak: u32,
    /// CPU time since it was last found waiting.
    calm_nanos: u64,
    debt_nanos: i64,
    /// Where states are unknown: the kernel's time that no sample in a system call has taken yet.
    kernel_credit: i64,
    is_in_kernel: bool,
}

impl Meter {
    pub(super) fn starting_at(clock: u64) -> Self {
        Self { clock, ..Self::default() }
    }

    /// Its CPU time at the last look.
    pub(super) fn clock(&self) -> u64 {
        self.clock
    }

    pub(super) fn take_debt(&mut self) -> i64 {
        core::mem::take(&mut self.debt_nanos)
    }

    pub(super) fn is_dormant(&self, now: Nanos, scale: Scale) -> bool {
        let patience = QUIET_NANOS + QUIET_QUANTA * scale.quantum;
        let is_long_ago = |then: Nanos| now.0.saturating_sub(then.0) > patience;
        self.is_idle || self.ran_at.or(self.first_look).is_some_and(is_long_ago)
    }

    /// Whether the thread is to be suspended.
    pub(super) fn is_due(&mut self, now: Nanos, look: Look, scale: Scale) -> bool {
        let ran = look.cpu_nanos.saturating_sub(self.clock);
        self.clock += ran;
        self.calm_nanos += ran;
        if let (State::Unknown { kernel_nanos: before }, State::Unknown { kernel_nanos }) =
            (core::mem::replace(&mut self.state, look.state), look.state)
        {
            let more = kernel_nanos.saturating_sub(before) as i64;
            self.kernel_credit = self.kernel_credit.min(scale.quantum as i64) + more;
        }
        self.first_look.get_or_insert(now);
        if ran > 0 {
            (self.ran_at, self.is_idle) = (Some(now), false);
        }
        // A coarse clock can stand still while its thread runs.
        let may_have_run = ran > 0 || (scale.quantum > 0 && !self.is_dormant(now, scale));
        let is_due = may_have_run && look.state != State::Blocked;
        self.streak = if is_due { self.streak.saturating_add(1) } else { 0 };
        is_due
    }

    /// Whether a thread that was due and has been stopped at `place` was using the CPU there.
    pub(super) fn was_running(&mut self, now: Nanos, place: Place, scale: Scale) -> bool {
        self.is_idle = self.ran_at.is_none() && place != Place::Program;
        self.is_in_kernel = place == Place::SystemCall;
        match (place, self.state) {
            (Place::Program, _) | (Place::SystemCall, State::Runnable) => true,
            // Unless it does little else, it fell asleep between the look and the stop.
            (Place::Wait, State::Runnable) => self.streak > 1,
            (Place::Wait, _) => {
                (self.calm_nanos, self.streak) = (0, 0);
                false
            }
            // It may be blocked, so the call counts only as far as the kernel's time bears it out.
            (Place::SystemCall, _) => {
                let busy = BUSY_QUANTA * scale.quantum;
                let is_recent = |then: Nanos| now.0.saturating_sub(then.0) <= busy + scale.period;
                self.kernel_credit > 0
                    && self.calm_nanos > busy
                    && self.ran_at.is_some_and(is_recent)
            }
        }
    }

    /// The CPU time that a sample stands for, when the thread has `used` this much since its last.
    ///
    /// Across a sleep that is not what it used: the first sample after waking would always be light,
    /// and what a thread does first would look small. There, and on a coarse clock, each sample
    /// weighs a period, and the difference is repaid bit by bit.
    pub(super) fn weigh(&mut self, used: u64, scale: Scale) -> u64 {
        // Where samples are far apart, even a coarse clock is exact enough.
        let is_exact = self.streak > 1 && used >= 2 * scale.quantum;
        let estimate = if is_exact { used } else { scale.period } as i64;
        let owed = self.debt_nanos + used as i64;
        let most_debt = (8 * scale.period + scale.quantum) as i64;
        // A young thread is never charged much more than it has used.
        let credit = ((self.clock / 8).min(8 * scale.period) + scale.quantum) as i64;
        let weight = (estimate + (owed - estimate) / REPAYMENT)
            .clamp(owed - most_debt, owed + credit)
            .max(LEAST_WEIGHT_NANOS);
        self.debt_nanos = owed - weight;
        self.kernel_credit -= if self.is_in_kernel { weight } else { 0 };
        weight as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::random::Random;

    const MICRO: u64 = 1000;
    const MILLI: u64 = 1_000_000;
    const EXACT: Scale = Scale { period: MILLI, quantum: 0 };
    const COARSE: Scale = Scale { period: MILLI, quantum: 16 * MILLI };
    /// From a look to the stop.
    const DELAY: u64 = 40 * MICRO;

    /// Samples a thread that repeats `steps` for a minute. Returns the percentage of its CPU time
    /// that each step was charged, and how often it was suspended. A coarse system has no states.
    fn profile<const N: usize>(steps: [(Place, u64); N], scale: Scale) -> ([f64; N], usize) {
        let cycle: u64 = steps.iter().map(|step| step.1).sum();
        let within = |wanted: Place, mut left: u64| {
            let parts = steps.map(|(place, nanos)| {
                let part = nanos.min(left);
                left -= part;
                if place == wanted { part } else { 0 }
            });
            parts.iter().sum::<u64>()
        };
        let spent =
            |place, time: u64| time / cycle * within(place, cycle) + within(place, time % cycle);
        let cpu_at = |time: u64| time - spent(Place::Wait, time);
        let coarse = |nanos: u64| nanos - nanos % scale.quantum.max(1);
        let step_at = |time: u64| {
            let ends = steps.iter().scan(0, |end, step| {
                *end += step.1;
                Some(*end)
            });
            ends.take_while(|&end| end <= time % cycle).count()
        };
        let (mut meter, mut random) = (Meter::default(), Random(1));
        let (mut weights, mut stops, mut seen) = ([0; N], 0, 0);
        for tick in 0..60_000 {
            let now = tick * MILLI + u64::from(random.below(MILLI as u32));
            let state = match steps[step_at(now)].0 {
                _ if scale.quantum > 0 => {
                    State::Unknown { kernel_nanos: coarse(spent(Place::SystemCall, now)) }
                }
                Place::Wait => State::Blocked,
                _ => State::Runnable,
            };
            let cpu_nanos = coarse(cpu_at(now));
            if meter.is_due(Nanos(now), Look { cpu_nanos, state }, scale) {
                stops += 1;
                let step = step_at(now + DELAY);
                if meter.was_running(Nanos(now), steps[step].0, scale) {
                    weights[step] += meter.weigh(cpu_nanos - seen, scale);
                    seen = cpu_nanos;
                }
            }
        }
        let used = cpu_at(60_000 * MILLI).max(1);
        (weights.map(|weight| 100.0 * weight as f64 / used as f64), stops)
    }

    #[track_caller]
    fn assert_near<const N: usize>(shares: [f64; N], expected: [f64; N]) {
        let is_near = shares.iter().zip(expected).all(|(share, right)| (share - right).abs() < 4.0);
        assert!(is_near, "{shares:?} should be near {expected:?}");
    }

    #[test]
    fn a_worker_s_time_is_not_put_in_its_sleep() {
        for scale in [EXACT, COARSE] {
            let steps = [(Place::Program, 300 * MICRO), (Place::Wait, 1500 * MICRO)];
            assert_near(profile(steps, scale).0, [100.0, 0.0]);
        }
    }

    #[test]
    fn what_a_thread_does_first_after_waking_weighs_no_less() {
        for scale in [EXACT, COARSE] {
            let work = (Place::Program, 1100 * MICRO);
            assert_near(
                profile([work, work, (Place::Wait, 3 * MILLI)], scale).0,
                [50.0, 50.0, 0.0],
            );
        }
    }

    #[test]
    fn time_in_system_calls_counts() {
        for scale in [EXACT, COARSE] {
            let steps = [(Place::Program, 310 * MICRO), (Place::SystemCall, 930 * MICRO)];
            assert_near(profile(steps, scale).0, [25.0, 75.0]);
        }
    }

    #[test]
    fn a_blocked_thread_is_left_alone() {
        assert_eq!(profile([(Place::Wait, MILLI)], EXACT), ([0.0], 0));
        // Without its state, it takes one stop to learn that it waits.
        assert_eq!(profile([(Place::Wait, MILLI)], COARSE), ([0.0], 1));
    }

    #[test]
    fn a_thread_that_waits_for_a_cpu_is_not_sampled() {
        let mut meter = Meter::starting_at(MILLI);
        assert!(!meter.is_due(Nanos(0), Look { cpu_nanos: MILLI, state: State::Runnable }, EXACT));
    }
}
