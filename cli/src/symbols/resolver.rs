//! Naming the stacks of one dump.

use std::rc::Rc;

use foldhash::HashMap;
use tickprof::format::Flags;

use super::callers::{Outcome, Site, Step, as_found, mended};
use super::code::Family;
use super::findings::{Finding, Observations};
use super::frame::{Frame, FrameId, FrameTable};
use super::identity::Identities;
use super::idle::{is_asleep_at, is_named};
use super::matching::Image;
use super::memory::{Memory, Origin, Place, Space};
use super::naming::name;
use crate::model::layout::Layout;
use crate::model::stack::{ENDINGS, RawStack};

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
];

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
    layout: &'a Layout,
    memory: Memory<'a>,
    table: &'a mut FrameTable,
    identities: &'a mut Identities,
    idle_functions: &'a [String],
    named: HashMap<Key, Box<[FrameId]>>,
    /// By region and PC: whether a CPU sleeps there, and whether interrupts have just come on.
    wakings: HashMap<(usize, u64), (bool, bool)>,
    steps: Vec<Step>,
    observations: Observations,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(
        layout: &'a Layout,
        memory: Memory<'a>,
        table: &'a mut FrameTable,
        identities: &'a mut Identities,
        idle_functions: &'a [String],
    ) -> Self {
        let (named, wakings, steps, observations) = Default::default();
        Self {
            layout,
            memory,
            table,
            identities,
            idle_functions,
            named,
            wakings,
            steps,
            observations,
        }
    }

    /// Looks at all stacks before any is resolved, to find a kernel's second mappings and programs.
    pub fn survey<'s>(&mut self, stacks: impl Iterator<Item = RawStack<'s>>) {
        if !self.layout.is_hosted() {
            self.memory.survey(stacks);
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
        frames.clear();
        let mut resolved = Resolved { flags: stack.flags - ENDINGS, follows_unmasking: None };
        for (index, part) in stack.parts().enumerate() {
            let space = self.memory.space(&part);
            let ending = self.find_steps(&part, space, count);
            if !resolved.flags.intersects(ENDINGS) {
                resolved.flags |= ending;
            }
            if index == 0 {
                self.note_leaf(&part, space, count, &mut resolved);
            } else {
                let place = self.memory.place(space, part.generation, part.pc);
                self.observations.called_from(place, count);
            }
            for at in 0..self.steps.len() {
                frames.extend_from_slice(self.name(self.steps[at], space, part.generation));
            }
        }
        resolved
    }

    /// Fills `steps`, and returns why they do not reach the root, if they do not.
    fn find_steps(&mut self, stack: &RawStack<'_>, space: Space, count: u64) -> Flags {
        let place = |address| self.memory.place(space, stack.generation, address);
        self.steps.clear();
        let ending = if stack.flags.contains(Flags::FRAME_POINTERS) {
            let is_called = |address| self.memory.is_called(place(address), address);
            let Outcome { ending, frameless } =
                mended(stack, |address| site(place(address), address), is_called, &mut self.steps);
            let frameless = frameless.and_then(Step::instruction);
            self.observations.walked(frameless.map(|address| (place(address), address)), count);
            ending
        } else if stack.pc == 0 && stack.flags.contains(Flags::BROKEN) {
            // The sample fell in a library that was being replaced.
            self.steps.push(Step::Unknown);
            return Flags::BROKEN;
        } else {
            as_found(stack, &mut self.steps);
            let ending = stack.flags & (ENDINGS - Flags::LOOSE_END);
            let is_root = ending == Flags::BROKEN && self.ends_in_thread_entry(stack, space);
            if is_root { Flags::empty() } else { ending }
        };
        self.steps.extend(Step::marker(ending));
        ending
    }

    fn ends_in_thread_entry(&mut self, stack: &RawStack<'_>, space: Space) -> bool {
        let Some(&last) = self.steps.last() else { return false };
        let outermost = self.name(last, space, stack.generation).last().copied();
        outermost.is_some_and(|id| THREAD_ENTRIES.contains(&&*self.frame(id).name))
    }

    fn note_leaf(
        &mut self,
        stack: &RawStack<'_>,
        space: Space,
        count: u64,
        resolved: &mut Resolved,
    ) {
        let is_time = !stack.flags.contains(Flags::ALLOCATION);
        if is_time && self.is_in_idle_function(space, stack.generation) {
            resolved.flags |= Flags::IDLE;
        }
        let place = self.memory.place(space, stack.generation, stack.pc);
        match place {
            _ if self.layout.is_hosted() || !is_time => {}
            _ if space != Space::Own => resolved.follows_unmasking = Some(false),
            Place::Region(region, Some(Image { binary, bias })) => {
                let pc = stack.pc.wrapping_sub(*bias);
                let read = || (is_asleep_at(binary, pc), binary.follows_unmasking(pc));
                let (is_asleep, unmasks) = *self.wakings.entry((region, pc)).or_insert_with(read);
                resolved.flags |= if is_asleep { Flags::IDLE } else { Flags::empty() };
                resolved.follows_unmasking = Some(unmasks && !resolved.flags.contains(Flags::IDLE));
            }
            _ => {}
        }
        self.observations.sampled(place, stack.pc, resolved.flags, count);
    }

    /// Whether `steps` are in or below a function that the user calls idle. A trap handler that
    /// interrupted one is not.
    fn is_in_idle_function(&mut self, space: Space, generation: u64) -> bool {
        let wanted = self.idle_functions;
        for at in (0..self.steps.len()).take_while(|_| !wanted.is_empty()) {
            let step = self.steps[at];
            let frames = self.name(step, space, generation).to_vec();
            // A bare name is the kernel's: its `main` may spin, where a program's does not.
            let is_it = |frame: &Frame, name: &str| match name
                .strip_suffix(&format!(" [{}]", frame.module))
            {
                Some(name) => is_named(&frame.name, name),
                None => space == Space::Own && is_named(&frame.name, name),
            };
            let has = |name: &&String| frames.iter().any(|&id| is_it(self.frame(id), name));
            if let Some(name) = wanted.iter().find(has) {
                self.observations.idled_in(name);
                return true;
            }
            let site_at = |address| site(self.memory.place(space, generation, address), address);
            if step.instruction().is_some_and(|address| site_at(address).facts().handles_traps) {
                break;
            }
        }
        false
    }

    fn name(&mut self, step: Step, space: Space, generation: u64) -> &[FrameId] {
        let place = |address| self.memory.place(space, generation, address);
        let place = step.instruction().map_or(Place::Foreign, place);
        let key = match place {
            Place::Region(region, _) => Key::Region(region, step),
            Place::Generated { code, start } => {
                Key::Generated(std::ptr::from_ref(code).cast(), start, step)
            }
            Place::Foreign => Key::Elsewhere(step),
        };
        self.named.entry(key).or_insert_with(|| {
            let frames = name(self.table, &self.memory, place, step);
            let add = |mut frame| {
                self.identities.complete(&mut frame, &self.memory, place);
                self.table.add(frame)
            };
            frames.into_iter().map(add).collect()
        })
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.table.frames[id.0 as usize]
    }

    /// The name and the path of the kernel, or of a process's main program.
    pub fn main_binary(&mut self) -> Option<(Rc<str>, Rc<str>)> {
        let index = self.memory.main_region()?;
        let (region, image) = (&self.memory.regions[index], self.memory.image(index));
        let name = match (region.origin, image) {
            (Origin::Host, Some(image)) => image.binary.file.name().into(),
            _ => region.name.as_str().into(),
        };
        Some((name, self.identities.path(region.origin, image)))
    }

    /// What the stacks resolved so far give reason to warn about.
    pub fn finish(self) -> Vec<Finding> {
        self.observations.findings(&self.memory, self.layout, self.idle_functions)
    }
}

fn site(place: Place<'_>, address: u64) -> Site {
    match place {
        Place::Region(_, Some(Image { binary, bias })) => match &binary.text {
            Some(text) => Site::Read {
                facts: binary.facts(address.wrapping_sub(*bias)),
                bias: *bias,
                calls_push: text.machine.family == Family::X86,
            },
            None => Site::Opaque,
        },
        Place::Region(_, None) | Place::Generated { .. } => Site::Opaque,
        Place::Foreign => Site::Foreign,
    }
}
