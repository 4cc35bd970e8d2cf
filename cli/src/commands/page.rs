//! Writing the page that `view`, `export` and `diff` make.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::shared::warn_on_stderr;
use crate::analysis::diff::Comparison;
use crate::analysis::filter::{Filter, Idle};
use crate::analysis::group::Grouping;
use crate::model::profile::Profile;
use crate::render::export::html::Page;
use crate::render::output;
use crate::render::warnings::Message;

pub struct Extras<'a> {
    pub title: Option<String>,
    pub source_dirs: Option<&'a [PathBuf]>,
    pub comparison: Option<(&'a Comparison<'a>, Vec<Message>)>,
}

/// `profile` has its timeline, and is folded.
pub fn write(
    path: Option<&Path>,
    profile: &Profile,
    (filter, grouping): (&Filter, Grouping),
    Extras { title, source_dirs, comparison }: Extras<'_>,
) -> Result<()> {
    let all = filter.select(profile, Idle::Include)?;
    all.require_samples()?;
    let busy = filter.select(profile, Idle::Exclude).ok().filter(|of| of.require_samples().is_ok());
    let title =
        title.or(profile.summary.command.clone()).unwrap_or_else(|| profile.summary.title());
    let page =
        Page { title, shown: busy.as_ref().unwrap_or(&all), all: &all, source_dirs, comparison };
    let grouping = grouping.or_by_program(&all);
    let grouper = grouping.grouper(&all)?;
    warn_on_stderr(&output::to(path, |out| page.write(out, grouper))?);
    Ok(())
}
