//! The chosen samples in thin slices of time, from which any range can be added up.

use super::filter::Selection;
use super::group::{Grouper, round_step};
use super::times::ChosenSamples;
use super::tracks::Tracks;
use crate::model::catalog::StackId;
use crate::model::tally::Tally;
use crate::model::timeline::make_room;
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
    /// Seconds in each.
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
        let last =
            selection.profile.timeline.ticks.iter().map(|tick| tick.time).fold(0.0, f64::max);
        let mut slices = Self { step: round_step(last / MOST_SLICES), ..Self::default() };
        // Counts have no times, and the samples stand for them only in a part of the run.
        let is_counted = selection.profile.summary.is_counted();
        let counts = selection.chosen.iter().filter(|_| is_counted);
        let counts = counts.map(|&chosen| ChosenSamples { seconds: None, ..chosen });
        let untimed = counts.chain(selection.untimed().filter(|_| !is_counted));
        for chosen in untimed.chain(selection.timed().map(|(_, sample)| sample)) {
            let entry = slices.stacks.entry((grouper.group_of(&chosen), chosen.entry.stack));
            let stack = entry.index() as u32;
            *entry.or_default() += chosen.tally.weight;
            // The nudge keeps 0.3 / 0.1 from rounding down to 2.
            let slice = chosen.seconds.map_or(0, |at| (at / slices.step + 1e-6) as u32 + 1);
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

fn tally_of(&[samples, weight, variance]: &[u64; 3]) -> Tally {
    let [weight, variance] = [weight, variance].map(f64::from_bits);
    Tally { samples, weight, variance, ..Tally::default() }
}
