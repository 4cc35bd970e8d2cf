//! The tests that boot kernel_stub, in `tests/qemu`.

use anyhow::Result;

use crate::arch::Arch;
use crate::qemu;
use crate::setup::rust_targets;
use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    // The tests would do this too, but what they print is hidden.
    rust_targets(&Arch::ALL.map(Arch::triple))?;
    Arch::ALL.into_iter().try_for_each(qemu::install)?;
    cargo("test --package qemu-tests").run()
}
