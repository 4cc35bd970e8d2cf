//! `cargo xtask demo`: boots kernel_stub, prints where its time went and draws a flame graph.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::arch::Arch;
use crate::board::Board;
use crate::kernel::Image;
use crate::qemu::Machine;
use crate::shell::{Run, cargo, repository, target_dir};

/// 16 ns an instruction, so the run is the same every time and its seconds pass quickly.
pub const ICOUNT_SHIFT: u32 = 4;

const CORTEX_M: &str = "cortex-m";

/// What it runs on.
pub fn architectures() -> PossibleValuesParser {
    let kernels = Arch::value_variants().iter().filter_map(Arch::to_possible_value);
    kernels.chain([PossibleValue::new(CORTEX_M)]).into()
}

pub fn run(arch: &str) -> Result<()> {
    let folder = match Arch::from_str(arch, false) {
        Ok(arch) => boot(arch)?,
        Err(_) => boot_board(Board::CORTEX_M3, &format!("demo/{CORTEX_M}"))?,
    };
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

/// The same for a board's, in the folder `name` of `target/`.
pub fn boot_board(board: Board, name: &str) -> Result<PathBuf> {
    let folder = target_dir(name)?;
    let kernel = folder.join("kernel.elf");
    eprintln!("building the firmware for {board}");
    fs::copy(Image::BOARD_DEMO.build_for(board.triple)?, &kernel)?;
    eprintln!("booting it under QEMU");
    board.machine(&kernel, &folder.join("serial.log"))?.icount(ICOUNT_SHIFT).run()?;
    Ok(folder)
}
