//! Aligned columns that fit the terminal. Every cell is escaped on its way in.

use std::collections::BTreeSet;
use std::io::{self, Write};

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::HEADING;
use super::text::{cut, cut_start, escape, shorten};

/// Below this a name says nothing, so the line is left to wrap.
const NARROWEST: usize = 8;
/// No column is dropped to show more than this of a path, or of prose.
const ENOUGH_PATH: usize = 28;
const ENOUGH_PROSE: usize = 64;
/// With no width to fit, a longer name overflows its own row instead of padding all the others.
const WIDEST_PADDED: usize = 60;
const GAP: &str = "  ";

#[derive(Clone, Copy, PartialEq)]
pub enum Column {
    /// Aligned right, never shortened.
    Number,
    /// Aligned left, never shortened.
    Word,
    /// A number and a word that are left out before a name is shortened, the lowest rank first.
    Detail(u8),
    Remark(u8),
    /// Loses its generic arguments and its middle when space is short.
    Name,
    /// Loses its start when space is short.
    Path,
    /// Loses its end when space is short.
    Prose,
}

impl Column {
    fn rank(self) -> Option<u8> {
        if let Self::Detail(rank) | Self::Remark(rank) = self { Some(rank) } else { None }
    }

    fn enough(self) -> usize {
        match self {
            Self::Path => ENOUGH_PATH,
            Self::Prose => ENOUGH_PROSE,
            _ => usize::MAX,
        }
    }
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
                let kept = cell.text.width().min(NARROWEST);
                let indent = cut(&cell.indent, width.saturating_sub(kept));
                let room = width.saturating_sub(indent.width());
                let text = match column {
                    Column::Prose => cut(&cell.text, room),
                    Column::Path => cut_start(&cell.text, room),
                    _ => shorten(&cell.text, room),
                };
                let padding = room.saturating_sub(text.width());
                let is_number = matches!(column, Column::Number | Column::Detail(_));
                let before = if is_number { padding } else { 0 };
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
        let Some(limit) = limit else { return widths };
        let excess = |widths: &[usize]| {
            let used: usize = widths.iter().filter(|&&w| w > 0).map(|w| w + GAP.len()).sum();
            used.saturating_sub(GAP.len() + limit)
        };
        let needs = |widths: &[usize]| {
            Vec::from_iter(
                widths.iter().zip(&self.columns).map(|(&width, of)| width.min(of.enough())),
            )
        };
        for rank in BTreeSet::from_iter(self.columns.iter().filter_map(|column| column.rank())) {
            if excess(&needs(&widths)) > 0 {
                let columns = widths.iter_mut().zip(&self.columns);
                columns.filter(|(_, of)| of.rank() == Some(rank)).for_each(|(width, _)| *width = 0);
            }
        }
        let needs = needs(&widths);
        for _ in 0..excess(&widths) {
            let is_elastic = |&at: &usize| {
                matches!(self.columns[at], Column::Name | Column::Path | Column::Prose)
                    && widths[at] > NARROWEST
            };
            let elastic = (0..widths.len()).filter(is_elastic);
            match elastic.max_by_key(|&at| (widths[at] > needs[at], widths[at])) {
                Some(widest) => widths[widest] -= 1,
                None => break,
            }
        }
        widths
    }
}
