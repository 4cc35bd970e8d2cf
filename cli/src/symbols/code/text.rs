//! The executable bytes of a binary.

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
        let misaligned = match self.machine.family {
            Family::X86 => false,
            Family::Aarch64 => !address.is_multiple_of(4),
            Family::Riscv => !address.is_multiple_of(2),
        };
        self.machine.decode(self.bytes(address).filter(|_| !misaligned)?, address)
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
