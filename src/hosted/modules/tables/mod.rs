//! Where each system's libraries keep their unwind tables.

#[cfg(target_os = "linux")]
pub mod dwarf;
#[cfg(target_os = "macos")]
pub mod macho;
#[cfg(windows)]
pub mod pe;

use core::ops::Range;

use tickprof_unwind::{Entry, Frame, Memory, Place, Rule, Step, Stop};

/// One library's unwind tables. The library may be unloaded while they are in use: their answers are
/// then worthless, but nothing faults.
pub trait Tables: Send {
    fn rule(&mut self, place: Place) -> Rule;

    /// Follows a [`Rule::Complex`].
    fn follow(&mut self, _entry: Entry, _frame: &Frame, _stack: &dyn Memory) -> Step {
        Err(Stop::Broken)
    }

    /// The extent of the function at `address`. Only a thread that is sampled without its registers
    /// needs it.
    fn function(&mut self, _address: u64) -> Option<Range<u64>> {
        None
    }
}
