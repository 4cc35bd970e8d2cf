//! The rows that a table does not show, and the flags that would show them.

use std::io::{self, Write};

use serde::Serialize;

use super::Row;
use crate::print::FAINT;
use crate::print::units::counted;

#[derive(Serialize)]
pub struct LeftOut {
    #[serde(rename = "rows_left_out")]
    all: usize,
    /// Those that `--limit` hid. The others were too small.
    #[serde(skip)]
    past_limit: usize,
}

impl LeftOut {
    pub fn small(rows: usize) -> Self {
        Self { all: rows, past_limit: 0 }
    }

    /// Cuts `rows` to `limit`, and counts those that go.
    pub fn limit(&mut self, rows: &mut Vec<Row>, limit: Option<usize>) {
        let past = limit.map_or(0, |limit| rows.len().saturating_sub(limit));
        rows.truncate(rows.len() - past);
        self.all += past;
        self.past_limit += past;
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let flags = match (self.past_limit, self.all - self.past_limit) {
            (0, 0) => return Ok(()),
            (0, _) => "--min-percent 0",
            (_, 0) => "--limit",
            _ => "--limit and --min-percent 0",
        };
        writeln!(out, "{FAINT}{}: see {flags}{FAINT:#}", counted(self.all as u64, "more row"))
    }
}
