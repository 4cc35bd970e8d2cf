//! The machines of one run. Each has a dump of its own, and is sampled by a thread of its own.

use std::panic::resume_unwind;
use std::path::Path;
use std::thread::{Scope, ScopedJoinHandle};
use std::time::Instant;

use anyhow::Result;

use super::dumps::Dumps;
use super::machine::Recorded;
use super::{Options, Outcome, Partial};
use crate::model::warning::Warning;

/// A machine's number, and its thread.
type Running<'scope> = (u32, ScopedJoinHandle<'scope, Result<Recorded>>);

pub struct Machines<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    options: &'env Options<'env>,
    dumps: Dumps,
    count: u32,
    running: Vec<Running<'scope>>,
    /// When the first began to be sampled. A QEMU that only prints an error never does.
    begun: Option<Instant>,
    were_stopped: bool,
    /// Each with its machine's number.
    warnings: Vec<(u32, Warning)>,
    outcome: Outcome,
}

impl<'scope, 'env> Machines<'scope, 'env> {
    pub fn new(scope: &'scope Scope<'scope, 'env>, options: &'env Options<'env>) -> Result<Self> {
        let dumps = Dumps::create(&options.folder.join("machines"))?;
        let outcome = Outcome { is_of_machine: true, ..Outcome::default() };
        let (count, running, begun, were_stopped, warnings) = Default::default();
        Ok(Self { scope, options, dumps, count, running, begun, were_stopped, warnings, outcome })
    }

    /// `record` gets the path of its dump, and what is left of the duration.
    pub fn add(
        &mut self,
        record: impl FnOnce(&Path, &Options<'_>) -> Result<Recorded> + Send + 'scope,
    ) {
        self.count += 1;
        let used = self.begun.map(|begun| begun.elapsed()).unwrap_or_default();
        let duration = self.options.duration.map(|limit| limit.saturating_sub(used));
        let (dump, options) = (self.dumps.path(self.count), Options { duration, ..*self.options });
        self.running.push((self.count, self.scope.spawn(move || record(&dump, &options))));
    }

    /// True once, when the first has begun to be sampled.
    pub fn have_just_begun(&mut self) -> bool {
        let has_dump = |number: u32| self.dumps.path(number).exists();
        let is_news = self.begun.is_none() && (1..=self.count).any(has_dump);
        self.begun = self.begun.or(is_news.then(Instant::now));
        is_news
    }

    pub fn were_tried(&self) -> bool {
        self.count > 0
    }

    pub fn begun(&self) -> Option<Instant> {
        self.begun
    }

    pub fn dumps(&mut self) -> Option<&mut Dumps> {
        self.begun.map(|_| &mut self.dumps)
    }

    /// Takes in those that have ended, and says whether any is left.
    pub fn are_running(&mut self) -> bool {
        let ended = Vec::from_iter(self.running.extract_if(.., |(_, thread)| thread.is_finished()));
        ended.into_iter().for_each(|thread| self.take_in(thread));
        !self.running.is_empty()
    }

    /// Whether the sampling of one ended before its QEMU did, as by `--duration` or an error.
    pub fn were_stopped(&self) -> bool {
        self.were_stopped
    }

    pub fn have_failed(&self) -> bool {
        self.were_stopped && self.outcome.failure.is_some()
    }

    fn take_in(&mut self, (number, thread): Running<'scope>) {
        let recorded = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        let Recorded { has_exited, binaries, warnings, failure } = recorded
            .unwrap_or_else(|error| Recorded { failure: Some(error), ..Default::default() });
        self.were_stopped |= !has_exited;
        self.outcome.failure = self.outcome.failure.take().or(failure);
        self.warnings.extend(warnings.into_iter().map(|warning| (number, warning)));
        let is_new = |path: &_| !self.outcome.binaries.contains(path);
        let new = Vec::from_iter(binaries.into_iter().filter(is_new));
        self.outcome.binaries.extend(new);
    }

    pub fn finish(mut self, partial: &mut Partial) -> Outcome {
        std::mem::take(&mut self.running).into_iter().for_each(|thread| self.take_in(thread));
        self.dumps.read_on(partial);
        let dumps = self.dumps.paths(0);
        let numbered = |(number, mut warning): (u32, Warning)| {
            if let Warning::StandsStill { machine, .. } = &mut warning {
                let place = dumps.iter().position(|dump| *dump == self.dumps.path(number));
                *machine = place.filter(|_| dumps.len() > 1).map(|place| place + 1);
            }
            warning
        };
        let warnings = self.warnings.into_iter().map(numbered).collect();
        Outcome { dumps, warnings, ..self.outcome }
    }
}
