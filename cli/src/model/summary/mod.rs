//! What the dumps say about themselves, added up. This is `info --json`.

pub mod counts;
pub mod emulator;
pub mod ending;
pub mod setting;
mod timing;
pub mod weights;

use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use anyhow::Result;
use serde::Serialize;
use tickprof::format::{Architecture, Flags, Header};

use self::counts::{Counts, add};
use self::emulator::Emulator;
use self::ending::Ending;
use self::setting::{Clock, Fallback, Language, Source, Stop, System, TakenBy};
use self::timing::Timing;
use self::weights::{Scale, common, made_up, seconds_per_sample, time_unit};
use super::dump::{Dump, Kind};
use super::dumps::{Dumps, Found, Usage};
use super::process::Process;
use super::profile::{Measure, Unit};
use super::tally::Tally;
use super::units::hex;
use super::warning::Warning;
use crate::{Map, Set};

const FLAGS: [(&str, Flags); 8] = [
    ("user", Flags::USER),
    ("firmware", Flags::FIRMWARE),
    ("idle", Flags::IDLE),
    ("masked", Flags::MASKED),
    ("truncated", Flags::TRUNCATED),
    ("out_of_bounds", Flags::OUT_OF_BOUNDS),
    ("broken", Flags::BROKEN),
    ("guessed", Flags::GUESSED),
];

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
    pub system: Option<System>,
    #[serde(rename = "way_in")]
    pub taken_by: Option<TakenBy>,
    pub clock: Option<Clock>,
    /// None also where merged dumps differ.
    pub source: Option<Source>,
    pub source_fallback: Option<Fallback>,
    /// Of the first dump that was recorded from outside an emulator.
    pub emulator: Option<Emulator>,
    pub build_id: Option<String>,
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
    pub interruptions: u64,
    pub ticks_due: Option<u64>,
    pub ticks_missed: Option<u64>,

    pub weight: u64,
    pub weight_unit: Unit,
    #[serde(skip)]
    seconds_per_sample: Option<f64>,
    pub unsampled_microseconds: u64,
    pub flags: BTreeMap<&'static str, u64>,
    pub allocations: Allocations,
    pub events: u64,
    pub marks: u64,
    pub frames: u64,
    pub snapshots: u64,
    pub events_refused: u64,
    pub names_refused: u64,

    /// One for each program that a process ran, heaviest first.
    pub processes: Vec<ProcessSummary>,
    pub threads: Vec<ThreadSummary>,
    pub cpus: Vec<CpuSummary>,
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

#[derive(Serialize)]
pub struct ProcessSummary {
    pub id: u64,
    pub name: Rc<str>,
    pub executable: Rc<str>,
    pub samples: u64,
    pub weight: u64,
    pub unsampled_microseconds: u64,
}

#[derive(Serialize)]
pub struct ThreadSummary {
    pub id: u64,
    pub name: Option<Rc<str>>,
    pub samples: u64,
    pub weight: u64,
    pub unsampled_microseconds: u64,
}

#[derive(Serialize)]
pub struct CpuSummary {
    pub id: u64,
    pub samples: u64,
    pub weight: u64,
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
    pub kind: Kind,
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
    pub source: Option<Source>,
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
            source: common(dumps.used().filter_map(|dump| Source::of(dump.source.source))),
            source_fallback: dumps.used().find_map(|dump| Fallback::of(dump.source.fallback)),
            emulator: dumps
                .used()
                .find_map(|dump| Some(Emulator::of(dump.emulator.as_ref()?, dump.has_weights()))),
            weight_unit: time_unit(dumps)?,
            flags: FLAGS.map(|(name, _)| (name, 0)).into(),
            dumps: dumps.found.iter().map(DumpSummary::new).collect(),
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
        summary.add_processes(dumps);
        summary.add_shares(dumps);
        Ok(summary)
    }

    pub fn is_hosted(&self) -> bool {
        self.system.is_some()
    }

    pub fn is_wall_time(&self) -> bool {
        self.clock == Some(Clock::Wall)
    }

    /// The dumps that make up the profile.
    pub fn used(&self) -> impl Iterator<Item = &DumpSummary> {
        self.dumps.iter().filter(|dump| dump.used)
    }

    /// Those of the dumps that are used.
    pub fn sources(&self) -> Set<Source> {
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

    /// The name of the file, and how many more dumps there are.
    pub fn title(&self) -> String {
        let mut used = self.used();
        let first = used.next().expect("reading gives a dump or fails");
        let name = Path::new(&first.file).file_name().unwrap_or_default().to_string_lossy();
        let more = used.filter(|dump| !dump.continues && (!dump.recorded || dump.number == 1));
        match more.count() {
            0 => name.into_owned(),
            more => format!("{name} and {more} more"),
        }
    }

    fn describe(&mut self, header: &Header<'_>) {
        self.architecture = Some(match header.architecture {
            Architecture::X86_64 => "x86_64",
            Architecture::Aarch64 => "aarch64",
            Architecture::Riscv64 => "riscv64",
            Architecture::I386 => "i386",
            Architecture::Riscv32 => "riscv32",
            Architecture::Other => "other",
        });
        self.system = System::of(header.system);
        self.cpus_configured = Some(header.cpus).filter(|&cpus| cpus > 0 && self.system.is_none());
        self.taken_by = Some(TakenBy::of(header.taken_by));
        self.clock = Some(Clock::of(header.clock));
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

        let allocated = dump.tallies().filter(|(context, _)| context.is_allocation());
        let allocated = allocated.map(|(_, &tally)| tally).sum();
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

    fn add_processes(&mut self, dumps: &Dumps) {
        let mut processes: Map<Process, (Tally, u64)> = Map::default();
        for (process, dump) in dumps.used().filter_map(|dump| Some((dump.process()?, dump))) {
            let (sum, unsampled) = processes.entry(process).or_default();
            let scale = Scale::new(dump, self.weight_unit);
            for (context, tally) in dump.tallies().filter(|(context, _)| !context.is_allocation()) {
                *sum += scale.apply(*tally, context.is_in_intervals());
            }
            dump.unsampled_micros.values().for_each(|&micros| add(unsampled, micros));
        }
        for (Process { id, name, executable }, (tally, unsampled_microseconds)) in processes {
            let (samples, weight) = (tally.samples, tally.weight.round() as u64);
            let process =
                ProcessSummary { id, name, executable, samples, weight, unsampled_microseconds };
            self.processes.push(process);
        }
        self.processes.sort_by_key(|process| (std::cmp::Reverse(process.weight), process.id));
    }

    fn add_shares(&mut self, dumps: &Dumps) {
        // By id and name, with their unsampled time.
        let mut threads: Map<_, (Tally, u64)> = Map::default();
        let mut cpus: BTreeMap<u64, Tally> = BTreeMap::new();
        for dump in dumps.used() {
            let scale = Scale::new(dump, self.weight_unit);
            let thread = |id: u64| (id, dump.thread_names.get(&id));
            for &id in dump.thread_names.keys() {
                threads.entry(thread(id)).or_default();
            }
            for (id, &micros) in &dump.unsampled_micros {
                add(&mut self.unsampled_microseconds, micros);
                if let Some(id) = *id {
                    add(&mut threads.entry(thread(id)).or_default().1, micros);
                }
            }
            for (context, tally) in dump.tallies().filter(|(context, _)| !context.is_allocation()) {
                let tally = scale.apply(*tally, context.is_in_intervals());
                *cpus.entry(context.cpu).or_default() += tally;
                if let Some(id) = context.thread {
                    threads.entry(thread(id)).or_default().0 += tally;
                }
                for (name, _) in FLAGS.iter().filter(|(_, flag)| context.flags.contains(*flag)) {
                    add(self.flags.entry(name).or_default(), tally.samples);
                }
            }
        }
        let weight = |tally: Tally| tally.weight.round() as u64;
        self.weight = weight(cpus.values().copied().sum());
        for ((id, name), (tally, unsampled_microseconds)) in threads {
            let (name, samples, weight) = (name.cloned(), tally.samples, weight(tally));
            self.threads.push(ThreadSummary { id, name, samples, weight, unsampled_microseconds });
        }
        self.threads.sort_by_key(|thread| (std::cmp::Reverse(thread.weight), thread.id));
        let cpu = |(id, tally): (u64, Tally)| CpuSummary {
            id,
            samples: tally.samples,
            weight: weight(tally),
        };
        self.cpus = cpus.into_iter().map(cpu).collect();
    }
}

impl DumpSummary {
    fn new(Found { file, number, usage, is_empty, dump }: &Found) -> Self {
        Self {
            file: file.clone(),
            number: *number,
            kind: dump.kind,
            samples: dump.samples[0],
            whole: is_whole(dump),
            drained: dump.is_drained(),
            continues: dump.continues(),
            process_id: dump.header.as_ref().map(|header| header.process).filter(|&id| id != 0),
            process_name: dump.process().map(|process| process.name).filter(|of| !of.is_empty()),
            recorded: dump.recorded.is_some(),
            source: Source::of(dump.source.source),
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
    (!bytes.is_empty()).then(|| hex(bytes))
}
