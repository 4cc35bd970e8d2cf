//! The command line. Each subcommand has a file with its flags and what it does.

mod diff;
mod events;
mod exercise;
mod export;
mod info;
mod overwrite;
mod record;
mod report;
mod selection;
mod shared;
mod snapshots;
mod values;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
pub use exercise::exercise;

use crate::render::text::escape;
use crate::render::{ERROR, output};

const EXAMPLES: &str = "\
Examples:
  tickprof report app.tickprof                     where a program's time went
  tickprof report serial.log --elf kernel.elf      the same for a kernel, from its serial log
  tickprof export app.tickprof -o flame.svg        a flame graph
  tickprof diff old.tickprof new.tickprof          what a change did

`tickprof COMMAND --help` has each command's flags and more examples.";

/// Shows where the time went, from a tickprof dump, a serial log or a QEMU memory image
#[derive(Parser)]
#[command(name = "tickprof", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Record),
    Report(report::Report),
    Export(export::Export),
    Diff(diff::Diff),
    Info(info::Info),
    Events(events::Events),
    Snapshots(snapshots::Snapshots),
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(tickprof completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self) -> Result<()> {
        match self {
            Self::Record(record) => record.run(),
            Self::Report(report) => report.run(),
            Self::Export(export) => export.run(),
            Self::Diff(diff) => diff.run(),
            Self::Info(info) => info.run(),
            Self::Events(events) => events.run(),
            Self::Snapshots(snapshots) => snapshots.run(),
            Self::Completions { shell } => {
                // The generator panics when a write fails, as on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "tickprof", &mut script);
                output::to(None, |out| out.write_all(&script))
            }
        }
    }
}

pub fn main() -> ExitCode {
    match Arguments::parse().command.run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let message = format!("{error:#}");
            // With standard error gone too, the status is all that can be said.
            let _ = writeln!(anstream::stderr(), "{ERROR}error:{ERROR:#} {}", escape(&message));
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_are_consistent_and_every_command_has_an_example() {
        let command = Arguments::command();
        for subcommand in command.get_subcommands() {
            let help = subcommand.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("tickprof {}", subcommand.get_name())), "{subcommand}");
        }
        command.debug_assert();
    }
}
