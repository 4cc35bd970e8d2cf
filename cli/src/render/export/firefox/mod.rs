//! The Firefox Profiler's format: a track for each thread, with events as markers.

mod samples;

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, MarkerFieldFlags,
    MarkerFieldFormat, MarkerLocations, MarkerTiming, ProcessHandle, ReferenceTimestamp,
    SamplingInterval, StaticSchemaMarker, StaticSchemaMarkerField, StringHandle, ThreadHandle,
    Timestamp, WeightType,
};
use tickprof::format::Flags;

use self::samples::Row;
use super::root;
use crate::analysis::events::payload;
use crate::analysis::filter::Selection;
use crate::analysis::group::Grouper;
use crate::analysis::times::ChosenSamples;
use crate::model::catalog::{FunctionId, NEVER_SAMPLED, StackId};
use crate::model::event::{Event, EventKind};
use crate::model::measure::Measure;
use crate::model::process::Thread;
use crate::model::profile::{Context, Mode};
use crate::model::timeline::make_room;
use crate::model::warning::Warning;
use crate::render::json;
use crate::render::text::escape;
use crate::{Map, Set};

/// Stands in where the dump has no rate.
const DEFAULT_RATE: u32 = 1000;

/// The format's heaviest sample. A heavier one is written as several.
const HEAVIEST: f64 = i32::MAX as f64;
/// How many samples that may add: enough for 128 TiB of allocations.
const MOST_PIECES: f64 = 65_536.0;

/// A dump's thread; or its CPU, where samples name no thread; or neither, for threads never seen.
type TrackKey = (usize, Option<Thread>, Option<u64>);

struct Track<'a> {
    handle: ThreadHandle,
    /// Each with its category and its group.
    stacks: Set<(StackId, CategoryHandle, usize)>,
    /// Places on the profile's timeline, each with the index of its stack.
    timed: Vec<(u32, u32)>,
    /// These are laid end to end, after the others.
    untimed: Vec<(ChosenSamples<'a>, u32)>,
}

struct Builder<'a> {
    profile: fx::Profile,
    selection: &'a Selection<'a>,
    grouper: Grouper<'a>,
    processes: Map<usize, ProcessHandle>,
    tracks: Map<TrackKey, Track<'a>>,
    /// The index of each one's track, and its category.
    contexts: Map<*const Context, (usize, CategoryHandle)>,
    categories: Map<&'static str, CategoryHandle>,
    /// By function.
    labels: Map<FunctionId, StringHandle>,
    interval: f64,
    /// Weights are divided by this.
    divisor: f64,
}

/// Returns a warning if the weights had to be scaled.
pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    grouper: Grouper<'_>,
    title: &str,
) -> io::Result<Option<Warning>> {
    let interval = 1.0 / f64::from(selection.profile.summary.rate_asked.unwrap_or(DEFAULT_RATE));
    let mut profile = fx::Profile::new(
        &escape(title),
        ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
        SamplingInterval::from_nanos((interval * 1e9) as u64),
    );
    profile.set_symbolicated(true);
    let (processes, tracks, contexts, categories, labels) = Default::default();
    let mut builder = Builder {
        profile,
        selection,
        grouper,
        processes,
        tracks,
        contexts,
        categories,
        labels,
        interval,
        divisor: 1.0,
    };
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
        builder.add_marker(event);
    }
    let mut json = Vec::new();
    json::write(&mut json, &builder.profile)?;
    samples::write(out, &json, |track| builder.rows(&builder.tracks[track]))?;
    Ok(warning)
}

fn nanos(seconds: f64) -> u64 {
    (seconds * 1e9).round() as u64
}

fn at(seconds: f64) -> Timestamp {
    Timestamp::from_nanos_since_reference(nanos(seconds))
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
    fn track(&mut self, key: TrackKey) -> usize {
        let Self { profile, selection, processes, tracks, .. } = self;
        let entry = tracks.entry(key);
        let index = entry.index();
        entry.or_insert_with_key(|(dump, thread, cpu)| {
            let is_first = !processes.contains_key(dump);
            let process = *processes.entry(*dump).or_insert_with(|| {
                let mut used = selection.profile.summary.used();
                let used = used.nth(*dump).expect("samples come from dumps that are used");
                let id = used.process_id.unwrap_or(*dump as u64 + 1);
                let name = used.process_name.as_deref().unwrap_or(&used.file);
                profile.add_process(&escape(name), id as u32, at(0.0))
            });
            let (name, id) = match (thread, cpu) {
                (Some(Thread { name: Some(name), id }), _) => (name.to_string(), *id as u32),
                (Some(Thread { id, .. }), _) => (format!("thread {id}"), *id as u32),
                (None, Some(cpu)) => (format!("cpu {cpu}"), *cpu as u32),
                (None, None) => (NEVER_SAMPLED.to_owned(), 0),
            };
            // A main thread would be shown under its process's name instead of its own.
            let handle = profile.add_thread(process, id, at(0.0), false);
            profile.set_thread_name(handle, &escape(&name));
            profile.set_thread_show_markers_in_timeline(handle, true);
            if is_first {
                profile.add_initial_selected_thread(handle);
            }
            if selection.measure == Measure::Bytes {
                profile.set_thread_samples_weight_type(handle, WeightType::Bytes);
            }
            Track { handle, stacks: Set::default(), timed: Vec::new(), untimed: Vec::new() }
        });
        index
    }

    fn category(&mut self, context: &Context) -> CategoryHandle {
        let (name, colour) = match context.mode(self.selection.profile.summary.is_hosted()) {
            _ if context.flags.contains(Flags::IDLE) => ("Idle", CategoryColor::Transparent),
            _ if context.flags.contains(Flags::MASKED) => ("Interrupts off", CategoryColor::Red),
            Mode::Kernel => ("Kernel", CategoryColor::Orange),
            Mode::Firmware => ("Firmware", CategoryColor::Gray),
            Mode::User => ("User", CategoryColor::Yellow),
        };
        *self.categories.entry(name).or_insert_with(|| self.profile.add_category(name, colour))
    }

    /// Returns the sample's track, and the index of its stack there.
    fn add_stack(&mut self, chosen: &ChosenSamples<'_>) -> (&mut Track<'a>, u32) {
        let context = &*chosen.entry.context;
        let known = self.contexts.get(&std::ptr::from_ref(context)).copied();
        let (number, category) = known.unwrap_or_else(|| {
            let cpu = (context.thread.is_none() && !context.is_unsampled).then_some(context.cpu);
            let found =
                (self.track((context.dump, context.thread.clone(), cpu)), self.category(context));
            self.contexts.insert(context, found);
            found
        });
        let Self { profile, selection, grouper, tracks, labels, .. } = self;
        let (track, group) = (&mut tracks[number], grouper.group_of(chosen));
        let (index, is_new) = track.stacks.insert_full((chosen.entry.stack, category, group));
        if is_new {
            let catalog = &selection.profile.catalog;
            let mut text = |name: &str| profile.intern_string(&escape(name));
            let mut names =
                Vec::from_iter(grouper.names(group).iter().map(|name| text(&root(name))));
            names.extend(catalog.calls(chosen.entry.stack).rev().map(|function| {
                *labels.entry(function).or_insert_with(|| text(&catalog.function(function).label))
            }));
            let stack = names.into_iter().fold(None, |parent, name| {
                let (frame, flags) = (fx::Frame::Label(name), FrameFlags::empty());
                let info = FrameInfo { frame, category_pair: category.into(), flags };
                let frame = profile.intern_frame(track.handle, info);
                Some(profile.intern_stack(track.handle, parent, frame))
            });
            profile.add_sample(track.handle, at(0.0), stack, CpuDelta::ZERO, number as i32);
        }
        (track, index as u32)
    }

    fn rows(&self, track: &Track<'a>) -> impl Iterator<Item = Row> {
        let is_time = self.selection.measure == Measure::Time;
        let is_cpu_time = is_time && !self.selection.profile.summary.is_wall_time();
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

            let is_busy = is_cpu_time && !chosen.entry.context.flags.contains(Flags::IDLE);
            let cpu_micros = if is_busy { (seconds * 1e6).round() as u64 } else { 0 };
            let pieces = ((weight - 1.0) / HEAVIEST) as usize;
            let piece = Row { stack, nanos: nanos(start), weight: i32::MAX, cpu_micros: 0 };
            let rest =
                Row { weight: (weight - pieces as f64 * HEAVIEST) as i32, cpu_micros, ..piece };
            std::iter::repeat_n(piece, pieces).chain([rest])
        })
    }

    fn add_marker(&mut self, event: &Event) {
        let Some(start) = event.seconds else { return };
        let instant = MarkerTiming::Instant(at(start));
        let (name, text, timing) = match &event.kind {
            EventKind::Data { code, bytes } => (format!("event {code}"), payload(bytes), instant),
            EventKind::Mark(text) => (text.to_string(), text.to_string(), instant),
            EventKind::Frame { seconds } => {
                let span = |length: f64| MarkerTiming::Interval(at(start), at(start + length));
                ("frame".to_owned(), String::new(), seconds.map_or(instant, span))
            }
        };
        let cpu = event.thread.is_none().then_some(0);
        let track = self.track((event.dump, event.thread.clone(), cpu));
        let thread = self.tracks[track].handle;
        let [name, text] = [name, text].map(|text| self.profile.intern_string(&escape(&text)));
        self.profile.add_marker(thread, timing, Marker { name, text });
    }
}

struct Marker {
    name: StringHandle,
    text: StringHandle,
}

impl StaticSchemaMarker for Marker {
    const UNIQUE_MARKER_TYPE_NAME: &'static str = "tickprof";
    const LOCATIONS: MarkerLocations = MarkerLocations::MARKER_CHART
        .union(MarkerLocations::MARKER_TABLE)
        .union(MarkerLocations::TIMELINE_OVERVIEW);
    const CHART_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const TABLE_LABEL: Option<&'static str> = Some("{marker.data.text}");
    const FIELDS: &'static [StaticSchemaMarkerField] = &[StaticSchemaMarkerField {
        key: "text",
        label: "Text",
        format: MarkerFieldFormat::String,
        flags: MarkerFieldFlags::SEARCHABLE,
    }];

    fn name(&self, _: &mut fx::Profile) -> StringHandle {
        self.name
    }

    fn category(&self, _: &mut fx::Profile) -> CategoryHandle {
        CategoryHandle::OTHER
    }

    fn string_field_value(&self, _: u32) -> StringHandle {
        self.text
    }

    fn number_field_value(&self, _: u32) -> f64 {
        unreachable!("the only field is text")
    }
}
