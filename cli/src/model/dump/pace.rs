//! How far apart samples really were, which shows the rate achieved and ticks that never came.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::AddAssign;

use tickprof::format::{Flags, SampleHead};

use crate::Map;

/// A dump that does not mark its pauses is read if it has no more than this.
const MOST_PAUSES: usize = 64;

#[derive(Default)]
pub struct Pace {
    cpus: Map<u64, Cpu>,
    /// By the index of the entry of the sample that ends them.
    pub intervals: Vec<Intervals>,
    /// Not yet added to those.
    pending: Vec<Interval>,
    /// How many samples had been taken, by the dump's first counts.
    pub first_taken: Option<u64>,
}

#[derive(Default)]
struct Cpu {
    /// The time of its latest sample, unless lines have gone missing since.
    latest: Option<u64>,
    longest: BinaryHeap<Reverse<Interval>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Interval {
    length: u64,
    /// What it should have lasted, in microseconds; 0 at the dump's own rate.
    weight: u64,
    entry: u32,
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

impl Intervals {
    fn of(interval: Interval, count: f64) -> Self {
        let length = count * interval.length as f64;
        match interval.weight {
            0 => Self { count, length, length_at_rate: length, length_per_micro: 0.0 },
            weight => Self {
                count,
                length,
                length_at_rate: 0.0,
                length_per_micro: length / weight as f64,
            },
        }
    }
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
    pub fn add_sample(&mut self, sample: &SampleHead, time: u64, entry: u32) {
        let cpu = self.cpus.entry(sample.cpu).or_default();
        let previous =
            cpu.latest.replace(time).filter(|_| !sample.flags.contains(Flags::AFTER_GAP));
        let Some(length) = previous.and_then(|previous| time.checked_sub(previous)) else { return };
        let interval = Interval { length, weight: sample.weight, entry };
        if cpu.longest.len() < MOST_PAUSES {
            cpu.longest.push(Reverse(interval));
        } else if let Some(mut shortest) = cpu.longest.peek_mut().filter(|of| of.0 < interval) {
            shortest.0 = interval;
        }
        self.pending.push(interval);
    }

    /// Brings `intervals` up to date, for a dump with so many `entries`.
    pub fn flush(&mut self, entries: usize) {
        if !self.pending.is_empty() {
            self.intervals.resize(entries, Intervals::default());
        }
        for interval in self.pending.drain(..) {
            self.intervals[interval.entry as usize] += Intervals::of(interval, 1.0);
        }
    }

    /// Lines are missing here.
    pub fn interrupt(&mut self) {
        self.cpus.values_mut().for_each(|cpu| cpu.latest = None);
    }

    /// For a dump that does not mark its pauses: takes each CPU's longest intervals for those.
    pub fn leave_out_pauses(&mut self, pauses: u64) {
        if pauses > MOST_PAUSES as u64 {
            return self.intervals.clear();
        }
        for cpu in self.cpus.values_mut() {
            let longest_first = std::mem::take(&mut cpu.longest).into_sorted_vec();
            for Reverse(interval) in longest_first.into_iter().take(pauses as usize) {
                self.intervals[interval.entry as usize] += Intervals::of(interval, -1.0);
            }
        }
    }

    pub fn total(&self) -> Intervals {
        let mut total = Intervals::default();
        self.intervals.iter().for_each(|&intervals| total += intervals);
        total
    }
}
