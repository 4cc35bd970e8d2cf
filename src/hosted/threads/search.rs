//! How often to look for new threads: seldom, but every few hundred microseconds while they come
//! and go, so that brief ones are sampled from their start.

use crate::hosted::internals::Random;

pub const ROUND_NANOS: u64 = 10_000_000;
/// The interval is this part of the time since a thread that had to be searched for last ended.
const SLOWING: u64 = 400;
/// The threads are listed at least this often, whatever the cheap check says.
const LIST_NANOS: u64 = 100_000_000;
/// But listing gets only one part in this many of the time, or more while threads come and go.
const LIST_DUTY: u64 = 100;
const FAST_LIST_DUTY: u64 = 20;
const FAST_NANOS: u64 = 200_000_000;

pub struct SearchPace {
    shortest: u64,
    ended_at: Option<u64>,
    listed_at: u64,
    cost: u64,
    random: Random,
}

impl SearchPace {
    pub fn new(shortest_interval: u64) -> Self {
        Self {
            shortest: shortest_interval,
            ended_at: None,
            listed_at: 0,
            cost: 0,
            random: Random(1),
        }
    }

    fn quiet_for(&self, now: u64) -> u64 {
        self.ended_at.map_or(u64::MAX, |ended| now.saturating_sub(ended))
    }

    /// The time until the next check. A fixed round could keep step with a program that starts
    /// threads at a steady pace, and fall between them for good.
    pub fn interval(&mut self, now: u64) -> u64 {
        let round = ROUND_NANOS / 2 + u64::from(self.random.below(ROUND_NANOS as u32));
        (self.quiet_for(now) / SLOWING).max(self.shortest).min(round)
    }

    pub fn is_listing_due(&self, now: u64, may_have_changed: impl FnOnce() -> bool) -> bool {
        let is_fast = self.shortest < ROUND_NANOS && self.quiet_for(now) < FAST_NANOS;
        let duty = if is_fast { FAST_LIST_DUTY } else { LIST_DUTY };
        let since = now.saturating_sub(self.listed_at);
        since >= (self.cost * duty).min(5 * LIST_NANOS)
            && (is_fast || since >= LIST_NANOS || may_have_changed())
    }

    /// A listing took `cpu` nanoseconds, and `wall` in all.
    pub fn listed(&mut self, now: u64, cpu: u64, wall: u64) {
        // A coarse clock can charge a whole step of its own to a short listing.
        (self.listed_at, self.cost) = (now, cpu.min(wall));
    }

    /// Threads that start and stay need no hurry, but more may follow one that has ended.
    pub fn note_end(&mut self, now: u64) {
        self.ended_at = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: u64 = 1000;
    const SECOND: u64 = 1_000_000_000;

    /// Searches for ten seconds, while one thread follows another every `spacing` in the first five. Returns
    /// how long the last of them went unseen, and how many checks the last second had.
    fn search(spacing: u64, cost: u64, changes_show: bool) -> (u64, usize) {
        let mut pace = SearchPace::new(300 * MICRO);
        let (mut now, mut seen, mut delay, mut late_checks) = (0, 0, 0, 0);
        while now < 10 * SECOND {
            let started = now.min(5 * SECOND) / spacing;
            if pace.is_listing_due(now, || changes_show && started > seen) {
                delay = if started > seen { now - started * spacing } else { delay };
                pace.listed(now, cost, cost);
                if started > seen {
                    pace.note_end(now);
                }
                seen = started;
            }
            late_checks += usize::from(now >= 9 * SECOND);
            now += pace.interval(now);
        }
        (delay, late_checks)
    }

    #[test]
    fn threads_that_come_and_go_are_found_within_half_a_millisecond_and_then_checks_slow_down() {
        for spacing in [5_003 * MICRO, 10_007 * MICRO, 99_991 * MICRO] {
            for changes_show in [true, false] {
                let (delay, late_checks) = search(spacing, 10 * MICRO, changes_show);
                assert!(delay <= 300 * MICRO, "{delay} ns with threads {spacing} ns apart");
                assert!(late_checks.abs_diff(100) <= 10, "{late_checks}");
            }
        }
    }

    #[test]
    fn checks_do_not_keep_step_with_threads_that_start_once_a_round() {
        for phase in (0..ROUND_NANOS).step_by(ROUND_NANOS as usize / 20) {
            let mut pace = SearchPace::new(300 * MICRO);
            let mut checks = core::iter::successors(Some(0), |&now| Some(now + pace.interval(now)));
            let is_alive = |now: u64| (now + phase) % ROUND_NANOS < ROUND_NANOS / 2;
            assert!(checks.by_ref().take(8).any(is_alive), "at a phase of {phase} ns");
        }
    }

    #[test]
    fn a_slow_listing_keeps_to_its_share_of_the_time() {
        let mut pace = SearchPace::new(300 * MICRO);
        pace.listed(SECOND, 700 * MICRO, 700 * MICRO);
        pace.note_end(SECOND);
        assert!(!pace.is_listing_due(SECOND + 13_999 * MICRO, || true));
        assert!(pace.is_listing_due(SECOND + 14_000 * MICRO, || true));
    }

    #[test]
    fn a_coarse_clock_does_not_put_off_the_next_listing() {
        let mut pace = SearchPace::new(ROUND_NANOS);
        pace.listed(SECOND, 16_000 * MICRO, 100 * MICRO);
        assert!(pace.is_listing_due(SECOND + ROUND_NANOS, || true));
    }
}
