//! Recording a program and its children: from outside, or each with a profiler of its own.

mod binaries;
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod catcher;
#[cfg(unix)]
mod executable;
#[cfg(target_os = "linux")]
mod lender;
#[cfg(unix)]
mod library;
#[cfg_attr(windows, path = "linked.rs")]
mod preload;
mod switch;
#[cfg_attr(
    not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))),
    path = "no_way.rs"
)]
mod way;

use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow};
use tickprof::format::State;

use self::binaries::Keeper;
#[cfg(unix)]
pub use self::preload::leave_out;
use self::switch::Switch;
use self::way::Outside;
use super::dumps::Dumps;
use super::system::process;
use super::{Clock, Options, Outcome, Partial, Way};
use crate::model::warning::Warning;

/// The CPU time that a process may use before its profiler has started and after it has ended.
const MOST_TO_START: Duration = Duration::from_millis(6);
/// And one part in this many of the run's length, while it is idle.
const IDLE_DUTY: u32 = 2000;
/// Has the path of the socket that lends files.
const SOCKET_VARIABLE: &str = "TICKPROF_SOCKET";

/// The processes of a command. Dropping this ends their profilers.
pub struct Programs {
    outside: Option<Outside>,
    pub dumps: Dumps,
    switch: Switch,
    keeper: Keeper,
    /// The command's own process, or the one that was attached to.
    first: u32,
    is_attached: bool,
    may_start_machine: bool,
    /// Why the command takes no profiler.
    refusal: Option<Error>,
    /// That of the runs before this one.
    cpu_time_before: Duration,
    started: Instant,
}

impl Programs {
    fn new(options: &Options<'_>) -> Result<Self> {
        let dumps = Dumps::create(&options.folder.join("dumps"))?;
        Ok(Self {
            outside: None,
            switch: Switch::turn_on(&dumps)?,
            keeper: Keeper::start(dumps.folder(), options.binaries)
                .context("cannot keep binaries")?,
            dumps,
            first: 0,
            is_attached: false,
            may_start_machine: false,
            refusal: None,
            cpu_time_before: process::cpu_time_of_children().unwrap_or_default(),
            started: Instant::now(),
        })
    }

    /// Has `command` sampled. If it cannot be, it is refused, unless it `may_start_machine`.
    pub fn prepare(
        command: &mut Command,
        may_start_machine: bool,
        options: &Options<'_>,
    ) -> Result<Self> {
        let mut all = Self { may_start_machine, ..Self::new(options)? };
        command.env("TICKPROF_RECORD", all.dumps.folder()).env_remove("TICKPROF_OUT");
        command.env_remove(SOCKET_VARIABLE);
        command.envs(options.rate.map(|rate| ("TICKPROF_RATE", rate.to_string())));
        command.envs(options.clock.map(|clock| match clock {
            Clock::Cpu => ("TICKPROF_CLOCK", "cpu"),
            Clock::Wall => ("TICKPROF_CLOCK", "wall"),
        }));
        // Of a command that is not found, starting it gives the better message.
        let Ok(path) = which::which(command.get_program()) else { return Ok(all) };
        let mut start = || {
            all.outside = way::start(&path, &all.dumps, &all.keeper, options)?;
            if all.outside.is_some() {
                Ok(())
            } else {
                preload::prepare(command, &path, &mut all.switch, options)
            }
        };
        match start() {
            Ok(()) => options.progress.start(&command.get_program().to_string_lossy()),
            Err(error)
                if may_start_machine
                    && options.way != Some(Way::Outside)
                    && !preload::changes_user(&path) =>
            {
                let name = command.get_program().display();
                options.progress.note(&format!(
                    "{name} takes no profiler, so only a machine that it starts is recorded"
                ));
                all.refusal = Some(error);
            }
            Err(error) => return Err(error),
        }
        if all.outside.is_some() || all.refusal.is_some() {
            way::preload_catcher(command, options);
        }
        Ok(all)
    }

    /// For the command that was prepared, once it has been started.
    pub fn follow(&mut self, command: u32) {
        self.first = command;
        self.outside.iter().for_each(|outside| outside.follow(command));
    }

    pub fn attach(id: u32, options: &Options<'_>) -> Result<Self> {
        let all = Self::new(options)?;
        let (outside, name) = way::attach(id, &all.dumps, &all.keeper, options)?;
        options.progress.start(&format!("{name} ({id})"));
        Ok(Self { outside: Some(outside), first: id, is_attached: true, ..all })
    }

    pub fn first(&self) -> u32 {
        self.first
    }

    /// Without a `status`, the command still runs, and is about to be ended.
    pub fn finish(
        self,
        status: Option<ExitStatus>,
        options: &Options<'_>,
        partial: &mut Partial,
    ) -> Outcome {
        let Self { outside, mut dumps, switch, keeper: _keeper, first, is_attached, .. } = self;
        let cpu_time = process::cpu_time_of_children().map(|all| all - self.cpu_time_before);
        let is_asked =
            options.signals.must_end_command() || (is_attached && options.signals.asked_to_stop());
        let is_time_up = status.is_none() && options.duration.is_some() && !is_asked;
        let state = if is_time_up { State::StoppedAtLimit } else { State::Interrupted };
        let from_outside = outside.map(|outside| outside.finish(state, cpu_time));
        let with_profilers = switch.turn_off(&mut dumps, partial, is_time_up);
        if status.is_some_and(|status| status.code().is_some()) {
            dumps.end_unseen();
        }
        let paths = dumps.paths(if from_outside.is_some() { 0 } else { first });
        // From outside, only a process with samples has a dump.
        let has_children = || dumps.count() > 1 || process::family(first).len() > 1;
        if is_time_up && self.may_start_machine && has_children() {
            options.progress.note(
                "the time is up, and no machine has started. If one was to follow a build, build first",
            );
        }
        let (outlasting, missing, failure) = match from_outside {
            Some(Ok(running)) => (status.map_or(0, |_| outlasting(running)), None, None),
            Some(Err(error)) => (0, None, Some(error)),
            None => {
                let missing =
                    |used| unrecorded(used, dumps.cpu_time()?, paths.len(), self.started.elapsed());
                (
                    with_profilers,
                    cpu_time.filter(|_| self.refusal.is_none()).and_then(missing),
                    None,
                )
            }
        };
        let left = (status.is_some() && outlasting > 0)
            .then_some(Warning::LeftRunning { processes: outlasting });
        let warnings = left.into_iter().chain(missing).collect();
        let no_dump = || anyhow!("nothing was recorded: {}", preload::WHY_NO_DUMP);
        let failure =
            failure.or_else(|| paths.is_empty().then(|| self.refusal.unwrap_or_else(no_dump)));
        // A program may catch Ctrl-C and exit as if it were done.
        let is_interrupted =
            options.signals.asked_to_stop() || status.and_then(|it| it.code()).is_none();
        Outcome { dumps: paths, failure, is_interrupted, warnings, ..Outcome::default() }
    }
}

/// How many are left once those have gone that end with the command, as a sandbox's first process does.
fn outlasting(mut processes: Vec<u32>) -> usize {
    for _ in 0..10 {
        processes.retain(|&id| process::is_alive(id));
        std::thread::sleep(Duration::from_millis(10) * u32::from(!processes.is_empty()));
    }
    processes.len()
}

/// The system's count of the CPU time shows processes that left no dump.
fn unrecorded(
    used: Duration,
    recorded: Duration,
    processes: usize,
    length: Duration,
) -> Option<Warning> {
    let missing = used.saturating_sub(recorded);
    (missing > used / 4 && missing > Duration::from_millis(100)).then(|| Warning::UnrecordedTime {
        used_micros: used.as_micros() as u64,
        recorded_micros: recorded.as_micros() as u64,
        processes,
        is_of_starts: missing <= (MOST_TO_START + length / IDLE_DUTY) * processes as u32,
    })
}
