//! `tickprof snapshots`

use anyhow::Result;
use clap::Args;
use serde::Serialize;

use super::appearance::AppearanceFlags;
use super::shared::{Binaries, Files, Presentation};
use crate::analysis::filter::{Filter, keeps_thread};
use crate::analysis::snapshots::SnapshotRow;
use crate::input::Subject;
use crate::model::dump::Detail;
use crate::render::views::snapshots;
use crate::render::warnings::{self, Message};

const EXAMPLES: &str = "\
Examples:
  tickprof snapshots server.tickprof
  tickprof snapshots serial.log --elf kernel.elf --thread 3";

/// Show where each thread was when the program took a snapshot
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Snapshots {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    binaries: Binaries,
    /// Show this process's; repeatable
    #[arg(long, value_name = "NAME|PID")]
    process: Vec<String>,
    /// Show this thread's; repeatable
    #[arg(long, value_name = "NAME|ID")]
    thread: Vec<String>,
    #[command(flatten)]
    appearance: AppearanceFlags,
    #[command(flatten)]
    presentation: Presentation,
}

#[derive(Serialize)]
struct Document {
    warnings: Vec<Message>,
    snapshots: Vec<SnapshotRow>,
}

impl Snapshots {
    pub fn run(self) -> Result<()> {
        let mut profile =
            self.binaries.load(&[], || self.files.read(Subject::Snapshots, Detail::Totals))?;
        self.appearance.apply(&mut profile, false)?;
        let filter = Filter { process: self.process, ..Filter::default() };
        let kept = profile.snapshots.iter().filter(|of| {
            filter.keeps_process(of.process.as_ref())
                && keeps_thread(&self.thread, of.thread.as_ref())
        });
        let snapshots = kept.map(|snapshot| SnapshotRow::new(&profile.catalog, snapshot)).collect();
        let warnings = warnings::messages(&profile.warnings, &profile.summary);
        let document = Document { warnings, snapshots };
        self.presentation.show(None, &document, |out, width| {
            warnings::write(out, &document.warnings)?;
            if document.snapshots.is_empty() {
                let of =
                    if profile.snapshots.is_empty() { "" } else { " of that process or thread" };
                return writeln!(out, "The dump has no snapshots{of}.");
            }
            document
                .snapshots
                .iter()
                .try_for_each(|snapshot| snapshots::write(out, snapshot, &profile.catalog, width))
        })
    }
}
