//! `tickprof diff`

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::slice;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum, ValueHint};
use serde::Serialize;

use super::selection::FilterFlags;
use super::shared::{Binaries, Presentation, detail_for, warn_on_stderr};
use super::{export, overwrite};
use crate::analysis::diff::{self, Difference};
use crate::analysis::filter::{Filter, Idle, Selection};
use crate::analysis::group::{Group, Grouping};
use crate::analysis::pairing::Pairing;
use crate::analysis::warnings;
use crate::input::{self, Request, Subject};
use crate::model::profile::{Measure, Profile};
use crate::model::summary::Summary;
use crate::model::summary::setting::Clock;
use crate::model::warning::Warning;
use crate::render::export::svg::{self, Caption};
use crate::render::text::escape;
use crate::render::views::{self, header};
use crate::render::{HEADING, output};

const EXAMPLES: &str = "\
Examples:
  tickprof diff old.tickprof new.tickprof --old-elf saved/app
  tickprof diff old.log new.log --old-elf old.elf --new-elf new.elf -o diff.svg
  tickprof diff serial.log serial.log --old-dump 1 --new-dump 2 --elf kernel.elf";

/// Show which functions grew and shrank between two profiles, beyond sampling noise
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Diff {
    /// The profile before the change
    #[arg(value_hint = ValueHint::FilePath)]
    old: PathBuf,
    /// The profile after it
    #[arg(value_hint = ValueHint::FilePath)]
    new: PathBuf,
    #[command(flatten)]
    binaries: Binaries,
    /// Like --elf, for OLD alone
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    old_elf: Vec<PathBuf>,
    /// Like --elf, for NEW alone
    #[arg(long, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    new_elf: Vec<PathBuf>,
    /// Which of OLD's dumps to read [default: the last with samples]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    old_dump: Vec<NonZeroUsize>,
    /// Which of NEW's dumps to read [default: the last with samples]
    #[arg(long, value_name = "N", value_delimiter = ',')]
    new_dump: Vec<NonZeroUsize>,
    /// What to write [default: svg if OUT ends so, else table]
    #[arg(long, conflicts_with = "json")]
    format: Option<Format>,
    /// Where to write it [default: standard output]
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// The functions that changed
    Table,
    /// NEW's flame graph, red where it grew and blue where it shrank
    Svg,
}

#[derive(Serialize)]
struct Document<'a> {
    old: Side<'a>,
    new: Side<'a>,
    rows: Vec<Difference>,
}

#[derive(Serialize)]
struct Side<'a> {
    summary: &'a Summary,
    warnings: Vec<Warning>,
    #[serde(skip)]
    selection: Selection<'a>,
    #[serde(skip)]
    group: Group,
}

impl Diff {
    pub fn run(self) -> Result<()> {
        let filter = Filter::from(self.filter.clone());
        let path = self.output.as_deref();
        let binaries = self.binaries.elf.iter().chain(&self.old_elf).chain(&self.new_elf);
        overwrite::check(path, [&self.old, &self.new], binaries)?;
        let old = self.load(&filter, &self.old, &self.old_elf, &self.old_dump)?;
        let new = self.load(&filter, &self.new, &self.new_elf, &self.new_dump)?;
        let (old, new) = (Side::new(&filter, &old)?, Side::new(&filter, &new)?);
        ensure!(
            old.selection.measure == new.selection.measure,
            "one profile is of time and the other of allocations: compare two of one kind"
        );
        let is_wall = |side: &Side<'_>| side.summary.clock.map(|clock| clock == Clock::Wall);
        let clocks_differ = is_wall(&old).zip(is_wall(&new)).is_some_and(|(old, new)| old != new);
        ensure!(
            !clocks_differ || new.selection.measure != Measure::Time,
            "one profile is of wall time and the other of CPU time: record both on one clock"
        );
        let sides = [&old, &new].map(|side| (&side.selection.profile.code, &side.group));
        let pairing = Pairing::new(old.selection.profile, new.selection.profile);
        let rows = diff::compare(sides, &pairing);

        let named_svg = path.and_then(export::Format::of_file) == Some(export::Format::Svg);
        if self.format.map_or(named_svg && !self.presentation.json, |format| format == Format::Svg)
        {
            let caption = Caption {
                title: format!("{} against {}", new.summary.title(), old.summary.title()),
                subtitle: "Widths are the new profile's. Red grew, blue shrank, white is within \
                           sampling noise."
                    .to_owned(),
                unit: new.selection.profile.unit(new.selection.measure),
            };
            output::to(path, |out| svg::write_differential(out, sides, &pairing, &rows, &caption))?;
            for (name, side) in [("old", &old), ("new", &new)] {
                let named = |of: &Warning| Warning::new(of.kind, format!("{name}: {}", of.message));
                warn_on_stderr(&Vec::from_iter(side.warnings.iter().map(named)));
            }
            return Ok(());
        }
        let document = Document { old, new, rows };
        self.presentation.show(path, &document, |out, width| {
            for (name, side) in [("old", &document.old), ("new", &document.new)] {
                let line =
                    format!("{}: {}", side.summary.title(), header::one_line(&side.selection));
                writeln!(out, "{HEADING}{name}{HEADING:#}  {}", escape(&line))?;
                header::write_warnings(out, &side.warnings)?;
            }
            writeln!(out)?;
            views::diff::write(out, &document.rows, width)
        })
    }

    fn load(
        &self,
        filter: &Filter,
        file: &PathBuf,
        own: &[PathBuf],
        numbers: &[NonZeroUsize],
    ) -> Result<Profile> {
        let detail = detail_for(filter, &Grouping::default());
        let request = Request { numbers, console: false, subject: Subject::Samples, detail };
        self.binaries.load(own, || input::read(slice::from_ref(file), &request))
    }
}

impl<'a> Side<'a> {
    fn new(filter: &Filter, profile: &'a Profile) -> Result<Self> {
        let select = || {
            let selection = filter.select(profile, Idle::Exclude)?;
            selection.require_samples()?;
            ensure!(
                selection.total.samples > 0,
                "all of its time was never sampled: run for longer"
            );
            anyhow::Ok(selection)
        };
        let selection = select().with_context(|| profile.summary.title())?;
        let group = Grouping::default().split(&selection)?.swap_remove(0);
        let warnings = warnings::about_selection(&selection);
        Ok(Self { summary: &profile.summary, warnings, selection, group })
    }
}
