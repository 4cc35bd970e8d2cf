//! `cargo xtask soak`: long runs that look for races, each part in a file of its own.

pub mod kernel;

use crate::parts::Part;

/// The soak tests, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part { name: "kernel", about: "ten million samples on four CPUs, with NMIs", run: kernel::run },
];
