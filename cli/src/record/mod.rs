//! Running a program or an emulator, and collecting its dumps.

#[cfg(unix)]
mod cache;
mod child;
mod destination;
mod dumps;
mod machine;
mod machines;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod outside;
mod partial;
mod program;
mod progress;
mod repeat;
mod run;
mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::Result;
pub use child::NotStarted;
pub use destination::{Destination, Merit, Placement, Saved};
pub use machine::Window;
pub use partial::Partial;
pub use progress::{Progress, found_note, say};
pub use system::Signals;
pub use system::guard::Guard;
pub use system::process::end_like;

use crate::model::warning::Warning;

/// What to record.
pub enum Target {
    /// A command and its arguments, never empty: the machines that it starts, or else its processes.
    Command(Vec<OsString>),
    /// Its processes, whatever they are.
    Program(Vec<OsString>),
    /// The debugger stub of an emulator that is already running.
    Stub(String),
    /// A process that is already running.
    Process(u32),
}

/// How a program is sampled.
#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Outside,
    Preload,
}

#[derive(Clone, Copy)]
pub enum Clock {
    Cpu,
    Wall,
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Samples a second. Programs and emulators each have their default.
    pub rate: Option<u32>,
    /// For programs only.
    pub clock: Option<Clock>,
    pub way: Option<Way>,
    /// For machines only: whether instructions are counted, and from where to where.
    pub counts: bool,
    pub window: Window<'a>,
    pub duration: Option<Duration>,
    /// The arguments of `--elf`, as the user gave them.
    pub binaries: &'a [PathBuf],
    /// A temporary folder that only this user can enter.
    pub folder: &'a Path,
    pub progress: &'a Progress,
    pub signals: &'a Signals,
}

impl Options<'_> {
    pub fn needs_plugin(&self) -> bool {
        self.counts || self.window.is_given()
    }
}

/// What a recording that got under way left behind.
#[derive(Default)]
pub struct Outcome {
    pub dumps: Vec<PathBuf>,
    /// If the command was repeated, which of its runs each of those is of, from 1.
    pub runs: Vec<u64>,
    pub is_of_machine: bool,
    /// Binaries that were found on the way, such as QEMU's `-kernel`.
    pub binaries: Vec<PathBuf>,
    /// How the command ended, unless it was ended by us or is still running.
    pub status: Option<ExitStatus>,
    /// What cut the recording short. The dumps hold what was sampled until then.
    pub failure: Option<anyhow::Error>,
    /// Whether the command was ended from outside, which its dumps may not know.
    pub is_interrupted: bool,
    pub began: Option<std::time::SystemTime>,
    /// What the user should know of the run. The recording keeps them.
    pub warnings: Vec<Warning>,
}

impl Target {
    pub fn record(&self, options: &Options<'_>, partial: &mut Partial) -> Result<Outcome> {
        match self {
            Self::Command(words) => run::command(words, false, options, partial),
            Self::Program(words) => run::command(words, true, options, partial),
            Self::Stub(address) => run::stub(address, options, partial),
            Self::Process(id) => run::process(*id, options, partial),
        }
    }
}

/// `record` starts this command again under another name, for a job on the side.
pub fn run_as_helper() -> Option<Result<ExitCode>> {
    let mut arguments = std::env::args_os();
    let own_path = PathBuf::from(arguments.next()?);
    match own_path.file_name()?.to_str()? {
        #[cfg(unix)]
        system::guard::NAME => {
            Some(system::guard::serve(&arguments.next()?).map(|()| ExitCode::SUCCESS))
        }
        #[cfg(unix)]
        machine::stand_in::NAME => {
            Some(machine::stand_in::run(&own_path, arguments).map(|never| match never {}))
        }
        _ => None,
    }
}
