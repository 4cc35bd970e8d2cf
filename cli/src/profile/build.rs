//! From dumps of addresses to one profile of names.

use std::rc::Rc;

use anyhow::Result;
use tickprof::format::Flags;

use super::code::{Code, Frame, FrameId, NEVER_SAMPLED, StackId};
use super::function::{Binary, Function};
use super::missed::{Lateness, Ticks};
use super::plumbing::{Inline, is_allocator};
use super::summary::Summary;
use super::tally::Tally;
use super::warnings::{self, Warning};
use super::weights::scale;
use super::{Context, Entry, Event, EventKind, Measure, Profile, Snapshot, Thread, Tick};
use crate::Map;
use crate::input::Dumps;
use crate::input::dump::{self, Dump};
use crate::symbols::{self, Resolved, Symbolizer};

impl Profile {
    pub fn new(dumps: Dumps, symbolizer: &mut Symbolizer, inline: Inline) -> Result<Self> {
        let summary = Summary::new(&dumps)?;
        let mut profile = Self {
            warnings: Vec::new(),
            summary,
            code: Code::default(),
            main_binary: None,
            entries: Vec::new(),
            timeline: Vec::new(),
            events: events(&dumps),
            snapshots: Vec::new(),
        };
        let samples = |dump: &Dump| dump.tallies().map(|(_, &tally)| tally).sum::<Tally>().samples;
        let main = dumps.used().enumerate().max_by_key(|(_, dump)| samples(dump)).map(|of| of.0);
        let mut lateness = Lateness::default();
        for (index, dump) in dumps.used().enumerate() {
            let stacks = profile.name_stacks(dump, symbolizer, inline, Some(index) == main)?;
            profile.add_lateness(dump, &stacks, &mut lateness);
            profile.add_samples(index, dump, &stacks);
            profile.add_unsampled(index, dump);
        }
        profile.code.tell_functions_apart();
        profile.warnings.splice(0..0, warnings::about_dumps(&profile.summary, &lateness.cause()));
        Ok(profile)
    }

    /// Returns the named stack for each of the dump's, and what the code says of it.
    fn name_stacks(
        &mut self,
        dump: &Dump,
        symbolizer: &mut Symbolizer,
        inline: Inline,
        is_main: bool,
    ) -> Result<Vec<(StackId, Resolved)>> {
        let mut samples = vec![0u64; dump.stacks.len()];
        for (&(stack, context), tally) in &dump.entries {
            if !dump.contexts[context as usize].counts_allocations {
                samples[stack as usize] = samples[stack as usize].saturating_add(tally.samples);
            }
        }
        let mut resolver = symbolizer.for_dump(&dump.layout)?;
        resolver.survey(dump.stacks.iter().map(dump::Stack::as_raw));
        let (mut known, mut shown) = (ByFrame(Vec::new()), ByFrame(Vec::new()));
        let (mut resolved, mut frames, mut stacks) = (Vec::new(), Vec::new(), Vec::new());
        for (stack, samples) in dump.stacks.iter().zip(samples) {
            let stack = stack.as_raw();
            let verdict = resolver.resolve(&stack, samples.max(1), &mut resolved);
            resolved.retain(|&id| shown.get_or(id, || inline.shows(resolver.frame(id))));
            if stack.flags.contains(Flags::ALLOCATION) {
                let is_plumbing = |&id: &symbols::FrameId| is_allocator(&resolver.frame(id).name);
                resolved.drain(..resolved.iter().position(|id| !is_plumbing(id)).unwrap_or(0));
            }
            frames.clear();
            frames.extend(
                resolved
                    .iter()
                    .map(|&id| known.get_or(id, || add_frame(&mut self.code, resolver.frame(id)))),
            );
            if stack.flags.contains(Flags::GUESSED) {
                frames.push(add_marker(&mut self.code, "[guessed]"));
            }
            stacks.push((self.code.add_stack(&frames), verdict));
        }
        if is_main {
            self.main_binary = resolver.main_binary().map(|(name, path)| Binary { name, path });
        }
        for warning in resolver.finish().into_iter().map(Warning::from) {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        Ok(stacks)
    }

    fn add_lateness(&self, dump: &Dump, stacks: &[(StackId, Resolved)], lateness: &mut Lateness) {
        for (intervals, &(stack, resolved)) in dump.pace.intervals.iter().zip(stacks) {
            let Some(due) = dump.ticks_due(intervals) else { return };
            let ticks = Ticks { due, arrived: intervals.count };
            let mut frames = self.code.stack(stack).iter().map(|&id| self.code.frame(id));
            if let Some(leaf) = frames.find(|frame| !frame.inlined) {
                let function = &self.code.function(leaf.function).name;
                lateness.add(ticks, resolved.follows_unmasking, function);
            }
        }
    }

    fn add_samples(&mut self, index: usize, dump: &Dump, stacks: &[(StackId, Resolved)]) {
        let unit = self.summary.weight_unit;
        let scales = Vec::from_iter(dump.contexts.iter().map(|raw| scale(dump, raw, unit)));
        let mut contexts = Map::default();
        let first_entry = self.entries.len();
        for (&(stack, raw), tally) in &dump.entries {
            let (stack, Resolved { flags, .. }) = stacks[stack as usize];
            let make = || Rc::new(context(index, dump, &dump.contexts[raw as usize], flags));
            let context = contexts.entry((raw, flags)).or_insert_with(make).clone();
            self.entries.push(Entry { stack, context, tally: tally.scaled(scales[raw as usize]) });
        }
        self.timeline.extend(dump.timeline.iter().filter_map(|&(time, entry, tally)| {
            let (&(_, context), _) = dump.entries.get_index(entry)?;
            Some(Tick {
                seconds: dump.seconds_from_start(time)?,
                entry: first_entry + entry,
                tally: tally.scaled(scales[context as usize]),
            })
        }));
        self.snapshots.extend(dump.snapshots.iter().map(|snapshot| Snapshot {
            seconds: snapshot.time.and_then(|time| dump.seconds_from_start(time)),
            thread: thread(dump, snapshot.thread),
            stack: stacks[snapshot.what as usize].0,
        }));
    }

    /// Without this time, the shares of what was sampled would be too large.
    fn add_unsampled(&mut self, index: usize, dump: &Dump) {
        for (&id, &micros) in dump.unsampled_micros.iter().filter(|(_, micros)| **micros > 0) {
            let marker = add_marker(&mut self.code, NEVER_SAMPLED);
            let thread = thread(dump, id);
            self.entries.push(Entry {
                stack: self.code.add_stack(&[marker]),
                context: Rc::new(Context {
                    dump: index,
                    thread,
                    is_unsampled: true,
                    ..Context::default()
                }),
                tally: Tally::unsampled(micros as f64),
            });
        }
    }
}

/// What was worked out for each frame so far. Ids are dense, so no hash is needed.
struct ByFrame<T>(Vec<Option<T>>);

impl<T: Copy> ByFrame<T> {
    fn get_or(&mut self, id: symbols::FrameId, make: impl FnOnce() -> T) -> T {
        let index = id.0 as usize;
        if index >= self.0.len() {
            self.0.resize(index + 1, None);
        }
        *self.0[index].get_or_insert_with(make)
    }
}

/// Each dump's events in the order of their times, with the lengths of frames filled in.
pub fn events(dumps: &Dumps) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    for (index, dump) in dumps.used().enumerate() {
        let mut in_order = Vec::from_iter(&dump.events);
        in_order.sort_by_key(|event| event.time);
        // Where each thread's current frame is in `events`, and when it began.
        let mut open_frames = Map::default();
        for event in in_order {
            if let (EventKind::Frame { .. }, Some(now)) = (&event.what, event.time)
                && let Some((frame, began)) = open_frames.insert(event.thread, (events.len(), now))
            {
                events[frame].kind = EventKind::Frame { seconds: dump.seconds(now - began) };
            }
            events.push(Event {
                dump: index,
                time: event.time,
                seconds: event.time.and_then(|time| dump.seconds_from_start(time)),
                thread: thread(dump, event.thread),
                kind: event.what.clone(),
            });
        }
    }
    events
}

fn thread(dump: &Dump, id: Option<u64>) -> Option<Thread> {
    let name = dump.thread_names.get(&id?).filter(|name| !name.is_empty());
    Some(Thread { id: id?, name: name.cloned() })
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
        thread: thread(dump, raw.thread),
        cpu: raw.cpu,
        program: raw.program,
        program_name: dump.layout.program_name(raw.program).map(Rc::from),
        label: name(raw.label),
        phase: name(raw.phase),
        flags,
        is_unsampled: false,
    }
}

fn add_frame(code: &mut Code, frame: &symbols::Frame) -> FrameId {
    let binary = Binary { name: frame.module.clone(), path: frame.binary.clone() };
    let function = code.add_function(Function {
        definition: frame.definition.clone(),
        has_unique_name: frame.has_unique_name,
        ..Function::named(frame.name.clone(), binary)
    });
    let symbols::Frame { line, address, inlined, .. } = *frame;
    code.add_frame(Frame { function, file: frame.file.clone(), line, address, inlined })
}

fn add_marker(code: &mut Code, name: &str) -> FrameId {
    let function = code.add_function(Function::named(name.into(), Binary::default()));
    code.add_frame(Frame { function, file: None, line: None, address: 0, inlined: false })
}
