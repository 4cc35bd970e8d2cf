//! The chosen samples in thin slices of time, from which any range can be added up.

use super::filter::Selection;
use super::group::{Grouper, round_step};
use super::tracks::Tracks;
use crate::model::catalog::StackId;
use crate::model::profile::Profile;
use crate::model::tally::Tally;
use crate::model::timeline::{Tick, make_room};
use crate::{Map, Set};

const MOST_SLICES: f64 = 1e6;
/// With more rows, slices grow thicker, so that more samples share one.
const MOST_ROWS: usize = 1_200_000;
const FEWEST_SLICES: u32 = 200;

/// The samples of one slice, stack and lane. All are indices.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    /// Counted from 1. Samples without a time, and counts, are in 0.
    pub slice: u32,
    pub stack: u32,
    pub lane: u32,
    pub tally: u32,
}

#[derive(Default)]
pub struct Slices {
    /// Seconds in each, or instructions where those were counted.
    pub step: f64,
    /// In order.
    pub rows: Vec<Row>,
    /// Each with the index of its group, and its weight in all.
    pub stacks: Map<(usize, StackId), f64>,
    /// The samples, and the bits of the weight and of its variance.
    tallies: Set<[u64; 3]>,
}

impl Slices {
    pub fn new(selection: &Selection<'_>, grouper: &mut Grouper<'_>, tracks: &Tracks) -> Self {
        let is_counted: bool = selection.profile.summary.is_counted();
        let ticks: &[Tick<f64>] = &selection.profile.timeline.ticks;
        let counts: Vec<f64> =
            if is_counted { counts_so_far(selection.profile) } else { Vec::new() };
        let time_of = |place: usize| counts.get(place).copied().unwrap_or(ticks[place].time);
        let last: f64 = (0..ticks.len()).map(time_of).fold(0.0, f64::max);
        let mut slices = Self { step: round_step(last / MOST_SLICES), ..Self::default() };
        // Counts have no times, and the samples stand for them only in a part of the run.
        let untimed = selection.chosen.iter().filter(|of| is_counted || of.seconds.is_none());
        let timed = selection.timed().map(|(place, sample)| (Some(time_of(place)), sample));
        for (time, chosen) in untimed.map(|&chosen| (None, chosen)).chain(timed) {
            let entry = slices.stacks.entry((grouper.group_of(&chosen), chosen.entry.stack));
            let stack = entry.index() as u32;
            *entry.or_default() += chosen.tally.weight;
            // The nudge keeps 0.3 / 0.1 from rounding down to 2.
            let slice = time.map_or(0, |at| (at / slices.step + 1e-6) as u32 + 1);
            let lane = tracks.lane_of(&chosen.entry.context) as u32;
            let tally = slices.intern(chosen.tally);
            make_room(&mut slices.rows, 1);
            slices.rows.push(Row { slice, stack, lane, tally });
        }
        slices.merge();
        while slices.rows.len() > MOST_ROWS
            && slices.rows.last().is_some_and(|last| last.slice > 10 * FEWEST_SLICES)
        {
            slices.step *= 10.0;
            slices.rows.iter_mut().for_each(|row| row.slice = row.slice.div_ceil(10));
            slices.merge();
        }
        slices
    }

    pub fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.tallies.iter().map(tally_of)
    }

    fn intern(&mut self, tally: Tally) -> u32 {
        let bits = [tally.samples, tally.weight.to_bits(), tally.variance.to_bits()];
        self.tallies.insert_full(bits).0 as u32
    }

    /// Makes one of the rows that differ only in their tallies.
    fn merge(&mut self) {
        let (mut rows, old) = (std::mem::take(&mut self.rows), std::mem::take(&mut self.tallies));
        rows.sort_unstable();
        let (mut from, mut to) = (0, 0);
        while let Some(&first) = rows.get(from) {
            let alike =
                rows[from..].iter().take_while(|row| Row { tally: first.tally, ..**row } == first);
            let tally =
                alike.inspect(|_| from += 1).map(|row| tally_of(&old[row.tally as usize])).sum();
            rows[to] = Row { tally: self.intern(tally), ..first };
            to += 1;
        }
        rows.truncate(to);
        self.rows = rows;
    }
}

/// For each sample, the middle of the instructions that it stands for. Its time is the host's, which
/// says only how slow counting was.
fn counts_so_far(Profile { timeline, entries, .. }: &Profile) -> Vec<f64> {
    let mut sums: Map<usize, f64> = Map::default();
    let middle = |tick: &Tick<f64>| {
        let sum: &mut f64 = sums.entry(entries[tick.entry as usize].context.dump).or_default();
        let weight: f64 = timeline.tally(tick).weight;
        *sum += weight;
        *sum - weight / 2.0
    };
    timeline.ticks.iter().map(middle).collect()
}

fn tally_of(&[samples, weight, variance]: &[u64; 3]) -> Tally {
    let [weight, variance] = [weight, variance].map(f64::from_bits);
    Tally { samples, weight, variance, ..Tally::default() }
}
