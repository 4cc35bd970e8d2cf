//! Unwind tables, in each system's format.

#[cfg(target_os = "linux")]
pub mod dwarf;
#[cfg(target_os = "macos")]
pub mod macho;
#[cfg(windows)]
pub mod pe;

use core::ops::Range;

use super::frame::{Frame, Place, Rule, Stop};
use crate::hosted::capture::StackCopy;

/// One library's unwind tables. The library may be unloaded while they are in use: their answers are
/// then worthless, but nothing faults.
pub trait Tables: Send {
    fn rule(&mut self, place: Place) -> Rule;

    /// Follows a [`Rule::Complex`].
    fn follow(&mut self, rule: u32, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop>;

    /// The extent of the function at `address`. Only a thread that is sampled without its registers
    /// needs it.
    fn function(&mut self, _address: usize) -> Option<Range<usize>> {
        None
    }
}
