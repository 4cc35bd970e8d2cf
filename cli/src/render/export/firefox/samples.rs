//! The tracks' tables of samples, which are streamed: the crate would hold 36 bytes for each.
//!
//! The crate is given one placeholder for each distinct stack of a track, whose weight is the track's
//! number. Its JSON then says what index it gave each stack, and where the real tables belong.

use std::io::{self, Write};

use memchr::memmem;
use serde::{Deserialize, Serialize, Serializer};

/// No string can hold this, since its quotes would be escaped.
const TABLE_START: &[u8] = br#""samples":{"#;

#[derive(Clone, Copy)]
pub struct Row {
    /// Which of its track's placeholders has its stack.
    pub stack: u32,
    pub nanos: u64,
    pub weight: i32,
    pub cpu_micros: u64,
}

#[derive(Deserialize)]
struct Placeholders {
    stack: Vec<u32>,
    weight: Vec<usize>,
    #[serde(rename = "weightType")]
    weight_type: String,
}

/// Writes `json` with the `rows` of each track, which are in order, in place of its placeholders.
pub fn write<I: Iterator<Item = Row>>(
    out: &mut dyn Write,
    mut json: &[u8],
    rows: impl Fn(usize) -> I,
) -> io::Result<()> {
    while let Some(start) = memmem::find(json, TABLE_START).map(|at| at + TABLE_START.len() - 1) {
        let mut values = serde_json::Deserializer::from_slice(&json[start..]).into_iter();
        let stand_ins: Placeholders = values.next().ok_or(io::ErrorKind::InvalidData)??;
        let (before, after) = json.split_at(start + values.byte_offset());
        match stand_ins.weight.first() {
            Some(&track) => {
                out.write_all(&before[..start])?;
                write_table(out, &stand_ins, || rows(track))?;
            }
            None => out.write_all(before)?,
        }
        json = after;
    }
    out.write_all(json)
}

fn write_table<I: Iterator<Item = Row>>(
    out: &mut dyn Write,
    stand_ins: &Placeholders,
    rows: impl Fn() -> I,
) -> io::Result<()> {
    let (mut length, mut last) = (0, 0);
    write!(out, r#"{{"weightType":"{}""#, stand_ins.weight_type)?;
    let stacks = rows().inspect(|_| length += 1).map(|row| stand_ins.stack[row.stack as usize]);
    write_column(out, "stack", stacks)?;
    let milliseconds =
        |row: Row| (row.nanos - std::mem::replace(&mut last, row.nanos)) as f64 / 1e6;
    write_column(out, "timeDeltas", rows().map(milliseconds))?;
    write_column(out, "weight", rows().map(|row| row.weight))?;
    write_column(out, "threadCPUDelta", rows().map(|row| row.cpu_micros))?;
    write!(out, r#","length":{length}}}"#)
}

fn write_column(
    out: &mut dyn Write,
    name: &str,
    values: impl Iterator<Item = impl Serialize>,
) -> io::Result<()> {
    write!(out, r#","{name}":"#)?;
    Ok(serde_json::Serializer::new(out).collect_seq(values)?)
}
