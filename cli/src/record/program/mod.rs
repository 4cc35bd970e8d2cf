//! Recording a program and its children, each of which runs a profiler of its own.

mod binaries;
#[cfg(unix)]
mod executable;
#[cfg(unix)]
mod library;
#[cfg_attr(windows, path = "linked.rs")]
mod preload;
mod switch;

use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use self::binaries::Keeper;
use self::switch::Switch;
use super::child::Child;
use super::dumps::Dumps;
use super::system::process;
use super::{Clock, Options, Outcome, Partial};
use crate::model::warning::Warning;

/// The CPU time that a process may use before its profiler has started and after it has ended.
const MOST_TO_START: Duration = Duration::from_millis(6);

pub fn launch(
    words: &[OsString],
    options: &Options<'_>,
    dumps: &mut Dumps,
    partial: &mut Partial,
) -> Result<Outcome> {
    let switch = Switch::turn_on(dumps)?;
    let _keeper =
        Keeper::start(dumps.folder(), options.binaries).context("cannot keep binaries")?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env("TICKPROF_RECORD", dumps.folder()).env_remove("TICKPROF_OUT");
    command.envs(options.rate.map(|rate| ("TICKPROF_RATE", rate.to_string())));
    command.envs(options.clock.map(|clock| match clock {
        Clock::Cpu => ("TICKPROF_CLOCK", "cpu"),
        Clock::Wall => ("TICKPROF_CLOCK", "wall"),
    }));
    // Of a command that is not found, starting it gives the better message.
    if let Ok(path) = which::which(&words[0]) {
        preload::prepare(&mut command, &path, options)?;
        options.progress.start(&words[0].to_string_lossy());
    }

    let mut child = Child::spawn(&mut command, options.signals)?;
    let status = wait(&mut child, dumps, partial, options);
    let cpu_time = process::cpu_time_of_children();
    let is_time_up = matches!(status, Ok(None)) && !options.signals.must_end_command();
    let outlasting = switch.turn_off(dumps, partial, is_time_up);
    let (status, failure) = match status {
        Ok(Some(status)) => (Some(status), None),
        Ok(None) => (None, child.end().err()),
        Err(error) => (None, Some(error)),
    };
    let paths = dumps.paths(child.id());
    let warnings = [
        (status.is_some() && outlasting > 0)
            .then_some(Warning::LeftRunning { processes: outlasting }),
        cpu_time.and_then(|used| unrecorded(used, dumps.cpu_time()?, paths.len())),
        dumps.has_emulator().then_some(Warning::ProfiledEmulator),
    ];
    let warnings = warnings.into_iter().flatten().collect();
    let no_dump = || anyhow!("nothing was recorded: {}", preload::WHY_NO_DUMP);
    let failure = failure.or_else(|| paths.is_empty().then(no_dump));
    // A program may catch Ctrl-C and exit as if it were done.
    let is_interrupted =
        options.signals.asked_to_stop() || status.and_then(|it| it.code()).is_none();
    Ok(Outcome { dumps: paths, status, failure, is_interrupted, warnings, ..Outcome::default() })
}

/// Until the command ends, or else it is for us to end it.
fn wait(
    child: &mut Child,
    dumps: &mut Dumps,
    partial: &mut Partial,
    options: &Options<'_>,
) -> Result<Option<ExitStatus>> {
    let started = Instant::now();
    loop {
        let status = child.status()?;
        let is_time_up = options.duration.is_some_and(|limit| started.elapsed() >= limit);
        if status.is_some() || is_time_up || options.signals.must_end_command() {
            return Ok(status);
        }
        options.progress.add_samples(dumps.follow(partial));
        thread::sleep(Duration::from_millis(10));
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
