//! A comparison with its warnings and its verdict. This is `diff --json`.

use anyhow::Result;
use serde::Serialize;

use crate::analysis::diff::programs::Apart;
use crate::analysis::diff::{Basis, Change, Comparison, Difference, FixedLength, Run};
use crate::analysis::warnings;
use crate::model::measure::Measure;
use crate::model::summary::Summary;
use crate::render::warnings::{Message, messages};

#[derive(Serialize)]
pub struct Document<'a> {
    pub old: Side<'a>,
    pub new: Side<'a>,
    basis: Basis,
    fixed_length: Option<FixedLength>,
    starved: bool,
    programs_apart: &'a [Apart],
    busy_time: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    instructions: Option<Change>,
    /// Whether that, and each function's own instructions and calls, were counted.
    exact: bool,
    pub fail_over: Option<Check>,
    /// About the comparison, and not one run.
    pub warnings: Vec<Message>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
pub struct Side<'a> {
    /// That of the first run.
    summary: &'a Summary,
    /// Each kind that any run has, in the words of the first run that has it.
    pub warnings: Vec<Message>,
    runs: Vec<RunSummary<'a>>,
}

#[derive(Serialize)]
struct RunSummary<'a> {
    summary: &'a Summary,
    warnings: Vec<Message>,
    work: Option<f64>,
}

#[derive(Serialize)]
pub struct Check {
    pub percent: f64,
    pub failed: bool,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    label: &'a str,
    module: &'a str,
    #[serde(rename = "self")]
    own: Change,
    total: Change,
    self_time: Option<Change>,
    total_time: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_allocated: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_allocated: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_instructions: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    total_instructions: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<Change>,
}

impl<'a> Document<'a> {
    /// `limit` is that of `--fail-over`, in percent.
    pub fn new(comparison: &'a Comparison<'_>, limit: Option<f64>) -> Result<Self> {
        let check = |percent| anyhow::Ok(Check { percent, failed: comparison.grew_over(percent)? });
        let fail_over = limit.map(check).transpose()?;
        let split = |change: Option<Change>| match comparison.measure {
            Measure::Time if comparison.is_counted() => (None, None, change),
            Measure::Time => (change, None, None),
            Measure::Bytes | Measure::Allocations => (None, change, None),
        };
        let row = |difference: &'a Difference| {
            let function = &comparison.pairing.functions[difference.function];
            let (self_time, self_allocated, self_instructions) =
                split(difference.amounts.map(|[own, _]| own));
            let (total_time, total_allocated, total_instructions) =
                split(difference.amounts.map(|[_, total]| total));
            Row {
                name: &function.name,
                label: &function.label,
                module: &function.binary.name,
                own: difference.shares[0],
                total: difference.shares[1],
                self_time,
                total_time,
                self_allocated,
                total_allocated,
                self_instructions,
                total_instructions,
                calls: difference.calls,
            }
        };
        let [old, new] = comparison.sides().map(|runs| Side::new(runs, comparison.basis));
        let (busy_time, allocated, instructions) = split(comparison.whole);
        let passed = fail_over.as_ref().filter(|check| !check.failed);
        let doubts = comparison.doubts(passed.map(|check| check.percent));
        Ok(Self {
            basis: comparison.basis,
            fixed_length: comparison.fixed_length,
            starved: comparison.is_starved,
            programs_apart: &comparison.programs_apart,
            busy_time,
            allocated,
            instructions,
            exact: comparison.is_exact(),
            warnings: messages(&doubts, old.summary),
            old,
            new,
            fail_over,
            rows: comparison.rows.iter().map(row).collect(),
        })
    }

    /// Each names its side, if it has one.
    pub fn all_warnings(&self) -> Vec<Message> {
        let sides = [("old", &self.old), ("new", &self.new)].into_iter();
        let sides = sides.flat_map(|(name, side)| side.warnings.iter().map(|of| of.at(name)));
        sides.chain(self.warnings.iter().cloned()).collect()
    }
}

impl<'a> Side<'a> {
    fn new(runs: &'a [Run<'_>], basis: Basis) -> Self {
        let summarize = |run: &'a Run<'_>| RunSummary {
            summary: run.summary(),
            warnings: messages(&warnings::about_selection(&run.selection), run.summary()),
            work: matches!(basis, Basis::PerFrame | Basis::PerUnitOfWork).then_some(run.work.value),
        };
        let runs = Vec::from_iter(runs.iter().map(summarize));
        let mut warnings: Vec<Message> = Vec::new();
        for run in &runs {
            let place = format!("in {}", run.summary.title());
            let unsaid =
                run.warnings.iter().filter(|of| warnings.iter().all(|said| said.kind != of.kind));
            let unsaid = unsaid.map(|of| if runs.len() == 1 { of.clone() } else { of.at(&place) });
            warnings.extend(Vec::from_iter(unsaid));
        }
        Self { summary: runs[0].summary, warnings, runs }
    }
}
