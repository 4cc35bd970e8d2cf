//! The Firefox Profiler's format: a track for each thread, with events as markers.

use std::io::{self, Write};

use fxprof_processed_profile::{
    self as fx, CategoryColor, CategoryHandle, CpuDelta, FrameFlags, FrameInfo, MarkerFieldFlags,
    MarkerFieldFormat, MarkerLocations, MarkerTiming, ProcessHandle, ReferenceTimestamp,
    SamplingInterval, StackHandle, StaticSchemaMarker, StaticSchemaMarkerField, StringHandle,
    ThreadHandle, Timestamp, WeightType,
};
use tickprof::format::Flags;

use super::root;
use crate::Map;
use crate::analysis::events::payload;
use crate::analysis::filter::{Chosen, Selection};
use crate::analysis::group::Namer;
use crate::model::code::{NEVER_SAMPLED, StackId};
use crate::model::profile::{Event, EventKind, Measure, Mode, Thread};
use crate::model::warning::Warning;
use crate::render::json;
use crate::render::text::escape;

/// Stands in where the dump has no rate.
const DEFAULT_RATE: u32 = 1000;

/// The format's heaviest sample. A heavier one is written as several.
const HEAVIEST: f64 = i32::MAX as f64;
/// How many samples that may add: enough for 128 TiB of allocations.
const MOST_PIECES: f64 = 65_536.0;

/// A dump's thread; or its CPU, where samples name no thread; or neither, for threads never seen.
type TrackKey = (usize, Option<Thread>, Option<u64>);

struct Track {
    handle: ThreadHandle,
    /// Where the next sample without a time goes.
    next_untimed: f64,
    /// Weights are whole numbers, so what rounding drops is passed to the next sample.
    carried: f64,
}

struct Builder<'a> {
    profile: fx::Profile,
    selection: &'a Selection<'a>,
    processes: Map<usize, ProcessHandle>,
    tracks: Map<TrackKey, Track>,
    stacks: Map<(ThreadHandle, StackId, CategoryHandle, Vec<String>), Option<StackHandle>>,
    categories: Map<&'static str, CategoryHandle>,
    interval: f64,
    /// Weights are divided by this.
    divisor: f64,
}

/// Returns a warning if the weights had to be scaled.
pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    namer: &Namer<'_>,
    title: &str,
) -> io::Result<Option<Warning>> {
    let interval = 1.0 / f64::from(selection.profile.summary.rate_asked.unwrap_or(DEFAULT_RATE));
    let mut profile = fx::Profile::new(
        &escape(title),
        ReferenceTimestamp::from_millis_since_unix_epoch(0.0),
        SamplingInterval::from_nanos((interval * 1e9) as u64),
    );
    profile.set_symbolicated(true);
    let (processes, tracks, stacks, categories) = Default::default();
    let mut builder = Builder {
        profile,
        selection,
        processes,
        tracks,
        stacks,
        categories,
        interval,
        divisor: 1.0,
    };
    let warning = builder.fit_weights();

    let mut in_order: Vec<&Chosen<'_>> = selection.chosen.iter().collect();
    // Time that was never sampled has no place, so it follows its track's last sample.
    let place = |of: &Chosen<'_>| match of.entry.context.is_unsampled {
        true => f64::INFINITY,
        false => of.seconds.unwrap_or(0.0),
    };
    in_order.sort_by(|a, b| place(a).total_cmp(&place(b)));
    for chosen in in_order {
        builder.add_sample(chosen, namer.names(chosen));
    }
    for event in &selection.events {
        builder.add_marker(event);
    }
    json::write(out, &builder.profile)?;
    Ok(warning)
}

fn at(seconds: f64) -> Timestamp {
    Timestamp::from_nanos_since_reference((seconds * 1e9).round() as u64)
}

impl Builder<'_> {
    /// Scales the weights down if they would take too many pieces.
    fn fit_weights(&mut self) -> Option<Warning> {
        let pieces = self.selection.chosen.iter().map(|chosen| self.weight(chosen) / HEAVIEST);
        if pieces.clone().map(f64::floor).sum::<f64>() <= MOST_PIECES {
            return None;
        }
        self.divisor = pieces.fold(1.0, f64::max).ceil();
        let message = format!(
            "the weights are too large for the Firefox Profiler and are divided by {}, which keeps \
                 the shares: for the amounts, use --format pprof",
            self.divisor
        );
        Some(Warning::new("weights_scaled", message))
    }

    fn seconds(&self, chosen: &Chosen<'_>) -> f64 {
        chosen.tally.weight
            * self.selection.profile.summary.seconds_per_weight().unwrap_or(self.interval)
    }

    fn weight(&self, chosen: &Chosen<'_>) -> f64 {
        let is_time = self.selection.measure == Measure::Time;
        let weight =
            if is_time { self.seconds(chosen) / self.interval } else { chosen.tally.weight };
        weight / self.divisor
    }

    fn track(&mut self, key: TrackKey) -> &mut Track {
        let Self { profile, selection, processes, tracks, .. } = self;
        tracks.entry(key).or_insert_with_key(|(dump, thread, cpu)| {
            let is_first = !processes.contains_key(dump);
            let process = *processes.entry(*dump).or_insert_with(|| {
                let mut used = selection.profile.summary.dumps.iter().filter(|dump| dump.used);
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
            Track { handle, next_untimed: 0.0, carried: 0.0 }
        })
    }

    fn add_sample(&mut self, chosen: &Chosen<'_>, roots: Vec<String>) {
        let (context, summary) = (&chosen.entry.context, &self.selection.profile.summary);
        let (interval, is_time) = (self.interval, self.selection.measure == Measure::Time);
        let (seconds, weight) = (self.seconds(chosen), self.weight(chosen));
        let busy = is_time && !summary.is_wall_time() && !context.flags.contains(Flags::IDLE);

        let cpu = (context.thread.is_none() && !context.is_unsampled).then_some(context.cpu);
        let track = self.track((context.dump, context.thread.clone(), cpu));
        track.carried += weight;
        let mut weight = track.carried.round();
        track.carried -= weight;
        let start = chosen.seconds.unwrap_or(track.next_untimed);
        track.next_untimed = start + if is_time { seconds } else { interval };
        let time = at(start);
        let thread = track.handle;

        let stack = self.stack(thread, chosen, roots);
        let cpu_time = CpuDelta::from_micros(if busy { (seconds * 1e6).round() as u64 } else { 0 });
        while weight > HEAVIEST {
            self.profile.add_sample(thread, time, stack, CpuDelta::ZERO, i32::MAX);
            weight -= HEAVIEST;
        }
        self.profile.add_sample(thread, time, stack, cpu_time, weight as i32);
    }

    fn stack(
        &mut self,
        thread: ThreadHandle,
        chosen: &Chosen<'_>,
        roots: Vec<String>,
    ) -> Option<StackHandle> {
        let Self { profile, selection, stacks, categories, .. } = self;
        let (code, context) = (&selection.profile.code, &chosen.entry.context);
        let (name, colour) = match context.mode(selection.profile.summary.is_hosted()) {
            _ if context.flags.contains(Flags::IDLE) => ("Idle", CategoryColor::Transparent),
            _ if context.flags.contains(Flags::MASKED) => ("Interrupts off", CategoryColor::Red),
            Mode::Kernel => ("Kernel", CategoryColor::Orange),
            Mode::Firmware => ("Firmware", CategoryColor::Gray),
            Mode::User => ("User", CategoryColor::Yellow),
        };
        let category =
            *categories.entry(name).or_insert_with(|| profile.add_category(name, colour));
        let key = (thread, chosen.entry.stack, category, roots);
        *stacks.entry(key).or_insert_with_key(|(_, stack, _, roots)| {
            let calls = code.calls(*stack).rev().map(|id| code.function(id).label.to_string());
            roots.iter().map(|name| root(name)).chain(calls).fold(None, |parent, name| {
                let frame = fx::Frame::Label(profile.intern_string(&escape(&name)));
                let info =
                    FrameInfo { frame, category_pair: category.into(), flags: FrameFlags::empty() };
                let frame = profile.intern_frame(thread, info);
                Some(profile.intern_stack(thread, parent, frame))
            })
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
        let thread = self.track((event.dump, event.thread.clone(), cpu)).handle;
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
