//! Running a program or an emulator, and collecting its dumps.

mod child;
mod destination;
mod machine;
mod program;
mod progress;
mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use child::NotStarted;
pub use destination::{Destination, Saved};
pub use progress::{Progress, say};
pub use system::Signals;
pub use system::process::end_like;

/// What to record.
pub enum Target {
    /// A program or an emulator, with its arguments. Never empty.
    Command(Vec<OsString>),
    /// The debugger stub of an emulator that is already running.
    Stub(String),
}

#[derive(Clone, Copy)]
pub enum Clock {
    Cpu,
    Wall,
}

pub struct Options<'a> {
    /// Samples a second. Programs and emulators each have their default.
    pub rate: Option<u32>,
    /// For programs only.
    pub clock: Option<Clock>,
    pub duration: Option<Duration>,
    /// The arguments of `--elf`, as the user gave them.
    pub binaries: &'a [PathBuf],
    /// A temporary folder that only this user can enter.
    pub folder: &'a Path,
    pub progress: &'a Progress,
    pub signals: &'a Signals,
}

/// What a recording that got under way left behind.
#[derive(Default)]
pub struct Outcome {
    pub dumps: Vec<PathBuf>,
    /// Binaries that were found on the way, such as QEMU's `-kernel`.
    pub binaries: Vec<PathBuf>,
    /// How the command ended, unless it was ended by us or is still running.
    pub status: Option<ExitStatus>,
    /// What cut the recording short. The dumps hold what was sampled until then.
    pub failure: Option<anyhow::Error>,
    /// What the user should know of the run, said after its top functions.
    pub advice: Vec<String>,
}

impl Target {
    pub fn record(&self, options: &Options<'_>) -> Result<Outcome> {
        let is_program = matches!(self, Self::Command(command) if !machine::is_emulator(command));
        ensure!(
            is_program || options.clock.is_none(),
            "--clock is for programs: leave it out, as an emulator is sampled by the host's clock"
        );
        match self {
            Self::Command(command) if is_program => program::launch(command, options),
            Self::Command(command) => machine::launch(command, options),
            Self::Stub(address) => machine::attach(address, options),
        }
    }
}
