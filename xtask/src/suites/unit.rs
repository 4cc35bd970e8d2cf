//! The tests that need Rust alone.

use anyhow::Result;

use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    cargo("test").run()?;
    cargo("test --package xtask").run()
}
