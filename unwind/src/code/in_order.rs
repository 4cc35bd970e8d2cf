//! Reading a function in the order of its addresses, not as it runs.
//!
//! That needs no memory, and is enough for what compilers make: a frame has the same size at every
//! branch, unless the function allocates on the stack.

use std::ops::Range;

use super::state::State;
use super::{Control, Effect, Target, Text};
use crate::Memory;

/// The state at `pc` of the function that starts at `start`, if it reaches that far.
pub(crate) fn state_at(text: &Text<impl Memory>, start: u64, pc: u64) -> Option<State> {
    let text = &text.as_at(start);
    let mut state = State::at_entry(text.arch);
    // Code after a return or a jump is the same function's only if a branch leads past that.
    let (mut reach, mut at_branch) = (start, state);
    for (address, instruction) in text.instructions(start..pc.saturating_add(1)) {
        if address == pc {
            return Some(state);
        }
        state = state.after(&instruction, text);
        match instruction.control {
            Control::Branch(target) => (reach, at_branch) = (reach.max(target), state),
            Control::Jump(Target::Address(target))
                if target > address && state.sp <= at_branch.sp =>
            {
                (reach, at_branch) = (reach.max(target), state);
            }
            Control::Return | Control::Jump(_) if reach <= address => return None,
            // The cases of a jump table follow.
            Control::Jump(_) if !state.is_unwound() => at_branch = state,
            Control::Return | Control::Jump(_) => state = at_branch,
            _ => {}
        }
    }
    None
}

/// How far a function's stack pointer lies below its frame pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameSize {
    pub least: u64,
    /// `None` if the size varies from call to call.
    pub exact: Option<u64>,
}

/// That of `function` when it has got to `pc`.
pub(crate) fn frame_size(text: &Text<impl Memory>, function: Range<u64>, pc: u64) -> FrameSize {
    let (sp, fp) = (text.arch.sp, text.arch.fp);
    let mut code = text.instructions(function.clone());
    let Some((mut end, mut size)) = code.find_map(|(at, of)| match of.effects().next()? {
        Effect::Add { to, from, offset } if (to, from) == (fp, sp) => Some((at, offset)),
        _ => None,
    }) else {
        return FrameSize::default();
    };
    let (mut least, mut varies, mut at_branches, mut at_pc) = (i64::MAX, false, None, None);
    for (address, instruction) in code {
        end = address.saturating_add(instruction.length.into());
        if address < pc {
            at_pc = Some(size);
        }
        for effect in instruction.effects() {
            match effect {
                Effect::Add { to, from, offset } if (to, from) == (sp, sp) => size -= offset,
                Effect::Add { to, from, offset } if (to, from) == (sp, fp) => size = -offset,
                // A loop that probes a large frame compares the stack pointer.
                Effect::Add { to: register, .. }
                | Effect::Load { register, .. }
                | Effect::Clobber(register)
                | Effect::Compare(register) => varies |= register == sp,
                _ => {}
            }
        }
        match instruction.control {
            Control::Call(_) => least = least.min(size),
            Control::Branch(_) => varies |= *at_branches.get_or_insert(size) != size,
            Control::Jump(Target::Address(to)) if function.contains(&to) => {
                varies |= *at_branches.get_or_insert(size) != size;
            }
            Control::Jump(_) | Control::Return => size = at_branches.unwrap_or(0),
            _ => {}
        }
    }
    // What could not be decoded could do anything.
    varies |= end < function.end;
    let least = [Some(least), at_branches, at_pc.or(Some(0))].into_iter().flatten().min();
    FrameSize {
        least: least.and_then(|least| least.try_into().ok()).unwrap_or(0),
        exact: at_pc.filter(|_| !varies).and_then(|size| size.try_into().ok()),
    }
}
