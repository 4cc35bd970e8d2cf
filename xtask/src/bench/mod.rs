//! `cargo xtask bench`: what the profiler costs, each part in a file of its own.

mod hosted;
mod kernel;
mod report;
mod stacks;

use crate::parts::Part;

/// The benchmarks, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part { name: "hosted", about: "pauses, rates and memory beside pprof-rs, gperftools and perf", run: hosted::run },
    Part { name: "stacks", about: "whole stacks and names in real programs, beside perf", run: stacks::run },
    Part { name: "report", about: "the command beside `perf report`, on a million samples", run: report::run },
    Part { name: "kernel", about: "instructions, stack, code and serial bytes in a kernel", run: kernel::run },
];
