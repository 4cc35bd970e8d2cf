//! Naming the stacks of one dump.

use std::path::Path;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use tickprof::format::{Flags, Marker};

use super::caller_cache::{CallerCache, Callers};
use super::frame::{FrameId, FrameTable, Location, LocationId, NamedFrame, NamedPart, NamedStack};
use super::identity::Identities;
use super::recorded::RecordedNames;
use super::step_frames::name;
use super::warnings::SampleCounts;
use crate::Set;
use crate::model::layout::CodeLayout;
use crate::model::stack::{ENDINGS, RawStack};
use crate::model::warning::Warning;
use crate::symbols::binary::{is_asleep_at, is_named};
use crate::symbols::matching::{Alias, Image, LoadedCode, Origin, Place, Space};
use crate::symbols::repair::{Outcome, Site, Step, WordUnwinder, as_found, repaired};

/// Where threads of programs begin. Some lack the unwind data that says so.
const THREAD_ENTRIES: &[&str] = &[
    "_start",
    "_dl_start_user",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "thread_start",
    "start_wqthread",
    "RtlUserThreadStart",
    "runtime.mstart",
    "runtime.mstart.abi0",
    "runtime.rt0_go",
    "runtime.rt0_go.abi0",
];

/// What the user knows and the binaries do not say.
#[derive(Default)]
pub struct Hints {
    pub aliases: Vec<Alias>,
    /// The names of idle loops that spin.
    pub idle_functions: Vec<String>,
    /// With this, a kernel's files are looked for below the working folder if none is given. It is
    /// told which were used.
    pub on_found: Option<fn(Set<&Path>)>,
}

/// What the code says of a sample.
#[derive(Clone, Copy)]
pub struct Resolved {
    /// The sample's own, with `IDLE` where the code says so, and an ending only if the stack did
    /// not reach its root.
    pub flags: Flags,
    /// Whether a kernel had just turned interrupts on. `None` where its code is not at hand.
    pub follows_unmasking: Option<bool>,
}

/// What a step's frames depend on.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Region(usize, Step),
    /// The code's identity, where it lay, and the step.
    Generated(*const (), u64, Step),
    Elsewhere(Step),
}

pub struct Resolver<'a> {
    layout: &'a CodeLayout,
    loaded: LoadedCode<'a>,
    table: &'a mut FrameTable,
    identities: &'a mut Identities,
    idle_functions: &'a [String],
    on_found: Option<fn(Set<&Path>)>,
    named: HashMap<Key, LocationId>,
    /// By region and PC: whether a CPU sleeps there, and whether interrupts have just come on.
    sleep_facts: HashMap<(usize, u64), (bool, bool)>,
    steps: Vec<Step>,
    callers: CallerCache,
    words: WordUnwinder,
    /// The one that was resolved last.
    stack: NamedStack,
    counts: SampleCounts,
    recorded: Option<RecordedNames<'a>>,
    /// Where samples are counted whose recorded names are used, and the regions that they are in.
    recorded_region: usize,
    excused: HashSet<usize>,
}

impl<'a> Resolver<'a> {
    pub fn new(
        layout: &'a CodeLayout,
        mut loaded: LoadedCode<'a>,
        table: &'a mut FrameTable,
        identities: &'a mut Identities,
        hints: &'a Hints,
        recorded: Option<RecordedNames<'a>>,
    ) -> Self {
        let (named, sleep_facts, steps, stack, counts, excused) = Default::default();
        Self {
            layout,
            recorded_region: loaded.add_recorded(),
            loaded,
            table,
            identities,
            idle_functions: &hints.idle_functions,
            on_found: hints.on_found,
            named,
            sleep_facts,
            steps,
            callers: CallerCache::default(),
            words: WordUnwinder::default(),
            stack,
            counts,
            recorded,
            excused,
        }
    }

    /// Looks at all stacks before any is resolved, to find a kernel's second mappings and programs.
    pub fn survey<'s>(&mut self, stacks: impl Iterator<Item = RawStack<'s>>) {
        if !self.layout.is_hosted() {
            self.loaded.survey(stacks);
        }
    }

    /// Replaces `frames` with the stack's, leaf first and inlined ones included. There is at least
    /// one. `count` is how many samples had this stack.
    pub fn resolve(
        &mut self,
        stack: &RawStack<'_>,
        count: u64,
        frames: &mut Vec<FrameId>,
    ) -> Resolved {
        let resolved: Resolved = self.locate(stack, count);
        frames.clear();
        frames.extend(self.stack.locations().flat_map(|id| &self.table.location(id).frames));
        resolved
    }

    /// The same, but it leaves the frames in their locations, in [`Self::last_stack`].
    pub(crate) fn locate(&mut self, stack: &RawStack<'_>, count: u64) -> Resolved {
        let recorded = self.recorded.as_mut().and_then(|of| of.stack(self.table, stack, count));
        match recorded {
            Some(recorded) if self.recorded.as_ref().is_some_and(|of| !of.has_binaries) => {
                self.stack = recorded;
                self.stack.is_idle |= self.is_in_idle_function(stack);
            }
            recorded => self.name_from_binaries(stack, count, recorded),
        }
        let NamedStack { parts: [first, second], is_idle, follows_unmasking } = &self.stack;
        let mut flags = stack.flags - ENDINGS;
        if self.is_in_system_call() {
            flags -= Flags::USER;
        }
        flags |= if first.ending.is_empty() { second.ending } else { first.ending };
        flags |= if *is_idle { Flags::IDLE } else { Flags::empty() };
        let follows_unmasking = follows_unmasking.map(|does| does && !flags.contains(Flags::IDLE));
        Resolved { flags, follows_unmasking }
    }

    /// Fills `self.stack`. What is `recorded` stays, where the binaries have nothing to add to it.
    fn name_from_binaries(
        &mut self,
        stack: &RawStack<'_>,
        count: u64,
        recorded: Option<NamedStack>,
    ) {
        self.stack.is_idle = recorded.as_ref().is_some_and(|recorded| recorded.is_idle);
        self.stack.follows_unmasking = recorded.as_ref().and_then(|of| of.follows_unmasking);
        self.stack.parts[1] = NamedPart::default();
        for (index, part) in stack.parts().enumerate() {
            let space = self.loaded.space(&part);
            let mut named = std::mem::take(&mut self.stack.parts[index]);
            let Outcome { ending, frameless } = self.name_part(&part, space, &mut named.locations);
            named.ending = ending;
            if part.flags.contains(Flags::FRAME_POINTERS) {
                let place = |address| (self.loaded.place(space, part.generation, address), address);
                self.counts.walked(frameless.and_then(Step::instruction).map(place), count);
            }
            let is_leaf_recorded = (recorded.as_ref()).is_some_and(|recorded| {
                self.merge(&recorded.parts[index], &mut named, &part, space)
            });
            self.stack.parts[index] = named;
            if index == 0 {
                self.note_sleep(&part, space);
            }
            let place = match is_leaf_recorded {
                true => Place::Region(self.recorded_region, None),
                false => self.loaded.place(space, part.generation, part.pc),
            };
            if index == 0 {
                let idle = if self.stack.is_idle { Flags::IDLE } else { Flags::empty() };
                self.counts.sampled(place, part.pc, part.flags | idle, count);
            } else {
                self.counts.called_from(place, count);
            }
        }
        if self.has_waited_for_system_call(stack) && !self.is_in_system_call() {
            let marker = self.name(Step::Marked(Marker::SystemCall), Space::Own, 0);
            self.stack.parts[0].locations.insert(0, marker);
        }
    }

    /// A tick that falls due while a call has interrupts off arrives just as that returns.
    fn has_waited_for_system_call(&self, stack: &RawStack<'_>) -> bool {
        if self.layout.is_hosted()
            || self.layout.sees_masked_code
            || stack.flags.contains(Flags::ALLOCATION)
        {
            return false;
        }
        let place = self.loaded.place(self.loaded.space(stack), stack.generation, stack.pc);
        let Place::Region(_, Some(Image { binary, bias })) = place else { return false };
        binary.follows_system_call(stack.pc.wrapping_sub(*bias))
    }

    /// Whether that is all that `self.stack` knows of its innermost frame.
    fn is_in_system_call(&self) -> bool {
        self.stack.parts[0].locations.first().is_some_and(|&leaf| self.table.is_system_call(leaf))
    }

    /// Merges `recorded` into `named`, which is of `steps`. Returns whether the leaf has its
    /// recorded name.
    fn merge(
        &mut self,
        recorded: &NamedPart,
        named: &mut NamedPart,
        stack: &RawStack<'_>,
        space: Space,
    ) -> bool {
        let Some(names) = self.recorded.as_ref() else { return false };
        let place =
            |step: &Step| Some(self.loaded.place(space, stack.generation, step.instruction()?));
        let places = Vec::from_iter(self.steps.iter().map(place));
        let has_image =
            Vec::from_iter(places.iter().map(|at| matches!(at, Some(Place::Region(_, Some(_))))));
        let was_mended = stack.flags.intersects(Flags::FRAME_POINTERS | Flags::STACK_WORDS);
        let is_recorded = names.merge(self.table, recorded, named, &has_image, was_mended);
        for (place, &is_recorded) in places.into_iter().zip(&is_recorded) {
            if let (Some(Place::Region(region, _)), true) = (place, is_recorded) {
                self.excused.insert(region);
            }
        }
        is_recorded.first() == Some(&true)
    }

    /// Replaces `locations` with those of one part of a stack.
    fn name_part(
        &mut self,
        stack: &RawStack<'_>,
        space: Space,
        locations: &mut Vec<LocationId>,
    ) -> Outcome {
        let RawStack { pc, generation, .. } = *stack;
        let leaf = || Site::at(self.loaded.place(space, generation, pc), pc);
        // Merging with a recording needs `steps`.
        let key = self.callers.key(stack, space, leaf).filter(|_| self.recorded.is_none());
        locations.clear();
        if let Some(callers) = key.and_then(|key| self.callers.get(key)) {
            let Outcome { ending, frameless } = callers.outcome;
            let own = |step| if step == Step::Pc(callers.pc) { Step::Pc(pc) } else { step };
            let outcome = Outcome { ending, frameless: frameless.map(own) };
            locations.extend_from_slice(&callers.locations);
            locations[0] = self.name(Step::Pc(pc), space, generation);
            return outcome;
        }
        let outcome = self.find_steps(stack, space);
        for at in 0..self.steps.len() {
            locations.push(self.name(self.steps[at], space, generation));
        }
        if let Some(key) = key {
            self.callers.add(key, Callers { locations: locations[..].into(), outcome, pc });
        }
        outcome
    }

    /// Fills `steps`.
    fn find_steps(&mut self, stack: &RawStack<'_>, space: Space) -> Outcome {
        let place = |address| self.loaded.place(space, stack.generation, address);
        self.steps.clear();
        let outcome = if stack.flags.contains(Flags::FRAME_POINTERS) {
            let is_called = |address: u64| matches!(place(address), Place::Region(_, Some(Image { binary, bias })) if binary.is_called(address.wrapping_sub(*bias)));
            repaired(stack, |address| Site::at(place(address), address), is_called, &mut self.steps)
        } else if stack.flags.contains(Flags::STACK_WORDS) {
            let image_at = |address| match place(address) {
                Place::Region(region, Some(image)) => Some((region, image)),
                _ => None,
            };
            let arch = self.layout.host.as_ref().and_then(|host| host.arch);
            let ending = self.words.unwind(stack, arch, image_at, &mut self.steps);
            Outcome { ending, frameless: None }
        } else if stack.pc == 0 && stack.flags.contains(Flags::BROKEN) {
            // The sample fell in a library that was being replaced.
            Outcome { ending: Flags::BROKEN, frameless: None }
        } else {
            as_found(stack, &mut self.steps);
            let ending = stack.flags & (ENDINGS - Flags::LOOSE_END);
            let is_root = ending == Flags::BROKEN && self.ends_in_thread_entry(stack, space);
            Outcome { ending: if is_root { Flags::empty() } else { ending }, frameless: None }
        };
        // A trap that leads nowhere is its own marker.
        if outcome.ending != Flags::BROKEN || !matches!(self.steps.last(), Some(Step::Marked(_))) {
            self.steps.extend(Step::marker(outcome.ending));
        }
        outcome
    }

    fn ends_in_thread_entry(&mut self, stack: &RawStack<'_>, space: Space) -> bool {
        let Some(&last) = self.steps.last() else { return false };
        let location = self.name(last, space, stack.generation);
        THREAD_ENTRIES.contains(&&*self.table.outermost(location).name)
    }

    /// Notes whether the CPU was idle, and whether interrupts had just come on.
    fn note_sleep(&mut self, stack: &RawStack<'_>, space: Space) {
        self.stack.is_idle |= self.is_in_idle_function(stack);
        match self.loaded.place(space, stack.generation, stack.pc) {
            _ if self.layout.is_hosted() || stack.flags.contains(Flags::ALLOCATION) => {}
            _ if self.layout.host.as_ref().is_some_and(|host| host.is_counted) => {}
            _ if space != Space::Own => self.stack.follows_unmasking = Some(false),
            // The recording has the word of the binary that ran.
            _ if self.stack.follows_unmasking.is_some() => {}
            Place::Region(region, Some(Image { binary, bias })) => {
                let pc = stack.pc.wrapping_sub(*bias);
                let read = || (is_asleep_at(binary, pc), binary.follows_unmasking(pc));
                let (is_asleep, unmasks) =
                    *self.sleep_facts.entry((region, pc)).or_insert_with(read);
                self.stack.is_idle |= is_asleep;
                self.stack.follows_unmasking = Some(unmasks);
            }
            _ => {}
        }
    }

    /// Whether `self.stack` is in or below a function that the user calls idle. A trap handler that
    /// interrupted one is not.
    fn is_in_idle_function(&mut self, stack: &RawStack<'_>) -> bool {
        if self.idle_functions.is_empty() || stack.flags.contains(Flags::ALLOCATION) {
            return false;
        }
        // A bare name is the kernel's: its `main` may spin, where a program's does not.
        let takes_bare_names = self.layout.is_hosted() || stack.user_program().is_none();
        let is_it = |frame: &NamedFrame, name: &str| match name
            .strip_suffix(&format!(" [{}]", frame.module))
        {
            Some(name) => is_named(&frame.name, name),
            None => takes_bare_names && is_named(&frame.name, name),
        };
        for &location in &self.stack.parts[0].locations {
            let Location { frames, handles_traps } = self.table.location(location);
            let has = |name: &&String| frames.iter().any(|&id| is_it(self.frame(id), name));
            if let Some(name) = self.idle_functions.iter().find(has) {
                self.counts.idled_in.insert(name.clone());
                return true;
            }
            if *handles_traps {
                break;
            }
        }
        false
    }

    fn name(&mut self, step: Step, space: Space, generation: u64) -> LocationId {
        let place = |address| self.loaded.place(space, generation, address);
        let place = step.instruction().map_or(Place::Foreign, place);
        let key = match place {
            Place::Region(region, _) => Key::Region(region, step),
            Place::Generated { code, start } => {
                Key::Generated(std::ptr::from_ref(code).cast(), start, step)
            }
            Place::Foreign => Key::Elsewhere(step),
        };
        *self.named.entry(key).or_insert_with(|| {
            let frames = name(self.table, &self.loaded, place, step);
            let add = |mut frame| {
                self.identities.complete(&mut frame, &self.loaded, place);
                self.table.add(frame)
            };
            let frames = frames.into_iter().map(add).collect();
            let in_kernel = step.instruction().filter(|_| !self.layout.is_hosted());
            let handles_traps = matches!(step, Step::Marked(_))
                || in_kernel.is_some_and(|at| Site::at(place, at).facts().handles_traps);
            self.table.add_location(Location { frames, handles_traps })
        })
    }

    pub fn frame(&self, id: FrameId) -> &NamedFrame {
        &self.table.frames[id.0 as usize]
    }

    pub(crate) fn location(&self, id: LocationId) -> &Location {
        self.table.location(id)
    }

    pub(crate) fn last_stack(&self) -> &NamedStack {
        &self.stack
    }

    /// The name and the path of the kernel, or of a process's main program.
    pub fn main_binary(&mut self) -> Option<(Rc<str>, Rc<str>)> {
        let recorded = self.recorded.as_ref().and_then(RecordedNames::main_binary);
        let index = self.loaded.main_region();
        let is_found = index.is_some_and(|index| self.loaded.image(index).is_some());
        if recorded.as_ref().is_some_and(|(_, path)| {
            !is_found || self.recorded.as_ref().is_some_and(|of| of.is_complete(path))
        }) {
            return recorded;
        }
        let index = index?;
        let (region, image) = (&self.loaded.regions[index], self.loaded.image(index));
        let name = match (region.origin, image) {
            (Origin::Host, Some(image)) => image.binary.file.name().into(),
            _ => region.name.as_str().into(),
        };
        Some((name, self.identities.path(region.origin, image)))
    }

    /// What the stacks resolved so far give reason to warn about.
    pub fn finish(mut self) -> Vec<Warning> {
        self.excused.iter().for_each(|&region| self.loaded.excuse(region));
        self.on_found.inspect(|tell| tell(self.loaded.found_nearby()));
        let found = self.counts.warnings(&self.loaded, self.layout, self.idle_functions);
        match self.recorded {
            Some(recorded) => recorded.finish(found),
            None => found,
        }
    }
}
