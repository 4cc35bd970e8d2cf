//! `cargo xtask soak`: long runs that look for races, each part in a file of its own.

mod hosted;
pub mod kernel;

use crate::parts::Part;

/// The soak tests, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part { name: "hosted", about: "ten million samples in a program, racing every control", run: hosted::run },
    Part { name: "kernel", about: "ten million samples on four CPUs, with NMIs", run: kernel::run },
];
