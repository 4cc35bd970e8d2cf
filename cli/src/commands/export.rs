//! `tickprof export`

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::appearance::AppearanceFlags;
use super::diff::{detail_to_compare, runs};
use super::overwrite;
use super::page::{self, Extras};
use super::selection::{FilterFlags, GroupingFlags};
use super::shared::{Binaries, Code, Files, detail_for, warn_on_stderr};
use crate::analysis::diff::{Comparison, Work};
use crate::analysis::filter::{Filter, Idle, Selection};
use crate::analysis::group::{Grouper, Grouping};
use crate::analysis::plumbing::Inline;
use crate::analysis::{build, warnings};
use crate::input::{self, Request, Subject};
use crate::model::dump::Detail;
use crate::model::dumps::Dumps;
use crate::model::profile::Profile;
use crate::render::export::html::Page;
use crate::render::export::recording::Draft;
use crate::render::export::svg;
use crate::render::export::{firefox, folded, pprof};
use crate::render::output;
use crate::render::views::diff_json::Document;
use crate::render::views::header;
use crate::render::warnings::{Message, messages};

const EXAMPLES: &str = "\
Examples:
  tickprof export serial.log --elf kernel.elf --format svg -o flame.svg
  tickprof export serial.log --elf kernel.elf -o boot.tickprof
  tickprof export app.tickprof --format folded --group-by thread
  tickprof export app.tickprof --format pprof -o app.pb.gz
  tickprof export app.tickprof --format firefox -o app.json";

const WHOLE: &str = "a recording keeps every sample: give the flags that choose or group them to \
                     the command that reads it";

/// Write a page, a flame graph, a file for another viewer, or a recording that needs no binary
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Export {
    /// What to write [default: by the ending of OUT]
    #[arg(long)]
    format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    contents: Contents,
}

// What goes into an export, or into the page of `view`.
#[derive(Args)]
pub struct Contents {
    #[command(flatten)]
    pub files: Files,
    #[command(flatten)]
    pub binaries: Binaries,
    /// The profile's title [default: the names of the files; in a page or a recording, the recorded
    /// command]
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
    #[command(flatten)]
    code: Code,
    /// Where to look for a page's source files that have moved; repeatable
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, conflicts_with = "no_code")]
    source_dir: Vec<PathBuf>,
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
    /// The page of `view`: flame graph, timeline, source and assembly (.html)
    Html,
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
            (".html", Self::Html),
            (".htm", Self::Html),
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
            Self::Html => {
                let (title, source_dirs, comparison) = (title.to_owned(), None, None);
                let page =
                    Page { title, shown: selection, all: selection, source_dirs, comparison };
                warnings = page.write(out, grouper)?;
            }
            Self::Tickprof => return Err(io::Error::other(WHOLE)),
        }
        Ok(warnings)
    }
}

impl Export {
    pub fn run(self) -> Result<()> {
        let (path, contents) = (self.output.as_deref(), self.contents);
        let format = self.format.or(path.and_then(Format::of_file));
        let format = format
            .context("say what to write: --format html, svg, folded, pprof, firefox or tickprof")?;
        ensure!(
            format != Format::Pprof || path.is_some() || !io::stdout().is_terminal(),
            "pprof's format is binary: write it to a file, with -o profile.pb.gz"
        );
        overwrite::check(path, &contents.files.files, &contents.binaries.elf)?;
        if format == Format::Html {
            return contents.write_page(path, None);
        }
        let (filter, grouping) = contents.choice()?;
        if format == Format::Tickprof {
            let is_plain = filter == Filter::default() && grouping.group_by.is_empty();
            ensure!(is_plain, WHOLE);
            return write_recording(&contents, path);
        }
        let detail = match format {
            Format::Firefox => Detail::Timeline,
            _ => detail_for(&filter, &grouping),
        };
        let read = || contents.files.read(Subject::Samples, detail);
        let profile = contents.load(read, format == Format::Svg)?;
        let selection = filter.select(&profile, Idle::Include)?;
        let title = contents.title.unwrap_or_else(|| profile.summary.title());
        selection.require_samples()?;
        let grouping =
            if format == Format::Svg { grouping.or_by_program(&selection) } else { grouping };
        let grouper = grouping.grouper(&selection)?;
        let warnings = output::to(path, |out| format.render(out, &selection, grouper, &title))?;
        warn_on_stderr(&warnings);
        Ok(())
    }
}

impl Contents {
    fn choice(&self) -> Result<(Filter, Grouping)> {
        let grouping = Grouping::from(self.grouping.clone());
        grouping.check()?;
        Ok((self.filter.clone().into(), grouping))
    }

    fn load(&self, read: impl FnOnce() -> Result<Dumps>, is_tree: bool) -> Result<Profile> {
        let mut profile = self.binaries.load(&[], read)?;
        self.appearance.apply(&mut profile, is_tree)?;
        Ok(profile)
    }

    /// With what changed since the profile in `old`, if there is one.
    pub fn write_page(&self, path: Option<&Path>, old: Option<&Path>) -> Result<()> {
        let (filter, grouping) = self.choice()?;
        ensure!(
            old.is_none() || !self.files.has_stream(),
            "--against reads the new profile twice: save it to a file, and give that"
        );
        let load = |detail| self.load(|| self.files.read(Subject::Samples, detail), true);
        let profile = load(Detail::Timeline)?;
        let source_dirs = (!self.code.no_code).then_some(&self.source_dir[..]);
        let extras = Extras { title: self.title.clone(), source_dirs, comparison: None };
        let Some(old) = old else {
            return page::write(path, &profile, (&filter, grouping), extras);
        };

        let detail = detail_to_compare(&filter);
        let old = [self.load(|| input::read(&[old.to_owned()], &Request::of(detail)), true)?];
        let new = [load(detail)?];
        let comparison =
            Comparison::new(runs(&filter, &old)?, runs(&filter, &new)?, &Work::Unknown)?;
        let comparison = Some((&comparison, Document::new(&comparison, None)?.all_warnings()));
        page::write(path, &profile, (&filter, grouping), Extras { comparison, ..extras })
    }
}

fn write_recording(contents: &Contents, path: Option<&Path>) -> Result<()> {
    let Contents { files, binaries, code, title, .. }: &Contents = contents;
    let mut symbolizer = binaries.open(&[])?;
    let mut dumps: Dumps = files.read(Subject::Samples, Detail::Lines)?;
    dumps.command = title.clone().or(dumps.command);
    let draft = Draft::new(&dumps, &mut symbolizer, false, !code.no_code)?;
    let profile = build::profile(dumps, &mut symbolizer, Inline::default())?;
    output::to(path, |out| draft.write(out))?;
    warn_on_stderr(&messages(&profile.warnings, &profile.summary));
    Ok(())
}
