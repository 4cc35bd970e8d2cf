//! A unit's line table.

use std::ops::Range;

use super::units::UnitRef;

/// Holds from its address to that of the next.
#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    pub file: u64,
    pub line: Option<u32>,
}

/// The rows of one stretch of code.
pub struct Sequence {
    pub range: Range<u64>,
    /// Sorted, and at least one.
    pub rows: Vec<Row>,
}

impl Sequence {
    pub fn row_at(&self, address: u64) -> Option<Row> {
        self.rows[..self.rows.partition_point(|row| row.address <= address)].last().copied()
    }
}

/// The part of sorted `rows` that starts within `range`.
pub fn starting_in(rows: &[Row], range: &Range<u64>) -> Range<usize> {
    let [start, end] =
        [range.start, range.end].map(|at| rows.partition_point(|row| row.address < at));
    start..end.max(start)
}

pub fn sequences(unit: UnitRef<'_>) -> Vec<Sequence> {
    let (mut sequences, mut rows) = (Vec::new(), Vec::<Row>::new());
    let Some(mut program) = unit.line_program.clone().map(|program| program.rows()) else {
        return sequences;
    };
    while let Ok(Some((_, row))) = program.next_row() {
        let address = row.address();
        // Of several rows for one address, the last holds.
        rows.pop_if(|last| last.address == address);
        if !row.end_sequence() {
            let line = row.line().and_then(|line| line.get().try_into().ok());
            rows.push(Row { address, file: row.file_index(), line });
        } else if let Some(first) = rows.first() {
            let sequence =
                Sequence { range: first.address..address, rows: std::mem::take(&mut rows) };
            sequences.extend(Some(sequence).filter(|sequence| !sequence.range.is_empty()));
        }
    }
    sequences
}
