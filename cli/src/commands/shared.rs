//! Flags that several subcommands take.

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, ValueHint};
use serde::Serialize;

use crate::Set;
use crate::analysis::build;
use crate::analysis::filter::Filter;
use crate::analysis::group::Grouping;
use crate::analysis::plumbing::Inline;
use crate::input::{self, Request, Subject};
use crate::model::dump::Detail;
use crate::model::dumps::Dumps;
use crate::model::profile::Profile;
use crate::record::{found_note, say};
use crate::render::warnings::{self, Message};
use crate::render::{json, output};
use crate::symbols::{Alias, Debuginfod, Hints, Symbolizer};

#[derive(Args)]
pub struct Files {
    /// A recording, a dump, a log that holds one, or a memory image; `-` is standard input. Several
    /// are merged
    #[arg(default_value = input::DEFAULT_FILE, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub files: Vec<PathBuf>,
    /// Which of a log's dumps to read, as `tickprof info` numbers them [default: all of a
    /// recording, else the last with something to show]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    dump: Vec<NonZeroUsize>,
    /// Copy the rest of the log to standard error as it arrives
    #[arg(long)]
    console: bool,
}

impl Files {
    /// Whether one of them can be read only once.
    pub fn has_stream(&self) -> bool {
        self.files.iter().any(|file| is_stream(file))
    }

    pub fn read(&self, subject: Subject, detail: Detail) -> Result<Dumps> {
        let request = Request { numbers: &self.dump, console: self.console, subject, detail };
        match &self.files[..] {
            [file] => {
                input::read(&[latest(file, file == Path::new(input::DEFAULT_FILE))], &request)
            }
            files => input::read(files, &request),
        }
    }
}

pub fn is_stream(file: &Path) -> bool {
    file == Path::new("-") || file.metadata().is_ok_and(|found| !found.is_file())
}

/// What to read for `file`, to which `record` may have a later run on the way. That is read where
/// `file` is not there, or `stands_for_last_run`. Either way the user is told.
pub fn latest(file: &Path, stands_for_last_run: bool) -> PathBuf {
    let Some(partial) = input::places::later_partial(file) else { return file.to_owned() };
    let news = format!("{} is of a `record` that was killed, or still runs", partial.display());
    if stands_for_last_run || !file.exists() {
        say(&format!("{news}: reading it in place of {}", file.display()));
        return partial;
    }
    say(&format!("{news}, and is later than {}", file.display()));
    file.to_owned()
}

/// The least that must be read to choose and group samples so.
pub fn detail_for(filter: &Filter, grouping: &Grouping) -> Detail {
    if filter.needs_timeline() || grouping.needs_timeline() {
        Detail::Timeline
    } else {
        Detail::Totals
    }
}

#[derive(Args)]
pub struct Binaries {
    /// The kernel or program that was profiled, its debug file, or a folder that holds them;
    /// repeatable. `PROGRAM=PATH` ties a file to a kernel's user program, by its number or name
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    pub elf: Vec<PathBuf>,
    /// Code that is mapped a second time: where, and the symbol or address that it starts at in
    /// the binary, such as 0x3ffffff000=trampoline; repeatable
    #[arg(long, value_name = "ADDRESS=SYMBOL")]
    alias: Vec<Alias>,
    /// An idle loop that spins: samples in this function, or in what it calls, are idle; repeatable
    #[arg(long, value_name = "FUNCTION")]
    idle_in: Vec<String>,
    /// Which inlined functions get frames; the others count as part of their callers
    #[arg(long, value_name = "WHICH", default_value = "own")]
    pub inline: Inline,
}

#[derive(Args)]
pub struct Code {
    /// Keep the instructions of hot functions out of a recording, and all code out of a page
    #[arg(long)]
    pub no_code: bool,
}

#[derive(Args)]
pub struct UnusedBinaries {
    /// Accepted and not needed, so that one set of arguments serves every command
    #[arg(long, value_name = "PATH", hide = true)]
    elf: Vec<PathBuf>,
    #[arg(long, hide = true)]
    alias: Vec<Alias>,
    #[arg(long, hide = true)]
    idle_in: Vec<String>,
}

impl Binaries {
    /// Reads dumps and names their code, from these binaries and `more`.
    pub fn load(&self, more: &[PathBuf], read: impl FnOnce() -> Result<Dumps>) -> Result<Profile> {
        // Opened first, so that a mistyped path shows before a long run, not after it.
        let mut symbolizer = self.open(more)?;
        build::profile(read()?, &mut symbolizer, self.inline)
    }

    /// Opens these binaries and `more`.
    pub fn open(&self, more: &[PathBuf]) -> Result<Symbolizer> {
        let (aliases, idle_functions) = (self.alias.clone(), self.idle_in.clone());
        let on_found = |paths: Set<&Path>| found_note(paths).iter().for_each(|note| say(note));
        let hints = Hints { aliases, idle_functions, on_found: Some(on_found) };
        let symbolizer = Symbolizer::new(&[more, &self.elf].concat())?;
        Ok(symbolizer.with(hints, Debuginfod::from_environment()))
    }
}

#[derive(Args)]
#[command(next_help_heading = "Output")]
pub struct Presentation {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Fit every line into this many columns; 0 leaves all as long as they are [default: the terminal's]
    #[arg(long, value_name = "COLUMNS")]
    width: Option<usize>,
}

impl Presentation {
    /// Writes `data` as JSON or calls `text`, whichever was asked for.
    pub fn show(
        &self,
        path: Option<&Path>,
        data: &impl Serialize,
        text: impl FnOnce(&mut dyn Write, Option<usize>) -> io::Result<()>,
    ) -> Result<()> {
        if self.json {
            return output::to(path, |out| json::write(out, data));
        }
        let terminal = (path.is_none() && io::stdout().is_terminal())
            .then(terminal_size::terminal_size)
            .flatten();
        let width = self.width.or(terminal.map(|(columns, _)| columns.0.into()));
        output::styled_to(path, |out| output::fitted(out, width, text))
    }
}

/// A document with one more field.
#[derive(Serialize)]
pub struct WithWarnings<'a, T> {
    #[serde(flatten)]
    pub document: T,
    pub warnings: &'a [Message],
}

/// For output that has no place for warnings.
pub fn warn_on_stderr(warnings: &[Message]) {
    // A closed standard error must not cost the export.
    let _ = output::fitted_to_stderr(|out, _| warnings::write(out, warnings));
}
