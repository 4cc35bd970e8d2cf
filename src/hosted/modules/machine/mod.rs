//! What unwinding needs to know of the processor: its registers, and a few of its instructions.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
pub(super) mod arch;
mod instruction;

use core::ops::Range;

pub(super) use instruction::{Instruction, Target};

use super::memory::Memory;

pub(super) const WORD: usize = size_of::<usize>();

/// The instructions in `range` with their addresses, up to the first that cannot be read.
pub(super) fn instructions<'a>(
    memory: &'a Memory<'_>,
    mut range: Range<usize>,
) -> impl Iterator<Item = (usize, Instruction)> + 'a {
    core::iter::from_fn(move || {
        let address = range.clone().next()?;
        let (instruction, len) = arch::decode(memory, address)?;
        range.start += len;
        Some((address, instruction))
    })
}

/// Where the call that ends at `return_address` leads, if there is one.
pub(super) fn call_before(memory: &Memory<'_>, return_address: usize) -> Option<Target> {
    arch::CALL_LENGTHS.iter().find_map(|&len| {
        match arch::decode(memory, return_address.checked_sub(len)?)? {
            (Instruction::Call(target), found) if found == len => Some(target),
            _ => None,
        }
    })
}

/// Where a call or a jump ends up, past stubs that only jump on.
pub(super) fn destination(memory: &Memory<'_>, mut target: Target) -> Option<usize> {
    const MOST_STUBS: usize = 4;
    for _ in 0..MOST_STUBS {
        let address = match target {
            Target::Address(address) => address,
            Target::Slot(slot) => memory.word(slot)?,
            Target::Computed => return None,
        };
        let mut start = instructions(memory, address..usize::MAX).take(2);
        match start.find(|(_, instruction)| *instruction != Instruction::LandingPad)?.1 {
            Instruction::Jump(next) => target = next,
            _ => return Some(address),
        }
    }
    None
}
