//! What changed between old runs and new ones, beyond the noise.

mod fixed_length;
mod noise;
mod pairing;
pub mod programs;
mod run;

use std::cmp::Reverse;
use std::rc::Rc;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use tickprof::format::Clock;

pub use self::fixed_length::FixedLength;
use self::fixed_length::are_equally_long;
pub use self::noise::Change;
use self::noise::{Estimate, are_steady, threshold};
use self::pairing::Pairing;
use self::programs::Apart;
pub use self::run::Run;
use super::advice::Advice;
use super::rows::Cost;
use crate::model::measure::Measure;
use crate::model::tally::{Tally, Z_95};
use crate::model::warning::Warning;

/// What the user says of the work that the runs did.
pub enum Work {
    Unknown,
    Same,
    /// A count for each run, the old ones first.
    Counts(Vec<f64>),
}

/// What is compared.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    /// The time, or what was allocated, in a whole run.
    PerRun,
    PerFrame,
    PerUnitOfWork,
    Shares,
}

pub struct Comparison<'a> {
    /// The old ones first.
    pub runs: Vec<Run<'a>>,
    old_runs: usize,
    pub pairing: Pairing,
    pub measure: Measure,
    pub basis: Basis,
    pub fixed_length: Option<FixedLength>,
    /// Whether a run's time is worthless, since its host held it back.
    pub is_starved: bool,
    /// Whether time is compared although nothing says that the runs did the same work.
    is_work_assumed: bool,
    /// They are in nothing else here.
    pub programs_apart: Vec<Apart>,
    /// Of all that was chosen. `None` for time at an unknown rate.
    pub whole: Option<Change>,
    /// Every function of any run, the largest real change first.
    pub rows: Vec<Difference>,
}

pub struct Difference {
    /// Its index in the pairing.
    pub function: usize,
    pub label: Rc<str>,
    /// Of its own share and of its total, in percent and percentage points.
    pub shares: [Change; 2],
    /// The same in milliseconds, instructions, bytes or allocations.
    pub amounts: Option<[Change; 2]>,
    /// Where instructions were counted.
    pub calls: Option<Change>,
}

impl Difference {
    /// Its own change and its total one.
    pub fn on(&self, basis: Basis) -> &[Change; 2] {
        self.amounts.as_ref().filter(|_| basis != Basis::Shares).unwrap_or(&self.shares)
    }
}

impl<'a> Comparison<'a> {
    /// Each side has at least one run.
    pub fn new(old: Vec<Run<'a>>, new: Vec<Run<'a>>, work: &Work) -> Result<Self> {
        let (old_runs, mut runs) = (old.len(), Vec::from_iter(old.into_iter().chain(new)));
        check_alike(&runs)?;
        let wholes = runs.iter().map(|run| {
            run.amount(run.selection.unfiltered).filter(|_| !run.summary().is_counted())
        });
        let is_steady = wholes
            .collect::<Option<Vec<_>>>()
            .is_some_and(|all| are_steady(all.split_at(old_runs).into()));
        runs.iter_mut().for_each(|run| run.is_steady = is_steady);
        let pairing = Pairing::new(&Vec::from_iter(runs.iter().map(|run| run.selection.profile)));
        let mut comparison = Self {
            programs_apart: programs::set_apart(&mut runs, old_runs, &pairing),
            pairing,
            measure: runs[0].selection.measure,
            basis: Basis::PerRun,
            fixed_length: None,
            is_starved: runs.iter().any(Run::was_starved),
            is_work_assumed: false,
            whole: None,
            rows: Vec::new(),
            runs,
            old_runs,
        };
        let costs = comparison.costs();
        comparison.measure_changes(&costs);
        if !matches!(work, Work::Same) {
            let has_moved =
                comparison.rows.iter().flat_map(|row| row.shares).any(|of| of.significant);
            comparison.fixed_length = FixedLength::of(
                &comparison.runs,
                has_moved || comparison.whole.is_some_and(|whole| whole.significant),
            );
        }
        comparison.basis = comparison.count_work(work);
        comparison.is_work_assumed = matches!(work, Work::Unknown)
            && comparison.basis == Basis::PerRun
            && !comparison.is_counted()
            && comparison.runs.iter().any(|run| run.frames.is_none());
        comparison.measure_changes(&costs);
        Ok(comparison)
    }

    /// The old runs and the new.
    pub fn sides(&self) -> [&[Run<'a>]; 2] {
        self.runs.split_at(self.old_runs).into()
    }

    /// The functions that changed beyond the noise: those that did so themselves, and then those
    /// that only contain a change, the nearest to it first.
    pub fn changed(&self) -> impl Iterator<Item = &Difference> {
        let mut depths = vec![0; self.pairing.functions.len()];
        for (run, indices) in self.runs.iter().zip(&self.pairing.indices) {
            for &stack in run.group.stacks.keys() {
                for (depth, function) in
                    run.selection.profile.catalog.calls(stack).rev().enumerate()
                {
                    let deepest = &mut depths[indices[function.0 as usize]];
                    *deepest = depth.max(*deepest);
                }
            }
        }
        let has = |part: usize| {
            move |row: &&Difference| {
                let calls = row.calls.filter(|_| part == 0 && self.is_exact());
                row.on(self.basis)[part].significant || calls.is_some_and(|of| of.significant)
            }
        };
        let mut callers = Vec::from_iter(self.rows.iter().filter(has(1)).filter(|of| !has(0)(of)));
        callers.sort_by_key(|row| Reverse(depths[row.function]));
        self.rows.iter().filter(has(0)).chain(callers)
    }

    pub fn is_counted(&self) -> bool {
        self.runs[0].summary().is_counted()
    }

    /// Whether the whole, and what each function ran itself, are counts with no sampling in them.
    pub fn is_exact(&self) -> bool {
        self.basis != Basis::Shares && self.runs.iter().all(|run| run.group.is_exact)
    }

    /// Whether the whole grew by more than `limit` percent, and by more than the noise.
    pub fn grew_over(&self, limit: f64) -> Result<bool> {
        let Some(whole) = self.whole else {
            let rate = Advice::new(self.runs[0].summary()).setting("rate");
            bail!("--fail-over compares time, and a run has no rate: set {rate}");
        };
        ensure!(
            !self.is_starved,
            "the host held a guest back, so --fail-over cannot judge its time: record again with a \
             free core for each guest CPU"
        );
        ensure!(
            self.basis != Basis::Shares || !self.is_counted(),
            "a run was cut off before its work was done, so --fail-over cannot judge its count: let \
             the guest exit, or end the run with `record --stop-at FUNCTION`"
        );
        ensure!(
            self.basis != Basis::Shares,
            "the runs are of fixed length, so --fail-over could never fail: profile a fixed amount \
             of work to its end, mark frames, or give --old-work and --new-work (or --same-work)"
        );
        Ok(whole.significant && whole.percent() > limit)
    }

    /// Why the verdict may prove little. `passed` is a limit that it kept, in percent.
    pub fn doubts(&self, passed: Option<f64>) -> Vec<Warning> {
        let noise = self.whole.map_or(0.0, |whole| whole.noise_percent());
        let noisy = passed.filter(|&limit| limit > 0.0 && noise > limit);
        let unsaid = || self.runs.iter().filter(|run| self.is_work_assumed && run.may_be_cut_off());
        let is_in_doubt = unsaid().next().is_some() || (self.is_work_assumed && passed.is_some());
        let doubts = [
            noisy.map(|limit| Warning::NoiseOverLimit { noise, limit }),
            (is_in_doubt && are_equally_long(&self.runs)).then_some(Warning::EqualLengths),
            unsaid().any(|run| run.summary().is_hosted()).then_some(Warning::UnknownEnding),
        ];
        doubts.into_iter().flatten().collect()
    }

    /// For each run, those of each paired function.
    fn costs(&self) -> Vec<Vec<Cost>> {
        let of_run = |(run, indices): (&Run<'_>, &Vec<usize>)| {
            let mut costs = vec![Cost::default(); self.pairing.functions.len()];
            for (number, (&stack, &tally)) in run.group.stacks.iter().enumerate() {
                for (depth, function) in run.selection.profile.catalog.calls(stack).enumerate() {
                    costs[indices[function.0 as usize]].add(number, depth == 0, tally);
                }
            }
            costs
        };
        self.runs.iter().zip(&self.pairing.indices).map(of_run).collect()
    }

    /// For each run, how often each paired function was called.
    fn calls(&self) -> Vec<Vec<u64>> {
        let of_run = |(run, indices): (&Run<'_>, &Vec<usize>)| {
            let mut calls = vec![0; self.pairing.functions.len()];
            for (&stack, tally) in run.group.stacks.iter().filter(|(_, tally)| tally.calls > 0) {
                let function = run.selection.profile.catalog.physical_function(stack);
                function.into_iter().for_each(|id| calls[indices[id.0 as usize]] += tally.calls);
            }
            calls
        };
        self.runs.iter().zip(&self.pairing.indices).map(of_run).collect()
    }

    fn measure_changes(&mut self, costs: &[Vec<Cost>]) {
        let has_samples = |&function: &usize| costs.iter().any(|of| !of[function].total.is_empty());
        let functions = Vec::from_iter((0..self.pairing.functions.len()).filter(has_samples));
        let (z, calls) = (threshold(2 * functions.len()), self.calls());
        let difference = |function: usize| {
            let parts: [fn(&Cost) -> Tally; 2] = [|cost| cost.own, |cost| cost.total];
            let parts =
                parts.map(|part| Vec::from_iter(costs.iter().map(|of| part(&of[function]))));
            let own = self.amounts(z, |index, run| run.own_amount(parts[0][index]));
            let total = self
                .amounts(z, |index, run| run.amount_with(parts[1][index], Some(parts[0][index])));
            let count = |index: usize, run: &Run<'_>| {
                let value = calls[index][function] as f64 / run.work.value;
                run.group.is_exact.then_some(Estimate { value, variance: 0.0 })
            };
            Difference {
                function,
                label: self.pairing.functions[function].label.clone(),
                shares: parts.each_ref().map(|parts| self.shares(parts, z)),
                amounts: own.zip(total).map(Into::into),
                calls: self.amounts(z, count),
            }
        };
        let mut rows: Vec<Difference> = functions.into_iter().map(difference).collect();
        rows.sort_by(|a, b| {
            let [a_sizes, b_sizes] = [a, b].map(|of| of.on(self.basis).map(|of| of.real_size()));
            (b_sizes[0].total_cmp(&a_sizes[0]))
                .then(b_sizes[1].total_cmp(&a_sizes[1]))
                .then_with(|| a.label.cmp(&b.label))
        });
        self.rows = rows;
        self.whole = self.amounts(Z_95, |_, run| run.own_amount(run.group.total));
    }

    /// `parts` has a tally for each run.
    fn shares(&self, parts: &[Tally], z: f64) -> Change {
        let shares = Vec::from_iter(self.runs.iter().zip(parts).map(|(run, &of)| run.share(of)));
        Change::between(shares.split_at(self.old_runs).into(), z)
    }

    /// `amount` is given each run with its index.
    fn amounts(
        &self,
        z: f64,
        amount: impl Fn(usize, &Run<'_>) -> Option<Estimate>,
    ) -> Option<Change> {
        let amounts = self.runs.iter().enumerate().map(|(index, run)| amount(index, run));
        let amounts: Vec<Estimate> = amounts.collect::<Option<_>>()?;
        let change = Change::between(amounts.split_at(self.old_runs).into(), z);
        // Where shares are compared, amounts say nothing of speed.
        Some(Change { significant: change.significant && self.basis != Basis::Shares, ..change })
    }

    /// Gives each run its work, where that is known and differs.
    fn count_work(&mut self, work: &Work) -> Basis {
        let frames: Option<Vec<u64>> = self.runs.iter().map(|run| run.frames).collect();
        let (basis, counts, variance) = match (work, frames) {
            _ if self.whole.is_none() || self.is_starved => return Basis::Shares,
            (Work::Same, _) => return Basis::PerRun,
            (Work::Counts(counts), _) => (Basis::PerUnitOfWork, counts.clone(), 0.0),
            (Work::Unknown, Some(frames))
                if self.fixed_length.is_some() || frames.iter().any(|&of| of != frames[0]) =>
            {
                // Each end of a run cuts a frame anywhere, which adds a variance of 1/12.
                (Basis::PerFrame, frames.into_iter().map(|of| of as f64).collect(), 2.0 / 12.0)
            }
            _ if self.fixed_length.is_some() => return Basis::Shares,
            _ => return Basis::PerRun,
        };
        for (run, value) in self.runs.iter_mut().zip(counts) {
            run.work = Estimate { value, variance };
        }
        basis
    }
}

fn check_alike(runs: &[Run<'_>]) -> Result<()> {
    let measure = runs[0].selection.measure;
    ensure!(
        runs.iter().all(|run| run.selection.measure == measure),
        "one profile is of time and the other of allocations: compare two of one kind"
    );
    ensure!(
        runs.iter().all(|run| run.summary().is_counted() == runs[0].summary().is_counted()),
        "one profile counts instructions and the other is of time: record both with --clock \
         instructions, or neither"
    );
    let mut clocks = runs.iter().filter_map(|run| Some(run.summary().clock? == Clock::Wall));
    let first = clocks.next();
    ensure!(
        measure != Measure::Time || clocks.all(|is_wall| Some(is_wall) == first),
        "one profile is of wall time and the other of CPU time: record both on one clock"
    );
    Ok(())
}
