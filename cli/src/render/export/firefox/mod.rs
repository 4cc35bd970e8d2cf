//! The Firefox Profiler's processed format: a track for each thread, with events as markers.

mod tables;

use std::io::{self, Write};

use serde::ser::{Serialize, SerializeMap, Serializer};
use serde_json::{Value, json};
use tickprof::format::Flags;

use self::tables::{Column, Tables};
use super::root;
use crate::analysis::filter::Selection;
use crate::analysis::group::Grouper;
use crate::analysis::times::ChosenSamples;
use crate::model::catalog::{NEVER_SAMPLED, StackId};
use crate::model::function::Binary;
use crate::model::measure::Measure;
use crate::model::process::Thread;
use crate::model::profile::{Context, Mode};
use crate::model::summary::Summary;
use crate::model::timeline::make_room;
use crate::model::warning::Warning;
use crate::render::json;
use crate::render::text::escape;
use crate::{Map, Set};

/// The viewer brings older versions up to its own.
const VERSION: u32 = 55;
/// Stands in where the dump has no rate.
const DEFAULT_RATE: u32 = 1000;

/// The format's heaviest sample. A heavier one is written as several.
const HEAVIEST: f64 = i32::MAX as f64;
/// How many samples that may add: enough for 128 TiB of allocations.
const MOST_PIECES: f64 = 65_536.0;

/// A dump's thread; or its CPU, where samples name no thread; or neither, for threads never seen.
type TrackKey = (usize, Option<Thread>, Option<u64>);

#[derive(Default)]
struct Track<'a> {
    tables: Tables,
    /// The index in those of each stack, with its category and its group.
    stacks: Map<(StackId, usize, usize), u32>,
    /// Places on the profile's timeline, each with the index of its stack.
    timed: Vec<(u32, u32)>,
    /// These are laid end to end, after the others.
    untimed: Vec<(ChosenSamples<'a>, u32)>,
}

#[derive(Clone, Copy)]
struct Row {
    stack: u32,
    nanos: u64,
    weight: i32,
    cpu_micros: u64,
}

struct Builder<'a> {
    selection: &'a Selection<'a>,
    grouper: Grouper<'a>,
    tracks: Map<TrackKey, Track<'a>>,
    /// The index of each one's track, and of its category.
    contexts: Map<*const Context, (usize, usize)>,
    /// Each with its colour.
    categories: Set<(&'static str, &'static str)>,
    libraries: Set<Binary>,
    interval: f64,
    /// Weights are divided by this.
    divisor: f64,
}

#[derive(serde::Serialize)]
struct Document<T> {
    #[serde(flatten)]
    head: Value,
    threads: T,
}

/// Returns a warning if the weights had to be scaled.
pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    grouper: Grouper<'_>,
    title: &str,
) -> io::Result<Option<Warning>> {
    let interval = 1.0 / f64::from(selection.profile.summary.rate_asked.unwrap_or(DEFAULT_RATE));
    let (tracks, contexts, libraries) = Default::default();
    let (categories, divisor) = (Set::from_iter([("Other", "grey")]), 1.0);
    let mut builder =
        Builder { selection, grouper, tracks, contexts, categories, libraries, interval, divisor };
    let warning = builder.fit_weights();

    for (place, sample) in selection.timed() {
        let (track, stack) = builder.add_stack(&sample);
        make_room(&mut track.timed, 1);
        track.timed.push((place as u32, stack));
    }
    for entry in selection.untimed() {
        let (track, stack) = builder.add_stack(&entry);
        track.untimed.push((entry, stack));
    }
    let seconds = |&(place, _): &(u32, u32)| selection.profile.timeline.ticks[place as usize].time;
    for track in builder.tracks.values_mut() {
        track.timed.sort_by(|a, b| seconds(a).total_cmp(&seconds(b)));
    }
    for event in &selection.events {
        let Some(seconds) = event.seconds else { continue };
        let key = (event.dump, event.thread.clone(), event.thread.is_none().then_some(0));
        builder.tracks.entry(key).or_default().tables.add_marker(event, seconds);
    }
    builder.tracks.sort_by_cached_key(|(dump, thread, cpu), _| {
        (*dump, thread.as_ref().map(|thread| thread.id).or(*cpu).unwrap_or(u64::MAX))
    });
    let threads = builder.threads();
    json::write(out, &Document { head: builder.head(title), threads })?;
    Ok(warning)
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

impl<'a> Builder<'a> {
    /// Scales the weights down if they would take too many pieces.
    fn fit_weights(&mut self) -> Option<Warning> {
        let samples =
            self.selection.timed().map(|(_, sample)| sample).chain(self.selection.untimed());
        let pieces = samples.map(|sample| self.weight(&sample) / HEAVIEST);
        if pieces.clone().map(f64::floor).sum::<f64>() <= MOST_PIECES {
            return None;
        }
        self.divisor = pieces.fold(1.0, f64::max).ceil();
        Some(Warning::WeightsScaled { divisor: self.divisor })
    }

    fn seconds(&self, chosen: &ChosenSamples<'_>) -> f64 {
        chosen.tally.weight
            * self.selection.profile.summary.seconds_per_weight().unwrap_or(self.interval)
    }

    fn weight(&self, chosen: &ChosenSamples<'_>) -> f64 {
        let is_time = self.selection.measure == Measure::Time;
        let weight =
            if is_time { self.seconds(chosen) / self.interval } else { chosen.tally.weight };
        weight / self.divisor
    }

    /// Its index.
    fn category(&mut self, context: &Context) -> usize {
        let category = match context.mode(self.selection.profile.summary.is_hosted()) {
            _ if context.flags.contains(Flags::IDLE) => ("Idle", "transparent"),
            _ if context.flags.contains(Flags::MASKED) => ("Interrupts off", "red"),
            Mode::Kernel => ("Kernel", "orange"),
            Mode::Firmware => ("Firmware", "grey"),
            Mode::User => ("User", "yellow"),
        };
        self.categories.insert_full(category).0
    }

    /// Returns the sample's track, and the index of its stack there.
    fn add_stack(&mut self, chosen: &ChosenSamples<'_>) -> (&mut Track<'a>, u32) {
        let context = &*chosen.entry.context;
        let known = self.contexts.get(&std::ptr::from_ref(context)).copied();
        let (number, category) = known.unwrap_or_else(|| {
            let cpu = (context.thread.is_none() && !context.is_unsampled).then_some(context.cpu);
            let track = self.tracks.entry((context.dump, context.thread.clone(), cpu));
            let number = track.index();
            track.or_default();
            let found = (number, self.category(context));
            self.contexts.insert(context, found);
            found
        });
        let Self { selection, grouper, tracks, libraries, .. } = self;
        let (track, group, stack) =
            (&mut tracks[number], grouper.group_of(chosen), chosen.entry.stack);
        let index = *track.stacks.entry((stack, category, group)).or_insert_with(|| {
            let roots = grouper.names(group).iter().map(|name| root(name));
            track.tables.add_stack((&selection.profile.catalog, libraries), roots, stack, category)
        });
        (track, index)
    }

    /// Whether the weight of a sample that is not idle is time on a CPU. The viewer scales a track by that.
    fn knows_cpu_time(&self) -> bool {
        let summary: &Summary = &self.selection.profile.summary;
        let has_waits: bool = summary.is_hosted() && summary.is_wall_time();
        self.selection.measure == Measure::Time && !has_waits && !summary.is_counted()
    }

    fn rows(&self, track: &Track<'a>) -> impl Iterator<Item = Row> {
        let is_time = self.selection.measure == Measure::Time;
        let timed = track.timed.iter();
        let timed = timed.map(|&(place, stack)| (self.selection.sample_at(place as usize), stack));
        // Weights are whole numbers, so what rounding drops is carried to the next sample.
        let (mut carried, mut next_untimed) = (0.0, 0.0);
        timed.chain(track.untimed.iter().copied()).flat_map(move |(chosen, stack)| {
            carried += self.weight(&chosen);
            let weight = f64::round(carried);
            carried -= weight;
            let (start, seconds) = (chosen.seconds.unwrap_or(next_untimed), self.seconds(&chosen));
            next_untimed = start + if is_time { seconds } else { self.interval };

            let is_busy = !chosen.entry.context.flags.contains(Flags::IDLE);
            let cpu_micros = if is_busy { (seconds * 1e6).round() as u64 } else { 0 };
            let pieces = ((weight - 1.0) / HEAVIEST) as usize;
            let piece = Row { stack, nanos: nanos(start), weight: i32::MAX, cpu_micros: 0 };
            let rest =
                Row { weight: (weight - pieces as f64 * HEAVIEST) as i32, cpu_micros, ..piece };
            std::iter::repeat_n(piece, pieces).chain([rest])
        })
    }

    /// All but the threads.
    fn head(&self, title: &str) -> Value {
        let categories = self.categories.iter();
        let categories = categories.map(
            |(name, colour)| json!({ "name": name, "color": colour, "subcategories": ["Other"] }),
        );
        let libraries = self.libraries.iter().map(|of| {
            let (name, path) = (escape(&of.name), escape(&of.path));
            json!({
                "name": name, "path": path, "debugName": name, "debugPath": path,
                "breakpadId": "0".repeat(33), "codeId": null, "arch": null,
            })
        });
        let marker = json!({
            "name": "tickprof",
            "display": ["marker-chart", "marker-table", "timeline-overview"],
            "chartLabel": "{marker.data.text}",
            "tableLabel": "{marker.data.text}",
            "fields": [{ "key": "text", "label": "Text", "format": "unique-string", "searchable": true }],
        });
        let heaviest = self.tracks.values().enumerate().max_by_key(|(_, track)| track.timed.len());
        let meta = json!({
            "version": 24,
            "preprocessedProfileVersion": VERSION,
            "product": escape(title),
            "interval": self.interval * 1e3,
            "startTime": 0.0,
            "processType": 0,
            "debug": false,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
            "categories": Vec::from_iter(categories),
            "markerSchema": [marker],
            "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
            "extensions": { "length": 0, "baseURL": [], "id": [], "name": [] },
            "pausedRanges": [],
            "initialSelectedThreads": heaviest.map(|(index, _)| index).as_slice(),
        });
        let libraries = Vec::from_iter(libraries);
        json!({ "meta": meta, "libs": libraries, "pages": [], "profilerOverhead": [], "counters": [] })
    }

    fn threads(&self) -> Vec<ThreadObject<'_, 'a>> {
        // The viewer tells processes, and threads, apart by their ids alone.
        fn unique(taken: &mut Map<u64, u32>, id: u64) -> String {
            match *taken.entry(id).and_modify(|uses| *uses += 1).or_default() {
                0 => id.to_string(),
                earlier => format!("{id}.{earlier}"),
            }
        }
        let (mut process_ids, mut thread_ids) = Default::default();
        let processes =
            Vec::from_iter(self.selection.profile.summary.used().zip(1..).map(|(dump, number)| {
                let id = unique(&mut process_ids, dump.process_id.unwrap_or(number));
                (id, escape(dump.process_name.as_deref().unwrap_or(&dump.file)))
            }));
        Vec::from_iter(self.tracks.iter().map(|((dump, thread, cpu), track)| {
            let (name, id) = match (thread, cpu) {
                (Some(Thread { name: Some(name), id }), _) => (name.to_string(), *id),
                (Some(Thread { id, .. }), _) => (format!("thread {id}"), *id),
                (None, Some(cpu)) => (format!("cpu {cpu}"), *cpu),
                (None, None) => (NEVER_SAMPLED.to_owned(), 0),
            };
            let head = json!({
                "name": escape(&name),
                "tid": unique(&mut thread_ids, id),
                "pid": processes[*dump].0,
                "processName": processes[*dump].1,
                "processType": "default",
                // A main thread would be shown under its process's name instead of its own.
                "isMainThread": false,
                "showMarkersInTimeline": true,
                "processStartupTime": 0.0,
                "processShutdownTime": null,
                "registerTime": 0.0,
                "unregisterTime": null,
                "pausedRanges": [],
                "nativeSymbols": { "length": 0, "address": [], "functionSize": [], "libIndex": [], "name": [] },
            });
            ThreadObject { builder: self, track, head }
        }))
    }
}

struct ThreadObject<'b, 'a> {
    builder: &'b Builder<'a>,
    track: &'b Track<'a>,
    head: Value,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples<A, B, C, D> {
    weight_type: &'static str,
    length: usize,
    stack: A,
    time_deltas: B,
    weight: C,
    #[serde(rename = "threadCPUDelta", skip_serializing_if = "Option::is_none")]
    cpu_micros: Option<D>,
}

impl Serialize for ThreadObject<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut thread = serializer.serialize_map(None)?;
        let mut head = self.head.as_object().into_iter().flatten();
        head.try_for_each(|(name, value)| thread.serialize_entry(name, value))?;
        self.track.tables.write(&mut thread)?;
        let rows = || self.builder.rows(self.track);
        let milliseconds = |last: &mut u64, row: Row| {
            Some(row.nanos.saturating_sub(std::mem::replace(last, row.nanos)) as f64 / 1e6)
        };
        let is_bytes = self.builder.selection.measure == Measure::Bytes;
        let samples = Samples {
            weight_type: if is_bytes { "bytes" } else { "samples" },
            length: rows().count(),
            stack: Column(|| rows().map(|row| row.stack)),
            time_deltas: Column(|| rows().scan(0, milliseconds)),
            weight: Column(|| rows().map(|row| row.weight)),
            cpu_micros: self
                .builder
                .knows_cpu_time()
                .then_some(Column(|| rows().map(|row| row.cpu_micros))),
        };
        thread.serialize_entry("samples", &samples)?;
        thread.end()
    }
}
