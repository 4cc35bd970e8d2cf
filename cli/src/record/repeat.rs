//! Running a command several times into one recording.

use std::fs;

use anyhow::{Context, Result};

use super::{Options, Outcome, Partial, Target};

impl Target {
    /// A run that is cut short, or ends otherwise than the first, is the last. It did other work, so it
    /// is left out.
    pub fn repeat(
        &self,
        times: u32,
        options: &Options<'_>,
        partial: &mut Partial,
    ) -> Result<Outcome> {
        let mut once = |number: u32| {
            let folder = &options.folder.join(number.to_string());
            fs::create_dir(folder).context("cannot make a temporary folder; check TMPDIR")?;
            options.progress.note(&format!("run {number} of {times}"));
            let outcome = self.record(&Options { folder, ..*options }, partial)?;
            anyhow::Ok(Outcome { runs: vec![number.into(); outcome.dumps.len()], ..outcome })
        };
        let is_cut_short = |outcome: &Outcome| {
            let was_killed = outcome.status.is_some_and(|status| status.code().is_none());
            let lacks_machine = options.needs_plugin() && !outcome.is_of_machine;
            was_killed
                || lacks_machine
                || outcome.failure.is_some()
                || options.signals.asked_to_stop()
        };
        let mut all = once(1)?;
        for number in 2..=times {
            if is_cut_short(&all) {
                break;
            }
            let next = once(number)
                .unwrap_or_else(|error| Outcome { failure: Some(error), ..Outcome::default() });
            if is_cut_short(&next)
                || (next.status, next.is_of_machine) != (all.status, all.is_of_machine)
            {
                options
                    .progress
                    .note(&format!("run {number} did not end as the first did, and is left out"));
                return Ok(Outcome { status: next.status, failure: next.failure, ..all });
            }
            all.dumps.extend(next.dumps);
            all.runs.extend(next.runs);
            add_new(&mut all.binaries, next.binaries);
            add_new(&mut all.warnings, next.warnings);
        }
        Ok(all)
    }
}

fn add_new<T: PartialEq>(all: &mut Vec<T>, mut more: Vec<T>) {
    more.retain(|item| !all.contains(item));
    all.append(&mut more);
}
