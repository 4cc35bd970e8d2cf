//! One of the profiles that are compared, and what its samples come to.

use anyhow::{Result, ensure};

use super::noise::Estimate;
use crate::analysis::filter::{Filter, Idle, Selection};
use crate::analysis::group::Group;
use crate::model::event::EventKind;
use crate::model::losses::Reason;
use crate::model::measure::Measure;
use crate::model::profile::Profile;
use crate::model::summary::Summary;
use crate::model::tally::Tally;
use crate::model::units::percent;
use crate::model::warning::{Warning, WhyMissed};

/// The percentage of a run for which a host must hold a guest back, to make its times worthless.
const STARVED: f64 = 10.0;

pub struct Run<'a> {
    pub selection: Selection<'a>,
    pub group: Group,
    /// The milliseconds, instructions, bytes or allocations that a weight of 1 stands for. `None` for time at an
    /// unknown rate.
    pub scale: Option<f64>,
    /// How many frames it has among the chosen times, if that is known and at least two.
    pub frames: Option<u64>,
    /// Whether `--to` ended it early.
    pub is_cut_by_filter: bool,
    /// Whether the instructions from after its guest had come to rest are left out.
    pub has_rested: bool,
    /// Whether equal runs have shown that the number of its samples does not vary by chance.
    pub is_steady: bool,
    /// What its amounts are divided by.
    pub work: Estimate,
}

impl<'a> Run<'a> {
    pub fn new(filter: &Filter, profile: &'a Profile) -> Result<Self> {
        let mut selection = filter.select(profile, Idle::Exclude)?;
        // How long it was left to idle says nothing of its work.
        let has_rested = selection.chosen.iter().any(|chosen| chosen.entry.context.is_at_rest);
        selection.keep(|context| !context.is_at_rest);
        selection.require_samples()?;
        ensure!(
            selection.total.samples > 0 || selection.is_exact,
            "all of its time was never sampled: run for longer"
        );
        let summary = &profile.summary;
        let scale = match selection.measure {
            Measure::Time if summary.is_counted() => Some(1.0),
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
            group: Group::of(&selection),
            scale,
            frames: (frames >= 2 && summary.events_refused == 0).then_some(frames),
            is_cut_by_filter: filter.to.is_some_and(|to| Some(to) < summary.duration_seconds),
            has_rested,
            is_steady: false,
            work: Estimate { value: 1.0, variance: 0.0 },
            selection,
        })
    }

    pub fn summary(&self) -> &'a Summary {
        &self.selection.profile.summary
    }

    pub fn keep_dumps(&mut self, keep: impl Fn(usize) -> bool) {
        self.selection.keep(|context| keep(context.dump));
        self.group = Group::of(&self.selection);
    }

    /// Whether it was busy at its end, and its dumps do not say how that came.
    pub fn may_be_cut_off(&self) -> bool {
        self.summary().ending.is_none() && !self.selection.profile.was_idle_at_end
    }

    /// Whether a host held the guest back, and it is not known for how long the guest ran.
    pub fn was_starved(&self) -> bool {
        let (summary, warnings) = (self.summary(), &self.selection.profile.warnings);
        let is_much = |part: u64, whole: u64| percent(part as f64, whole as f64) >= STARVED;
        match &summary.emulator {
            _ if self.selection.measure != Measure::Time || summary.is_counted() => false,
            Some(emulator) if emulator.knows_run_time => false,
            Some(emulator) => {
                emulator.starved_percent >= STARVED
                    || is_much(summary.time.lost_to(Reason::Overrun), summary.time.taken)
            }
            None => warnings.iter().any(|warning| match *warning {
                Warning::TicksMissed { cause: WhyMissed::Masked(_), .. } => false,
                Warning::TicksMissed { missed, due, .. } => is_much(missed, due),
                _ => false,
            }),
        }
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
        self.amount_with(part, None)
    }

    /// The same for a `part` that has all the stacks of the instructions of `own`, and maybe more.
    pub fn amount_with(&self, part: Tally, own: Option<Tally>) -> Option<Estimate> {
        let typical = self.group.total.variance / self.group.total.weight;
        let variance = match own.filter(|_| self.group.is_exact) {
            Some(own) => (part.variance - own.variance).max(0.0),
            None if part.samples == 0 => part.weight * typical,
            // Only how the samples divide is left to chance.
            None if self.is_steady => {
                part.variance * (1.0 - part.weight / self.selection.unfiltered.weight).max(0.0)
            }
            None => part.variance,
        };
        let scale = self.scale? / self.work.value;
        let value = part.weight * scale;
        let from_work = self.work.variance * (value / self.work.value).powi(2);
        Some(Estimate { value, variance: (variance + typical.powi(2)) * scale.powi(2) + from_work })
    }

    /// The same for all the stacks of some instructions, whose count is exact if they were counted.
    pub fn own_amount(&self, own: Tally) -> Option<Estimate> {
        let estimate = self.amount(own)?;
        Some(if self.group.is_exact { Estimate { variance: 0.0, ..estimate } } else { estimate })
    }
}
