//! The list of events, marks and frames.

use std::io::{self, Write};
use std::rc::Rc;

use serde::Serialize;

use crate::print::table::{Cell, Column, Table};
use crate::print::text::hex;
use crate::print::units::{counted, duration};
use crate::profile::{Event, EventKind, Thread};

#[derive(Default, Serialize)]
pub struct Line {
    kind: &'static str,
    /// On the target's clock.
    time: Option<u64>,
    seconds: Option<f64>,
    thread: Option<u64>,
    thread_name: Option<Rc<str>>,
    code: Option<u64>,
    /// In hex.
    bytes: Option<String>,
    text: Option<String>,
    duration_seconds: Option<f64>,
}

impl Line {
    pub fn new(event: &Event) -> Self {
        let line = Self {
            time: event.time,
            seconds: event.seconds,
            thread: event.thread.as_ref().map(|thread| thread.id),
            thread_name: event.thread.as_ref().and_then(|thread| thread.name.clone()),
            ..Self::default()
        };
        match &event.kind {
            EventKind::Data { code, bytes } => Self {
                kind: "event",
                code: Some(*code),
                bytes: Some(hex(bytes)),
                text: as_text(bytes).map(String::from),
                ..line
            },
            EventKind::Mark(text) => Self { kind: "mark", text: Some(text.to_string()), ..line },
            EventKind::Frame { seconds } => {
                Self { kind: "frame", duration_seconds: *seconds, ..line }
            }
        }
    }
}

fn as_text(bytes: &[u8]) -> Option<&str> {
    str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control))
}

/// An event's bytes as text if they are text, else in hex.
pub fn payload(bytes: &[u8]) -> String {
    as_text(bytes).map_or_else(|| hex(bytes), String::from)
}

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
