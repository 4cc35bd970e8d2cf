//! Reading machine code, to tell where a function's caller is at any instruction.

mod facts;
mod in_order;
mod instruction;
mod marks;
mod routine;
mod state;
mod text;

pub use facts::{Chain, Facts, FrameState};
pub(crate) use in_order::{FrameSize, frame_size, state_at};
#[cfg(feature = "arm")]
pub(crate) use instruction::List;
pub use instruction::{Control, Effect, Instruction, Target};
pub use marks::{Mark, Marks};
pub use routine::Routine;
pub use text::Text;
