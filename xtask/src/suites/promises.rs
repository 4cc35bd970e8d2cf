//! What was written against the last release keeps working, and its dumps open whole.

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::rust_targets;
use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    rust_targets(&Arch::ALL.map(Arch::triple))?;
    cargo("test --package promise-tests").run()
}
