//! One of the profiles that are compared, and what its samples come to.

use anyhow::{Result, ensure};

use super::noise::Estimate;
use crate::analysis::filter::{Filter, Idle, Selection};
use crate::analysis::group::{Group, Grouping};
use crate::model::profile::{EventKind, Measure, Profile, Unit};
use crate::model::summary::Summary;
use crate::model::summary::counts::Reason;
use crate::model::tally::Tally;

pub struct Run<'a> {
    pub selection: Selection<'a>,
    pub group: Group,
    /// The milliseconds, bytes or allocations that a weight of 1 stands for, lost samples made up
    /// for. `None` for time at an unknown rate.
    pub scale: Option<f64>,
    /// How many frames it has among the chosen times, if that is known and at least two.
    pub frames: Option<u64>,
    /// Whether `--to` ended it early.
    pub is_cut_by_filter: bool,
    /// What its amounts are divided by.
    pub work: Estimate,
}

impl<'a> Run<'a> {
    pub fn new(filter: &Filter, profile: &'a Profile) -> Result<Self> {
        let selection = filter.select(profile, Idle::Exclude)?;
        selection.require_samples()?;
        ensure!(selection.total.samples > 0, "all of its time was never sampled: run for longer");
        let summary = &profile.summary;
        let unit = match selection.measure {
            Measure::Time => summary.seconds_per_weight().map(|seconds| seconds * 1e3),
            Measure::Bytes | Measure::Allocations => Some(1.0),
        };
        let frames = if filter.needs_timeline() {
            let events = selection.events.iter();
            events.filter(|event| matches!(event.kind, EventKind::Frame { .. })).count() as u64
        } else {
            summary.frames
        };
        Ok(Self {
            group: Grouping::default().split(&selection)?.swap_remove(0),
            scale: unit.map(|unit| unit * loss_factor(&selection)),
            frames: (frames >= 2 && summary.events_refused == 0).then_some(frames),
            is_cut_by_filter: filter.to.is_some_and(|to| Some(to) < summary.duration_seconds),
            work: Estimate { value: 1.0, variance: 0.0 },
            selection,
        })
    }

    pub fn summary(&self) -> &'a Summary {
        &self.selection.profile.summary
    }

    /// Whether making up for its lost samples shows in its amounts.
    pub fn has_losses(&self) -> bool {
        loss_factor(&self.selection) > 1.005
    }

    /// In percent.
    pub fn share(&self, part: Tally) -> Estimate {
        let whole = &self.group.total;
        Estimate {
            value: part.share_of(whole).percent,
            variance: part.standard_error(whole).powi(2),
        }
    }

    /// In milliseconds, bytes or allocations, for each unit of work.
    ///
    /// Samples are taken as independent, so a count varies by its square root. One more of typical
    /// weight keeps an amount of 0 from claiming to be exact.
    pub fn amount(&self, part: Tally) -> Option<Estimate> {
        let typical = self.group.total.variance / self.group.total.weight;
        let variance = if part.samples == 0 { part.weight * typical } else { part.variance };
        let scale = self.scale? / self.work.value;
        let value = part.weight * scale;
        let from_work = self.work.variance * (value / self.work.value).powi(2);
        Some(Estimate { value, variance: (variance + typical.powi(2)) * scale.powi(2) + from_work })
    }
}

/// Without this, a run that lost samples would look faster.
fn loss_factor(selection: &Selection<'_>) -> f64 {
    let counts = selection.profile.summary.counts(selection.measure);
    // Where a clock gives the weights, the time of a sample that was never taken goes to the next.
    let is_clocked = selection.profile.unit(selection.measure) == Unit::Microseconds;
    let takes_weight = |reason| match reason {
        Reason::Overwritten | Reason::Full | Reason::InTransit => true,
        Reason::Phase => false,
        _ => !is_clocked,
    };
    let losses = counts.lost_by_reason.iter().filter(|(reason, _)| takes_weight(**reason));
    1.0 + losses.map(|(_, &lost)| lost as f64).sum::<f64>() / counts.samples as f64
}
