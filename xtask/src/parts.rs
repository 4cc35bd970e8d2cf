//! Commands that are a list of named parts: `test`, `bench` and `soak`.

use std::time::Instant;
use std::{env, fmt, thread};

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};

use crate::setup::CannotInstall;
use crate::shell;

/// One thing that a command can run alone.
pub struct Part {
    name: &'static str,
    /// One line for `--help`.
    about: &'static str,
    run: fn() -> Result<()>,
    is_on_spare_time: bool,
}

impl Part {
    pub const fn new(name: &'static str, about: &'static str, run: fn() -> Result<()>) -> Self {
        Self { name, about, run, is_on_spare_time: false }
    }

    /// Lets it run beside the others, on the CPU time that they leave. It must have no time limit.
    pub const fn on_spare_time(self) -> Self {
        Self { is_on_spare_time: true, ..self }
    }

    fn announce(&self) {
        eprintln!("==> {}: {}", self.name, self.about);
    }

    fn judge(&self, run: impl FnOnce() -> Result<()>) -> Verdict {
        let started = Instant::now();
        let verdict = match run() {
            Ok(()) => Verdict::Passed { seconds: started.elapsed().as_secs() },
            Err(error) if error.is::<CannotInstall>() => Verdict::Skipped(error),
            Err(error) => Verdict::Failed(error),
        };
        eprintln!("==> {}: {verdict}", self.name);
        verdict
    }

    fn run_in_turn(&self) -> Verdict {
        self.announce();
        self.judge(self.run)
    }

    /// Its output is shown in one piece when it ends.
    fn run_on_spare_time(&self) -> Verdict {
        self.judge(|| {
            let (result, output) = shell::on_spare_time(self.name, self.run)?;
            self.announce();
            eprint!("{output}");
            result
        })
    }
}

enum Verdict {
    Passed { seconds: u64 },
    Skipped(anyhow::Error),
    Failed(anyhow::Error),
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed { seconds } => write!(formatter, "ok in {seconds} s"),
            Self::Skipped(reason) => write!(formatter, "SKIPPED: {reason:#}"),
            Self::Failed(error) => write!(formatter, "FAILED: {error:#}"),
        }
    }
}

/// Accepts the names of `parts` on the command line.
pub fn names(parts: &[Part]) -> PossibleValuesParser {
    PossibleValuesParser::new(
        parts.iter().map(|part| PossibleValue::new(part.name).help(part.about)),
    )
}

/// Runs the `chosen` parts, or all if none is. One that fails does not stop the others. One whose
/// tools cannot be installed is skipped, which is a failure if it was named or `CI` is set.
pub fn run(parts: &[Part], chosen: &[String]) -> Result<()> {
    let may_skip = chosen.is_empty() && env::var_os("CI").is_none();
    let verdicts = run_chosen(parts, chosen);
    if verdicts.len() > 1 {
        eprintln!();
        verdicts.iter().for_each(|(name, verdict)| eprintln!("{name}: {verdict}"));
    }
    conclude(&verdicts, may_skip)
}

fn run_chosen(parts: &[Part], chosen: &[String]) -> Vec<(&'static str, Verdict)> {
    let is_chosen = |part: &&Part| chosen.is_empty() || chosen.iter().any(|name| name == part.name);
    let parts: Vec<&Part> = parts.iter().filter(is_chosen).collect();
    let can_overlap = parts.len() > 1 && shell::has_spare_time();
    let (beside, in_turn): (Vec<&Part>, Vec<&Part>) =
        parts.iter().partition(|part| can_overlap && part.is_on_spare_time);
    thread::scope(|scope| {
        let beside: Vec<_> = beside
            .iter()
            .map(|part| scope.spawn(|| (part.name, part.run_on_spare_time())))
            .collect();
        let mut verdicts: Vec<_> =
            in_turn.iter().map(|part| (part.name, part.run_in_turn())).collect();
        verdicts.extend(beside.into_iter().map(|thread| thread.join().expect("no part panics")));
        verdicts
    })
}

fn conclude(verdicts: &[(&str, Verdict)], may_skip: bool) -> Result<()> {
    let failed = verdicts.iter().filter(|(_, verdict)| match verdict {
        Verdict::Passed { .. } => false,
        Verdict::Skipped(_) => !may_skip,
        Verdict::Failed(_) => true,
    });
    let failed: Vec<&str> = failed.map(|(name, _)| *name).collect();
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lacks_a_tool() -> Result<()> {
        Err(anyhow::anyhow!("no network").context(CannotInstall("a tool".into())))
    }

    const PARTS: &[Part] = &[
        Part::new("first", "fails", || anyhow::bail!("no")),
        Part::new("second", "passes", || Ok(())),
        Part::new("third", "fails", || anyhow::bail!("no")).on_spare_time(),
        Part::new("fourth", "lacks a tool", lacks_a_tool),
    ];

    fn conclusion(chosen: &[&str], may_skip: bool) -> Result<(), String> {
        let chosen: Vec<String> = chosen.iter().map(|&name| name.into()).collect();
        conclude(&run_chosen(PARTS, &chosen), may_skip).map_err(|error| error.to_string())
    }

    #[test]
    fn every_failure_is_named() {
        assert_eq!(conclusion(&[], true), Err("these failed: first, third".into()));
    }

    #[test]
    fn only_the_chosen_parts_run() {
        assert_eq!(conclusion(&["second"], false), Ok(()));
    }

    #[test]
    fn a_part_without_its_tools_is_skipped_with_the_reason_unless_it_must_run() {
        let verdict = PARTS[3].run_in_turn();
        assert_eq!(verdict.to_string(), "SKIPPED: cannot install a tool: no network");
        assert_eq!(conclusion(&["second", "fourth"], true), Ok(()));
        assert_eq!(conclusion(&["second", "fourth"], false), Err("these failed: fourth".into()));
    }
}
