//! One function's instructions, each with the spots whose samples are its own.
//!
//! An emulator runs a block of instructions as one, and stops only before the next. So on its clock
//! a sample is the time of a block that leads to its address, and only blocks have figures.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde::Serialize;

use super::short_names::shortest;
use super::spots::{Role, Spots};
use crate::model::catalog::{FunctionId, StackFrame};
use crate::model::machine_code::{self, Body, Flow};
use crate::model::profile::Profile;

/// One address in so many may miss its instruction, as after data among the code.
const STRAYS: usize = 10;

/// `T` is a figure.
#[derive(Serialize)]
pub struct Assembly<T> {
    pub instructions: Vec<Instruction<T>>,
    /// Empty unless samples land after their blocks.
    pub blocks: Vec<Block<T>>,
}

#[derive(Serialize)]
pub struct Instruction<T> {
    pub address: String,
    /// What jumps to it call it.
    pub label: Option<String>,
    pub text: String,
    /// Its place in the function.
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
    /// The function that the one shown calls there, if it was inlined.
    pub inlined: Option<String>,
    pub block: Option<usize>,
    /// The samples at its address.
    #[serde(rename = "self")]
    pub own: T,
    /// Those in what it called, or in a handler that interrupted it.
    pub in_calls: T,
}

#[derive(Serialize)]
pub struct Block<T> {
    /// The samples that landed where nothing but this block leads.
    #[serde(rename = "self")]
    pub own: T,
    /// With those that landed where other code leads too.
    pub at_most: T,
}

impl Assembly<Vec<u32>> {
    /// Has the code of each function that this one's samples show it to be inlined into.
    pub fn new(profile: &Profile, spots: &Spots, function: FunctionId) -> Self {
        let (catalog, of) = (&profile.catalog, profile.catalog.function(function));
        let mut frames =
            Vec::from_iter(spots.of_function(function).map(|(spot, (frame, role))| {
                let frame = catalog.frame(frame);
                (frame.address.saturating_sub((role == Role::Caller).into()), frame, role, spot)
            }));
        frames.sort_by_key(|&(address, ..)| address);
        let mut assembly = Self { instructions: Vec::new(), blocks: Vec::new() };
        let mut rest = &frames[..];
        while let Some(&(address, ..)) = rest.first() {
            let body = profile.code.body(&of.binary.path, address);
            let end = body.as_ref().map_or(0, Body::end);
            let inside = rest.split_off(..rest.partition_point(|of| of.0 < end).max(1));
            let (Some(body), Some(inside)) = (&body, inside) else { continue };
            let code = Code { body, lines: Vec::from_iter(body.in_order()), name: &of.name };
            // Code that does not bear the samples out is another build's.
            let strays = inside.iter().filter(|of| code.find(of.1, of.2).is_none());
            if strays.count() > inside.len() / STRAYS {
                continue;
            }
            let own = |&(at, instruction): &Line<'_>| {
                let end = at.saturating_add(instruction.length.into());
                Vec::from_iter(spots.leaves_in(&of.binary.path, at..end))
            };
            let own = Vec::from_iter(code.lines.iter().map(own));
            let mut in_calls = vec![Vec::new(); own.len()];
            for &(_, frame, role, spot) in inside.iter().filter(|of| of.2 == Role::Caller) {
                code.find(frame, role).into_iter().for_each(|index| in_calls[index].push(spot));
            }
            assembly.add(profile, &code, own, in_calls);
        }
        assembly
    }

    /// `own` and `in_calls` have the spots of each of the code's lines.
    fn add(
        &mut self,
        profile: &Profile,
        code: &Code<'_>,
        own: Vec<Vec<u32>>,
        in_calls: Vec<Vec<u32>>,
    ) {
        let body = code.body;
        let (numbers, blocks) = match profile.summary.lands_after_blocks() {
            true => code.blocks(&own),
            false => Default::default(),
        };
        let mut blocks = Vec::from_iter(blocks.into_iter().map(Some));
        let targets = BTreeSet::from_iter(code.lines.iter().filter_map(|line| code.target(line)));
        let first_label = self.instructions.iter().filter(|of| of.label.is_some()).count() + 1;
        let shown = targets.into_iter().filter(|&at| code.depth(at).is_some());
        let labels = BTreeMap::from_iter(shown.zip((first_label..).map(|at| format!(".L{at}"))));
        let name = |text: Option<usize>| {
            let name = body.text(text)?;
            Some(if profile.catalog.has_full_names { name.to_string() } else { shortest(name) })
        };
        for (index, (own, in_calls)) in own.into_iter().zip(in_calls).enumerate() {
            let Some(depth) = code.depth(index) else { continue };
            let line @ &(address, instruction) = &code.lines[index];
            let places = Vec::from_iter(body.places_of(instruction));
            let label = code.target(line).and_then(|target| labels.get(&target).cloned());
            let to = instruction.to.map(|to| format!("{:#x}", body.start.wrapping_add(to)));
            let operand = label.or(to).or_else(|| name(instruction.callee));
            self.blocks.extend(numbers.get(index).and_then(|&number| blocks[number].take()));
            self.instructions.push(Instruction {
                address: format!("{address:#x}"),
                label: labels.get(&index).cloned(),
                text: operand.into_iter().fold(instruction.text.clone(), |a, b| a + " " + &b),
                file: body.text(places[depth].file).cloned(),
                line: places[depth].line,
                inlined: depth.checked_sub(1).and_then(|inner| name(places[inner].function)),
                block: self.blocks.len().checked_sub(1),
                own,
                in_calls,
            });
        }
    }

    /// With what each list of spots comes to.
    pub fn summed<T>(self, sum: impl Fn(&[u32]) -> T) -> Assembly<T> {
        let instruction = |of: Instruction<Vec<u32>>| {
            let Instruction { address, label, text, file, line, inlined, block, .. } = of;
            let (own, in_calls) = (sum(&of.own), sum(&of.in_calls));
            Instruction { address, label, text, file, line, inlined, block, own, in_calls }
        };
        let block = |of: &Block<Vec<u32>>| Block { own: sum(&of.own), at_most: sum(&of.at_most) };
        Assembly {
            instructions: self.instructions.into_iter().map(instruction).collect(),
            blocks: self.blocks.iter().map(block).collect(),
        }
    }
}

/// An instruction with its address.
type Line<'a> = (u64, &'a machine_code::Instruction);

/// A body, and the name of the function in it that is shown.
struct Code<'a> {
    body: &'a Body,
    lines: Vec<Line<'a>>,
    name: &'a Rc<str>,
}

impl Code<'_> {
    fn index_at(&self, address: u64) -> Option<usize> {
        self.lines.partition_point(|line| line.0 <= address).checked_sub(1)
    }

    fn target(&self, (_, instruction): &Line<'_>) -> Option<usize> {
        let address = self.body.start.checked_add(instruction.to?)?;
        self.index_at(address).filter(|&index| self.lines[index].0 == address)
    }

    /// A function without a symbol is named by its address, which its body does not repeat.
    fn is_shown(&self, place: &machine_code::Place) -> bool {
        self.body.text(place.function).map_or(self.name.starts_with("0x"), |of| of == self.name)
    }

    /// How many inlined calls lie between the function and this instruction, if it is the function's.
    fn depth(&self, index: usize) -> Option<usize> {
        let mut places = Vec::from_iter(self.body.places_of(self.lines[index].1)).into_iter();
        places.rposition(|place| self.is_shown(place))
    }

    /// The instruction that `frame` is at. A caller's address is after its call, unless it was
    /// interrupted.
    fn find(&self, frame: &StackFrame, role: Role) -> Option<usize> {
        let before = self.index_at(frame.address.saturating_sub(1));
        let call =
            before.filter(|&index| role == Role::Caller && self.lines[index].1.flow != Flow::Next);
        [call, self.index_at(frame.address), before].into_iter().flatten().find(|&index| {
            let mut places = self.body.places_of(self.lines[index].1);
            places.any(|place| self.is_shown(place) && place.line == frame.line)
        })
    }

    /// The number of each line's block, and the blocks. `landed` has each line's leaves.
    ///
    /// Like the emulator's, a block runs on past a label, up to an instruction that may go elsewhere.
    fn blocks(&self, landed: &[Vec<u32>]) -> (Vec<usize>, Vec<Block<Vec<u32>>>) {
        let mut jumps_to = vec![Vec::new(); landed.len()];
        let mut computed = Vec::new();
        for (index, line @ (_, instruction)) in self.lines.iter().enumerate() {
            match self.target(line) {
                Some(target) => jumps_to[target].push(index),
                None if instruction.flow == Flow::Jump && instruction.callee.is_none() => {
                    computed.push(index);
                }
                None => {}
            }
        }
        let flow_into =
            |index: usize| index.checked_sub(1).map_or(Flow::Call, |at| self.lines[at].1.flow);
        // It also ends blocks for reasons of its own, which a sample gives away.
        let starts = |index: usize| {
            flow_into(index) != Flow::Next
                || (!landed[index].is_empty() && jumps_to[index].is_empty())
        };
        let numbers = Vec::from_iter((0..landed.len()).scan(0, |count, index| {
            *count += usize::from(starts(index));
            Some(*count - 1)
        }));
        let empty = |_| Block { own: Vec::new(), at_most: Vec::new() };
        let mut blocks = Vec::from_iter((0..numbers.last().map_or(0, |last| last + 1)).map(empty));
        for (index, spots) in landed.iter().enumerate().filter(|(_, spots)| !spots.is_empty()) {
            let flow = flow_into(index);
            let falls_in = starts(index) && matches!(flow, Flow::Next | Flow::Branch);
            let is_case = jumps_to[index].is_empty() && !matches!(flow, Flow::Call | Flow::Branch);
            let sources = (jumps_to[index].iter().copied())
                .chain(falls_in.then(|| index - 1))
                .chain(computed.iter().copied().filter(|_| is_case));
            let sources = BTreeSet::from_iter(sources.map(|source| numbers[source]));
            for &source in &sources {
                blocks[source].at_most.extend(spots);
                // After a call, and at the start, it may be the time of another function's block.
                if sources.len() == 1 && flow != Flow::Call {
                    blocks[source].own.extend(spots);
                }
            }
        }
        (numbers, blocks)
    }
}
