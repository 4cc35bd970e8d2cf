//! Choosing between preloading and recording from outside, and starting the latter.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::binaries::Keeper;
use super::{catcher, executable, preload};
use crate::record::dumps::Dumps;
pub use crate::record::outside::Outside;
use crate::record::outside::{Access, Outputs, Settings, leader_of};
use crate::record::{Clock, Options, Way};

/// Setting one of these asks for preloading.
const ONLY_PRELOADED: [&str; 6] = [
    "TICKPROF_SOURCE",
    "TICKPROF_SIGNAL",
    "TICKPROF_FLUSH_ON_SIGNALS",
    "TICKPROF_DEPTH",
    "TICKPROF_STACK_KIB",
    "TICKPROF_LIBRARY",
];

/// What these start usually cannot reach the library, or the folder for its dump.
const SANDBOXES: [&str; 2] = ["bwrap", "chroot"];

fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.display().to_string())
}

fn settings(options: &Options<'_>) -> Result<Settings> {
    let in_environment = || {
        let parse = |text: String| text.parse().ok().filter(|rate| (1..=10_000).contains(rate));
        variable("TICKPROF_RATE").map_or(Some(1000), parse)
    };
    let rate = options.rate.or_else(in_environment).context("set TICKPROF_RATE to 1 to 10000")?;
    let is_wall_clock = match (options.clock, variable("TICKPROF_CLOCK")) {
        (Some(clock), _) => matches!(clock, Clock::Wall),
        (None, None) => false,
        (None, Some(word)) if word.eq_ignore_ascii_case("cpu") => false,
        (None, Some(word)) if word.eq_ignore_ascii_case("wall") => true,
        (None, Some(_)) => bail!("set TICKPROF_CLOCK to cpu or wall"),
    };
    let access = Access::find()?;
    ensure!(
        !is_wall_clock || access >= Access::Kernel,
        "the wall clock needs the stacks of waiting threads, which the kernel keeps from this user; \
         run as root, or after `sysctl kernel.perf_event_paranoid=1`"
    );
    Ok(Settings::new(access, rate, is_wall_clock))
}

fn outputs(dumps: &Dumps, keeper: &Keeper) -> Outputs {
    // No process has that id.
    Outputs { dumps: dumps.path(0), keep: Box::new(keeper.inbox()) }
}

/// `None` where `program`, the file that is started next, is to be preloaded. An error if neither
/// way can be taken, or not the one that was asked for.
pub fn start(
    program: &Path,
    dumps: &Dumps,
    keeper: &Keeper,
    options: &Options<'_>,
) -> Result<Option<Outside>> {
    let open = |settings: Settings| {
        ensure!(
            settings.access == Access::ByCpu || !executable::is_privileged(program),
            "the kernel ends this user's perf events when a program changes its user; run as root"
        );
        Outside::for_command(settings, outputs(dumps, keeper))
    };
    let preloading = ONLY_PRELOADED.into_iter().find(|name| variable(name).is_some());
    let outside = match options.way {
        Some(Way::Preload) => return Ok(None),
        Some(Way::Outside) => {
            settings(options).and_then(open).context("cannot record from outside")?
        }
        None => {
            let is_sandbox = SANDBOXES.iter().any(|name| program.ends_with(name));
            let is_as_good = |settings: &Settings| settings.access >= Access::Kernel || is_sandbox;
            let allowed = preloading.is_none().then(|| settings(options).ok()).flatten();
            match allowed.filter(is_as_good).and_then(|settings| open(settings).ok()) {
                Some(outside) => outside,
                None => match executable::takes_preloading(program) {
                    Ok(_) => return Ok(None),
                    Err(refusal) => settings(options)
                        .and_then(open)
                        .context(format!("{refusal}. Nor can it be recorded from outside"))?,
                },
            }
        }
    };
    if let Some(name) = preloading {
        options.progress.note(&format!("{name} does not apply from outside"));
    }
    Ok(Some(outside))
}

/// For a command that is given no profiler.
pub fn preload_catcher(command: &mut Command, options: &Options<'_>) {
    preload::leave_out(command);
    if command.get_envs().any(|(name, _)| name == "TICKPROF_QEMU") {
        catcher::prepare(command, options.folder);
    }
}

/// Also returns the process's name.
pub fn attach(
    id: u32,
    dumps: &Dumps,
    keeper: &Keeper,
    options: &Options<'_>,
) -> Result<(Outside, String)> {
    let process = leader_of(id)
        .with_context(|| format!("there is no process {id}; `pgrep NAME` finds an id"))?;
    ensure!(
        process == id,
        "{id} is a thread: give its process, {process}, and then `report --thread {id}`"
    );
    let name = std::fs::read(format!("/proc/{id}/comm")).unwrap_or_default();
    let outside = settings(options).and_then(|of| Outside::attach(id, of, outputs(dumps, keeper)));
    let name = String::from_utf8_lossy(name.trim_ascii_end()).into_owned();
    Ok((outside.with_context(|| format!("cannot record process {id}"))?, name))
}
