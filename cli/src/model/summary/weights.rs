//! What samples stand for: one unit for dumps of different rates, and one rule for those lost.

use anyhow::{Result, ensure};
use tickprof::format::Clock;

use crate::model::dump::{Context, Detail, Dump};
use crate::model::dumps::Dumps;
use crate::model::losses::{Counts, Reason};
use crate::model::measure::Unit;
use crate::model::tally::Tally;

/// The value that all have, if they agree.
pub fn common<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

/// Instructions where they were counted, samples where all weigh the same, else microseconds.
pub fn time_unit(dumps: &Dumps) -> Result<Unit> {
    if dumps.used().any(Dump::is_counted) {
        ensure!(
            dumps.used().all(Dump::is_counted),
            "some dumps count instructions and others time, which do not add up: read them apart"
        );
        return Ok(Unit::Instructions);
    }
    let clocks = dumps.used().filter_map(|dump| Some(dump.header.as_ref()?.clock == Clock::Wall));
    ensure!(
        clocks.clone().next().is_none() || common(clocks).is_some(),
        "some dumps are of wall time and others of CPU time, which do not add up: read them apart"
    );
    let rates = dumps
        .used()
        .filter(|dump| dump.contexts.iter().any(Context::is_in_intervals))
        .map(Dump::rate);
    let has_microseconds = |dump: &Dump| dump.has_weights() || !dump.unsampled_micros.is_empty();
    if !dumps.used().any(has_microseconds) && common(rates.clone()).is_some() {
        return Ok(Unit::Samples);
    }
    ensure!(
        dumps.used().count() == 1 || rates.clone().all(|rate| rate.is_some()),
        "some dumps have no rate, so their samples cannot be weighed against the others': read \
         them apart, or set the profiler's `rate`"
    );
    Ok(Unit::Microseconds)
}

/// How long one of the samples is, where they are the unit.
pub fn seconds_per_sample(dumps: &Dumps, rate: u32) -> f64 {
    let kept = dumps.used().map(|dump| (dump.samples[0] as f64, time_factor(dump)));
    let (samples, intervals) = kept.fold((0.0, 0.0), |sum, of| (sum.0 + of.0, sum.1 + of.0 * of.1));
    (if samples > 0.0 { intervals / samples } else { 1.0 }) / f64::from(rate)
}

/// Turns one dump's tallies into a profile's.
pub struct Scale {
    /// One of the dump's intervals.
    interval: f64,
    time: f64,
    allocations: f64,
}

impl Scale {
    pub fn new(dump: &Dump, unit: Unit) -> Self {
        // A dump that lost its header has weights and no rate; its unweighted samples get the default.
        let micros = 1e6 / f64::from(dump.rate().unwrap_or(1000));
        // Samples stay a count. It is their length that makes up for the lost ones.
        let (interval, time) =
            if unit == Unit::Samples { (1.0, 1.0) } else { (micros, time_factor(dump)) };
        // Samples that are placed in time come to what was counted.
        let counted: f64 = dump.executed.values().map(|of| of.count as f64).sum();
        let sampled = || dump.entries.iter().map(|of| of.tally.weight).sum::<f64>().max(1.0);
        let time = if counted > 0.0 { counted / sampled() } else { time };
        Self { interval, time, allocations: loss_factor(dump, 1) }
    }

    pub fn apply(&self, tally: Tally, is_in_intervals: bool) -> Tally {
        let factor = match is_in_intervals {
            true => self.interval * self.time,
            false if tally.bytes > 0.0 => self.allocations,
            false => self.time,
        };
        let (bytes, allocations) = (tally.bytes * factor, tally.allocations * factor);
        Tally { bytes, allocations, ..tally.scaled(factor) }
    }
}

/// Samples without weights count the host's time, for some of which a machine stood still.
fn time_factor(dump: &Dump) -> f64 {
    let emulator =
        dump.emulator.as_ref().filter(|of| !dump.has_weights() && of.stopped_micros < of.micros);
    let stopped = emulator.map_or(0.0, |of| of.stopped_micros as f64 / of.micros as f64);
    loss_factor(dump, 0) * (1.0 - stopped)
}

fn loss_factor(dump: &Dump, stream: usize) -> f64 {
    1.0 + made_up(dump, stream) as f64 / dump.samples[stream].max(1) as f64
}

/// How many lost samples of time (0) or of allocations (1) the kept ones stand in for, in
/// proportion. Without that, a run that lost samples would look faster.
pub fn made_up(dump: &Dump, stream: usize) -> u64 {
    let counts = Counts::new(dump.samples[stream], &dump.counts[stream]);
    let is_made_up = |reason: Reason| match reason {
        Reason::InTransit => true,
        // They lie before or after those that were kept, so no stretch of a timeline lacks them.
        Reason::Overwritten | Reason::Full => dump.detail != Detail::Timeline,
        Reason::Phase => false,
        // Where a clock gives the weights, the time of a sample that was never taken goes to the next.
        _ => stream != 0 || !dump.has_weights(),
    };
    let losses = counts.lost_by_reason.into_iter().filter(|&(reason, _)| is_made_up(reason));
    losses.map(|(_, lost)| lost).fold(0, u64::saturating_add)
}
