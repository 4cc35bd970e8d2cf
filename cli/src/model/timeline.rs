//! Each sample with its time, in 16 bytes: a long run has tens of millions.

use super::tally::Tally;
use crate::Set;

/// One sample of an entry. `T` is its time.
#[derive(Clone, Copy)]
pub struct Tick<T> {
    pub time: T,
    pub entry: u32,
    /// An index into its timeline's tallies, of which there are few.
    tally: u32,
}

/// A dump's samples, on its own clock.
#[derive(Default)]
pub struct RawTimeline {
    pub ticks: Vec<Tick<u64>>,
    /// The bits of each tally, and whether its weight is in intervals.
    tallies: Set<([u64; 5], bool)>,
}

/// A profile's samples, in seconds from the start of their dumps.
#[derive(Default)]
pub struct Timeline {
    pub ticks: Vec<Tick<f64>>,
    tallies: Vec<Tally>,
}

impl RawTimeline {
    pub fn add(&mut self, time: u64, entry: u32, tally: Tally, is_in_intervals: bool) {
        let Tally { samples, weight, variance, bytes, allocations, .. } = tally;
        let [a, b, c, d] = [weight, variance, bytes, allocations].map(f64::to_bits);
        let key = ([samples, a, b, c, d], is_in_intervals);
        let last = self.ticks.last().map(|tick| tick.tally);
        let same = last.filter(|&last| self.tallies[last as usize] == key);
        let tally = same.unwrap_or_else(|| self.tallies.insert_full(key).0 as u32);
        make_room(&mut self.ticks, 1);
        self.ticks.push(Tick { time, entry, tally });
    }
}

impl Timeline {
    /// Adds a dump's samples, whose entries begin at `first_entry`. `scale` is told whether a
    /// tally's weight is in intervals.
    pub fn append(
        &mut self,
        raw: RawTimeline,
        first_entry: usize,
        scale: impl Fn(Tally, bool) -> Tally,
        seconds: impl Fn(u64) -> Option<f64>,
    ) {
        let (first_entry, first_tally) = (first_entry as u32, self.tallies.len() as u32);
        self.tallies.extend(raw.tallies.into_iter().map(|([samples, bits @ ..], in_intervals)| {
            let [weight, variance, bytes, allocations] = bits.map(f64::from_bits);
            let tally = Tally { samples, weight, variance, bytes, allocations, calls: 0 };
            scale(tally, in_intervals)
        }));
        // This reuses the memory.
        let mut ticks = Vec::from_iter(raw.ticks.into_iter().filter_map(|tick| {
            let (entry, tally) = (first_entry + tick.entry, first_tally + tick.tally);
            Some(Tick { time: seconds(tick.time)?, entry, tally })
        }));
        if self.ticks.is_empty() {
            self.ticks = ticks;
        } else {
            make_room(&mut self.ticks, ticks.len());
            self.ticks.append(&mut ticks);
        }
    }

    pub fn tally(&self, tick: &Tick<f64>) -> Tally {
        self.tallies[tick.tally as usize]
    }

    pub fn is_empty(&self) -> bool {
        self.ticks.is_empty()
    }
}

/// Grows by a quarter, where a `Vec` would double: unused room counts against `ulimit -v`.
pub fn make_room<T>(items: &mut Vec<T>, more: usize) {
    if items.capacity() - items.len() < more {
        items.reserve_exact(more.max(items.len() / 4 + 16));
    }
}
