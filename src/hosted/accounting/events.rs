//! The periods of one thread's perf event.
//!
//! The kernel's event is strictly periodic, so it is run in series. Each starts with one sample at
//! a random point of a period, which gives every instant the same chance, and goes on at a period
//! that is 1 to 5% off, which sweeps any cycle that the program has at the rate asked for. Long and
//! short series take turns, so the rate is kept.
//!
//! Only the profiler thread can change the period. Until it gets a CPU, the event repeats the time
//! to its first sample. Those signals weigh nothing, but they cost the program, so that time has a floor.

use crate::hosted::internals::Random;

/// The period of the highest rate that can be asked for.
const SHORTEST_NANOS: u64 = 100_000;
/// A timer and its signal can take this much of a thread's time in a virtual machine.
const DELIVERY_NANOS: u64 = 200_000;
/// A series lasts at least this many samples and this long, since the next costs a little time.
const SERIES_SAMPLES: u32 = 64;
const SERIES_NANOS: u64 = 100_000_000;

#[derive(Debug)]
pub struct EventPeriods {
    random: Random,
    /// Of the next series' period from that asked for, if it is to make up for the last.
    mirrored: Option<i64>,
}

/// The CPU time until a series' first sample, and between the others, which is what those weigh.
#[derive(Clone, Copy, Debug)]
pub struct Series {
    pub first: u64,
    /// If it comes later than it was drawn, so do all after it, and it weighs that much more.
    pub first_weight: u64,
    pub period: u64,
}

impl Series {
    /// The CPU time by which the first sample must come. One that falls into a system call is tried
    /// again after as long. The timer samples that call, and it would make the code after it look costly.
    pub fn first_deadline(&self) -> u64 {
        self.first + self.first.max(DELIVERY_NANOS)
    }
}

impl EventPeriods {
    pub fn new(seed: u32) -> Self {
        Self { random: Random(seed), mirrored: None }
    }

    /// `behind` is CPU time that a new thread has used already, up to a period. A sample that would
    /// have fallen into it is taken at once.
    pub fn first_series(&mut self, asked: u64, behind: u64) -> Series {
        self.draw(asked, behind, SHORTEST_NANOS)
    }

    /// The thread is not brief, so one sample that comes a little late changes no share.
    pub fn next_series(&mut self, asked: u64) -> Series {
        self.draw(asked, 0, SHORTEST_NANOS.max(asked / 4))
    }

    fn draw(&mut self, asked: u64, behind: u64, shortest: u64) -> Series {
        let deviation = self.mirrored.take().unwrap_or_else(|| {
            let size = (asked / 100) as i64 + i64::from(self.random.below((asked / 25) as u32));
            let deviation = if self.random.below(2) == 0 { size } else { -size };
            self.mirrored = Some(-deviation);
            deviation
        });
        let period = asked.saturating_add_signed(deviation);
        let drawn = u64::from(self.random.below(period as u32));
        let first = drawn.saturating_sub(behind).max(shortest);
        Series { first, first_weight: period + behind + first - drawn, period }
    }

    pub fn is_series_over(samples: u32, nanos: u64) -> bool {
        samples >= SERIES_SAMPLES && nanos >= SERIES_NANOS
    }
}

#[test]
fn a_first_sample_may_be_slow_to_arrive_but_not_be_tried_again() {
    let deadline = |first| Series { first, first_weight: 0, period: 1_000_000 }.first_deadline();
    assert_eq!([100_000, 200_000, 700_000].map(deadline), [300_000, 400_000, 1_400_000]);
}

#[test]
fn an_event_that_is_left_at_its_first_period_fires_at_a_bounded_rate() {
    let mut periods = EventPeriods::new(1);
    let first = (0..1000).map(|_| periods.first_series(1_000_000, 400_000).first).min();
    let later = (0..1000).map(|_| periods.next_series(1_000_000).first).min();
    assert_eq!((first, later), (Some(100_000), Some(250_000)));
}
