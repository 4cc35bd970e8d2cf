//! `tickprof diff`

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};

use super::appearance::AppearanceFlags;
use super::selection::FilterFlags;
use super::shared::{Binaries, Code, Presentation, detail_for, is_stream, latest, warn_on_stderr};
use super::values::{parse_count, parse_growth};
use super::{export, overwrite, page};
use crate::analysis::build;
use crate::analysis::diff::{Comparison, Run, Work};
use crate::analysis::filter::Filter;
use crate::analysis::group::Grouping;
use crate::input::{self, Request};
use crate::model::dump::Detail;
use crate::model::profile::Profile;
use crate::render::export::svg;
use crate::render::output;
use crate::render::views::diff;
use crate::render::views::diff_json::Document;

/// The exit status when `--fail-over` is passed.
const GREW: u8 = 3;

const EXAMPLES: &str = "\
Examples:
  tickprof diff                                    the last two recordings
  tickprof diff old.tickprof new.tickprof -o diff.html
  tickprof diff --old old*.tickprof --new new*.tickprof --fail-over 5%
  tickprof diff old.log new.log --old-elf old.elf --new-elf new.elf --old-work 120 --new-work 480
  tickprof diff serial.log serial.log --old-dump 1 --new-dump 2 --elf kernel.elf";

/// Show whether a change helped: the time that each function gained or lost, beyond the noise
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    /// The profile before the change [default: profile.old.tickprof]
    #[arg(value_name = "OLD", requires = "new_file", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["old", "new"])]
    old_file: Option<PathBuf>,
    /// The profile after it [default: profile.tickprof]
    #[arg(value_name = "NEW", value_hint = ValueHint::FilePath)]
    new_file: Option<PathBuf>,
    /// A run before the change, in place of OLD; repeatable. Several show how runs vary
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "new")]
    #[arg(value_hint = ValueHint::FilePath)]
    old: Vec<PathBuf>,
    /// A run after the change, in place of NEW; repeatable
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "old")]
    #[arg(value_hint = ValueHint::FilePath)]
    new: Vec<PathBuf>,
    /// Exit with 3 if busy time grew by more than this, such as 5%, and by more than the noise
    #[arg(long, value_name = "PERCENT", value_parser = parse_growth)]
    fail_over: Option<f64>,
    /// How much work the old runs did, in any unit: one count for all, or one for each
    #[arg(long, value_name = "COUNT", value_delimiter = ',', value_parser = parse_count)]
    #[arg(requires = "new_work")]
    old_work: Vec<f64>,
    /// The same for the new runs. Time is then compared for each unit of work
    #[arg(long, value_name = "COUNT", value_delimiter = ',', value_parser = parse_count)]
    #[arg(requires = "old_work")]
    new_work: Vec<f64>,
    /// All runs did the same work, however they ended
    #[arg(long, conflicts_with_all = ["old_work", "new_work"])]
    same_work: bool,
    #[command(flatten)]
    binaries: Binaries,
    /// Like --elf, for the old runs alone
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    old_elf: Vec<PathBuf>,
    /// Like --elf, for the new runs alone
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    new_elf: Vec<PathBuf>,
    /// Which of an old log's dumps to read [default: the last with samples]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    old_dump: Vec<NonZeroUsize>,
    /// Which of a new log's dumps to read [default: the last with samples]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    new_dump: Vec<NonZeroUsize>,
    /// What to write [default: svg or html if OUT ends so, else table]
    #[arg(long, conflicts_with = "json")]
    format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    code: Code,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    appearance: AppearanceFlags,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// The functions that changed
    Table,
    /// The new flame graph, red where it grew and blue where it shrank
    Svg,
    /// The page of the new run, as `view` makes it, with the changes
    Html,
}

impl Diff {
    pub fn run(self) -> Result<ExitCode> {
        let filter = Filter::from(self.filter.clone());
        let (old, new) = self.files();
        let binaries = self.binaries.elf.iter().chain(&self.old_elf).chain(&self.new_elf);
        overwrite::check(self.output.as_deref(), old.iter().chain(&new), binaries)?;
        let detail = detail_to_compare(&filter);
        // With a timeline, samples that did not fit in memory are not made up for.
        let has_page = self.format() == Format::Html && !is_stream(&new[0]);
        let timed =
            self.load(Detail::Timeline, &new[..has_page.into()], &self.new_elf, &self.new_dump)?;
        let old = self.load(detail, &old, &self.old_elf, &self.old_dump)?;
        let new = self.load(detail, &new, &self.new_elf, &self.new_dump)?;
        let work = self.work([old.len(), new.len()])?;
        let comparison = Comparison::new(runs(&filter, &old)?, runs(&filter, &new)?, &work)?;
        let document = Document::new(&comparison, self.fail_over)?;
        let written = self.write(&comparison, &document, timed.first().unwrap_or(&new[0]), &filter);
        if !document.fail_over.as_ref().is_some_and(|check| check.failed) {
            return written.map(|()| ExitCode::SUCCESS);
        }
        // A reader that left early, such as `head`, must not turn a failure into success.
        match written {
            Err(error) if !super::is_closed_pipe(&error) => Err(error),
            _ => Ok(GREW.into()),
        }
    }

    fn files(&self) -> (Vec<PathBuf>, Vec<PathBuf>) {
        let side = |file: &Option<PathBuf>, files: &[PathBuf], default: &str| match files {
            [] => vec![file.clone().unwrap_or_else(|| default.into())],
            files => files.to_vec(),
        };
        let old = side(&self.old_file, &self.old, input::PREVIOUS_FILE);
        (old, side(&self.new_file, &self.new, input::DEFAULT_FILE))
    }

    /// `runs` has the number of old ones and of new ones.
    fn work(&self, runs: [usize; 2]) -> Result<Work> {
        if self.old_work.is_empty() {
            return Ok(if self.same_work { Work::Same } else { Work::Unknown });
        }
        let mut all = Vec::new();
        for ((side, counts), runs) in
            [("old", &self.old_work), ("new", &self.new_work)].into_iter().zip(runs)
        {
            ensure!(
                [1, runs].contains(&counts.len()),
                "--{side}-work has {} counts: give one for each {side} run, or one for all",
                counts.len()
            );
            all.extend(counts.iter().cycle().take(runs));
        }
        Ok(Work::Counts(all))
    }

    fn load(
        &self,
        detail: Detail,
        files: &[PathBuf],
        own: &[PathBuf],
        numbers: &[NonZeroUsize],
    ) -> Result<Vec<Profile>> {
        let request = Request { numbers, ..Request::of(detail) };
        let mut profiles = Vec::new();
        for file in files {
            let mut symbolizer = self.binaries.open(own)?;
            for run in input::read(&[latest(file, false)], &request)?.into_repetitions() {
                let mut profile = build::profile(run, &mut symbolizer, self.binaries.inline)?;
                self.appearance.apply(&mut profile, self.format() != Format::Table)?;
                profiles.push(profile);
            }
        }
        Ok(profiles)
    }

    fn format(&self) -> Format {
        self.format.unwrap_or(match self.output.as_deref().and_then(export::Format::of_file) {
            _ if self.presentation.json => Format::Table,
            Some(export::Format::Svg) => Format::Svg,
            Some(export::Format::Html) => Format::Html,
            _ => Format::Table,
        })
    }

    /// A page is of `profile` and `filter`.
    fn write(
        &self,
        comparison: &Comparison<'_>,
        document: &Document<'_>,
        profile: &Profile,
        filter: &Filter,
    ) -> Result<()> {
        let (path, warnings) = (self.output.as_deref(), document.all_warnings());
        match self.format() {
            Format::Svg => {
                output::to(path, |out| svg::write_differential(out, comparison, &warnings))?;
                warn_on_stderr(&warnings);
            }
            Format::Html => {
                let (source_dirs, comparison) =
                    ((!self.code.no_code).then_some(&[][..]), Some((comparison, warnings)));
                let extras = page::Extras { title: None, source_dirs, comparison };
                page::write(path, profile, (filter, Grouping::default()), extras)?;
            }
            Format::Table => {
                let text =
                    |out: &mut dyn io::Write, width| diff::write(out, comparison, document, width);
                self.presentation.show(path, document, text)?;
            }
        }
        // A log of CI must say why it failed, wherever the result went.
        let is_elsewhere = self.format() != Format::Table || path.is_some();
        if let Some(check) = document.fail_over.as_ref().filter(|_| is_elsewhere) {
            _ = output::fitted_to_stderr(|out, _| diff::write_check(out, comparison, check));
        }
        Ok(())
    }
}

pub fn detail_to_compare(filter: &Filter) -> Detail {
    detail_for(filter, &Grouping::default()).max(Detail::Ending)
}

pub fn runs<'a>(filter: &Filter, profiles: &'a [Profile]) -> Result<Vec<Run<'a>>> {
    let run =
        |profile: &'a Profile| Run::new(filter, profile).with_context(|| profile.summary.title());
    profiles.iter().map(run).collect()
}
