//! `tickprof info`

use anyhow::Result;
use clap::Args;

use super::shared::{Files, Presentation, UnusedBinaries, WithWarnings};
use crate::analysis::warnings::about_dumps;
use crate::input::Subject;
use crate::model::dump::Detail;
use crate::model::summary::Summary;
use crate::model::warning::WhyMissed;
use crate::render::views::info;
use crate::render::warnings;

const EXAMPLES: &str = "\
Examples:
  tickprof info serial.log
  tickprof info app.tickprof --json";

/// Show what a file holds: its dumps, counts, losses, threads and modules
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Info {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: UnusedBinaries,
    #[command(flatten)]
    presentation: Presentation,
}

impl Info {
    pub fn run(self) -> Result<()> {
        let summary = Summary::new(&self.files.read(Subject::Samples, Detail::Totals)?)?;
        let warnings = warnings::messages(&about_dumps(&summary, WhyMissed::Unknown), &summary);
        let document = WithWarnings { document: &summary, warnings: &warnings };
        self.presentation.show(None, &document, |out, width| {
            info::write(out, &summary, width)?;
            if !warnings.is_empty() {
                writeln!(out)?;
            }
            warnings::write(out, &warnings)
        })
    }
}
