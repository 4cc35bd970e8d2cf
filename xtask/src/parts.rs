//! Commands that are a list of named parts: `test`, `bench` and `soak`.

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValue, PossibleValuesParser};

/// One thing that a command can run alone.
pub struct Part {
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    pub run: fn() -> Result<()>,
}

/// Accepts the names of `parts` on the command line.
pub fn names(parts: &[Part]) -> PossibleValuesParser {
    PossibleValuesParser::new(
        parts.iter().map(|part| PossibleValue::new(part.name).help(part.about)),
    )
}

/// Runs the `chosen` parts, or all if none is. One that fails does not stop the others.
pub fn run(parts: &[Part], chosen: &[String]) -> Result<()> {
    let is_chosen = |part: &&Part| chosen.is_empty() || chosen.iter().any(|name| name == part.name);
    let mut failed = Vec::new();
    for part in parts.iter().filter(is_chosen) {
        eprintln!("==> {}: {}", part.name, part.about);
        let started = Instant::now();
        match (part.run)() {
            Ok(()) => eprintln!("==> {}: ok in {} s", part.name, started.elapsed().as_secs()),
            Err(error) => {
                eprintln!("==> {}: FAILED: {error:#}", part.name);
                failed.push(part.name);
            }
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARTS: &[Part] = &[
        Part { name: "first", about: "fails", run: || anyhow::bail!("no") },
        Part { name: "second", about: "passes", run: || Ok(()) },
        Part { name: "third", about: "fails", run: || anyhow::bail!("no") },
    ];

    #[test]
    fn every_failure_is_named() {
        assert_eq!(run(PARTS, &[]).unwrap_err().to_string(), "these failed: first, third");
    }

    #[test]
    fn only_the_chosen_parts_run() {
        run(PARTS, &["second".into()]).unwrap();
    }
}
