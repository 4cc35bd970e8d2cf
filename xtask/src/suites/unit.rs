//! The tests that need Rust alone.

use anyhow::Result;

use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    // Apart, or the core's test dependencies would have the command built once more.
    cargo("test --package tickprof").run()?;
    cargo("test --package tickprof-cli").run()?;
    cargo("test --package xtask").run()
}
