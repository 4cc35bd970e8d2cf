//! The one unwinder of tickprof: registers and memory in, the caller out.
//!
//! ```text
//! arch     what is known of each architecture, as a value
//! code     what a function's instructions do to the stack, and which calls can lead to it
//! tables   unwind tables, each format read into the one kind of `Rule`
//! step     from a `Frame` to its caller's, or to the reason why there is none
//! trap     the same for a whole machine, where the next frame may be one that a trap has interrupted
//! ```
//!
//! It makes no system call, opens no file and has no global state. A step allocates nothing, since
//! it may run in a program that has no memory left.

#![forbid(unsafe_code)]

pub mod arch;
pub mod code;
mod frame;
mod memory;
mod rule;
mod step;
pub mod tables;
pub mod trap;

pub use arch::Arch;
pub use frame::{Frame, Place, Step, Stop};
pub use memory::{Memory, Region};
pub use rule::{Entry, Offsets, Rule};
pub use step::{Code, FrameSizes, Reading, Unwinder};
