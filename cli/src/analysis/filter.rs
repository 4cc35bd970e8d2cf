//! Which samples a view is about.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use tickprof::format::Flags;

use super::advice::Advice;
use super::pattern::Matches;
use super::times::{ChosenSamples, Times, is_within};
use crate::model::event::Event;
use crate::model::measure::Measure;
use crate::model::process::{Process, Thread};
use crate::model::profile::{CUT, Context, Entry, Mode, Profile};
use crate::model::tally::Tally;
use crate::model::units::duration;

/// What is not given keeps everything. Times are in seconds.
#[derive(Debug, Default, PartialEq)]
pub struct Filter {
    pub measure: Option<Measure>,
    pub focus: Vec<String>,
    pub ignore: Vec<String>,
    pub process: Vec<String>,
    pub thread: Vec<String>,
    pub cpu: Vec<u64>,
    pub mode: Option<Mode>,
    pub program: Vec<String>,
    pub label: Vec<String>,
    pub phase: Vec<String>,
    pub flag: Option<Flag>,
    pub idle: Option<Idle>,
    pub from: Option<f64>,
    pub to: Option<f64>,
    pub slower_than: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Idle {
    Include,
    Exclude,
    Only,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    Masked,
    Guessed,
    Truncated,
    OutOfBounds,
    Broken,
    Cut,
}

pub struct Selection<'a> {
    pub profile: &'a Profile,
    pub measure: Measure,
    /// One for each entry, however many samples it has.
    pub chosen: Vec<ChosenSamples<'a>>,
    /// For each of the profile's entries, whether it is among those.
    is_chosen: Vec<bool>,
    times: Times,
    pub total: Tally,
    /// Whether instructions were counted, and chosen by nothing that only samples know.
    pub is_exact: bool,
    /// Everything of this measure, chosen or not.
    pub unfiltered: Tally,
    /// What the filter would have kept had it not been idle.
    pub idle_left_out: Tally,
    /// Time that no sample stands for, of which it cannot be told whether it passes the filter.
    pub unsampled_left_out: Tally,
    /// Those of the chosen threads and times.
    pub events: Vec<&'a Event>,
    /// How long the chosen times last together.
    pub seconds: Option<f64>,
}

impl<'a> Selection<'a> {
    /// Each chosen sample that has a time, with its place on the profile's timeline.
    pub fn timed(&self) -> impl Iterator<Item = (usize, ChosenSamples<'a>)> + Clone {
        let ticks = self.profile.timeline.ticks.iter().enumerate();
        let places = ticks.filter(|(_, tick)| self.is_chosen[tick.entry as usize]);
        let samples = places.map(|(place, _)| (place, self.sample_at(place)));
        samples.filter(|(_, sample)| self.times.keeps(sample.entry.context.dump, sample.seconds))
    }

    pub fn sample_at(&self, place: usize) -> ChosenSamples<'a> {
        let Profile { timeline, entries, .. } = self.profile;
        let tick = &timeline.ticks[place];
        let entry = &entries[tick.entry as usize];
        ChosenSamples { entry, seconds: Some(tick.time), tally: timeline.tally(tick) }
    }

    /// False if the kernel's work was given to programs, which only samples can do.
    pub fn knows_programs(&self) -> bool {
        let mut contexts = self.chosen.iter().map(|chosen| &chosen.entry.context);
        contexts.all(|of| of.program == 0 || of.flags.contains(Flags::USER))
    }

    /// Leaves out the samples whose contexts `keep` refuses.
    pub fn keep(&mut self, keep: impl Fn(&Context) -> bool) {
        let entries = self.is_chosen.iter_mut().zip(&self.profile.entries);
        entries.for_each(|(is_chosen, entry)| *is_chosen &= keep(&entry.context));
        self.chosen.retain(|chosen| keep(&chosen.entry.context));
        self.total = self.chosen.iter().map(|chosen| chosen.tally).sum();
    }

    /// The chosen entries that are not on the timeline.
    pub fn untimed(&self) -> impl Iterator<Item = ChosenSamples<'a>> + Clone {
        // The samples on it stand for the counts.
        let is_covered = self.profile.summary.is_counted() && !self.profile.timeline.is_empty();
        self.chosen.iter().copied().filter(move |chosen| chosen.seconds.is_none() && !is_covered)
    }

    /// What was chosen, without the time that no sample stands for.
    pub fn sampled(&self) -> Tally {
        let sampled = self.chosen.iter().filter(|chosen| !chosen.entry.context.is_unsampled);
        sampled.map(|chosen| chosen.tally).sum()
    }

    /// The part of what was chosen that has any of `flags`.
    pub fn flagged(&self, flags: Flags) -> Tally {
        let flagged = self.chosen.iter().filter(|of| of.entry.context.flags.intersects(flags));
        flagged.map(|chosen| chosen.tally).sum()
    }

    /// How long a weight of 1 is, if it is a time and that is known.
    pub fn seconds_per_weight(&self) -> Option<f64> {
        self.profile.summary.seconds_per_weight().filter(|_| self.measure == Measure::Time)
    }

    /// For output that would be empty or meaningless without samples.
    pub fn require_samples(&self) -> Result<()> {
        if self.total.weight >= 0.5 {
            Ok(())
        } else if !self.idle_left_out.is_empty() {
            bail!("every sample is idle: add --idle include, or profile under load")
        } else {
            bail!("the dump has no samples: {}", Advice::new(&self.profile.summary).why_empty())
        }
    }
}

impl Filter {
    pub fn needs_timeline(&self) -> bool {
        self.from.is_some() || self.to.is_some() || self.slower_than.is_some()
    }

    /// Fails if the filter asks for what the profile cannot tell, or keeps nothing of it.
    pub fn select<'a>(&self, profile: &'a Profile, default_idle: Idle) -> Result<Selection<'a>> {
        let measure = self.measure(profile)?;
        let idle = self.idle.unwrap_or(default_idle);
        let of_measure = |entry: &&Entry| entry.context.measure == measure;
        let kept = self.kept_entries(profile, measure)?;
        let times = Times::new(self.range(), self.slower_than, profile)?;
        let events = profile.events.iter().filter(|event| {
            self.keeps_event(event) && times.in_slow_frame(event.dump, event.seconds)
        });
        let mut selection = Selection {
            profile,
            measure,
            chosen: Vec::new(),
            is_chosen: vec![false; profile.entries.len()],
            total: Tally::default(),
            is_exact: false,
            unfiltered: profile.entries.iter().filter(of_measure).map(|entry| entry.tally).sum(),
            idle_left_out: Tally::default(),
            unsampled_left_out: Tally::default(),
            events: events.collect(),
            seconds: times.length(profile),
            times,
        };

        for (index, within) in selection.times.of_entries(profile).enumerate() {
            let context = &profile.entries[index].context;
            let Some(chosen) = within.filter(|_| kept[index]) else {
                if context.is_unsampled
                    && measure == Measure::Time
                    && self.keeps_process(context.process.as_ref())
                    && keeps_thread(&self.thread, context.thread.as_ref())
                {
                    selection.unsampled_left_out += profile.entries[index].tally;
                }
                continue;
            };
            match (idle, context.flags.contains(Flags::IDLE)) {
                (Idle::Exclude, true) => selection.idle_left_out += chosen.tally,
                (Idle::Only, false) => {}
                _ => {
                    selection.total += chosen.tally;
                    selection.chosen.push(chosen);
                    selection.is_chosen[index] = true;
                }
            }
        }
        selection.is_exact = self.keeps_counts(&selection, idle);
        let found = !selection.total.is_empty() || !selection.idle_left_out.is_empty();
        if !found && !selection.unfiltered.is_empty() {
            bail!("no sample passes the filters: {}", self.advice(profile));
        }
        Ok(selection)
    }

    fn keeps_counts(&self, selection: &Selection<'_>, idle: Idle) -> bool {
        let Profile { summary, catalog, entries, .. } = selection.profile;
        let is_by_samples = [&self.focus, &self.ignore, &self.thread, &self.process]
            .iter()
            .any(|of| !of.is_empty());
        let has_own_leaf = |of: &ChosenSamples<'_>| {
            catalog.calls(of.entry.stack).next() == catalog.all_calls(of.entry.stack).next()
        };
        summary.counting.as_ref().is_some_and(|counting| counting.exact)
            && !(is_by_samples || self.flag.is_some() || self.needs_timeline())
            && (self.program.is_empty() || selection.knows_programs())
            && (idle == Idle::Include || !entries.iter().any(|of| of.context.is_idle_by_callers))
            && selection.chosen.iter().all(has_own_leaf)
    }

    /// Whether `event` is of the threads, and begins in the range, that were asked for.
    pub fn keeps_event(&self, event: &Event) -> bool {
        self.keeps_process(event.process.as_ref())
            && keeps_thread(&self.thread, event.thread.as_ref())
            && self.range().is_none_or(|range| is_within(range, event.seconds))
    }

    /// A process is its own program, so `program` chooses among processes too.
    pub fn keeps_process(&self, process: Option<&Process>) -> bool {
        let is_among = |wanted: &[String]| {
            wanted.is_empty() || process.is_some_and(|it| wanted.iter().any(|name| it.is(name)))
        };
        // 0 is the number of the process itself.
        let is_any = process.is_none() || self.program.iter().any(|wanted| wanted == "0");
        is_among(&self.process) && (is_any || is_among(&self.program))
    }

    fn range(&self) -> Option<(f64, f64)> {
        self.from.or(self.to).map(|_| (self.from.unwrap_or(0.0), self.to.unwrap_or(f64::INFINITY)))
    }

    fn measure(&self, profile: &Profile) -> Result<Measure> {
        let (time, allocations) =
            (profile.summary.time.samples, profile.summary.allocations.counts.samples);
        match self.measure {
            None if time == 0 && allocations > 0 => Ok(Measure::Bytes),
            None | Some(Measure::Time) => Ok(Measure::Time),
            Some(_) if allocations == 0 => bail!(
                "the dump has no allocation samples: {}",
                Advice::new(&profile.summary).allocation_samples()
            ),
            Some(measure) => Ok(measure),
        }
    }

    fn kept_entries(&self, profile: &Profile, measure: Measure) -> Result<Vec<bool>> {
        let focus = Matches::of(&profile.catalog, &self.focus)?;
        let ignore = Matches::of(&profile.catalog, &self.ignore)?;
        let keeps = |entry: &Entry| {
            let has = |matches: &Matches| {
                profile.catalog.all_calls(entry.stack).any(|function| matches.contains(function))
            };
            entry.context.measure == measure
                && self.keeps_context(&entry.context, profile.summary.is_hosted())
                && (self.focus.is_empty() || has(&focus))
                && (self.ignore.is_empty() || !has(&ignore))
        };
        Ok(profile.entries.iter().map(keeps).collect())
    }

    fn keeps_context(&self, context: &Context, hosted: bool) -> bool {
        let named = |wanted: &[String], name: Option<&str>| {
            wanted.is_empty() || wanted.iter().any(|wanted| Some(wanted.as_str()) == name)
        };
        let is_program = |wanted: &String| {
            wanted.parse() == Ok(context.program) || context.program_name.as_deref() == Some(wanted)
        };
        self.keeps_process(context.process.as_ref())
            && keeps_thread(&self.thread, context.thread.as_ref())
            && (self.cpu.is_empty() || (self.cpu.contains(&context.cpu) && !context.is_unsampled))
            && (self.program.is_empty()
                || context.process.is_some()
                || self.program.iter().any(is_program))
            && self.mode.is_none_or(|mode| mode == context.mode(hosted))
            && named(&self.label, context.label.as_deref())
            && named(&self.phase, context.phase.as_deref())
            && self.flag.is_none_or(|flag| context.flags.intersects(flag.bits()))
    }

    /// What the profile does have of the first thing that was asked for.
    fn advice(&self, profile: &Profile) -> String {
        let values = |what: &str, of: fn(&Context) -> Option<String>| {
            let all: BTreeSet<_> = profile.entries.iter().filter_map(|e| of(&e.context)).collect();
            let more = if all.len() > 12 { ", …" } else { "" };
            match Vec::from_iter(all.into_iter().take(12)).join(", ") {
                none if none.is_empty() => format!("its samples carry no {what}"),
                some => format!("the {what} with samples are {some}{more}"),
            }
        };
        if !self.process.is_empty() || (!self.program.is_empty() && profile.summary.is_hosted()) {
            values("processes", |context| context.process.as_ref().map(Process::to_string))
        } else if !self.thread.is_empty() {
            values("threads", |context| context.thread.as_ref().map(Thread::to_string))
        } else if !self.cpu.is_empty() {
            values("CPUs", |context| Some(context.cpu.to_string()))
        } else if !self.program.is_empty() {
            values("programs", Context::shown_program)
        } else if !self.label.is_empty() {
            values("labels", |context| context.label.as_deref().map(String::from))
        } else if !self.phase.is_empty() {
            values("phases", |context| context.phase.as_deref().map(String::from))
        } else if let (Some(_), Some(seconds)) =
            (self.from.or(self.to), profile.summary.duration_seconds)
        {
            format!("the profile lasts {}", duration(seconds))
        } else {
            "loosen them; `tickprof report` without any shows what there is".to_owned()
        }
    }
}

/// Whether `thread` is among those `wanted` by name or id. None wanted keeps all.
pub fn keeps_thread(wanted: &[String], thread: Option<&Thread>) -> bool {
    let is = |thread: &Thread, wanted: &String| {
        thread.name.as_deref() == Some(wanted) || wanted.parse() == Ok(thread.id)
    };
    wanted.is_empty() || thread.is_some_and(|thread| wanted.iter().any(|name| is(thread, name)))
}

impl Flag {
    fn bits(self) -> Flags {
        match self {
            Self::Masked => Flags::MASKED,
            Self::Guessed => Flags::GUESSED,
            Self::Truncated => Flags::TRUNCATED,
            Self::OutOfBounds => Flags::OUT_OF_BOUNDS,
            Self::Broken => Flags::BROKEN,
            Self::Cut => CUT,
        }
    }
}
