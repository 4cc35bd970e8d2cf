//! `cargo xtask bench`: what the profiler costs, each part in a file of its own.

mod kernel;
mod report;

use crate::parts::Part;

/// The benchmarks, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part { name: "report", about: "the command beside `perf report`, on a million samples", run: report::run },
    Part { name: "kernel", about: "instructions, stack, code and serial bytes in a kernel", run: kernel::run },
];
