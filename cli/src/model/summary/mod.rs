//! What the dumps say about themselves, added up. This is `info --json`.

pub mod counting;
pub mod emulator;
pub mod ending;
pub mod parts;
mod timing;
pub mod weights;

use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;
use tickprof::format::{Clock, Fallback, Header, SourceKind, System, TakenBy};

use self::counting::{Counting, Window};
use self::emulator::Emulator;
use self::ending::{Ending, Stop};
use self::parts::Parts;
use self::timing::Timing;
use self::weights::{Scale, common, made_up, seconds_per_sample, time_unit};
use super::architecture;
use super::dump::Dump;
use super::dumps::{Dumps, Found, Usage};
use super::losses::{Counts, add};
use super::measure::{Measure, Unit};
use super::tokens::{self, Token, stated};
use super::warning::Warning;
use crate::Set;

#[derive(Default, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub time: Counts,
    /// Broken, missing or repeated.
    pub damaged_lines: u64,
    pub repeated_lines: u64,
    pub lines: u64,
    /// No line is missing, the last included.
    pub whole: bool,
    pub cut_short: bool,
    pub stopped: Option<Stop>,
    pub ending: Option<Ending>,

    pub architecture: Option<&'static str>,
    #[serde(with = "tokens")]
    pub system: Option<System>,
    #[serde(rename = "way_in", with = "tokens")]
    pub taken_by: Option<TakenBy>,
    #[serde(with = "tokens")]
    pub clock: Option<Clock>,
    /// None also where merged dumps differ.
    #[serde(with = "tokens")]
    pub source: Option<SourceKind>,
    #[serde(with = "tokens")]
    pub source_fallback: Option<Fallback>,
    /// Of the first dump that was recorded from outside an emulator.
    pub emulator: Option<Emulator>,
    pub counting: Option<Counting>,
    pub window: Option<Window>,
    pub build_id: Option<String>,
    /// What `record` ran.
    pub command: Option<String>,
    /// Known only once functions have names.
    #[serde(skip)]
    pub language: Option<Language>,

    /// None also where merged dumps differ.
    pub rate_asked: Option<u32>,
    pub rate_achieved: Option<f64>,
    pub duration_seconds: Option<f64>,
    /// Of each dump that is used. Of those of one run, the first has the whole run's.
    #[serde(skip)]
    pub durations: Vec<Option<f64>>,
    pub duration_is_estimate: bool,
    /// Which runs of a repeated command it has.
    pub repetitions: Vec<u64>,
    pub interruptions: u64,
    pub ticks_due: Option<u64>,
    pub ticks_missed: Option<u64>,

    #[serde(flatten)]
    pub parts: Parts,
    pub weight_unit: Unit,
    #[serde(skip)]
    seconds_per_sample: Option<f64>,
    pub allocations: Allocations,
    pub events: u64,
    pub marks: u64,
    pub frames: u64,
    pub snapshots: u64,
    pub events_refused: u64,
    pub names_refused: u64,

    /// How many a kernel shared its memory between.
    pub cpus_configured: Option<u64>,
    pub modules: Vec<ModuleSummary>,
    pub dumps: Vec<DumpSummary>,
    #[serde(skip)]
    pub empty_files: Vec<String>,
    /// What `record` had to say of the runs.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
}

#[derive(Default, Serialize)]
pub struct Allocations {
    #[serde(flatten)]
    pub counts: Counts,
    pub bytes: u64,
    pub count: u64,
}

/// What a kernel or a main program is written in, which says how it spells the profiler's settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    /// Or any other that uses the C library.
    C,
}

#[derive(Serialize)]
pub struct ModuleSummary {
    pub path: String,
    pub build_id: Option<String>,
    /// In hex, since JSON's numbers are too short.
    pub start: String,
    pub end: String,
    pub program: u64,
}

#[derive(Serialize)]
pub struct DumpSummary {
    pub file: String,
    pub number: usize,
    pub kind: &'static str,
    pub samples: u64,
    pub whole: bool,
    /// Taken by `drain`, so that no later dump has the same samples.
    pub drained: bool,
    /// Of the same process as the dump before, after an `exec`.
    pub continues: bool,
    /// It is part of a recording, and has its names.
    pub recorded: bool,
    pub process_id: Option<u64>,
    pub process_name: Option<Rc<str>>,
    /// The path of the first module of its kernel or process, which tells machines apart.
    pub binary: Option<String>,
    #[serde(with = "tokens")]
    pub source: Option<SourceKind>,
    pub used: bool,
    #[serde(skip)]
    pub usage: Usage,
    #[serde(skip)]
    pub is_empty: bool,
    /// Empty for a kernel.
    #[serde(skip)]
    pub executable: Rc<str>,
    /// The id of its process's parent, and the time at which it began. Each is 0 if unknown.
    #[serde(skip)]
    pub parent: u64,
    #[serde(skip)]
    pub began: u64,
}

impl Summary {
    pub fn new(dumps: &Dumps) -> Result<Self> {
        let mut summary = Self {
            whole: true,
            ending: Ending::of(dumps.used()),
            rate_asked: common(dumps.used().map(Dump::rate)).flatten(),
            source: common(dumps.used().filter_map(|dump| stated(dump.source.source))),
            source_fallback: dumps.used().find_map(|dump| stated(dump.source.fallback)),
            emulator: dumps
                .used()
                .find_map(|dump| Some(Emulator::of(dump.emulator.as_ref()?, dump.has_weights()))),
            counting: Counting::of(dumps),
            window: dumps.used().find_map(|dump| dump.window.as_ref().map(Window::of)),
            weight_unit: time_unit(dumps)?,
            repetitions: Vec::from_iter(Set::from_iter(
                dumps.used().map(|dump| dump.repetition).filter(|&run| run > 0),
            )),
            dumps: dumps.found.iter().map(DumpSummary::new).collect(),
            command: dumps.command.clone(),
            empty_files: dumps.empty_files.clone(),
            warnings: dumps.warnings.clone(),
            ..Self::default()
        };
        summary.seconds_per_sample = summary.rate_asked.map(|rate| seconds_per_sample(dumps, rate));
        if let Some(header) = dumps.used().find_map(|dump| dump.header.as_ref()) {
            summary.describe(header);
        }
        let timings: Vec<Timing> = dumps.used().map(|dump| summary.add_dump(dump)).collect();
        summary.durations = timing::lengths(dumps, &timings);
        summary.add_timings(&timings);
        summary.parts = Parts::new(dumps, summary.weight_unit);
        Ok(summary)
    }

    pub fn is_hosted(&self) -> bool {
        self.system.is_some()
    }

    /// Whether samples were taken only between the blocks that an emulator runs as one.
    pub fn lands_after_blocks(&self) -> bool {
        self.source == Some(SourceKind::Emulator) && !self.is_counted()
    }

    pub fn is_counted(&self) -> bool {
        self.counting.is_some()
    }

    pub fn is_wall_time(&self) -> bool {
        self.clock == Some(Clock::Wall)
    }

    /// The dumps that make up the profile.
    pub fn used(&self) -> impl Iterator<Item = &DumpSummary> {
        self.dumps.iter().filter(|dump| dump.used)
    }

    /// Those of the dumps that are used.
    pub fn sources(&self) -> Set<SourceKind> {
        self.used().filter_map(|dump| dump.source).collect()
    }

    pub fn counts(&self, measure: Measure) -> &Counts {
        if measure == Measure::Time { &self.time } else { &self.allocations.counts }
    }

    /// How long a weight of 1 in a time profile is.
    pub fn seconds_per_weight(&self) -> Option<f64> {
        match self.weight_unit {
            Unit::Microseconds => Some(1e-6),
            _ => self.seconds_per_sample,
        }
    }

    pub fn sampled_seconds(&self) -> Option<f64> {
        Some(self.parts.weight as f64 * self.seconds_per_weight()?)
    }

    pub fn unsampled_seconds(&self) -> f64 {
        self.parts.unsampled_microseconds as f64 / 1e6
    }

    /// The name of the file, and how many more dumps there are.
    pub fn title(&self) -> String {
        let mut used = self.used();
        let first = used.next().expect("reading gives a dump or fails");
        let name = Path::new(&first.file).file_name().unwrap_or_default().to_string_lossy();
        let more = used.filter(|dump| !dump.continues && (!dump.recorded || dump.number == 1));
        match (more.count(), &self.repetitions[..]) {
            (0, []) => name.into_owned(),
            (0, [run]) => format!("{name}, run {run}"),
            (0, runs) => format!("{name}, {} runs", runs.len()),
            (more, _) => format!("{name} and {more} more"),
        }
    }

    fn describe(&mut self, header: &Header<'_>) {
        self.architecture =
            Some(architecture::of_dump(header.architecture).map_or("other", |of| of.name));
        self.system = stated(header.system);
        self.cpus_configured = Some(header.cpus).filter(|&cpus| cpus > 0 && self.system.is_none());
        self.taken_by = Some(header.taken_by);
        self.clock = Some(header.clock);
        self.build_id = build_id(&header.build_id);
    }

    fn add_dump(&mut self, dump: &Dump) -> Timing {
        add(&mut self.lines, dump.lines.read);
        add(&mut self.repeated_lines, dump.lines.repeated);
        add(&mut self.damaged_lines, dump.lines.damaged.saturating_add(dump.lines.repeated));
        self.whole &= is_whole(dump);
        self.cut_short |= !dump.has_ended;
        self.stopped = self.stopped.or(Stop::of(dump.status.state));
        add(&mut self.interruptions, dump.status.interruptions);
        add(&mut self.events_refused, dump.status.events_refused);
        add(&mut self.names_refused, dump.status.names_refused);
        let [events, marks, frames] = dump.event_counts;
        add(&mut self.events, events);
        add(&mut self.marks, marks);
        add(&mut self.frames, frames);
        add(&mut self.snapshots, dump.snapshots.len() as u64);
        self.modules.extend(dump.modules.iter().map(|module| ModuleSummary {
            path: module.path.to_string(),
            build_id: build_id(&module.build_id),
            start: format!("{:#x}", module.start),
            end: format!("{:#x}", module.end),
            program: module.program,
        }));

        let allocated = dump.tallies_by_context().filter(|(context, _)| context.is_allocation());
        let allocated = allocated.map(|(_, tally)| tally).sum();
        let allocated = Scale::new(dump, self.weight_unit).apply(allocated, false);
        add(&mut self.allocations.bytes, allocated.bytes.round() as u64);
        add(&mut self.allocations.count, allocated.allocations.round() as u64);
        let [counts, of_allocations] = [0, 1].map(|stream| Counts {
            made_up: made_up(dump, stream),
            ..Counts::new(dump.samples[stream], &dump.counts[stream])
        });
        self.allocations.counts.add(&of_allocations);
        self.time.add(&counts);
        Timing::new(dump, &counts)
    }

    fn add_timings(&mut self, timings: &[Timing]) {
        self.duration_seconds = self.durations.iter().copied().sum();
        self.duration_is_estimate = timings.iter().any(|timing| timing.is_estimate);
        // A process that ended before its first sample has no rate, and takes none from the others.
        let rates =
            timings.iter().filter_map(|of| of.rate_achieved.zip(of.sampled_seconds.or(of.seconds)));
        let (ticks, seconds) = rates
            .fold((0.0, 0.0), |sum, (rate, seconds)| (sum.0 + rate * seconds, sum.1 + seconds));
        self.rate_achieved = (seconds > 0.0).then(|| ticks / seconds);
        for (due, missed) in timings.iter().filter_map(|timing| timing.ticks) {
            add(self.ticks_due.get_or_insert(0), due);
            add(self.ticks_missed.get_or_insert(0), missed);
        }
    }
}

impl DumpSummary {
    fn new(Found { file, number, usage, is_empty, dump }: &Found) -> Self {
        Self {
            file: file.clone(),
            number: *number,
            kind: dump.kind.token(),
            samples: dump.samples[0],
            whole: is_whole(dump),
            drained: dump.is_drained(),
            continues: dump.continues(),
            process_id: dump.header.as_ref().map(|header| header.process).filter(|&id| id != 0),
            process_name: dump.process().map(|process| process.name).filter(|of| !of.is_empty()),
            binary: dump.layout.first_module.as_ref().map(|module| module.path.clone()),
            recorded: dump.recorded.is_some(),
            source: stated(dump.source.source),
            used: usage.is_used(),
            usage: *usage,
            is_empty: *is_empty,
            executable: dump.process().map(|process| process.executable).unwrap_or_default(),
            parent: dump.source.parent,
            began: dump.began().unwrap_or(0),
        }
    }
}

fn is_whole(dump: &Dump) -> bool {
    dump.has_ended && dump.lines.damaged == 0
}

fn build_id(bytes: &[u8]) -> Option<String> {
    (!bytes.is_empty()).then(|| hex::encode(bytes))
}
