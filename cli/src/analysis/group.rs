//! Splitting the chosen samples into groups of distinct stacks.

use anyhow::{Result, ensure};

use super::filter::Selection;
use super::times::{ChosenSamples, require_timeline};
use crate::Map;
use crate::model::catalog::StackId;
use crate::model::profile::{Context, Mode};
use crate::model::tally::{Share, Tally};

#[derive(Debug, Default)]
pub struct Grouping {
    pub group_by: Vec<Key>,
    pub time_step: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Process,
    Thread,
    Cpu,
    Mode,
    Program,
    Label,
    Phase,
    Time,
}

#[derive(Default)]
pub struct Group {
    /// One for each key, such as `cpu 0`.
    pub names: Vec<String>,
    pub stacks: Map<StackId, Tally>,
    pub total: Tally,
    /// How long a weight of 1 is, if it is a time and that is known.
    pub seconds_per_weight: Option<f64>,
    /// Whether the weight of each instruction, over all its stacks, is exact.
    pub is_exact: bool,
}

impl Group {
    /// All that was chosen, as one.
    pub fn of(selection: &Selection<'_>) -> Self {
        let mut group =
            Self { total: selection.total, is_exact: selection.is_exact, ..Self::default() };
        group.seconds_per_weight = selection.seconds_per_weight();
        selection
            .chosen
            .iter()
            .for_each(|of| *group.stacks.entry(of.entry.stack).or_default() += of.tally);
        group
    }

    /// For the `tally` of all the stacks of some instructions.
    pub fn own_share(&self, tally: Tally) -> Share {
        tally.share_of(&self.total).exact_if(self.is_exact)
    }
}

impl Grouping {
    pub fn needs_timeline(&self) -> bool {
        self.group_by.contains(&Key::Time)
    }

    /// Refuses flags that would do nothing.
    pub fn check(&self) -> Result<()> {
        ensure!(
            self.time_step.is_none() || self.group_by.contains(&Key::Time),
            "--time-step is for groups of time: add `--group-by time`, or leave it out"
        );
        Ok(())
    }

    /// For a tree or a flame graph, in which several programs get a root each unless told.
    pub fn or_by_program(self, selection: &Selection<'_>) -> Self {
        let mut programs = selection.chosen.iter().filter_map(|chosen| {
            let Context { program, process, .. } = &*chosen.entry.context;
            let name = process.as_ref().map(|process| &process.name);
            (*program != 0 || name.is_some()).then_some((program, name))
        });
        let has_several = programs.next().is_some_and(|first| programs.any(|other| other != first));
        match self.group_by.is_empty() && has_several {
            true => Self { group_by: vec![Key::Program], ..self },
            false => self,
        }
    }

    pub fn split(&self, selection: &Selection<'_>) -> Result<Vec<Group>> {
        Ok(self.grouper(selection)?.split(selection))
    }

    pub fn grouper(&self, selection: &Selection<'_>) -> Result<Grouper<'_>> {
        let mut step = None;
        if self.needs_timeline() {
            require_timeline(selection.profile)?;
            let last = selection.profile.timeline.ticks.iter().map(|tick| tick.time);
            let seconds = self.time_step.unwrap_or(round_step(last.fold(0.0, f64::max) / 10.0));
            ensure!(seconds >= 1e-6, "--time-step must be at least 1us");
            step = Some(seconds);
        }
        let (hosted, (groups, known)) = (selection.profile.summary.is_hosted(), Default::default());
        Ok(Grouper { keys: &self.group_by, step, hosted, groups, known })
    }
}

/// The next 1, 2 or 5 times a power of ten.
pub fn round_step(seconds: f64) -> f64 {
    let steps = (-6..12).flat_map(|power| [1.0, 2.0, 5.0].map(|digit| digit * 10f64.powi(power)));
    steps.into_iter().find(|&step| step >= seconds).unwrap_or(seconds)
}

/// Tells which group a sample belongs to.
pub struct Grouper<'a> {
    keys: &'a [Key],
    step: Option<f64>,
    hosted: bool,
    /// The names of each, with its CPU or its time step where it has one, for sorting.
    groups: Map<Vec<String>, Vec<u64>>,
    /// Names are made once for each context and time step, not for each sample.
    known: Map<(*const Context, Option<u64>), usize>,
}

impl Grouper<'_> {
    /// CPUs and times come in their order, other groups heaviest first.
    pub fn split(mut self, selection: &Selection<'_>) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        let room: usize = if self.keys.is_empty() { selection.chosen.len() } else { 0 };
        self.for_each(selection, |index, chosen| {
            while groups.len() <= index {
                groups.push_mut(Group::default()).stacks.reserve(room);
            }
            *groups[index].stacks.entry(chosen.entry.stack).or_default() += chosen.tally;
            groups[index].total += chosen.tally;
        });
        let seconds_per_weight = selection.seconds_per_weight();
        let is_counted = |key: &Key| match key {
            Key::Cpu | Key::Mode | Key::Label | Key::Phase => true,
            Key::Program => selection.knows_programs(),
            Key::Process | Key::Thread | Key::Time => false,
        };
        let is_exact = selection.is_exact && self.keys.iter().all(is_counted);
        let named = groups.into_iter().zip(self.groups);
        let mut groups = Vec::from_iter(named.map(|(group, (names, places))| {
            (places, Group { names, seconds_per_weight, is_exact, ..group })
        }));
        groups.sort_by(|(a_places, a), (b_places, b)| {
            let heavier = b.total.weight.total_cmp(&a.total.weight);
            a_places.cmp(b_places).then(heavier).then_with(|| a.names.cmp(&b.names))
        });
        groups.into_iter().map(|(_, group)| group).collect()
    }

    /// Visits all that was chosen with the index of its group: sample by sample if time matters.
    pub fn for_each<'s>(
        &mut self,
        selection: &Selection<'s>,
        mut visit: impl FnMut(usize, ChosenSamples<'s>),
    ) {
        let by_time = self.step.is_some();
        let visit = |chosen| visit(self.group_of(&chosen), chosen);
        if by_time {
            selection.timed().map(|(_, sample)| sample).chain(selection.untimed()).for_each(visit);
        } else {
            selection.chosen.iter().copied().for_each(visit);
        }
    }

    /// Groups are numbered as they are met.
    pub fn group_of(&mut self, chosen: &ChosenSamples<'_>) -> usize {
        let key = (std::rc::Rc::as_ptr(&chosen.entry.context), self.step_of(chosen));
        self.known.get(&key).copied().unwrap_or_else(|| {
            let names = self.keys.iter().map(|&key| self.name(key, chosen)).collect();
            let places = self.keys.iter().map(|&key| self.place(key, chosen)).collect();
            let index = self.groups.insert_full(names, places).0;
            self.known.insert(key, index);
            index
        })
    }

    /// One for each key, such as `cpu 0`.
    pub fn names(&self, group: usize) -> &[String] {
        self.groups.get_index(group).map_or(&[], |(names, _)| names)
    }

    fn step_of(&self, chosen: &ChosenSamples<'_>) -> Option<u64> {
        // The nudge keeps 0.3 / 0.1 from rounding down to 2.
        Some((chosen.seconds? / self.step? + 1e-9) as u64)
    }

    fn place(&self, key: Key, chosen: &ChosenSamples<'_>) -> u64 {
        match key {
            Key::Cpu if chosen.entry.context.is_unsampled => u64::MAX,
            Key::Cpu => chosen.entry.context.cpu,
            Key::Time => self.step_of(chosen).unwrap_or(u64::MAX),
            _ => 0,
        }
    }

    fn name(&self, key: Key, chosen: &ChosenSamples<'_>) -> String {
        fn or_none(what: &str, value: Option<impl std::fmt::Display>) -> String {
            value.map_or_else(|| format!("no {what}"), |value| format!("{what} {value}"))
        }
        let context = &chosen.entry.context;
        match key {
            Key::Cpu | Key::Label | Key::Phase | Key::Time if context.is_unsampled => {
                "never sampled".to_owned()
            }
            Key::Process => or_none("process", context.process.as_ref()),
            Key::Thread => or_none("thread", context.thread.as_ref()),
            Key::Cpu => format!("cpu {}", context.cpu),
            Key::Label => or_none("label", context.label.as_ref()),
            Key::Phase => or_none("phase", context.phase.as_ref()),
            Key::Program if context.program != 0 => or_none("program", context.shown_program()),
            Key::Program if context.process.as_ref().is_some_and(|of| !of.name.is_empty()) => {
                or_none("program", context.process.as_ref().map(|process| &process.name))
            }
            Key::Mode | Key::Program => match context.mode(self.hosted) {
                Mode::Kernel => "kernel".to_owned(),
                Mode::Firmware => "firmware".to_owned(),
                Mode::User => "user".to_owned(),
            },
            Key::Time => {
                let range = self.step_of(chosen).zip(self.step).map(|(index, step)| {
                    let edge = |index: f64| (index * step * 1e9).round() / 1e9;
                    format!("{}s to {}s", edge(index as f64), edge(index as f64 + 1.0))
                });
                or_none("time", range)
            }
        }
    }
}
