//! The last seconds of a run that goes on. It keeps sums, and so does not grow with the run.

use std::collections::BTreeMap;

use super::filter::Selection;
use super::group::{Group, Grouping, Key};
use super::rows::{Cost, Row};
use super::tracks::State;
use crate::Map;
use crate::model::catalog::{Catalog, FunctionId, StackId};
use crate::model::function::{self, Function};
use crate::model::measure::Measure;
use crate::model::tally::Tally;

/// The window moves on by one of this many slices at a time.
const SLICES: u64 = 10;

pub struct Recent {
    /// Seconds in a slice.
    step: f64,
    slices: BTreeMap<u64, Slice>,
    /// The times of the first sample and of the latest.
    span: Option<(f64, f64)>,
    seconds_per_weight: Option<f64>,
    is_counted: bool,
    whole: Whole,
}

/// What a track's load is a part of.
#[derive(Clone, Copy, Default)]
enum Whole {
    /// The window's length, since what does not run may have no samples.
    Time,
    /// Its own samples, since the idle ones are among them.
    Track,
    /// Those of all tracks, where they are not of time.
    #[default]
    All,
}

#[derive(Default)]
struct Slice {
    /// Of the busy samples.
    costs: Map<Function, Cost>,
    total: Tally,
    /// By a CPU's number or a thread's name, the weight in each state.
    tracks: Map<(u64, String), Map<State, f64>>,
}

/// What the window holds.
#[derive(Default)]
pub struct Window {
    pub seconds: f64,
    /// Whether weights are instructions. They are estimates all the same.
    pub is_counted: bool,
    pub loads: Vec<Load>,
    pub busy: Group,
    /// In no order.
    pub rows: Vec<Row>,
}

pub struct Load {
    pub name: String,
    /// The fraction that it spent in each state but idle.
    pub parts: Vec<(State, f64)>,
}

impl Load {
    pub fn busy(&self) -> f64 {
        self.parts.iter().map(|(_, part)| part).sum()
    }
}

impl Recent {
    pub fn new(seconds: f64) -> Self {
        let (slices, span, seconds_per_weight, is_counted, whole) = Default::default();
        Self { step: seconds / SLICES as f64, slices, span, seconds_per_weight, is_counted, whole }
    }

    /// `selection` has the new samples, with the idle ones. Those without a time count as taken `now`.
    pub fn add(&mut self, selection: &Selection<'_>, now: f64) {
        let (summary, catalog) = (&selection.profile.summary, &selection.profile.catalog);
        let has_times = !selection.profile.timeline.is_empty();
        self.seconds_per_weight = selection.seconds_per_weight();
        self.is_counted = summary.is_counted();
        self.whole = match self.seconds_per_weight {
            _ if selection.measure != Measure::Time || summary.is_counted() => Whole::All,
            Some(_) if has_times && !summary.lands_after_blocks() => Whole::Time,
            _ if summary.is_hosted() => Whole::All,
            _ => Whole::Track,
        };
        let times = selection.timed().filter_map(|(_, sample)| sample.seconds);
        let times = times.chain((!has_times).then_some(now));
        let span =
            times.map(|at| (at, at)).chain(self.span).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let Some((_, latest)) = span else { return };
        self.span = span;
        let first = ((latest / self.step) as u64).saturating_sub(SLICES);
        self.slices = self.slices.split_off(&first);

        let key = if summary.is_hosted() { Key::Thread } else { Key::Cpu };
        let grouping = Grouping { group_by: vec![key], time_step: None };
        let mut grouper = grouping.grouper(selection).expect("only groups of time can fail");
        let mut stacks: BTreeMap<u64, Map<StackId, Tally>> = BTreeMap::new();
        let mut tracks: Map<_, f64> = Map::default();
        // Among samples with times, what has none was not taken just now.
        let untimed = selection.untimed().filter(|of| !has_times || of.entry.context.is_unsampled);
        for sample in selection.timed().map(|(_, sample)| sample).chain(untimed) {
            let slice = (sample.seconds.unwrap_or(latest) / self.step) as u64;
            if slice < first {
                continue;
            }
            let state = State::of(&sample.entry.context, summary.is_hosted());
            let cpu = if key == Key::Cpu { sample.entry.context.cpu } else { 0 };
            *tracks.entry((slice, cpu, grouper.group_of(&sample), state)).or_default() +=
                sample.tally.weight;
            if state != State::Idle {
                *stacks.entry(slice).or_default().entry(sample.entry.stack).or_default() +=
                    sample.tally;
            }
        }
        for ((slice, cpu, group, state), weight) in tracks {
            let tracks = &mut self.slices.entry(slice).or_default().tracks;
            let track = tracks.entry((cpu, grouper.names(group).concat())).or_default();
            *track.entry(state).or_default() += weight;
        }
        for (slice, stacks) in stacks {
            self.slices.entry(slice).or_default().add(catalog, &stacks);
        }
    }

    pub fn window(&self) -> Window {
        let Some((first, latest)) = self.span else { return Window::default() };
        let start = ((latest / self.step).floor() - SLICES as f64) * self.step;
        let seconds = latest - start.max(first);
        let mut all = Slice::default();
        for slice in self.slices.values() {
            all.total += slice.total;
            slice.costs.iter().for_each(|(function, cost)| all.add_cost(function.clone(), cost));
            for (track, states) in &slice.tracks {
                let sums = all.tracks.entry(track.clone()).or_default();
                states
                    .iter()
                    .for_each(|(&state, weight)| *sums.entry(state).or_default() += weight);
            }
        }
        all.tracks.sort_keys();
        let load = |((cpu, name), states): ((u64, String), Map<State, f64>)| {
            let own: f64 = states.values().sum();
            let whole = match self.whole {
                Whole::Time => own.max(seconds / self.seconds_per_weight.unwrap_or(1.0)),
                Whole::Track => own,
                Whole::All => all.total.weight,
            };
            let busy =
                states.into_iter().filter(|&(state, weight)| state != State::Idle && weight > 0.0);
            let mut parts = Vec::from_iter(busy.map(|(state, weight)| (state, weight / whole)));
            parts.sort_by_key(|&(state, _)| state);
            (cpu, Load { name, parts })
        };
        let mut loads = Vec::from_iter(all.tracks.into_iter().map(load));
        loads.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.busy().total_cmp(&a.1.busy())));

        let busy = Group {
            total: all.total,
            seconds_per_weight: self.seconds_per_weight,
            ..Group::default()
        };
        let mut functions = Vec::from_iter(all.costs.keys().cloned());
        function::tell_apart(&mut functions);
        let rows =
            functions.iter().zip(all.costs.values()).map(|(of, cost)| Row::new(of, cost, &busy));
        Window {
            seconds,
            is_counted: self.is_counted,
            loads: loads.into_iter().map(|of| of.1).collect(),
            rows: rows.collect(),
            busy,
        }
    }
}

impl Slice {
    fn add(&mut self, catalog: &Catalog, stacks: &Map<StackId, Tally>) {
        let mut costs: Map<FunctionId, Cost> = Map::default();
        for (number, (&stack, &tally)) in stacks.iter().enumerate() {
            self.total += tally;
            for (depth, function) in catalog.calls(stack).enumerate() {
                costs.entry(function).or_default().add(number, depth == 0, tally);
            }
        }
        for (function, cost) in costs {
            // Its label depends on what else had samples at the time.
            let function = catalog.function(function);
            self.add_cost(Function { label: function.name.clone(), ..function.clone() }, &cost);
        }
    }

    fn add_cost(&mut self, function: Function, cost: &Cost) {
        let sum = self.costs.entry(function).or_default();
        sum.own += cost.own;
        sum.total += cost.total;
    }
}
