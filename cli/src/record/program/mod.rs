//! Recording a program and its children, each of which runs a profiler of its own.

mod binaries;
#[cfg(unix)]
mod executable;
#[cfg(unix)]
mod library;
#[cfg_attr(windows, path = "linked.rs")]
mod preload;
mod switch;

use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};

use self::binaries::Keeper;
#[cfg(unix)]
pub use self::preload::leave_out;
use self::switch::Switch;
use super::child::Child;
use super::dumps::Dumps;
use super::system::process;
use super::{Clock, Options, Outcome, Partial};
use crate::model::warning::Warning;

/// The CPU time that a process may use before its profiler has started and after it has ended.
const MOST_TO_START: Duration = Duration::from_millis(6);

/// The processes of a command. Dropping this ends their profilers.
pub struct Programs {
    pub dumps: Dumps,
    switch: Switch,
    _keeper: Keeper,
    may_start_machine: bool,
    /// Why the command takes no profiler.
    refusal: Option<Error>,
}

impl Programs {
    /// Has `command` run with a profiler. If it cannot, it is refused, unless it `may_start_machine`.
    pub fn prepare(
        command: &mut Command,
        may_start_machine: bool,
        options: &Options<'_>,
    ) -> Result<Self> {
        let dumps = Dumps::create(&options.folder.join("dumps"))?;
        let switch = Switch::turn_on(&dumps)?;
        let _keeper =
            Keeper::start(dumps.folder(), options.binaries).context("cannot keep binaries")?;
        command.env("TICKPROF_RECORD", dumps.folder()).env_remove("TICKPROF_OUT");
        command.envs(options.rate.map(|rate| ("TICKPROF_RATE", rate.to_string())));
        command.envs(options.clock.map(|clock| match clock {
            Clock::Cpu => ("TICKPROF_CLOCK", "cpu"),
            Clock::Wall => ("TICKPROF_CLOCK", "wall"),
        }));
        let mut refusal = None;
        // Of a command that is not found, starting it gives the better message.
        if let Ok(path) = which::which(command.get_program()) {
            match preload::prepare(command, &path, options) {
                Ok(()) => options.progress.start(&command.get_program().to_string_lossy()),
                Err(error) if may_start_machine && !preload::changes_user(&path) => {
                    options.progress.note(&format!("only a machine can be recorded: {error:#}"));
                    refusal = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(Self { dumps, switch, _keeper, may_start_machine, refusal })
    }

    /// Without a `status`, the command still runs, and is about to be ended.
    pub fn finish(
        self,
        command: &Child,
        status: Option<ExitStatus>,
        options: &Options<'_>,
        partial: &mut Partial,
    ) -> Outcome {
        let Self { mut dumps, switch, _keeper, may_start_machine, refusal } = self;
        let cpu_time = process::cpu_time_of_children();
        let is_time_up =
            status.is_none() && options.duration.is_some() && !options.signals.must_end_command();
        let outlasting = switch.turn_off(&mut dumps, partial, is_time_up);
        let paths = dumps.paths(command.id());
        if is_time_up && may_start_machine && paths.len() != 1 {
            options.progress.note(
                "the time is up, and no machine has started. If one was to follow a build, build first",
            );
        }
        let warnings = [
            (status.is_some() && outlasting > 0)
                .then_some(Warning::LeftRunning { processes: outlasting }),
            cpu_time.and_then(|used| unrecorded(used, dumps.cpu_time()?, paths.len())),
        ];
        let warnings = warnings.into_iter().flatten().collect();
        let no_dump = || anyhow!("nothing was recorded: {}", preload::WHY_NO_DUMP);
        let failure = paths.is_empty().then(|| refusal.unwrap_or_else(no_dump));
        // A program may catch Ctrl-C and exit as if it were done.
        let is_interrupted =
            options.signals.asked_to_stop() || status.and_then(|it| it.code()).is_none();
        Outcome { dumps: paths, failure, is_interrupted, warnings, ..Outcome::default() }
    }
}

/// The system's count of the CPU time shows processes that left no dump.
fn unrecorded(used: Duration, recorded: Duration, processes: usize) -> Option<Warning> {
    let missing = used.saturating_sub(recorded);
    (missing > used / 4 && missing > Duration::from_millis(100)).then(|| Warning::UnrecordedTime {
        used_micros: used.as_micros() as u64,
        recorded_micros: recorded.as_micros() as u64,
        processes,
        is_of_starts: missing <= MOST_TO_START * processes as u32,
    })
}
