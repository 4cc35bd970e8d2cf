//! The executable bytes of a binary.

use super::instruction::{Callee, Control, Instruction};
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

    pub fn decode(&self, address: u64) -> Option<Instruction> {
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
        let far_callee = || {
            let pair = address.checked_sub(8).filter(|_| self.machine.family == Family::Riscv)?;
            riscv::far_callee(self.bytes(pair)?, pair)
        };
        Some(far_callee().map_or(callee, Callee::At))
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
