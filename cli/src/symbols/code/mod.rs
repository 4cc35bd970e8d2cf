//! Reading machine code, to tell where a function's caller is at any instruction.

mod aarch64;
mod instruction;
mod machine;
mod riscv;
mod routine;
mod state;
mod text;
mod unwind;
mod x86;

pub use instruction::{Callee, Control};
pub use machine::{Family, Machine};
pub use routine::Routine;
pub use state::{Base, Chain, FrameState, Saved};
pub use text::Text;
pub use unwind::{UnwindData, UnwindRow};
