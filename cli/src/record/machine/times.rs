//! The time that each sample of a machine stands for, and the run's totals.
//!
//! A guest's time is the time for which it ran. So a busy CPU's sample weighs what the host has given
//! that CPU, and not what has passed on the host's clock. Where the host does not tell, samples have no
//! weights, and late stops show whether the clock can be trusted.

use std::time::Duration;

use tickprof::format::Emulator;

use super::interface::Stop;

/// A CPU that runs in bursts is halted at most stops. Up to this much of its time waits for a busy sample.
const MOST_OWED: Duration = Duration::from_millis(100);
/// No sample stands for more of a busy CPU's time, unless the rate is that low.
const LONGEST_WEIGHT: Duration = Duration::from_millis(250);
/// A stop that takes so much longer than the shortest has waited for a core.
const USUAL_SPREAD: Duration = Duration::from_millis(1);

/// When a sample is taken.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    /// Since the start, without the times for which the recorder was suspended.
    pub time: Duration,
    /// Those times, in all.
    pub suspended: Duration,
}

#[derive(Default)]
pub struct Times {
    /// The usual time between two samples.
    period: Duration,
    last: Moment,
    /// For each CPU, the time that it has run and no sample has been given.
    owed: Vec<Duration>,
    /// The time that the CPUs ran while the recorder was suspended or held up.
    pub unsampled: Duration,
    stops: u64,
    stopped: Duration,
    shortest_stop: Option<Duration>,
    late: Duration,
    ran: Duration,
    explained: Duration,
}

impl Times {
    pub fn at_rate(rate: u32) -> Self {
        Self { period: Duration::from_secs(1) / rate, ..Self::default() }
    }

    /// The machine has been paused until `now`.
    pub fn skip_to(&mut self, now: Moment) {
        self.last = now;
    }

    /// Each CPU's weight in microseconds, or 0 if it cannot be known.
    pub fn weigh(&mut self, now: Moment, stop: &Stop, is_halted: &[bool]) -> Vec<u64> {
        let interval = now.time.saturating_sub(self.last.time);
        let suspended = now.suspended.saturating_sub(self.last.suspended);
        // A suspension may have fallen within the stop.
        let length = stop.length.min(interval);
        (self.last, self.stopped) = (now, self.stopped + length);
        self.stops += u64::from(!stop.length.is_zero());
        let Some(ran) = &stop.ran else {
            let shortest = self.shortest_stop.map_or(stop.length, |known| known.min(stop.length));
            self.shortest_stop = Some(shortest);
            self.late += length.saturating_sub(shortest + USUAL_SPREAD) + suspended;
            return vec![0; is_halted.len()];
        };
        self.owed.resize(ran.len(), Duration::ZERO);
        let weigh = |((owed, &ran), &is_halted): ((&mut Duration, &Duration), &bool)| {
            let sampled = interval.min(stop.rest + LONGEST_WEIGHT.max(2 * self.period));
            let unsampled = ran.saturating_sub(sampled).min(suspended + interval - sampled);
            *owed += ran - unsampled;
            let busy = if is_halted { Duration::ZERO } else { interval.min(*owed) };
            *owed = (*owed - busy).min(MOST_OWED);
            self.unsampled += unsampled;
            self.ran += ran;
            // A halted CPU's thread is woken to be stopped.
            self.explained += unsampled + if is_halted { length / 2 } else { interval };
            (if is_halted { interval - length } else { busy }).as_micros().max(1) as u64
        };
        self.owed.iter_mut().zip(ran).zip(is_halted).map(weigh).collect()
    }

    /// Adds the totals of a run of this `length` to what the machine says of itself.
    pub fn record<'a>(&self, length: Duration, machine: Emulator<'a>) -> Emulator<'a> {
        let micros = |time: Duration| time.as_micros() as u64;
        Emulator {
            micros: micros(length),
            stopped_micros: micros(self.stopped),
            starved_micros: machine.starved_micros.max(micros(self.late)).min(micros(length)),
            ran_micros: micros(self.ran),
            seen_micros: micros(self.explained),
            stops: self.stops,
            ..machine
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds since the last stop, of a suspension, of the stop, and that the one CPU ran;
    /// and whether it is halted.
    type Step = (u64, u64, u64, Option<u64>, bool);

    fn run(steps: &[Step]) -> (Vec<u64>, Times) {
        let (mut times, mut now, millis) =
            (Times::default(), Moment::default(), Duration::from_millis);
        let weigh = |&(interval, suspended, length, ran, is_halted): &Step| {
            now.time += millis(interval);
            now.suspended += millis(suspended);
            let ran = ran.map(|ran| vec![millis(ran)]);
            times.weigh(now, &Stop { length: millis(length), ran, ..Stop::default() }, &[is_halted])
                [0]
        };
        (steps.iter().map(weigh).collect(), times)
    }

    #[test]
    fn a_busy_sample_weighs_what_its_cpu_ran_however_long_the_host_took() {
        let steps =
            [(4, 0, 0, Some(4), false), (16, 0, 9, Some(3), false), (4, 0, 0, Some(0), false)];
        assert_eq!(run(&steps).0, [4000, 3000, 1]);
    }

    #[test]
    fn bursts_between_halted_samples_go_to_the_next_busy_ones() {
        let (halted, busy) = ((4, 0, 1, Some(2), true), (4, 0, 1, Some(1), false));
        assert_eq!(run(&[halted, halted, busy, busy]).0, [3000, 3000, 4000, 2000]);
    }

    #[test]
    fn a_suspension_is_the_guest_s_time_only_if_the_guest_ran_on() {
        let (weights, times) = run(&[(4, 6000, 6000, Some(3), false)]);
        assert_eq!(
            (weights[0], times.unsampled, times.stopped.as_millis()),
            (3000, Duration::ZERO, 4)
        );
        let (weights, times) = run(&[(4, 6000, 0, Some(5004), false), (4, 0, 0, Some(1), false)]);
        assert_eq!((weights, times.unsampled.as_millis()), (vec![4000, 1000], 5000));
    }

    #[test]
    fn one_sample_does_not_stand_for_a_long_time_in_which_the_recorder_was_held_up() {
        let (weights, times) = run(&[(2000, 0, 0, Some(2000), false)]);
        assert_eq!((weights[0], times.unsampled.as_millis()), (250_000, 1750));
    }

    #[test]
    fn where_the_host_does_not_tell_late_stops_and_suspensions_count_as_starved() {
        let starved = |steps: &[Step]| {
            let (weights, times) = run(steps);
            assert!(weights.iter().all(|&weight| weight == 0));
            times.record(Duration::from_secs(10), Emulator::default()).starved_micros
        };
        assert_eq!(starved(&[(40, 0, 20, None, false), (40, 0, 21, None, false)]), 0);
        assert_eq!(starved(&[(4, 0, 1, None, false), (12, 0, 10, None, false)]), 8000);
        assert_eq!(starved(&[(4, 6000, 1, None, false)]), 6_000_000);
    }
}
