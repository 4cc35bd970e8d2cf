//! `tickprof record`

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};

use super::shared::Binaries;
use super::values::parse_duration;
use crate::record::{Options, Progress, Signals, Target};
use crate::render::output;

const EXAMPLES: &str = "\
Examples:
  tickprof record -- ./my-program its arguments
  tickprof record -- qemu-system-x86_64 -kernel kernel.elf
  tickprof record --gdb localhost:1234 --elf kernel.elf --duration 5s";

/// Profile a program and its children, or a kernel in QEMU, with no line changed
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Record {
    /// The program or `qemu-system-*` to run, with its arguments
    #[arg(value_name = "COMMAND", required_unless_present = "gdb", trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Attach to the debugger stub of a QEMU that is running, and leave it running
    #[arg(long, value_name = "ADDRESS", conflicts_with = "command")]
    gdb: Option<String>,
    /// Where to write the recording
    #[arg(short, long, value_name = "FILE", default_value = "profile.tickprof")]
    #[arg(value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// Samples a second [default: 1000 for a program, 250 for QEMU]
    #[arg(long, value_name = "HZ")]
    rate: Option<u32>,
    /// Stop after this long, such as 5s
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<f64>,
    #[command(flatten)]
    binaries: Binaries,
}

impl Record {
    pub fn run(self) -> Result<()> {
        let target = self.gdb.map_or(Target::Command(self.command), Target::Stub);
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let outcome = target.record(&Options {
            rate: self.rate,
            duration: self.duration.map(Duration::try_from_secs_f64).transpose()?,
            binaries: &self.binaries.elf,
            folder: folder.path(),
            progress: &Progress::default(),
            signals: &Signals::catch()?,
        })?;
        output::to(Some(&self.output), |out| {
            outcome.dumps.iter().try_for_each(|dump| out.write_all(&std::fs::read(dump)?))
        })?;
        outcome.failure.map_or(Ok(()), Err)
    }
}
