//! `cargo xtask bench`: what the profiler costs, each part in a file of its own.

pub mod boards;
mod hosted;
pub mod kernel;
mod outside;
#[cfg(unix)]
mod record;
mod report;
mod search;
mod stacks;

use crate::parts::Part;

/// The benchmarks, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part::new("hosted", "pauses, rates and memory beside pprof-rs, gperftools and perf", hosted::run),
    Part::new("stacks", "whole stacks and names in real programs, beside perf", stacks::run),
    Part::new("report", "the command beside `perf report`, on a million samples", report::run),
    Part::new("kernel", "instructions, stack, code and serial bytes in a kernel", kernel::run),
    Part::new("boards", "the same on microcontrollers, 32-bit Arm and LoongArch", boards::run),
    #[cfg(unix)]
    Part::new("record", "the cost, stops and rate of a kernel that is recorded from outside", record::run),
    #[cfg(unix)]
    Part::new("counting", "the cost of counting instructions, and how well runs repeat", record::counting::run),
    Part::new("search", "finding a kernel among 100,000 files and stale builds", search::run),
];

/// Whether `ONLY` lists this table, or is not set.
fn is_chosen(name: &str) -> bool {
    std::env::var("ONLY").ok().is_none_or(|names| names.split(',').any(|chosen| chosen == name))
}
