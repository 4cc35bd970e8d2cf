//! Noticing runs whose length was set beforehand. Their time says nothing of their speed.

use serde::Serialize;

use super::run::Run;

/// Lengths further apart than this fraction were not set to be equal.
const MOST_APART: f64 = 0.02;
/// The fraction of samples whose loss to a full memory leaves only a part of the run.
const OVERFLOW: f64 = 0.05;

/// How it shows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FixedLength {
    /// The profiler, or `--to`, ended a run at a limit.
    Limit,
    /// The profiler's memory held only a part of a run.
    Memory,
    /// All runs have the same length, and not by chance.
    SameLength,
}

impl FixedLength {
    /// `moved` is the largest real change of a share or of the busy time, as a fraction.
    pub fn of(runs: &[Run<'_>], moved: f64) -> Option<Self> {
        if runs.iter().any(|run| run.summary().stopped.is_some() || run.is_cut_by_filter) {
            return Some(Self::Limit);
        }
        if runs.iter().any(has_overflowed) {
            return Some(Self::Memory);
        }
        // Equal work at equal speed takes equally long too. But had the work been equal, what moved
        // would have moved the length about as much.
        let stayed = moved > 0.0 && spread(runs) <= (moved / 4.0).min(MOST_APART);
        (stayed || have_one_round_length(runs)).then_some(Self::SameLength)
    }
}

/// Whether the runs could be of fixed length, for all that they show.
pub fn are_equally_long(runs: &[Run<'_>]) -> bool {
    spread(runs) <= MOST_APART / 4.0
}

fn has_overflowed(run: &Run<'_>) -> bool {
    let counts = run.summary().counts(run.selection.measure);
    counts.overflowed() as f64 > OVERFLOW * counts.taken as f64
}

/// How far the runs' lengths are apart, as a fraction: by the clock or by their samples, idle ones
/// included, whichever is closer.
fn spread(runs: &[Run<'_>]) -> f64 {
    let spread_of = |length: fn(&Run<'_>) -> Option<f64>| {
        let lengths: Vec<f64> = runs.iter().map(length).collect::<Option<_>>()?;
        let longest = lengths.iter().copied().reduce(f64::max)?;
        Some(1.0 - lengths.into_iter().reduce(f64::min)? / longest)
    };
    let by_clock = spread_of(|run| run.summary().duration_seconds);
    let by_samples = spread_of(|run| Some(run.selection.unfiltered.weight * run.scale?));
    [by_clock, by_samples].into_iter().flatten().fold(1.0, f64::min)
}

/// A kernel commonly dumps after so many ticks or seconds, and the dump does not say so. A program
/// ends when its work does, so there a round length is more likely chance.
fn have_one_round_length(runs: &[Run<'_>]) -> bool {
    let first = runs[0].summary();
    let count = nearest_round(first.time.taken as f64);
    let has_count = |run: &Run<'_>| (run.summary().time.taken as f64 - count).abs() <= 1.0;
    let lasts_as_long = |run: &Run<'_>| {
        let (seconds, rate) = (run.summary().duration_seconds?, run.summary().rate_asked?);
        // The first and last samples each lie up to an interval inside the run.
        Some((seconds - nearest_round(first.duration_seconds?)).abs() * f64::from(rate) <= 2.5)
    };
    runs.iter().all(|run| !run.summary().is_hosted() && run.summary().time.samples > 0)
        && (runs.iter().all(has_count) || runs.iter().all(|run| lasts_as_long(run) == Some(true)))
}

/// The nearest number of the kind that people choose, such as 300, 1,500 or 4,096.
fn nearest_round(number: f64) -> f64 {
    let decade = 10f64.powf(number.log10().floor());
    let leading = [1.0, 1.2, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0];
    let nearer = |a: f64, b: f64| if (a - number).abs() <= (b - number).abs() { a } else { b };
    leading.map(|digits| digits * decade).into_iter().fold(number.log2().round().exp2(), nearer)
}
