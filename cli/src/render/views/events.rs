//! The table of events, marks and frames.

use std::io::{self, Write};

use crate::analysis::events::Line;
use crate::model::process::Thread;
use crate::model::units::{counted, duration};
use crate::render::table::{Cell, Column, Table};

pub fn write(out: &mut dyn Write, lines: &[Line], width: Option<usize>) -> io::Result<()> {
    let mut table = Table::new([
        ("seconds", Column::Number),
        ("clock", Column::Number),
        ("thread", Column::Name),
        ("kind", Column::Word),
        ("code", Column::Number),
        ("", Column::Prose),
    ]);
    for line in lines {
        let detail = match (&line.text, &line.bytes) {
            (Some(text), Some(_)) if !text.is_empty() => Some(format!("\"{text}\"")),
            (Some(text), _) | (_, Some(text)) => Some(text.clone()),
            (None, None) => line.duration_seconds.map(duration),
        };
        let cells = [
            line.seconds.map(|seconds| format!("{seconds:.6}")),
            line.time.filter(|_| line.seconds.is_none()).map(|time| time.to_string()),
            line.thread.map(|id| Thread { id, name: line.thread_name.clone() }.to_string()),
            Some(line.kind.to_owned()),
            line.code.map(|code| code.to_string()),
            detail,
        ];
        table.push(cells.map(|text| Cell::new(text.unwrap_or_default())));
    }
    table.write(out, width)?;

    let mut lengths: Vec<f64> = lines.iter().filter_map(|line| line.duration_seconds).collect();
    lengths.sort_by(f64::total_cmp);
    let Some(&slowest) = lengths.last() else { return Ok(()) };
    let (frames, median) = (counted(lengths.len() as u64, "frame"), lengths[lengths.len() / 2]);
    writeln!(out, "\n{frames}: median {}, slowest {}", duration(median), duration(slowest))
}
