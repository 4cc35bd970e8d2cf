//! The words for a fix, which depend on what was profiled and how.

use crate::model::summary::Summary;
use crate::model::summary::setting::Language;

pub struct Advice<'a>(&'a Summary);

impl<'a> Advice<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        Self(summary)
    }

    /// A setting of a kernel's profiler, as the kernel's language spells it.
    pub fn setting(&self, name: &str) -> String {
        match self.0.language {
            Some(Language::Rust) => format!("`Config::{name}`"),
            Some(Language::C) => format!("`tickprof_config.{name}`"),
            None => format!("`Config::{name}` (in C, `tickprof_config.{name}`)"),
        }
    }
}
