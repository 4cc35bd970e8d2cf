//! Runs whose length was not set by their work. Their time says nothing of their speed.

use serde::Serialize;

use super::run::Run;
use crate::model::summary::ending::Ending;

/// Lengths that differ by less than this fraction are equal.
const MOST_APART: f64 = 0.005;
/// The fraction of samples whose loss to a full memory leaves only a part of the run.
const OVERFLOW: f64 = 0.05;

/// What set the length.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FixedLength {
    /// The profiler, or `--to`, ended a busy run at a limit.
    Limit,
    /// The profiler's memory held only a part of a run.
    Memory,
    /// A busy run was ended from outside.
    Interrupted,
    /// A machine was busy at the end, and its recording does not say what ended it.
    Unknown,
    /// The dumps do not say what ended them, and are equally long though a share moved.
    SameLength,
}

impl FixedLength {
    /// `has_moved` says that a share changed by more than the noise.
    pub fn of(runs: &[Run<'_>], has_moved: bool) -> Option<Self> {
        // A kernel may dump after so many ticks, and its profiler cannot know.
        let is_same = has_moved && are_equally_long(runs) && runs.iter().any(Run::may_be_cut_off);
        runs.iter().find_map(Self::of_one).or(is_same.then_some(Self::SameLength))
    }

    fn of_one(run: &Run<'_>) -> Option<Self> {
        let counts = run.summary().counts(run.selection.measure);
        match run.summary().ending {
            _ if run.is_cut_by_filter => Some(Self::Limit),
            _ if counts.overflowed() as f64 > OVERFLOW * counts.taken as f64 => Some(Self::Memory),
            _ if run.selection.profile.was_idle_at_end => None,
            Some(Ending::Limit) => Some(Self::Limit),
            Some(Ending::Interrupted) => Some(Self::Interrupted),
            Some(Ending::ByItself) => None,
            None => run.summary().emulator.is_some().then_some(Self::Unknown),
        }
    }
}

/// By the clock, or by their samples with the idle ones.
pub fn are_equally_long(runs: &[Run<'_>]) -> bool {
    let spread = |length: fn(&Run<'_>) -> Option<f64>| {
        let lengths: Vec<f64> = runs.iter().map(length).collect::<Option<_>>()?;
        let longest = lengths.iter().copied().reduce(f64::max)?;
        Some(1.0 - lengths.into_iter().reduce(f64::min)? / longest)
    };
    let by_clock = spread(|run| run.summary().duration_seconds);
    let by_samples = spread(|run| Some(run.selection.unfiltered.weight * run.scale?));
    [by_clock, by_samples].into_iter().flatten().any(|spread| spread <= MOST_APART)
}
