//! The steps of a stack: as they were found, repaired where frame pointers gave them, or unwound.

mod frame_pointers;
mod site;
mod stack_words;

use tickprof::format::{Flags, Marker};

pub use self::frame_pointers::repaired;
pub use self::site::Site;
pub use self::stack_words::WordUnwinder;
use crate::model::stack::RawStack;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    /// An instruction that was about to run.
    Pc(u64),
    Return(u64),
    Marked(Marker),
    Elided,
    Unknown,
    Truncated,
}

impl Step {
    /// The marker for the root of a stack that has this ending, if it needs one.
    pub fn marker(ending: Flags) -> Option<Self> {
        if ending.intersects(Flags::TRUNCATED | Flags::OUT_OF_BOUNDS) {
            Some(Self::Truncated)
        } else {
            ending.contains(Flags::BROKEN).then_some(Self::Unknown)
        }
    }

    /// An address in the instruction that the step stands for: a return address means its call.
    pub fn instruction(self) -> Option<u64> {
        match self {
            Self::Pc(address) => Some(address),
            Self::Return(address) => Some(address.wrapping_sub(1)),
            _ => None,
        }
    }
}

/// What repairing a stack found out.
#[derive(Clone, Copy)]
pub struct Outcome {
    /// Why it did not reach its root, or empty.
    pub ending: Flags,
    /// The first function whose caller was lost for want of a frame record.
    pub frameless: Option<Step>,
}

/// The steps of a stack that is known to be right, as far as it goes.
pub fn as_found(stack: &RawStack<'_>, steps: &mut Vec<Step>) {
    steps.push(Step::Pc(stack.pc));
    for &address in stack.callers {
        steps.push(match (stack.marker(address), steps.last()) {
            (Some(marker), _) => Step::Marked(marker),
            (None, Some(Step::Marked(_))) => Step::Pc(address),
            _ if address == 0 => Step::Elided,
            _ => Step::Return(address),
        });
    }
}
