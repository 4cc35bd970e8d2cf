//! `tickprof report`

use anyhow::Result;
use clap::Args;

use super::shared::{Binaries, Files, Presentation, detail_for};
use crate::input::Subject;
use crate::profile::filter::{Filter, Idle};
use crate::profile::group::Grouping;
use crate::views::report::View;

const EXAMPLES: &str = "\
Examples:
  tickprof report app.tickprof
  tickprof report app.tickprof --tree --focus parse --thread worker
  tickprof report app.tickprof --source checksum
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
    view: View,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    grouping: Grouping,
    #[command(flatten)]
    presentation: Presentation,
}

impl Report {
    pub fn run(self) -> Result<()> {
        self.grouping.check()?;
        let detail = detail_for(&self.filter, &self.grouping);
        let profile = self.binaries.load(&[], || self.files.read(Subject::Samples, detail))?;
        let selection = self.filter.select(&profile, Idle::Exclude)?;
        let groups = self.grouping.split(&selection)?;
        let document = self.view.build(&selection, &groups, self.presentation.json)?;
        self.presentation
            .show(None, &document, |out, width| self.view.write(out, &selection, &document, width))
    }
}
