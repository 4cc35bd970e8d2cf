//! Programs that are no part of the verdict, such as a compiler that ran on one side only.

use std::rc::Rc;

use serde::Serialize;

use super::pairing::Pairing;
use super::run::Run;
use crate::model::summary::{DumpSummary, Summary};
use crate::model::warning::Warning;
use crate::{Map, Set};

/// Less than this fraction of a run says nothing of what the run was for.
const NOTABLE: f64 = 0.05;
/// A program that starts others is itself what is measured if it outweighs them by this much.
const OUTWEIGHS: f64 = 5.0;

#[derive(Serialize)]
pub struct Apart {
    pub name: Rc<str>,
    pub reason: Reason,
    /// The mean of each side's runs, in milliseconds, bytes or allocations. `None` if it never ran.
    pub old: Option<f64>,
    pub new: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NotInEveryRun,
    /// It started such a program, so it had more to do in that run, as `cargo` has.
    StartedOne,
    /// It ran before a program that the command had just built.
    Build,
}

/// Takes them out of `runs`, of which the first `old_runs` are old. The heaviest comes first.
pub fn set_apart(runs: &mut [Run<'_>], old_runs: usize, pairing: &Pairing) -> Vec<Apart> {
    let mut programs = Programs::new(runs, |_, name| name.clone());
    if programs.least_work() < NOTABLE * programs.least(|_| true) {
        // What is measured has another name in the new runs.
        programs = Programs::new(runs, |run, name| pairing.newest_name(run, name));
    }
    let reasons = programs.reasons();
    if programs.least(|name| !reasons.contains_key(name)) == 0.0 {
        return Vec::new();
    }
    for (run, names) in runs.iter_mut().zip(&programs.names) {
        run.keep_dumps(|dump| !reasons.contains_key(&names[dump]));
    }
    let mean = |amounts: &[Option<f64>]| {
        let sum = amounts.iter().flatten().copied().reduce(|sum, amount| sum + amount);
        sum.map(|sum| sum / amounts.len() as f64)
    };
    let describe = |(name, reason): (Rc<str>, Reason)| {
        let (old, new) = programs.amounts[&name].split_at(old_runs);
        Apart { reason, old: mean(old), new: mean(new), name }
    };
    let size = |of: &Apart| of.old.unwrap_or(0.0) + of.new.unwrap_or(0.0);
    let mut all = Vec::from_iter(reasons.into_iter().map(describe).filter(|of| size(of) > 0.0));
    all.sort_by(|a, b| size(b).total_cmp(&size(a)));
    all
}

#[derive(Default)]
struct Programs {
    /// For each run, that of each dump. A kernel's is empty.
    names: Vec<Vec<Rc<str>>>,
    /// What was chosen of each in each run. `None` where it did not run.
    amounts: Map<Rc<str>, Vec<Option<f64>>>,
    /// Those that led to the start of one that is not in every run.
    starters: Set<Rc<str>>,
    builders: Set<Rc<str>>,
}

impl Programs {
    /// `name` gives what an executable of the run with that index goes by.
    fn new(runs: &[Run<'_>], name: impl Fn(usize, &Rc<str>) -> Rc<str>) -> Self {
        let mut all = Self::default();
        for (index, run) in runs.iter().enumerate() {
            let names = Vec::from_iter(run.summary().used().map(|of| name(index, &of.executable)));
            let mut sums = vec![0.0; names.len()];
            run.selection
                .chosen
                .iter()
                .for_each(|of| sums[of.entry.context.dump] += of.tally.weight);
            for (name, sum) in names.iter().zip(sums) {
                let amounts = all.amounts.entry(name.clone()).or_insert(vec![None; runs.len()]);
                *amounts[index].get_or_insert(0.0) += sum * run.scale.unwrap_or(1.0);
            }
            all.builders
                .extend(builders(run.summary()).into_iter().map(|dump| names[dump].clone()));
            all.names.push(names);
        }
        for (index, (run, names)) in runs.iter().zip(&all.names).enumerate() {
            let whole = all.sum(index, |_| true);
            if all.sum(index, |name| !all.is_in_every_run(name)) >= NOTABLE * whole {
                let dumps = Vec::from_iter(run.summary().used());
                let found = ancestors(&dumps, |dump| !all.is_in_every_run(&names[dump]));
                all.starters.extend(found.into_iter().map(|dump| names[dump].clone()));
            }
        }
        all
    }

    fn is_in_every_run(&self, name: &str) -> bool {
        self.amounts[name].iter().all(Option::is_some)
    }

    fn sum(&self, run: usize, keep: impl Fn(&str) -> bool) -> f64 {
        self.amounts.iter().filter(|(name, _)| keep(name)).filter_map(|(_, of)| of[run]).sum()
    }

    /// What the programs that `keep` chooses come to, in the run where that is least.
    fn least(&self, keep: impl Fn(&str) -> bool) -> f64 {
        (0..self.names.len()).map(|run| self.sum(run, &keep)).fold(f64::INFINITY, f64::min)
    }

    /// That of the programs which there is no reason to set apart.
    fn least_work(&self) -> f64 {
        let is_helper = |name: &str| self.starters.contains(name) || self.builders.contains(name);
        self.least(|name| self.is_in_every_run(name) && !is_helper(name))
    }

    fn reasons(&self) -> Map<Rc<str>, Reason> {
        let starters = self.starters.iter().map(|name| (name, self.least(|of| of == &**name)));
        let heaviest = starters.max_by(|a, b| a.1.total_cmp(&b.1));
        let measured = heaviest.filter(|of| of.1 > OUTWEIGHS * self.least_work()).map(|of| of.0);
        let reason = |name: &Rc<str>| match self.is_in_every_run(name) {
            false => Some(Reason::NotInEveryRun),
            true if self.builders.contains(name) => Some(Reason::Build),
            true if self.starters.contains(name) && Some(name) != measured => {
                Some(Reason::StartedOne)
            }
            true => None,
        };
        self.amounts.keys().filter_map(|name| Some((name.clone(), reason(name)?))).collect()
    }
}

/// The indices of the dumps that began before a program which their command built.
fn builders(summary: &Summary) -> Vec<usize> {
    let built = summary.warnings.iter().flat_map(|warning| match warning {
        Warning::BuiltFirst { programs } => &programs[..],
        _ => &[],
    });
    let built = Set::from_iter(built.map(String::as_str));
    let is_built = |dump: &DumpSummary| built.contains(&*dump.executable);
    let began = summary.used().filter(|dump| is_built(dump)).map(|dump| dump.began).max();
    let earlier = summary.used().zip(0..).filter(|(of, _)| !is_built(of) && Some(of.began) < began);
    earlier.map(|(_, index)| index).collect()
}

/// The indices of the dumps that were running above those that `is_wanted` chooses, when those began.
fn ancestors(dumps: &[&DumpSummary], is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    let parents = Map::from_iter(dumps.iter().map(|dump| (dump.process_id, Some(dump.parent))));
    // The first is the command, which is above all.
    let parent = |id: &Option<u64>| match parents[id] {
        _ if *id == dumps[0].process_id => None,
        parent if parents.contains_key(&parent) => Some(parent),
        _ => Some(dumps[0].process_id),
    };
    let mut latest: Map<Option<u64>, u64> = Map::default();
    for dump in (0..dumps.len()).filter(|&dump| is_wanted(dump)).map(|dump| dumps[dump]) {
        for id in std::iter::successors(Some(dump.process_id), parent).take(parents.len()) {
            let time = latest.entry(id).or_default();
            *time = dump.began.max(*time);
        }
    }
    let is_above = |of: &DumpSummary| latest.get(&of.process_id).is_some_and(|&at| of.began <= at);
    (0..dumps.len()).filter(|&dump| is_above(dumps[dump])).collect()
}
