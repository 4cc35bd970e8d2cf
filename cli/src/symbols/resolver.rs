//! Naming the stacks of one dump.

use foldhash::HashMap;
use tickprof::format::Flags;

use super::callers::{Site, Step, Walk};
use super::code::Family;
use super::findings::{Finding, Observations};
use super::frame::{Frame, FrameId, FrameTable};
use super::layout::{Layout, user_program};
use super::matching::Image;
use super::memory::{Memory, Place};
use super::naming::name;

/// A stack as a sample has it.
#[derive(Clone, Copy, Debug, Default)]
pub struct RawStack<'a> {
    pub pc: u64,
    /// Return addresses, leaf first.
    pub callers: &'a [u64],
    pub link: u64,
    pub program: u64,
    pub generation: u64,
    pub flags: Flags,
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
    named: HashMap<Key, Box<[FrameId]>>,
    steps: Vec<Step>,
    observations: Observations,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(layout: &'a Layout, memory: Memory<'a>, table: &'a mut FrameTable) -> Self {
        let (named, steps, observations) = Default::default();
        Self { layout, memory, table, named, steps, observations }
    }

    /// Replaces `frames` with the stack's, leaf first and inlined ones included. There is at least
    /// one. `count` is how many samples had this stack.
    pub fn resolve(&mut self, stack: &RawStack<'_>, count: u64, frames: &mut Vec<FrameId>) {
        let &RawStack { pc, callers, link, generation, flags, .. } = stack;
        let program = user_program(flags, stack.program);
        let place = |address| self.memory.place(program, generation, address);
        let walk = Walk { pc, link, callers, truncated: flags.contains(Flags::TRUNCATED) };

        self.steps.clear();
        if flags.contains(Flags::FRAME_POINTERS) {
            let frameless = walk.mended(|address| site(place(address), address), &mut self.steps);
            let frameless = frameless.and_then(Step::instruction);
            self.observations.walked(frameless.map(|address| (place(address), address)), count);
        } else {
            walk.as_found(&mut self.steps);
            // The sample fell in a library that was being replaced.
            if pc == 0 && flags.contains(Flags::BROKEN) {
                self.steps[0] = Step::Unknown;
            }
        }
        self.observations.sampled(place(pc), pc, flags, count);

        frames.clear();
        for &step in &self.steps {
            let place = step.instruction().map_or(Place::Foreign, place);
            let key = match place {
                Place::Region(region, _) => Key::Region(region, step),
                Place::Generated { code, start } => {
                    Key::Generated(std::ptr::from_ref(code).cast(), start, step)
                }
                Place::Foreign => Key::Elsewhere(step),
            };
            let named = self.named.entry(key).or_insert_with(|| {
                let frames = name(self.table, &self.memory, place, step);
                frames.into_iter().map(|frame| self.table.add(frame)).collect()
            });
            frames.extend_from_slice(named);
        }
    }

    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.table.frames[id.0 as usize]
    }

    /// What the stacks resolved so far give reason to warn about.
    pub fn finish(self) -> Vec<Finding> {
        self.observations.findings(&self.memory, self.layout)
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
