//! Running a program or an emulator, and collecting its dumps.

mod child;
mod destination;
mod dumps;
mod machine;
mod partial;
mod program;
mod progress;
mod system;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
pub use child::NotStarted;
pub use destination::{Destination, Merit, Placement, Saved};
use dumps::Dumps;
pub use partial::Partial;
pub use progress::{Progress, say};
pub use system::Signals;
pub use system::guard::Guard;
pub use system::process::end_like;

use crate::model::warning::Warning;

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
        let is_program = matches!(self, Self::Command(command) if !machine::is_emulator(command));
        ensure!(
            is_program || options.clock.is_none(),
            "--clock is for programs: leave it out, as an emulator is sampled by the host's clock"
        );
        let mut dumps = Dumps::create(&options.folder.join("dumps"))?;
        let dump = dumps.path(0);
        match self {
            Self::Command(command) if is_program => {
                program::launch(command, options, &mut dumps, partial)
            }
            Self::Command(command) => {
                following(&mut dumps, partial, || machine::launch(command, &dump, options))
            }
            Self::Stub(address) => {
                following(&mut dumps, partial, || machine::attach(address, &dump, options))
            }
        }
    }
}

/// Lets `partial` grow during `work`, from another thread, so that no machine waits for it.
fn following<T>(dumps: &mut Dumps, partial: &mut Partial, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            while done.recv_timeout(dumps::SHORTEST_PAUSE) == Err(RecvTimeoutError::Timeout) {
                dumps.read_on(partial);
            }
            dumps.read_on(partial);
        });
        work()
    })
}

/// `record` starts this command again under another name, for a job on the side.
pub fn run_as_helper() -> Option<Result<ExitCode>> {
    let mut arguments = std::env::args_os();
    match arguments.next()?.to_str()? {
        #[cfg(unix)]
        system::guard::NAME => {
            Some(system::guard::serve(&arguments.next()?).map(|()| ExitCode::SUCCESS))
        }
        _ => None,
    }
}
