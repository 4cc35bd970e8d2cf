//! A comparison with its warnings and its verdict. This is `diff --json`.

use anyhow::Result;
use serde::Serialize;

use super::{Basis, Change, Comparison, Difference, FixedLength, Run};
use crate::analysis::warnings;
use crate::model::profile::Measure;
use crate::model::summary::Summary;
use crate::model::warning::Warning;

#[derive(Serialize)]
pub struct Document<'a> {
    pub old: Side<'a>,
    pub new: Side<'a>,
    basis: Basis,
    fixed_length: Option<FixedLength>,
    busy_time: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    allocated: Option<Change>,
    pub fail_over: Option<Check>,
    /// About the comparison, and not one run.
    pub warnings: Vec<Warning>,
    rows: Vec<Row<'a>>,
}

#[derive(Serialize)]
pub struct Side<'a> {
    /// That of the first run.
    summary: &'a Summary,
    /// Each kind that any run has, in the words of the first run that has it.
    pub warnings: Vec<Warning>,
    runs: Vec<RunSummary<'a>>,
}

#[derive(Serialize)]
struct RunSummary<'a> {
    summary: &'a Summary,
    warnings: Vec<Warning>,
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
}

impl<'a> Document<'a> {
    /// `limit` is that of `--fail-over`, in percent.
    pub fn new(comparison: &'a Comparison<'_>, limit: Option<f64>) -> Result<Self> {
        let check = |percent| anyhow::Ok(Check { percent, failed: comparison.grew_over(percent)? });
        let fail_over = limit.map(check).transpose()?;
        let is_time = comparison.measure == Measure::Time;
        let split = |change: Option<Change>| if is_time { (change, None) } else { (None, change) };
        let row = |difference: &'a Difference| {
            let function = &comparison.pairing.functions[difference.function];
            let (self_time, self_allocated) = split(difference.amounts.map(|[own, _]| own));
            let (total_time, total_allocated) = split(difference.amounts.map(|[_, total]| total));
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
            }
        };
        let [old, new] = comparison.sides().map(|runs| Side::new(runs, comparison.basis));
        let (busy_time, allocated) = split(comparison.whole);
        let passed = fail_over.as_ref().filter(|check| !check.failed);
        Ok(Self {
            old,
            new,
            basis: comparison.basis,
            fixed_length: comparison.fixed_length,
            busy_time,
            allocated,
            warnings: passed.map(|check| doubts(comparison, check.percent)).unwrap_or_default(),
            fail_over,
            rows: comparison.rows.iter().map(row).collect(),
        })
    }

    /// Each names its side, if it has one.
    pub fn all_warnings(&self) -> Vec<Warning> {
        let sides =
            [("old", &self.old), ("new", &self.new)].into_iter().flat_map(|(name, side)| {
                side.warnings
                    .iter()
                    .map(move |of| Warning::new(of.kind, format!("{name}: {}", of.message)))
            });
        sides.chain(self.warnings.iter().cloned()).collect()
    }
}

impl<'a> Side<'a> {
    fn new(runs: &'a [Run<'_>], basis: Basis) -> Self {
        let summarize = |run: &'a Run<'_>| RunSummary {
            summary: run.summary(),
            warnings: warnings::about_selection(&run.selection),
            work: matches!(basis, Basis::PerFrame | Basis::PerUnitOfWork).then_some(run.work.value),
        };
        let runs = Vec::from_iter(runs.iter().map(summarize));
        let mut warnings: Vec<Warning> = Vec::new();
        for run in &runs {
            let place = match runs.len() {
                1 => String::new(),
                _ => format!("in {}: ", run.summary.title()),
            };
            let unsaid =
                run.warnings.iter().filter(|of| warnings.iter().all(|said| said.kind != of.kind));
            let unsaid = unsaid.map(|of| Warning::new(of.kind, format!("{place}{}", of.message)));
            warnings.extend(Vec::from_iter(unsaid));
        }
        Self { summary: runs[0].summary, warnings, runs }
    }
}

/// Why passing a limit of `limit` percent may prove little.
fn doubts(comparison: &Comparison<'_>, limit: f64) -> Vec<Warning> {
    let noise = comparison.whole.map_or(0.0, |whole| whole.noise_percent());
    let noisy = (limit > 0.0 && noise > limit).then(|| {
        format!(
            "the noise is {noise:.1}%, so growth of {limit}% can pass: make the runs longer, or \
             give more of them with --old and --new"
        )
    });
    let equal = comparison.may_be_fixed_length.then(|| {
        "the runs are equally long, and if their length is fixed, --fail-over cannot fail: say what \
         they did with --same-work, or with --old-work and --new-work"
            .to_owned()
    });
    warnings::collect([("noise_over_limit", noisy), ("equal_lengths", equal)])
}
