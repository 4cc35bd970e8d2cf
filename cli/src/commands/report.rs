//! `tickprof report`

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueHint};

use super::appearance::AppearanceFlags;
use super::selection::{FilterFlags, GroupingFlags};
use super::shared::{Binaries, Files, Presentation, WithWarnings, detail_for};
use super::values::parse_percent;
use crate::analysis::filter::{Filter, Idle};
use crate::analysis::flat::RowKey;
use crate::analysis::group::Grouping;
use crate::analysis::report::{Sort, View};
use crate::input::Subject;
use crate::render::views::report;
use crate::render::warnings::messages;

const EXAMPLES: &str = "\
Examples:
  tickprof report app.tickprof
  tickprof report app.tickprof --tree --focus parse --thread worker
  tickprof report app.tickprof --source checksum
  tickprof report app.tickprof --asm checksum
  tickprof report serial.log --elf kernel.elf --group-by cpu
  qemu-system-x86_64 ... -serial stdio | tickprof report - --elf kernel.elf --console";

/// Show where the time went: by function, line or module, or as a call tree
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Report {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    grouping: GroupingFlags,
    #[command(flatten)]
    appearance: AppearanceFlags,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Args)]
#[command(next_help_heading = "Views")]
pub struct ViewFlags {
    /// A flat table with a row for each of these [default: an overview by function]
    #[arg(long, value_name = "WHAT", group = "kind")]
    by: Option<RowKey>,
    /// The call tree, from the roots down
    #[arg(long, group = "kind")]
    tree: bool,
    /// The inverted call tree, from the hot functions up to their callers
    #[arg(long, group = "kind")]
    inverted: bool,
    /// One function's callers and callees
    #[arg(long, value_name = "FUNCTION", group = "kind")]
    calls: Option<String>,
    /// One function's source with its samples by line, and its hottest addresses
    #[arg(long, value_name = "FUNCTION", groups = ["kind", "listing"])]
    source: Option<String>,
    /// One function's instructions among their source lines, with the samples of each
    #[arg(long, value_name = "FUNCTION", groups = ["kind", "listing"], conflicts_with = "limit")]
    asm: Option<String>,
    /// Where to look for source files that have moved; repeatable
    #[arg(long, value_name = "DIR", requires = "listing", value_hint = ValueHint::DirPath)]
    source_dir: Vec<PathBuf>,
    /// The order of a flat table
    #[arg(long, value_name = "SHARE", default_value = "self")]
    #[arg(conflicts_with_all = ["tree", "inverted", "calls", "listing"])]
    sort: Sort,
    /// Leave out rows whose total is smaller [default: 0.5, or 0 with --limit, --calls or --json]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, conflicts_with = "listing")]
    min_percent: Option<f64>,
    /// Show at most this many rows of a table or tree, callers and callees, or hottest addresses
    #[arg(long, value_name = "ROWS")]
    limit: Option<usize>,
}

impl From<ViewFlags> for View {
    fn from(flags: ViewFlags) -> Self {
        Self {
            by: flags.by,
            tree: flags.tree,
            inverted: flags.inverted,
            calls: flags.calls,
            source: flags.source,
            asm: flags.asm,
            source_dir: flags.source_dir,
            sort: flags.sort,
            min_percent: flags.min_percent,
            limit: flags.limit,
            show: Vec::new(),
        }
    }
}

impl Report {
    pub fn run(self) -> Result<()> {
        let view = View { show: self.appearance.show.clone(), ..self.view.into() };
        let (filter, grouping): (Filter, Grouping) = (self.filter.into(), self.grouping.into());
        grouping.check()?;
        let detail = detail_for(&filter, &grouping);
        let mut profile = self.binaries.load(&[], || self.files.read(Subject::Samples, detail))?;
        self.appearance.apply(&mut profile, view.tree || view.inverted)?;
        let selection = filter.select(&profile, Idle::Exclude)?;
        let groups = grouping.split(&selection)?;
        let document = view.build(&selection, &groups, self.presentation.json)?;
        let warnings = &messages(&document.warnings, &profile.summary);
        self.presentation.show(
            None,
            &WithWarnings { document: &document, warnings },
            |out, width| report::write(out, &view, &selection, &document, width),
        )?;
        // The process ends, and frees its many small parts at once.
        std::mem::forget(profile);
        Ok(())
    }
}
