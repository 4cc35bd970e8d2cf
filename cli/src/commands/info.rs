//! `tickprof info`

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::shared::{Files, Presentation, UnusedBinaries};
use crate::analysis::missed_ticks::Cause;
use crate::analysis::warnings;
use crate::input::Subject;
use crate::model::dump::Detail;
use crate::model::summary::Summary;
use crate::model::warning::Warning;
use crate::render::views::{header, info};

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

#[derive(Serialize)]
struct Document<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    warnings: &'a [Warning],
}

impl Info {
    pub fn run(self) -> Result<()> {
        let summary = Summary::new(&self.files.read(Subject::Samples, Detail::Totals)?)?;
        let warnings = warnings::about_dumps(&summary, &Cause::Unknown);
        let document = Document { summary: &summary, warnings: &warnings };
        self.presentation.show(None, &document, |out, width| {
            info::write(out, &summary, width)?;
            if !warnings.is_empty() {
                writeln!(out)?;
            }
            header::write_warnings(out, &warnings)
        })
    }
}
