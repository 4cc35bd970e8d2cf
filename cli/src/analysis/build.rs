//! From dumps of addresses to one profile of names.

use std::rc::Rc;

use anyhow::Result;
use tickprof::format::{Flags, FrameKind, Marker, SourceKind};

use super::activity::Activity;
use super::missed_ticks::{TickGaps, Ticks};
use super::plumbing::{Inline, is_allocator};
use super::{code_owner, counted, events, warnings};
use crate::Map;
use crate::model::catalog::{Catalog, FrameId, NEVER_SAMPLED, StackFrame, StackId};
use crate::model::dump::{self, Detail, Dump};
use crate::model::dumps::{Dumps, Found};
use crate::model::function::{Binary, Function, Kind};
use crate::model::measure::Measure;
use crate::model::profile::{Context, Entry, Profile, Snapshot};
use crate::model::source_versions::SourceVersions;
use crate::model::stack::marker_name;
use crate::model::summary::Summary;
use crate::model::summary::weights::Scale;
use crate::model::tally::Tally;
use crate::model::timeline::Timeline;
use crate::model::warning::Warning;
use crate::symbols::{self, Resolved, Symbolizer};

pub fn profile(dumps: Dumps, symbolizer: &mut Symbolizer, inline: Inline) -> Result<Profile> {
    passing_on(dumps, symbolizer, inline, drop)
}

/// The same. Each dump that is used goes to `done` as soon as it has been added.
pub fn passing_on(
    mut dumps: Dumps,
    symbolizer: &mut Symbolizer,
    inline: Inline,
    mut done: impl FnMut(Found),
) -> Result<Profile> {
    let summary = Summary::new(&dumps)?;
    let mut profile = Profile {
        warnings: Vec::new(),
        summary,
        catalog: Catalog::default(),
        main_binary: None,
        source_versions: SourceVersions::of(&dumps),
        code: Box::new(symbolizer.code().clone()),
        entries: Vec::new(),
        timeline: Timeline::default(),
        was_idle_at_end: false,
        events: events::in_order(&dumps),
        snapshots: Vec::new(),
    };
    let samples = |dump: &Dump| dump.samples[0].saturating_add(dump.samples[1]);
    let main = dumps.used().enumerate().max_by_key(|(_, dump)| samples(dump)).map(|of| of.0);
    let has_rested = |dump: &Dump| dump.counting.as_ref().is_some_and(|of| of.at_rest != 0);
    let was_at_rest = dumps.used().last().is_some_and(has_rested);
    let (mut gaps, mut findings) = (TickGaps::default(), Vec::new());
    let mut activity = Activity::default();
    let used = std::mem::take(&mut dumps.found).into_iter().filter(|found| found.usage.is_used());
    for (index, mut source) in used.enumerate() {
        let (timeline, dump) = (std::mem::take(&mut source.dump.timeline), &source.dump);
        let (stacks, found) =
            name_stacks(&mut profile, dump, symbolizer, inline, Some(index) == main)?;
        findings.push(found);
        add_tick_gaps(&profile, dump, &stacks, &mut gaps);
        let (first_entry, first_tick) = (profile.entries.len(), profile.timeline.ticks.len());
        let scale = Scale::new(dump, profile.summary.weight_unit);
        let seconds = |time| dump.seconds_from_start(time);
        profile.timeline.append(timeline, first_entry, |of, is| scale.apply(of, is), seconds);
        add_samples(&mut profile, index, dump, &stacks, &scale);
        add_counts(&mut profile, (index, first_entry), dump, &stacks);
        add_unsampled(&mut profile, index, dump);
        // Dumps that share no clock came one after the other.
        if dump.run().is_none() && dump.span.is_some() {
            activity = Activity::default();
        }
        add_activity(&profile, dump, first_tick, &mut activity);
        if dump.detail != Detail::Timeline {
            profile.timeline = Timeline::default();
        }
        done(source);
    }
    profile.code = Box::new(symbolizer.code().clone());
    profile.was_idle_at_end = was_at_rest || activity.was_idle_at_end();
    profile.catalog.tell_functions_apart();
    profile.summary.language = code_owner::language(&profile);
    profile.warnings = warnings::about_dumps(&profile.summary, gaps.cause());
    profile.warnings.extend(warnings::about_names(&profile.summary, findings));
    Ok(profile)
}

/// A stack, and what the code says of it.
type Named = (StackId, Resolved);

/// Names each of the dump's stacks.
fn name_stacks(
    profile: &mut Profile,
    dump: &Dump,
    symbolizer: &mut Symbolizer,
    inline: Inline,
    is_main: bool,
) -> Result<(Vec<Named>, Vec<Warning>)> {
    let mut resolver = symbolizer.for_stacks_of(dump)?;
    // For each location, where in `shown` those of its frames are that are shown.
    let (mut places, mut shown): (ById<(u32, u32)>, Vec<symbols::FrameId>) =
        (ById(Vec::new()), Vec::new());
    let (mut known, mut frames): (ById<FrameId>, Vec<FrameId>) = (ById(Vec::new()), Vec::new());
    let mut stacks: Vec<Named> = Vec::with_capacity(dump.stacks.len());
    profile.catalog.reserve_stacks(dump.stacks.len());
    for (stack, samples) in dump.stacks_with_samples() {
        let verdict: Resolved = resolver.locate(&stack, samples);
        let mut skipped: usize = 0;
        if stack.flags.contains(Flags::ALLOCATION) {
            let all =
                resolver.last_stack().locations().flat_map(|id| &resolver.location(id).frames);
            let mut all = all.map(|&id| resolver.frame(id)).filter(|frame| inline.shows(frame));
            skipped = all.position(|frame| !is_allocator(&frame.name)).unwrap_or(0);
        }
        frames.clear();
        for location in resolver.last_stack().locations() {
            let (start, end): (u32, u32) = places.get_or(location.0, || {
                let (start, all) = (shown.len(), resolver.location(location).frames.iter());
                shown.extend(all.filter(|&&id| inline.shows(resolver.frame(id))));
                (start as u32, shown.len() as u32)
            });
            for &id in &shown[start as usize..end as usize] {
                match skipped {
                    0 => frames.push(
                        known.get_or(id.0, || add_frame(&mut profile.catalog, resolver.frame(id))),
                    ),
                    _ => skipped -= 1,
                }
            }
        }
        if stack.flags.contains(Flags::GUESSED) {
            frames.push(profile.catalog.add_marker("[guessed]"));
        }
        stacks.push((profile.catalog.add_stack(&frames), verdict));
    }
    if is_main {
        profile.main_binary = resolver.main_binary().map(|(name, path)| Binary { name, path });
    }
    Ok((stacks, resolver.finish()))
}

fn add_tick_gaps(profile: &Profile, dump: &Dump, stacks: &[Named], gaps: &mut TickGaps) {
    for dump::Entry { stack, intervals, .. } in
        dump.entries.iter().filter(|of| of.intervals.count > 0.0)
    {
        let (stack, resolved) = stacks[*stack as usize];
        let Some(due) = dump.ticks_due(intervals) else { return };
        let ticks = Ticks { due, arrived: intervals.count };
        let mut frames = profile.catalog.stack(stack).iter().map(|&id| profile.catalog.frame(id));
        if let Some(leaf) = frames.find(|frame| !frame.inlined) {
            let function = &profile.catalog.function(leaf.function).name;
            gaps.add(ticks, resolved.follows_unmasking, function);
        }
    }
}

fn add_activity(profile: &Profile, dump: &Dump, first_tick: usize, activity: &mut Activity) {
    // An idle loop that spins is known only by its samples.
    let pace = || {
        Some(
            profile.summary.duration_seconds?
                / profile.summary.counting.as_ref()?.instructions.max(1) as f64,
        )
    };
    let spins = || profile.entries.iter().any(|entry| entry.context.is_idle_by_callers);
    let Some(seconds_per_weight) =
        profile.summary.seconds_per_weight().or_else(|| pace().filter(|_| spins()))
    else {
        return;
    };
    let mut latest: Map<u64, f64> = Map::default();
    for tick in &profile.timeline.ticks[first_tick..] {
        let context = &profile.entries[tick.entry as usize].context;
        // Every stop of a machine samples each CPU, so a sample also tells of the time before it.
        let previous = dump.emulator.as_ref().and_then(|_| latest.insert(context.cpu, tick.time));
        if context.measure == Measure::Time && !context.flags.contains(Flags::IDLE) {
            let tally = profile.timeline.tally(tick).scaled(seconds_per_weight);
            activity.add_busy(tick.time, tally, previous.map_or(0.0, |time| tick.time - time));
        }
    }
    activity.lasted_until(dump.seconds_to_end().unwrap_or(0.0));
}

fn add_samples(profile: &mut Profile, index: usize, dump: &Dump, stacks: &[Named], scale: &Scale) {
    let mut contexts = Map::default();
    profile.entries.reserve(dump.entries.len());
    for &dump::Entry { stack, context: raw, tally, .. } in &dump.entries {
        let is_met = dump.source.source == SourceKind::Emulator
            && dump.stacks[stack as usize].as_raw().is_in_interrupt();
        let (stack, Resolved { flags, .. }) = stacks[stack as usize];
        let mut of = dump.contexts[raw as usize];
        // An interrupt is not charged to the program that it has met.
        of.program = if is_met { 0 } else { of.program };
        let make = || Rc::new(context(index, dump, &of, flags));
        let context = contexts.entry((raw, flags, is_met)).or_insert_with(make).clone();
        let tally = scale.apply(tally, dump.contexts[raw as usize].is_in_intervals());
        profile.entries.push(Entry { stack, context, tally });
    }
    profile.snapshots.extend(dump.snapshots.iter().map(|snapshot| Snapshot {
        seconds: snapshot.time.and_then(|time| dump.seconds_from_start(time)),
        process: dump.process(),
        thread: dump.thread(snapshot.thread),
        stack: stacks[snapshot.what as usize].0,
    }));
}

/// The dump's samples, from `first_entry` on, then weigh nothing but on the timeline.
fn add_counts(
    profile: &mut Profile,
    (index, first_entry): (usize, usize),
    dump: &Dump,
    stacks: &[Named],
) {
    if dump.executed.is_empty() {
        return;
    }
    let waits = |stack: u32| dump.stacks[stack as usize].as_raw().flags.contains(Flags::IDLE);
    let take = |(entry, raw): (&mut Entry, &dump::Entry)| {
        let only_counted = Tally { samples: entry.tally.samples, ..Tally::default() };
        let sample = counted::Named {
            stack: entry.stack,
            context: entry.context.clone(),
            waits: waits(raw.stack),
        };
        (sample, std::mem::replace(&mut entry.tally, only_counted))
    };
    let samples =
        Vec::from_iter(profile.entries[first_entry..].iter_mut().zip(&dump.entries).map(take));
    let mut contexts = Map::default();
    let instructions = dump.executed.iter().map(|(&(raw, cpu, is_at_rest), &executed)| {
        let ((stack, Resolved { flags, .. }), program) =
            (stacks[raw as usize], dump.stacks[raw as usize].as_raw().program);
        let make = || {
            let program_name = dump.layout.program_name(program).map(Rc::from);
            Rc::new(Context {
                dump: index,
                cpu,
                program,
                program_name,
                flags,
                is_at_rest,
                ..Context::default()
            })
        };
        let context =
            contexts.entry((cpu, program, flags, is_at_rest)).or_insert_with(make).clone();
        (counted::Named { stack, context, waits: waits(raw) }, executed)
    });
    counted::add(profile, samples.into_iter(), instructions);
}

/// Without this time, the shares of what was sampled would be too large.
fn add_unsampled(profile: &mut Profile, index: usize, dump: &Dump) {
    for (&id, &micros) in dump.unsampled_micros.iter().filter(|(_, micros)| **micros > 0) {
        let marker = profile.catalog.add_marker(NEVER_SAMPLED);
        let thread = dump.thread(id);
        profile.entries.push(Entry {
            stack: profile.catalog.add_stack(&[marker]),
            context: Rc::new(Context {
                dump: index,
                process: dump.process_of(id),
                thread,
                is_unsampled: true,
                ..Context::default()
            }),
            tally: Tally::unsampled(micros as f64),
        });
    }
}

/// What was worked out for each id so far. They are dense, so no hash is needed.
struct ById<T>(Vec<Option<T>>);

impl<T: Copy> ById<T> {
    #[inline]
    fn get_or(&mut self, id: u32, make: impl FnOnce() -> T) -> T {
        let index: usize = id as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, None);
        }
        *self.0[index].get_or_insert_with(make)
    }
}

fn context(index: usize, dump: &Dump, raw: &dump::Context, flags: Flags) -> Context {
    // A name whose record was lost still tells its samples from the others.
    let name = |id: u64| {
        (id != 0).then(|| dump.names.get(&id).cloned().unwrap_or_else(|| format!("#{id}").into()))
    };
    Context {
        measure: match raw.is_allocation() {
            false => Measure::Time,
            true if raw.counts_allocations => Measure::Allocations,
            true => Measure::Bytes,
        },
        dump: index,
        process: dump.process_of(raw.thread),
        thread: dump.thread(raw.thread),
        cpu: raw.cpu,
        program: raw.program,
        program_name: dump.layout.program_name(raw.program).map(Rc::from),
        label: name(raw.label),
        phase: name(raw.phase),
        flags,
        ..Context::default()
    }
}

fn add_frame(catalog: &mut Catalog, frame: &symbols::NamedFrame) -> FrameId {
    let binary = Binary { name: frame.module.clone(), path: frame.binary.clone() };
    let is_crossing = || Marker::ALL.into_iter().any(|of| marker_name(of) == &*frame.name);
    let function = catalog.add_function(Function {
        kind: match frame.kind {
            FrameKind::Marker if is_crossing() => Kind::Crossing,
            FrameKind::Marker => Kind::Gap,
            _ => Kind::Code,
        },
        definition: frame.definition.clone(),
        has_unique_name: frame.has_unique_name,
        ..Function::named(frame.name.clone(), binary)
    });
    catalog.add_aliases(function, &frame.aliases);
    let symbols::NamedFrame { line, address, inlined, .. } = *frame;
    catalog.add_frame(StackFrame { function, file: frame.file.clone(), line, address, inlined })
}
