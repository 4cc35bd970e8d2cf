//! `cargo xtask bench`: what the profiler costs, each part in a file of its own.

use crate::parts::Part;

/// The benchmarks, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
];
