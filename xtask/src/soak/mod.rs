//! `cargo xtask soak`: long runs that look for races, each part in a file of its own.

mod hosted;
pub mod kernel;
mod miri;

use crate::parts::Part;

/// The soak tests, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part::new("hosted", "ten million samples in a program, racing every control", hosted::run),
    Part::new("kernel", "ten million samples on four CPUs, with NMIs", kernel::run),
    Part::new("miri", "the tests of the core's unsafe code, under Miri", miri::run),
];
