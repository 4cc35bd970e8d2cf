//! `tickprof export`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::appearance::AppearanceFlags;
use super::overwrite;
use super::selection::{FilterFlags, GroupingFlags};
use super::shared::{Binaries, Code, Files, detail_for, warn_on_stderr};
use crate::analysis::filter::{Filter, Idle, Selection};
use crate::analysis::group::{Grouper, Grouping};
use crate::analysis::plumbing::Inline;
use crate::analysis::{build, warnings};
use crate::input::Subject;
use crate::model::dump::Detail;
use crate::render::export::recording::Draft;
use crate::render::export::svg;
use crate::render::export::{firefox, folded, pprof};
use crate::render::output;
use crate::render::views::header;
use crate::render::warnings::{Message, messages};

const EXAMPLES: &str = "\
Examples:
  tickprof export serial.log --elf kernel.elf --format svg -o flame.svg
  tickprof export serial.log --elf kernel.elf -o boot.tickprof
  tickprof export app.tickprof --format folded --group-by thread
  tickprof export app.tickprof --format pprof -o app.pb.gz
  tickprof export app.tickprof --format firefox -o app.json";

const WHOLE: &str = "a recording keeps every sample, and has no title: give the flags that choose, \
                     group or name to the command that reads it";

/// Write a flame graph, a file for another viewer, or a recording that needs no binary
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: Binaries,
    /// What to write [default: by the ending of OUT]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// The profile's title [default: the names of the files]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    grouping: GroupingFlags,
    #[command(flatten)]
    appearance: AppearanceFlags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// A line for each stack, for speedscope and flame graph tools (.folded)
    Folded,
    /// A flame graph that zooms and searches in a browser (.svg)
    Svg,
    /// For pprof and speedscope (.pb.gz, .pprof)
    Pprof,
    /// For the Firefox Profiler, with threads, timeline and markers (.json)
    Firefox,
    /// A recording: all samples with their names, which every command reads without --elf (.tickprof)
    Tickprof,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        let name = path.to_string_lossy().to_lowercase();
        let endings = [
            (".folded", Self::Folded),
            (".svg", Self::Svg),
            (".pb.gz", Self::Pprof),
            (".pprof", Self::Pprof),
            (".json", Self::Firefox),
            (".tickprof", Self::Tickprof),
        ];
        endings.into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, format)| format)
    }

    /// Writes a `selection` that has samples. Returns what its reader should be told.
    pub fn render(
        self,
        out: &mut dyn Write,
        selection: &Selection<'_>,
        grouper: Grouper<'_>,
        title: &str,
    ) -> io::Result<Vec<Message>> {
        let profile = selection.profile;
        let mut warnings = messages(&warnings::about_selection(selection), &profile.summary);
        match self {
            Self::Folded => folded::write(out, &profile.catalog, &grouper.split(selection))?,
            Self::Svg => svg::write(out, selection, &grouper.split(selection), title, &warnings)?,
            Self::Pprof => {
                let mut comments = vec![title.to_owned(), header::one_line(selection)];
                comments.extend(warnings.iter().map(|warning| warning.text.clone()));
                pprof::write(out, selection, grouper, &comments)?;
            }
            Self::Firefox => {
                let scaled = firefox::write(out, selection, grouper, title)?;
                let more = warnings::about_timeline(selection).into_iter().chain(scaled);
                warnings.extend(messages(&Vec::from_iter(more), &profile.summary));
            }
            Self::Tickprof => return Err(io::Error::other(WHOLE)),
        }
        Ok(warnings)
    }
}

impl Export {
    pub fn run(self) -> Result<()> {
        let (filter, grouping): (Filter, Grouping) = (self.filter.into(), self.grouping.into());
        let path = self.output.as_deref();
        let format = self.format.or(path.and_then(Format::of_file));
        let format = format
            .context("say what to write: --format folded, svg, pprof, firefox or tickprof")?;
        ensure!(
            format != Format::Pprof || path.is_some() || !io::stdout().is_terminal(),
            "pprof's format is binary: write it to a file, with -o profile.pb.gz"
        );
        grouping.check()?;
        overwrite::check(path, &self.files.files, &self.binaries.elf)?;

        if format == Format::Tickprof {
            let is_plain = filter == Filter::default() && grouping.group_by.is_empty();
            ensure!(is_plain && self.title.is_none(), WHOLE);
            return write_recording(&self.files, &self.binaries, &self.code, path);
        }
        let detail = match format {
            Format::Firefox => Detail::Timeline,
            _ => detail_for(&filter, &grouping),
        };
        let mut profile = self.binaries.load(&[], || self.files.read(Subject::Samples, detail))?;
        self.appearance.apply(&mut profile, format == Format::Svg)?;
        let selection = filter.select(&profile, Idle::Include)?;
        let title = self.title.unwrap_or_else(|| profile.summary.title());
        selection.require_samples()?;
        let grouper = grouping.grouper(&selection)?;
        let warnings = output::to(path, |out| format.render(out, &selection, grouper, &title))?;
        warn_on_stderr(&warnings);
        Ok(())
    }
}

fn write_recording(
    files: &Files,
    binaries: &Binaries,
    code: &Code,
    path: Option<&Path>,
) -> Result<()> {
    let mut symbolizer = binaries.open(&[])?;
    let dumps = files.read(Subject::Samples, Detail::Lines)?;
    let draft = Draft::new(&dumps, &mut symbolizer, false, !code.no_code)?;
    let profile = build::profile(dumps, &mut symbolizer, Inline::default())?;
    output::to(path, |out| draft.write(out))?;
    warn_on_stderr(&messages(&profile.warnings, &profile.summary));
    Ok(())
}
