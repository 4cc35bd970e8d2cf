//! One unit of weight for dumps of different rates.

use anyhow::{Result, ensure};
use tickprof::format::Clock;

use crate::model::dump::{Context, Dump};
use crate::model::dumps::Dumps;
use crate::model::profile::Unit;

/// The value that all have, if they agree.
pub fn common<T: PartialEq>(mut values: impl Iterator<Item = T>) -> Option<T> {
    values.next().filter(|first| values.all(|value| value == *first))
}

/// Samples where all weigh the same, else microseconds.
pub fn time_unit(dumps: &Dumps) -> Result<Unit> {
    let has = |dump: &Dump, weighted: bool| {
        dump.contexts
            .iter()
            .any(|context| !context.is_allocation() && context.is_weighted == weighted)
    };
    let clocks = dumps.used().filter_map(|dump| Some(dump.header.as_ref()?.clock == Clock::Wall));
    ensure!(
        clocks.clone().next().is_none() || common(clocks).is_some(),
        "some dumps are of wall time and others of CPU time, which do not add up: read them apart"
    );
    let rates = dumps.used().filter(|dump| has(dump, false)).map(Dump::rate);
    let has_microseconds = |dump: &Dump| has(dump, true) || !dump.unsampled_micros.is_empty();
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

/// What turns the weight of a dump's time samples into `unit`.
pub fn scale(dump: &Dump, context: &Context, unit: Unit) -> f64 {
    if context.is_in_intervals() { interval(dump, unit) } else { 1.0 }
}

/// One of the dump's intervals, in `unit`.
pub fn interval(dump: &Dump, unit: Unit) -> f64 {
    if unit == Unit::Samples {
        return 1.0;
    }
    // A dump that lost its header has weights and no rate; its unweighted samples get the default.
    1e6 / f64::from(dump.rate().unwrap_or(1000))
}
