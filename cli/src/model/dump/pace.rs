//! How far apart samples really were, which shows the rate achieved and ticks that never came.

use std::ops::AddAssign;

use tickprof::format::{Flags, SampleHead};

use crate::Map;

#[derive(Default)]
pub struct Pace {
    /// The time of each CPU's latest sample, unless lines have gone missing since.
    latest: Map<u64, u64>,
    /// By the index of the entry of the sample that ends them.
    pub intervals: Vec<Intervals>,
    /// Not yet added to those.
    pending: Vec<(u32, Intervals)>,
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
    #[inline]
    pub fn add_sample(&mut self, sample: &SampleHead, time: u64, entry: u32) {
        let previous = match self.latest.get_mut(&sample.cpu) {
            Some(latest) => Some(std::mem::replace(latest, time)),
            None => self.latest.insert(sample.cpu, time),
        };
        let previous = previous.filter(|_| !sample.flags.contains(Flags::AFTER_GAP));
        let Some(length) = previous.and_then(|previous| time.checked_sub(previous)) else { return };
        let length = length as f64;
        let (length_at_rate, length_per_micro) = match sample.weight {
            0 => (length, 0.0),
            weight => (0.0, length / weight as f64),
        };
        self.pending
            .push((entry, Intervals { count: 1.0, length, length_at_rate, length_per_micro }));
    }

    /// Brings `intervals` up to date, for a dump with so many `entries`.
    pub fn flush(&mut self, entries: usize) {
        if !self.pending.is_empty() {
            self.intervals.resize(entries, Intervals::default());
        }
        for (entry, interval) in self.pending.drain(..) {
            self.intervals[entry as usize] += interval;
        }
    }

    /// Lines are missing here.
    pub fn interrupt(&mut self) {
        self.latest.clear();
    }

    pub fn total(&self) -> Intervals {
        let mut total = Intervals::default();
        self.intervals.iter().for_each(|&intervals| total += intervals);
        total
    }
}
