//! The executable bytes of a binary.

use std::iter::successors;

use super::instruction::{Callee, Control, Effect, Instruction, Register};
use super::machine::{Family, Machine};
use super::riscv;

pub struct Text {
    pub machine: Machine,
    /// Each section's address and content.
    pub sections: Vec<(u64, &'static [u8])>,
}

impl Text {
    /// The bytes from `address` to the end of its section.
    fn bytes(&self, address: u64) -> Option<&[u8]> {
        self.sections.iter().find_map(|&(start, bytes)| {
            let offset = usize::try_from(address.checked_sub(start)?).ok()?;
            bytes.get(offset..).filter(|rest| !rest.is_empty())
        })
    }

    pub fn holds(&self, address: u64) -> bool {
        self.bytes(address).is_some()
    }

    /// The instruction at `address`, with the effects of any that it borrows.
    pub fn decode(&self, address: u64) -> Option<Instruction> {
        let mut instruction = self.decode_alone(address)?;
        if let Control::Borrow(callee) = instruction.control {
            let start = match callee {
                Callee::At(start) => Some(start),
                Callee::Computed => self.far_callee(address.wrapping_add(4)),
            };
            let effects = start.and_then(|start| self.borrowed_effects(start));
            instruction.effects = effects.unwrap_or_else(|| vec![Effect::Clobber(Register::Sp)]);
        }
        Some(instruction)
    }

    fn borrowed_effects(&self, mut address: u64) -> Option<Vec<Effect>> {
        const LONGEST: usize = 64;
        let mut effects = Vec::new();
        for _ in 0..LONGEST {
            let instruction = self.decode_alone(address)?;
            effects.extend(instruction.effects);
            address = match instruction.control {
                Control::ComputedJump => return Some(effects),
                Control::Jump(target) => target,
                _ => address.wrapping_add(instruction.length.into()),
            };
        }
        None
    }

    /// The target of the two-instruction RISC-V call that ends at `end`.
    fn far_callee(&self, end: u64) -> Option<u64> {
        let pair = end.checked_sub(8).filter(|_| self.machine.family == Family::Riscv)?;
        riscv::far_callee(self.bytes(pair)?, pair)
    }

    fn decode_alone(&self, address: u64) -> Option<Instruction> {
        let bytes =
            self.bytes(address).filter(|_| address.is_multiple_of(self.machine.alignment()));
        self.machine.decode(bytes?, address)
    }

    /// The instructions from `start` on, one after the other, each with its address.
    pub fn instructions(&self, start: u64) -> impl Iterator<Item = (u64, Instruction)> {
        let at = |address| Some((address, self.decode(address)?));
        successors(at(start), move |(address, last)| at(address.checked_add(last.length.into())?))
    }

    /// Whether `instruction`, at `address`, is of the kind that pads code to an alignment.
    pub fn is_filler(&self, address: u64, instruction: &Instruction) -> bool {
        matches!(instruction.control, Control::Padding | Control::Stop)
            || self.bytes(address).is_some_and(|bytes| bytes.starts_with(&[0, 0]))
    }

    /// The target of everything that reads as a direct call, wherever it starts.
    pub fn call_targets(&self) -> impl Iterator<Item = u64> {
        const X86_CALL: u8 = 0xe8;
        let starts = self.sections.iter().flat_map(|&(start, bytes)| {
            let offsets = (0..bytes.len()).step_by(self.machine.alignment() as usize);
            let may_call =
                |&at: &usize| self.machine.family != Family::X86 || bytes[at] == X86_CALL;
            offsets.filter(may_call).map(move |offset| start.wrapping_add(offset as u64))
        });
        starts.filter_map(|address| match self.decode_alone(address)?.control {
            Control::Call(Callee::At(target)) => Some(target),
            Control::Call(Callee::Computed) => self.far_callee(address.wrapping_add(4)),
            _ => None,
        })
    }

    /// The call that would return to `address`, if there is one.
    pub fn call_before(&self, address: u64) -> Option<Callee> {
        let callee = self.machine.call_lengths().iter().find_map(|&length| {
            let instruction = self.decode(address.checked_sub(length)?)?;
            match instruction.control {
                _ if u64::from(instruction.length) != length => None,
                Control::Call(Callee::At(target)) if !self.holds(target) => None,
                Control::Call(callee) => Some(callee),
                _ => None,
            }
        })?;
        Some(self.far_callee(address).map_or(callee, Callee::At))
    }

    /// Where the function at `start` ends, at `limit` or before: after the first instruction that
    /// does not go on, and that no branch has passed.
    pub fn end_of_function(&self, start: u64, limit: u64) -> u64 {
        let (mut address, mut furthest_target) = (start, start);
        while let Some(instruction) = self.decode(address).filter(|_| address < limit) {
            address = address.saturating_add(instruction.length.into());
            match instruction.control {
                Control::Branch(target) if target < limit => {
                    furthest_target = furthest_target.max(target);
                }
                Control::Jump(_) | Control::ComputedJump | Control::Return | Control::Stop
                    if address > furthest_target =>
                {
                    break;
                }
                _ => {}
            }
        }
        address.min(limit)
    }
}
