//! The callers and callees of one function.

use anyhow::{Result, bail};
use serde::Serialize;

use super::filter::Selection;
use super::group::Group;
use super::pattern::Matches;
use super::rows::{Cost, Counted, LeftOut, Row};
use super::short_names::is_short_for;
use crate::model::catalog::{Catalog, FunctionId};
use crate::model::function::Kind;
use crate::model::name_parts::Name;
use crate::model::warning::Warning;
use crate::symbols::is_named;
use crate::{Map, Set};

/// A caller's `self` is the function's own time when called from there, and its `total` includes
/// what the function called. A callee's are its own when called from the function.
#[derive(Serialize)]
pub struct Calls {
    pub function: Row,
    pub callers: Vec<Row>,
    pub callees: Vec<Row>,
    #[serde(flatten)]
    pub left_out: LeftOut,
}

impl Calls {
    /// `limit` is for the callers and for the callees, each.
    pub fn new(
        catalog: &Catalog,
        group: &Group,
        function: FunctionId,
        min_percent: f64,
        limit: Option<usize>,
    ) -> Self {
        let mut itself = Cost::default();
        let mut callers: Map<FunctionId, Cost> = Map::default();
        let mut callees: Map<FunctionId, Cost> = Map::default();
        let mut called_by_others = Set::default();
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            let calls: Vec<FunctionId> = catalog.calls(stack).collect();
            let is_other =
                |id: FunctionId| id != function && catalog.function(id).kind != Kind::Gap;
            called_by_others.extend(calls.windows(2).filter(|of| is_other(of[1])).map(|of| of[0]));
            for depth in (0..calls.len()).filter(|&depth| calls[depth] == function) {
                itself.add(number, depth == 0, tally);
                if let Some(&caller) = calls.get(depth + 1) {
                    callers.entry(caller).or_default().add(number, depth == 0, tally);
                }
                if depth > 0 {
                    callees.entry(calls[depth - 1]).or_default().add(number, depth == 1, tally);
                }
            }
        }
        let (all, counted) = (callers.len() + callees.len(), Counted::of(catalog, group));
        let rows = |costs: Map<FunctionId, Cost>, are_callees: bool| {
            let row = |(&id, cost): (&FunctionId, &Cost)| Row {
                // Calls are counted by function, so they are this caller's only if it has no other.
                calls: counted
                    .per_call(id)
                    .filter(|_| are_callees && !called_by_others.contains(&id)),
                ..Row::new(catalog.function(id), cost, group)
            };
            let mut rows: Vec<Row> = costs.iter().map(row).collect();
            rows.retain(|row| row.total.percent >= min_percent);
            rows.sort_by(Row::by_total);
            rows
        };
        let (mut callers, mut callees) = (rows(callers, false), rows(callees, true));
        let mut left_out = LeftOut::small(all - callers.len() - callees.len());
        left_out.limit(&mut callers, limit);
        left_out.limit(&mut callees, limit);
        let function = counted.row(catalog.function(function), Some(function), &itself, group);
        Self { function, callers, callees, left_out }
    }
}

/// The function that `pattern` means: the one of just that name, with or without its path and
/// arguments, or else the heaviest that matches. Comes with a warning if others fit as well.
pub fn choose(selection: &Selection<'_>, pattern: &str) -> Result<(FunctionId, Option<Warning>)> {
    let catalog = &selection.profile.catalog;
    let matches = Matches::of(catalog, &[pattern])?;
    let mut costs: Map<FunctionId, Cost> = Map::default();
    for (number, chosen) in selection.chosen.iter().enumerate() {
        for function in catalog.calls(chosen.entry.stack).filter(|&id| matches.contains(id)) {
            costs.entry(function).or_default().add(number, false, chosen.tally);
        }
    }
    let name = |id: FunctionId| &*catalog.function(id).name;
    let label = |id: FunctionId| &*catalog.function(id).label;
    // A Rust program's `main` is called by one that the compiler made.
    let is_rust_main = |id: &FunctionId| {
        Name::parse(name(*id)).is_some_and(|of| of.is_rust() && of.parts.len() == 2)
            && name(*id).ends_with("::main")
    };
    let binary = |id: &FunctionId| &catalog.function(*id).binary;
    let of_rust = Vec::from_iter(costs.keys().filter(|id| is_rust_main(id)).map(binary));
    costs.retain(|id, _| name(*id) != "main" || !of_rust.contains(&binary(id)));
    let looseness = |id: FunctionId| {
        let is_exact = name(id) == pattern || label(id) == pattern;
        let fits = [is_exact, is_short_for(pattern, label(id)), is_named(name(id), pattern), true];
        fits.iter().position(|&fits| fits)
    };
    let Some(closest) = costs.keys().map(|&id| looseness(id)).min() else {
        bail!(
            "no function with samples matches `{pattern}`: `tickprof report --inline all --min-percent 0` lists them"
        );
    };
    costs.retain(|&id, _| looseness(id) == closest);
    costs.sort_by(|_, a, _, b| b.total.weight.total_cmp(&a.total.weight));
    let fitting: Vec<FunctionId> = costs.into_keys().collect();
    let warning = fitting.get(1).map(|&other| Warning::SeveralFunctions {
        pattern: pattern.into(),
        functions: fitting.len(),
        other: label(other).into(),
    });
    Ok((fitting[0], warning))
}
