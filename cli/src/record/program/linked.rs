//! Windows has no preloading, so only the programs that link tickprof leave dumps.

use std::path::Path;
use std::process::Command;

use anyhow::Result;

use super::Switch;
use crate::record::Options;

pub const WHY_NO_DUMP: &str = "no process left a dump. On Windows, link tickprof into the program \
    and call `tickprof::init()` or `tickprof_init()`, with no output of its own";

pub fn prepare(_: &mut Command, _: &Path, _: &mut Switch, options: &Options<'_>) -> Result<()> {
    options.progress.note("on Windows, only programs that link tickprof and start it are recorded");
    Ok(())
}

pub fn changes_user(_: &Path) -> bool {
    false
}
