//! The dumps that some files hold, and which of them are read.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::SystemTime;

use super::dump::Dump;
use super::warning::Warning;

#[derive(Default)]
pub struct Dumps {
    /// Every one, in order.
    pub found: Vec<Found>,
    /// Of several files, those of no bytes at all.
    pub empty_files: Vec<String>,
    /// What `record` had to say of the runs.
    pub warnings: Vec<Warning>,
    /// What it ran, or the first of them.
    pub command: Option<String>,
    /// Whether `record` has just seen the run ended from outside.
    pub is_interrupted: bool,
    /// When `record` began that run.
    pub began: Option<SystemTime>,
    /// Has the text of their lines, if that was asked for.
    pub spool: Option<File>,
}

pub struct Found {
    pub file: String,
    /// Its place in the file, from 1.
    pub number: usize,
    pub usage: Usage,
    /// It has neither samples nor the subject, so nobody would pick it.
    pub is_empty: bool,
    pub dump: Dump,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// Picked by default.
    Latest,
    /// Picked by number.
    Asked,
    /// Picked, but a copy of one that is used.
    Duplicate,
    Unused,
}

impl Usage {
    pub fn is_used(self) -> bool {
        matches!(self, Self::Latest | Self::Asked)
    }
}

impl Dumps {
    /// Whether those that are used were all taken side by side, but for being of several repetitions.
    pub fn is_one_run(&self) -> bool {
        let recording = |dump: &Dump| dump.run().map(|(recording, _)| recording);
        let first = self.used().next().and_then(recording);
        first.is_some() && self.used().all(|dump| recording(dump) == first)
    }

    /// Each run of a repeated command by itself, or else the whole. The first has what is said of all.
    pub fn into_repetitions(mut self) -> Vec<Self> {
        let first = self.used().next().map(|dump| dump.repetition);
        let is_later = |of: &mut Found| of.usage.is_used() && Some(of.dump.repetition) != first;
        let mut later: BTreeMap<u64, Self> = BTreeMap::new();
        for found in self.found.extract_if(.., is_later) {
            later.entry(found.dump.repetition).or_default().found.push(found);
        }
        [self].into_iter().chain(later.into_values()).collect()
    }

    /// The dumps that make up the profile.
    pub fn used(&self) -> impl Iterator<Item = &Dump> + Clone {
        self.found.iter().filter(|found| found.usage.is_used()).map(|found| &found.dump)
    }
}
