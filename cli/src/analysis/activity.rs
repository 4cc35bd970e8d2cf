//! When a run was busy, to tell one that had done its work from one that was cut off in it.

use std::collections::BTreeMap;

use crate::model::tally::{Tally, Z_95};

/// Time is looked at in slices of so many seconds.
const SLICE: f64 = 0.1;
/// A shorter silence can be the host's doing.
const LEAST_QUIET_SLICES: f64 = 2.0;
/// A slice with less than this fraction of one CPU's time, and of the busiest slice's, is quiet.
const QUIET: f64 = 0.2;

#[derive(Default)]
pub struct Activity {
    /// Those with busy samples, by their number.
    slices: BTreeMap<u64, Slice>,
    /// The latest time of which anything is known.
    end: f64,
}

#[derive(Default)]
struct Slice {
    /// Weighed in seconds.
    samples: Tally,
    /// For how long a CPU had work to do, whether or not its host let it.
    wanted: f64,
}

impl Activity {
    pub fn add_busy(&mut self, seconds: f64, tally: Tally, wanted: f64) {
        let slice = self.slices.entry((seconds / SLICE) as u64).or_default();
        slice.samples += tally;
        slice.wanted += wanted.max(tally.weight);
    }

    pub fn lasted_until(&mut self, seconds: f64) {
        self.end = self.end.max(seconds);
    }

    /// Whether its busy time would be the same, had it been ended a little later.
    pub fn was_idle_at_end(&self) -> bool {
        let busiest = self.slices.values().map(|slice| slice.wanted).fold(0.0, f64::max);
        let busy = self.slices.iter().filter(|(_, of)| of.wanted >= QUIET * busiest.min(SLICE));
        let busy = Vec::from_iter(busy.map(|(&slice, _)| slice));
        let Some(&last) = busy.last() else { return false };
        let quiet_slices = self.end / SLICE - last as f64 - 1.0;
        // Work that comes in bursts would have gone on.
        let pauses = busy.windows(2).map(|pair| (pair[1] - pair[0] - 1) as f64);
        let has_resumed = pauses.filter(|&pause| pause >= quiet_slices / 2.0).count() >= 2;
        // An idle kernel still takes interrupts, whose time must be within the noise of a comparison.
        let since: f64 =
            self.slices.range(last..).skip(1).map(|(_, slice)| slice.samples.weight).sum();
        let variance: f64 = self.slices.values().map(|slice| slice.samples.variance).sum();
        quiet_slices >= LEAST_QUIET_SLICES
            && !has_resumed
            && since <= Z_95 * (2.0 * variance).sqrt()
    }
}
