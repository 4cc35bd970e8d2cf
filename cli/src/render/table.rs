//! Aligned columns that fit the terminal. Every cell is escaped on its way in.

use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::HEADING;
use super::text::{cut, cut_start, escape, shorten};

/// Below this a name says nothing, so the line is left to wrap.
const NARROWEST: usize = 16;
/// With no width to fit, a longer name overflows its own row instead of padding all the others.
const WIDEST_PADDED: usize = 60;
const GAP: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// Aligned right, never shortened.
    Number,
    /// Aligned left, never shortened.
    Word,
    /// Loses its generic arguments and its middle when space is short.
    Name,
    /// Loses its start when space is short.
    Path,
    /// Loses its end when space is short.
    Prose,
}

#[derive(Default)]
pub struct Cell {
    indent: String,
    text: String,
    style: Style,
}

impl Cell {
    pub fn new(text: impl AsRef<str>) -> Self {
        Self { text: escape(text.as_ref()).into_owned(), ..Self::default() }
    }

    pub fn styled(self, style: Style) -> Self {
        Self { style, ..self }
    }

    pub fn indented(self, indent: &str) -> Self {
        Self { indent: indent.to_owned(), ..self }
    }

    fn width(&self) -> usize {
        self.indent.width() + self.text.width()
    }
}

pub struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new<'a>(columns: impl IntoIterator<Item = (&'a str, Column)>) -> Self {
        let heading = |(title, column)| (Cell::new(title).styled(HEADING), column);
        let (headings, columns) = columns.into_iter().map(heading).unzip();
        Self { columns, rows: vec![headings] }
    }

    pub fn push(&mut self, row: impl IntoIterator<Item = Cell>) {
        self.rows.push(row.into_iter().collect());
    }

    /// Writes the table in at most `width` columns. A column with only a heading is left out.
    pub fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let (widths, may_overflow) = (self.widths(width), width.is_none());
        for row in &self.rows {
            // Spaces wait for something to follow them, so that no line ends in any.
            let mut spaces = 0;
            for ((cell, column), &width) in row.iter().zip(&self.columns).zip(&widths) {
                if width == 0 {
                    continue;
                }
                let width = if may_overflow { width.max(cell.width()) } else { width };
                // However deep a tree is, some of the name stays.
                let kept = cell.text.width().min(NARROWEST / 2);
                let indent = cut(&cell.indent, width.saturating_sub(kept));
                let room = width.saturating_sub(indent.width());
                let text = match column {
                    Column::Prose => cut(&cell.text, room),
                    Column::Path => cut_start(&cell.text, room),
                    _ => shorten(&cell.text, room),
                };
                let padding = room.saturating_sub(text.width());
                let before = if *column == Column::Number { padding } else { 0 };
                spaces += before;
                if !text.is_empty() {
                    let (style, blank) = (cell.style, " ".repeat(std::mem::take(&mut spaces)));
                    write!(out, "{blank}{indent}{style}{text}{style:#}")?;
                }
                spaces += padding - before + GAP.len();
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn widths(&self, limit: Option<usize>) -> Vec<usize> {
        let natural = |index: usize| {
            let cells = self.rows[1..].iter().filter_map(|row| row.get(index));
            match cells.map(Cell::width).max() {
                None | Some(0) => 0,
                Some(widest) if limit.is_none() => {
                    widest.min(WIDEST_PADDED).max(self.rows[0][index].width())
                }
                Some(widest) => widest.max(self.rows[0][index].width()),
            }
        };
        let mut widths: Vec<usize> = (0..self.columns.len()).map(natural).collect();
        let used: usize = widths.iter().filter(|&&w| w > 0).map(|w| w + GAP.len()).sum();
        let excess = limit.map_or(0, |limit| used.saturating_sub(GAP.len() + limit));
        for _ in 0..excess {
            let elastic = (widths.iter_mut().zip(&self.columns)).filter(|(_, column)| {
                matches!(column, Column::Name | Column::Path | Column::Prose)
            });
            match elastic.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }
}
