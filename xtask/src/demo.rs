//! `cargo xtask demo`: boots kernel_stub, prints where its time went and draws a flame graph.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::arch::Arch;
use crate::kernel::Image;
use crate::qemu::Machine;
use crate::shell::{Run, cargo, repository, target_dir};

/// 16 ns an instruction, so the run is the same every time and its seconds pass quickly.
pub const ICOUNT_SHIFT: u32 = 4;

pub fn run(arch: Arch) -> Result<()> {
    let folder = boot(arch)?;
    let folder = folder.strip_prefix(repository())?;
    let tickprof = |verb: &str| {
        let mut command = cargo(&format!("run --quiet --package tickprof-cli -- {verb}"));
        command.arg(folder.join("serial.log")).arg("--elf").arg(folder.join("kernel.elf"));
        command
    };
    let graph = folder.join("flamegraph.svg");
    eprintln!("building the tickprof command and reading the log");
    tickprof("report").run()?;
    tickprof("export --format svg").arg("-o").arg(&graph).run()?;
    eprintln!("open {} in a browser to see the flame graph", graph.display());
    Ok(())
}

/// Builds and boots the demo. Returns the folder that holds `kernel.elf` and `serial.log`.
pub fn boot(arch: Arch) -> Result<PathBuf> {
    let folder = target_dir(format!("demo/{arch}"))?;
    let kernel = folder.join("kernel.elf");
    eprintln!("building kernel_stub for {arch}");
    fs::copy(
        if Arch::NARROW.contains(&arch) { Image::NARROW_DEMO } else { Image::DEMO }.build(arch)?,
        &kernel,
    )?;
    eprintln!("booting it under QEMU");
    Machine::new(arch, &kernel, &folder.join("serial.log")).icount(ICOUNT_SHIFT).run()?;
    Ok(folder)
}
