//! Reading from a function's code how far its stack pointer lies below its frame pointer.

use core::ops::Range;

use crate::hosted::modules::machine::{self, Instruction, Target, WORD, arch};
use crate::hosted::modules::memory::Memory;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct FrameSize {
    pub(super) least: usize,
    /// `None` if the size varies from call to call.
    pub(super) exact: Option<usize>,
}

/// The size of the frame of `function` when it has got to `pc`.
///
/// The code is read in order, not as it runs. That is enough for what compilers make, which has the
/// same size at every branch unless it allocates on the stack.
pub(super) fn frame_size(memory: &Memory<'_>, function: Range<usize>, pc: usize) -> FrameSize {
    let code = machine::instructions(memory, function.clone());
    let mut code = code.skip_while(|&(_, instruction)| instruction != Instruction::SetFp);
    let Some((mut last, _)) = code.next() else { return FrameSize::default() };
    let (mut size, mut least, mut varies) = (0_isize, isize::MAX, false);
    let (mut at_branches, mut at_pc) = (None, None);
    for (address, instruction) in code {
        last = address;
        if address < pc {
            at_pc = Some(size);
        }
        match instruction {
            Instruction::Push => size += WORD as isize,
            Instruction::Pop(_) => size -= WORD as isize,
            Instruction::AddToSp(bytes) => size -= bytes,
            Instruction::SetSp { base: arch::FP, offset } => size = -offset,
            Instruction::SetSp { .. } | Instruction::VarySp => varies = true,
            Instruction::Call(_) => least = least.min(size),
            Instruction::Branch(_) => varies |= *at_branches.get_or_insert(size) != size,
            Instruction::Jump(Target::Address(to)) if function.contains(&to) => {
                varies |= *at_branches.get_or_insert(size) != size;
            }
            Instruction::Jump(_) | Instruction::Return => size = at_branches.unwrap_or(0),
            _ => {}
        }
    }
    // What could not be decoded could do anything.
    varies |= arch::decode(memory, last).is_none_or(|(_, len)| last + len < function.end);
    let least = [Some(least), at_branches, at_pc.or(Some(0))].into_iter().flatten().min();
    FrameSize {
        least: least.and_then(|least| least.try_into().ok()).unwrap_or(0),
        exact: at_pc.filter(|_| !varies).and_then(|size| size.try_into().ok()),
    }
}
