//! The command line. Each subcommand has a file with its flags and what it does.

mod appearance;
mod diff;
mod events;
mod exercise;
mod export;
mod info;
mod overwrite;
mod page;
mod record;
mod recording;
mod report;
mod selection;
mod shared;
mod snapshots;
mod top;
mod values;
mod view;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
pub use exercise::exercise;

use crate::record::NotStarted;
use crate::render::text::escape;
use crate::render::{ERROR, output};

const EXAMPLES: &str = "\
Examples:
  tickprof record -- qemu-system-x86_64 -kernel k  profile a kernel, with no line changed
  tickprof record -- ./app                         the same for a program and its children
  tickprof report                                  where the time went in that recording
  tickprof report serial.log --elf kernel.elf      the same from a kernel's serial log
  tickprof view                                    a flame graph and a timeline, in a browser
  tickprof top                                     the same as it happens, in a second terminal
  tickprof diff old.tickprof new.tickprof          what a change did

`tickprof COMMAND --help` has each command's flags and more examples.";

/// Records a kernel or a program and shows where the time went. Also reads tickprof dumps, serial
/// logs and QEMU memory images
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
    View(view::View),
    Top(top::Top),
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
    fn run(self) -> Result<ExitCode> {
        let done = match self {
            Self::Record(record) => return record.run(),
            Self::Report(report) => report.run(),
            Self::View(view) => view.run(),
            Self::Top(top) => top.run(),
            Self::Export(export) => export.run(),
            Self::Diff(diff) => return diff.run(),
            Self::Info(info) => info.run(),
            Self::Events(events) => events.run(),
            Self::Snapshots(snapshots) => snapshots.run(),
            Self::Completions { shell } => {
                // The generator panics when a write fails, as on a closed pipe.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "tickprof", &mut script);
                output::to(None, |out| out.write_all(&script))
            }
        };
        done.map(|()| ExitCode::SUCCESS)
    }
}

pub fn main() -> ExitCode {
    match crate::record::run_as_helper().unwrap_or_else(|| Arguments::parse().command.run()) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            let line: String = format!("{ERROR}error:{ERROR:#} {}", escape(&format!("{error:#}")));
            // With standard error gone too, the status is all that can be said.
            let _ = anstream::stderr().write_all(output::line_for_stderr(&line).as_bytes());
            error.downcast_ref().map_or(1, NotStarted::exit_code).into()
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
