//! Making a recording of dumps, and reading one back.

use std::path::Path;

use anyhow::Result;

use super::shared::Binaries;
use crate::analysis::plumbing::Inline;
use crate::analysis::{build, built_first};
use crate::model::profile::Profile;
use crate::record::Outcome;
use crate::render::export::recording::Draft;
use crate::render::output;
use crate::symbols::Symbolizer;
use crate::{Map, input};

/// What goes into a recording besides its run.
pub struct Contents<'a> {
    pub binaries: &'a Binaries,
    pub command: String,
    pub keeps_code: bool,
}

/// Replaces `output` with a recording of one run.
///
/// If the binaries cannot be used, the samples are written without them, and the error is returned.
pub fn save(outcome: &Outcome, contents: &Contents<'_>, output: &Path) -> Result<()> {
    let Contents { binaries, ref command, keeps_code } = *contents;
    let mut dumps = input::read_run(&outcome.dumps)?;
    (dumps.warnings, dumps.is_interrupted) = (outcome.warnings.clone(), outcome.is_interrupted);
    (dumps.began, dumps.command) = (outcome.began, Some(command.clone()));
    let runs =
        Map::from_iter(outcome.dumps.iter().map(|path| path.to_string_lossy()).zip(&outcome.runs));
    for found in &mut dumps.found {
        found.dump.repetition = runs.get(&*found.file).map_or(0, |&&run| run);
    }
    dumps.warnings.extend(built_first::notice(&dumps));
    // Each machine has a clock of its own.
    let is_one_run = !outcome.is_of_machine;
    let write = |draft: Draft| output::to(Some(output), |out| draft.write(out));
    match binaries
        .open(&outcome.binaries)
        .and_then(|mut symbolizer| Draft::new(&dumps, &mut symbolizer, is_one_run, keeps_code))
    {
        Ok(draft) => write(draft),
        Err(error) => {
            write(Draft::new(&dumps, &mut Symbolizer::new(&[])?, is_one_run, false)?)?;
            Err(error.context("the recording has the samples, and lacks names"))
        }
    }
}

/// Reads a recording as `report` does.
pub fn load(path: &Path) -> Result<Profile> {
    build::profile(input::read_totals(path)?, &mut Symbolizer::without_files(), Inline::default())
}
