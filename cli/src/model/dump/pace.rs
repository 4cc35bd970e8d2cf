//! How far apart samples really were, which shows the rate achieved and ticks that never came.

use std::ops::AddAssign;

use tickprof::format::{Flags, SampleHead};

use crate::Map;

#[derive(Default)]
pub struct Pace {
    /// The time of each CPU's latest sample, unless lines have gone missing since.
    latest: Map<u64, u64>,
    /// How many samples had been taken, by the dump's first counts.
    pub first_taken: Option<u64>,
}

/// The times between one CPU's neighbouring samples, added up. Lengths are on the dump's clock.
#[derive(Clone, Copy, Default)]
pub struct Intervals {
    pub count: f64,
    pub length: f64,
    /// Of those at the dump's own rate.
    pub length_at_rate: f64,
    /// The others', each divided by its weight.
    pub length_per_micro: f64,
}

impl AddAssign for Intervals {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.length += other.length;
        self.length_at_rate += other.length_at_rate;
        self.length_per_micro += other.length_per_micro;
    }
}

impl Pace {
    /// Returns the interval that it ends.
    #[inline]
    pub fn add_sample(&mut self, sample: &SampleHead, time: u64) -> Option<Intervals> {
        let previous = match self.latest.get_mut(&sample.cpu) {
            Some(latest) => Some(std::mem::replace(latest, time)),
            None => self.latest.insert(sample.cpu, time),
        };
        let previous = previous.filter(|_| !sample.flags.contains(Flags::AFTER_GAP));
        let length: f64 = time.checked_sub(previous?)? as f64;
        let (length_at_rate, length_per_micro) = match sample.weight {
            0 => (length, 0.0),
            weight => (0.0, length / weight as f64),
        };
        Some(Intervals { count: 1.0, length, length_at_rate, length_per_micro })
    }

    /// Lines are missing here.
    pub fn interrupt(&mut self) {
        self.latest.clear();
    }
}
