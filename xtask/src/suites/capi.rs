//! The freestanding C library in a C kernel, and the porting guide's code.

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::rust_targets;
use crate::shell::{Run, cargo};
use crate::{gcc, qemu};

pub fn run() -> Result<()> {
    for arch in Arch::ALL {
        gcc::install(arch)?;
        qemu::install(arch)?;
        rust_targets(&[arch.triple()])?;
        let target = arch.triple();
        cargo(&format!("clippy --package tickprof-capi --target {target} -- -D warnings")).run()?;
    }
    let narrow = Arch::Riscv32.triple();
    rust_targets(&[narrow])?;
    cargo(&format!("clippy --package tickprof-capi --target {narrow} -- -D warnings")).run()?;
    cargo("test --package capi-tests").run()
}
