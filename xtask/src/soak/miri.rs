//! The core's `unsafe` code under Miri, which needs a nightly toolchain.

use std::process::Command;

use anyhow::{Context, Result};

use crate::setup::CannotInstall;
use crate::shell::{Run, repository};

/// Short tests that reach the profiler's memory, both stores, a sample's fields and stack ranges.
const TESTS: [&str; 4] = [
    "walk::a_range_is_walked_to_its_last_word",
    "walk::a_scan_finds",
    "walk::empty_and_backward_ranges",
    "counted::weights_add_up",
];

pub fn run() -> Result<()> {
    miri("--version")
        .read()
        .context("run `rustup toolchain install nightly --component miri,rust-src`")
        .context(CannotInstall("Miri".into()))?;
    // Stacks and tasks are reached by address, and tests leak their profilers to make them static.
    miri("test --package tickprof --test core --")
        .args(TESTS)
        .env("MIRIFLAGS", "-Zmiri-permissive-provenance -Zmiri-ignore-leaks")
        .run()
}

fn miri(arguments: &str) -> Command {
    let mut rustup = Command::new("rustup");
    rustup.current_dir(repository()).args(["run", "nightly", "cargo", "miri"]);
    rustup.args(arguments.split(' '));
    rustup
}
