//! Follows every path through a function, to learn the state of its frame at each instruction.
//!
//! Unwind data cannot do this alone: on aarch64 it seldom says when the frame pointer is set, and
//! compilers may leave epilogues out of it.

use std::collections::BTreeMap;
use std::ops::Range;

use super::state::State;
use super::{Chain, Control, FrameState, Instruction, Target, Text};
use crate::{Arch, Memory, Place, Rule};

/// How many instructions to look ahead when testing whether a state suits a block.
const LOOK_AHEAD: usize = 200;
/// How many different states are tried on a block that only a computed jump leads to.
const MOST_CANDIDATES: usize = 8;

#[derive(Clone, Copy)]
struct Visited {
    state: State,
    length: u8,
    control: Control,
    only_returns: bool,
    /// Whether it leaves no frame behind.
    unwinds: bool,
}

pub struct Routine {
    arch: &'static Arch,
    visited: BTreeMap<u64, Visited>,
    pub returns: bool,
    pub returns_from_trap: bool,
    /// Whether it can return with more or less on the stack than it was called with.
    pub shifts_stack: bool,
    /// The addresses that it stays within until it returns, if it makes no tail call.
    pub confines: Option<(u64, u64)>,
    /// Interrupts come on as it returns, so a pending one arrives in its caller.
    pub returns_unmasking: bool,
}

impl Routine {
    /// Reads the code in `range`. Each of `entries` is called, unless an earlier one leads to it.
    pub fn read(text: &Text<impl Memory>, range: Range<u64>, entries: &[u64]) -> Self {
        let text = &text.as_at(range.start);
        let arch = text.arch;
        let mut search = Search {
            text,
            range,
            visited: BTreeMap::new(),
            at_computed_jumps: Vec::new(),
            sp_drifts: false,
        };
        for &entry in entries {
            if !search.visited.contains_key(&entry) {
                search.spread(entry, State::at_entry(arch));
            }
        }
        search.enter_unreached_blocks();

        let Search { visited, range, .. } = search;
        let leaves = |(&address, visited): (&u64, &Visited)| match visited.control {
            Control::Jump(Target::Address(target)) | Control::Branch(target) => {
                !range.contains(&target)
            }
            Control::Return => !visited.unwinds,
            Control::Jump(_) | Control::ReturnFromTrap => true,
            // A call of its own middle is a jump by other means, as in a retpoline.
            Control::Call(Target::Address(target)) => {
                target != range.start && range.contains(&target)
            }
            Control::Call(_) | Control::Stop => false,
            _ => address.saturating_add(visited.length.into()) >= range.end,
        };
        let controls = || visited.values().map(|visited| visited.control);
        let mut pairs = controls().zip(controls().skip(1));
        let returns = controls().any(|control| control == Control::Return);
        Self {
            arch,
            returns,
            confines: (returns && !visited.iter().any(leaves)).then_some((range.start, range.end)),
            returns_from_trap: controls().any(|control| control == Control::ReturnFromTrap),
            shifts_stack: visited.values().any(|of| of.control == Control::Return && !of.unwinds),
            returns_unmasking: arch.unmasks_late
                && pairs.any(|pair| pair == (Control::Unmask, Control::Return)),
            visited,
        }
    }

    /// The start of the instruction that `address` lies in, and the frame state before it runs.
    pub fn instruction_at(&self, address: u64) -> Option<(u64, FrameState)> {
        let (&start, visited) = self.visited.range(..=address).next_back()?;
        let frame_state = visited.state.frame_state(self.arch, visited.only_returns);
        (address - start < visited.length.into()).then_some((start, frame_state))
    }

    /// Whether only running on can tell where the caller of the instruction at `address` is.
    pub fn has_switched_at(&self, address: u64) -> bool {
        self.instruction_at(address)
            .is_some_and(|(start, _)| self.visited[&start].state.is_elsewhere())
    }

    pub fn rule(&self, place: Place) -> Rule {
        let start = self.instruction_at(place.instruction());
        let offsets = |(start, _)| self.visited[&start].state.offsets(self.arch, place, true);
        start.and_then(offsets).map_or(Rule::Missing, Rule::Offsets)
    }

    /// Whether `pc` is where an interrupt arrives that had to wait for interrupts to come on.
    pub fn follows_unmasking(&self, pc: u64) -> bool {
        let mut before = self.visited.range(..pc).rev().map(|(_, visited)| visited.control);
        match before.next() {
            Some(Control::Unmask) => true,
            // `sti` takes effect one instruction late.
            Some(control) if control.is_plain() || matches!(control, Control::Branch(_)) => {
                self.arch.unmasks_late && before.next() == Some(Control::Unmask)
            }
            _ => false,
        }
    }
}

struct Search<'a, M> {
    text: &'a Text<M>,
    range: Range<u64>,
    visited: BTreeMap<u64, Visited>,
    at_computed_jumps: Vec<State>,
    /// A loop moves the stack pointer, as one that probes a large frame does.
    sp_drifts: bool,
}

impl<M: Memory> Search<'_, M> {
    fn decode(&self, address: u64) -> Option<Instruction> {
        let mut instruction =
            self.range.contains(&address).then(|| self.text.decode(address))??;
        // A kernel may have all its functions share one return, which it can patch.
        if let Control::Jump(Target::Address(to)) = instruction.control
            && !self.range.contains(&to)
            && !self.text.arch.has_link
            && self.text.decode(to).is_some_and(|of| of.only_returns())
        {
            instruction.control = Control::Return;
        }
        Some(instruction)
    }

    fn spread(&mut self, start: u64, state: State) {
        let mut pending = vec![(start, state)];
        // A call or a trap may never return, and what follows it is then some other path's code. So
        // those paths go first, and the way past it is taken only if the state suits what is there.
        let mut past_calls = Vec::new();
        loop {
            while let Some((address, state)) = pending.pop() {
                self.visit(address, state, &mut pending, &mut past_calls);
            }
            let Some((address, state)) = past_calls.pop() else { return };
            if self.suits(address, state) {
                pending.push((address, state));
            }
        }
    }

    fn visit(
        &mut self,
        address: u64,
        mut state: State,
        pending: &mut Vec<(u64, State)>,
        past_calls: &mut Vec<(u64, State)>,
    ) {
        if let Some(known) = self.visited.get_mut(&address) {
            let agrees = known.state.agrees_with(&state);
            self.sp_drifts |= !agrees;
            if !agrees && state.has_lost_sp() && !known.state.has_lost_sp() {
                known.state = known.state.losing_sp();
            } else if !agrees || !known.state.meet(&state) {
                return;
            }
            state = known.state;
        }
        let Some(instruction) = self.decode(address) else { return };
        let Instruction { length, control, .. } = instruction;
        let (before, state) = (state, state.after(&instruction, self.text));
        let (only_returns, unwinds) = (instruction.only_returns(), state.is_unwound());
        self.visited
            .insert(address, Visited { state: before, length, control, only_returns, unwinds });
        let next = (address.wrapping_add(length.into()), state);
        match control {
            Control::Next
            | Control::Padding
            | Control::LandingPad
            | Control::Unmask
            | Control::Halt
            | Control::Borrow(_) => pending.push(next),
            Control::Call(_) | Control::Stop => past_calls.push(next),
            Control::Jump(Target::Address(target)) => pending.push((target, state)),
            Control::Branch(target) => {
                // How often such a loop has moved the stack pointer is not known.
                let probes = target <= address
                    && self.visited.get(&target).is_some_and(|of| !of.state.agrees_with(&state));
                pending.extend([(target, if probes { state.losing_sp() } else { state }), next]);
            }
            Control::Jump(_) => {
                let known = &mut self.at_computed_jumps;
                if known.len() < MOST_CANDIDATES && !known.contains(&state) {
                    known.push(state);
                }
            }
            Control::Return | Control::ReturnFromTrap => {}
        }
    }

    /// Whether running straight on from `address` in `state` leads to no contradiction.
    fn suits(&self, mut address: u64, mut state: State) -> bool {
        let arch = self.text.arch;
        for _ in 0..LOOK_AHEAD {
            if let Some(known) = self.visited.get(&address) {
                return known.state.agrees_with(&state);
            }
            let Some(instruction) = self.decode(address) else { break };
            let before = state.chain(arch);
            state = state.after(&instruction, self.text);
            if before == Chain::Own && !matches!(state.chain(arch), Chain::Own | Chain::Inherited) {
                return false;
            }
            address = match instruction.control {
                Control::Return => return state.is_unwound() || self.sp_drifts,
                Control::Jump(Target::Address(target)) => target,
                Control::Call(_) | Control::Jump(_) => break,
                Control::ReturnFromTrap | Control::Stop => break,
                _ => address.wrapping_add(instruction.length.into()),
            };
        }
        true
    }

    /// Gives the cases of a jump table the state of the computed jump that suits them.
    fn enter_unreached_blocks(&mut self) {
        let mut address = self.range.start;
        while !self.at_computed_jumps.is_empty() {
            let Some(instruction) = self.decode(address) else { return };
            let filler = matches!(instruction.control, Control::Padding | Control::Stop)
                || self.text.arch_at(address).is_none();
            if !filler && !self.visited.contains_key(&address) {
                // A computed jump with no frame left is more likely a tail call.
                self.at_computed_jumps.sort_by_key(State::is_unwound);
                let mut states = self.at_computed_jumps.iter().copied();
                if let Some(state) = states.find(|&state| self.suits(address, state)) {
                    self.spread(address, state);
                }
            }
            address = address.saturating_add(instruction.length.into());
        }
    }
}
