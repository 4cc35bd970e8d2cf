//! The rows that a table does not show.

use serde::Serialize;

use super::rows::Row;

#[derive(Serialize)]
pub struct LeftOut {
    #[serde(rename = "rows_left_out")]
    pub all: usize,
    /// Those that `--limit` hid. The others were too small.
    #[serde(skip)]
    pub past_limit: usize,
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
}
