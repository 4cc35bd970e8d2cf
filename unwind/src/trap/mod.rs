//! Going on from a trap's handler into what it interrupted, in any kernel.
//!
//! Only a kernel's own code knows where it keeps the interrupted registers, so that code is asked:
//! it is run, on paper, from where it stands to its return from the trap. Where it has no such way
//! back, its stores on the way in from the vector say the same.
//!
//! ```text
//! model     what an architecture has to say of its traps
//! graph     the instructions that can follow one another, and the shortest way out
//! run       carries them out, with registers and memory of which much is unknown
//! entries   the ways in from the vectors
//! cross     what a trap interrupted, and its kind
//! walk      one step of a stack, through a call or a trap
//! ```
//!
//! Unlike the rest of the crate this allocates, and a profiled program links none of it.

mod cross;
mod entries;
mod graph;
pub(crate) mod model;
pub(crate) mod run;
mod walk;

pub use model::{Kind, Space, System};
pub use walk::{End, Traps, Walk};
