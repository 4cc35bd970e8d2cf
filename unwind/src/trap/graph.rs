//! The instructions that can follow one another, as they lie in memory.
//!
//! It goes by no symbol: entry code jumps from label to label, and firmware has none. It steps over
//! calls. Each instruction knows how far it is from a way out, so a run never has to search.

use std::collections::{BTreeMap, BTreeSet};

use super::model::{Operand, Operation, TrapModel};
use crate::code::{Control, Marks, Target, Text};
use crate::{Arch, Memory};

/// The most instructions that are read from one place on, and that are kept.
const MOST_AT_ONCE: usize = 4096;
const MOST_KEPT: usize = 1 << 17;

/// What lies on a way counts as so many instructions. Less is known after a call, a return from a
/// trap is better than any other, and a computed jump may lead nowhere new.
const CALL: u32 = 64;
const RETURN: u32 = 1 << 12;
const COMPUTED_JUMP: u32 = 1 << 14;
const NO_WAY: u32 = u32::MAX;

/// Where instructions are read from.
pub(super) struct Source<'a> {
    pub arch: &'static Arch,
    pub marks: Marks,
    pub model: &'static TrapModel,
    pub memory: &'a dyn Memory,
    /// The register that holds the interrupted address.
    pub held_pc: Option<u8>,
    /// Whether a function ends just before an address. What follows may be data, and not the next one.
    pub ends_function: &'a mut dyn FnMut(u64) -> bool,
}

impl Source<'_> {
    /// Returns how many were read. They may lie in two pages.
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        match self.memory.read(address, bytes) {
            first if first == 0 || first == bytes.len() => first,
            first => {
                first + self.memory.read(address.wrapping_add(first as u64), &mut bytes[first..])
            }
        }
    }

    /// The four bytes that end at `address`, with zeros for those that cannot be read.
    pub fn before(&self, address: u64) -> [u8; 4] {
        let mut bytes = [0; 4];
        if self.read(address.wrapping_sub(4), &mut bytes) == 0 {
            self.read(address.wrapping_sub(2), &mut bytes[2..]);
        }
        bytes
    }

    pub fn decode(&self, address: u64) -> Option<Node> {
        // A far call takes part of its target from the instruction before.
        let mut bytes = [0; 20];
        bytes[..4].copy_from_slice(&self.before(address));
        let length = 4 + self.read(address, &mut bytes[4..]);
        let around = (address.saturating_sub(4), &bytes[4 - address.min(4) as usize..length]);
        let text = Text { arch: self.arch, memory: around, marks: self.marks };
        let (instruction, arch) = (text.decode(address)?, text.arch_at(address)?);
        let by_effects = || instruction.effects().filter_map(|of| Operation::of(of, self.arch));
        let operations = (self.model.operations)(&bytes[4..length], arch.with_mode(address));
        Some(Node {
            address,
            end: self.arch.add(address, instruction.length.into()),
            control: instruction.control,
            operations: operations.unwrap_or_else(|| by_effects().collect()).into(),
            next: None,
            target: None,
            distance: NO_WAY,
            ahead: Ahead::default(),
        })
    }
}

pub(super) type Id = usize;

pub(super) struct Node {
    pub address: u64,
    pub end: u64,
    pub control: Control,
    pub operations: Box<[Operation]>,
    pub next: Option<Id>,
    /// Of a jump or a branch; or of a call that has been [opened](Graph::open_dead_ends).
    pub target: Option<Id>,
    distance: u32,
    pub ahead: Ahead,
}

/// What some way from an instruction comes to.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Ahead {
    pub returns: bool,
    pub returns_from_trap: bool,
    /// By an instruction that returns only from system calls.
    pub ends_call: bool,
    pub sets_held_pc: bool,
}

impl Node {
    pub fn ends_call(&self) -> bool {
        let is_unusual =
            |of: &Operation| matches!(of, Operation::Add { from: Operand::Constant(1..), .. });
        self.control == Control::ReturnFromTrap && self.operations.iter().any(is_unusual)
    }

    pub fn has_way_out(&self) -> bool {
        self.distance != NO_WAY
    }
}

#[derive(Default)]
pub(super) struct Graph {
    nodes: Vec<Node>,
    ids: BTreeMap<u64, Id>,
    opened: BTreeSet<Id>,
}

impl std::ops::Index<Id> for Graph {
    type Output = Node;

    fn index(&self, id: Id) -> &Node {
        &self.nodes[id]
    }
}

impl Graph {
    pub fn is_full(&self) -> bool {
        self.nodes.len() > MOST_KEPT
    }

    /// The instruction at `address`, with all that can follow it.
    pub fn at(&mut self, source: &mut Source<'_>, address: u64) -> Option<Id> {
        let first_new = self.nodes.len();
        let start = self.add(source, address)?;
        let mut id = first_new;
        while id < self.nodes.len() && id < first_new + MOST_AT_ONCE {
            let Node { end, control, .. } = self.nodes[id];
            let goes_on = match control {
                Control::Jump(_) | Control::Return | Control::ReturnFromTrap | Control::Stop => {
                    false
                }
                // The last call of a function does not return.
                Control::Call(_) | Control::Padding => !(source.ends_function)(end),
                _ => true,
            };
            self.nodes[id].next = if goes_on { self.add(source, end) } else { None };
            self.nodes[id].target = control.jumps_to().and_then(|to| self.add(source, to));
            id += 1;
        }
        self.measure(first_new..self.nodes.len(), source.held_pc);
        Some(start)
    }

    fn add(&mut self, source: &Source<'_>, address: u64) -> Option<Id> {
        self.ids.get(&address).copied().or_else(|| {
            self.nodes.push(source.decode(address)?);
            self.ids.insert(address, self.nodes.len() - 1);
            Some(self.nodes.len() - 1)
        })
    }

    fn measure(&mut self, ids: impl DoubleEndedIterator<Item = Id> + Clone, held_pc: Option<u8>) {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for id in ids.clone().rev() {
                let node = &self.nodes[id];
                let sets = |pc: u8| node.operations.iter().any(|operation| operation.writes(pc));
                let mut ahead = Ahead {
                    returns: node.control == Control::Return,
                    returns_from_trap: node.control == Control::ReturnFromTrap,
                    ends_call: node.ends_call(),
                    sets_held_pc: held_pc.is_some_and(sets),
                };
                let (mut distance, own) = match node.control {
                    Control::ReturnFromTrap => (0, 0),
                    Control::Return => (RETURN, 0),
                    Control::Jump(Target::Address(_)) => (NO_WAY, 1),
                    Control::Jump(_) => (COMPUTED_JUMP, 0),
                    Control::Call(_) => (NO_WAY, CALL),
                    _ => (NO_WAY, 1),
                };
                for after in self.after(id).map(|after| &self.nodes[after]) {
                    distance = distance.min(after.distance.saturating_add(own));
                    ahead.returns |= after.ahead.returns;
                    ahead.returns_from_trap |= after.ahead.returns_from_trap;
                    ahead.ends_call |= after.ahead.ends_call;
                    ahead.sets_held_pc |= after.ahead.sets_held_pc;
                }
                let node = &mut self.nodes[id];
                has_changed |= (node.distance, node.ahead) != (distance, ahead);
                (node.distance, node.ahead) = (distance, ahead);
            }
        }
    }

    fn after(&self, id: Id) -> impl Iterator<Item = Id> + use<> {
        self.nodes[id].next.into_iter().chain(self.nodes[id].target)
    }

    /// That of a branch's two sides which is nearer to a way out.
    pub fn nearer(&self, branch: Id) -> Option<Id> {
        let sides = self.after(branch).filter(|&side| self.nodes[side].has_way_out());
        sides.min_by_key(|&side| self.nodes[side].distance)
    }

    /// All that can follow `start`, nearest first, each with its predecessor's place in the list.
    pub fn reached_from(&self, start: Id, is_end: impl Fn(&Node) -> bool) -> Vec<(Id, usize)> {
        let (mut reached, mut seen, mut place) = (vec![(start, 0)], BTreeSet::from([start]), 0);
        while let Some(&(id, _)) = reached.get(place).filter(|_| place < MOST_AT_ONCE) {
            let new = self.after(id).filter(|&of| !is_end(&self.nodes[of]) && seen.insert(of));
            reached.extend(new.map(|after| (after, place)));
            place += 1;
        }
        reached
    }

    /// For code with no way out: takes its calls of functions that leave without returning as jumps.
    pub fn open_dead_ends(&mut self, source: &mut Source<'_>, start: Id) {
        if self.nodes[start].has_way_out() || !self.opened.insert(start) {
            return;
        }
        let reached =
            Vec::from_iter(self.reached_from(start, |_| false).into_iter().map(|of| of.0));
        for &id in &reached {
            if let Control::Call(Target::Address(callee)) = self.nodes[id].control
                && let Some(callee) = self.at(source, callee)
                && self.nodes[callee].has_way_out()
                && !self.nodes[callee].ahead.returns
                && !self.is_stub(callee)
            {
                (self.nodes[id].next, self.nodes[id].target) = (None, Some(callee));
            }
        }
        self.measure(reached.into_iter(), source.held_pc);
    }

    /// Whether it may only pass a call on, which then returns as any other.
    fn is_stub(&self, start: Id) -> bool {
        let mut reached = self.reached_from(start, |_| false).into_iter();
        !reached
            .any(|(id, _)| matches!(self[id].control, Control::Call(_) | Control::ReturnFromTrap))
    }
}
