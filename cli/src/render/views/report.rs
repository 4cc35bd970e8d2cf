//! A report: its header, then a table for each group.

use std::io::{self, Write};

use super::rows::{FUNCTION_COLUMN, tree_guides, write_left_out, write_rows};
use super::{header, neighbours, source};
use crate::analysis::filter::Selection;
use crate::analysis::flat::By;
use crate::analysis::report::{Body, Document, Section, Sort, View};
use crate::analysis::rows::Row;
use crate::model::units::counted;
use crate::render::HEADING;
use crate::render::table::Column;
use crate::render::text::escape;

pub fn write(
    out: &mut dyn Write,
    view: &View,
    selection: &Selection<'_>,
    document: &Document<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    header::write(out, selection)?;
    header::write_warnings(out, &document.warnings)?;
    for Section { name, share, body, .. } in &document.groups {
        writeln!(out)?;
        if let Some(name) = name {
            let (name, samples) = (escape(name), counted(share.samples, "sample"));
            writeln!(out, "{HEADING}{name}{HEADING:#}: {share}, {samples}")?;
        }
        match body {
            Body::Neighbours(neighbours) => neighbours::write(out, neighbours, width)?,
            Body::Source(source) => source::write(out, source, width)?,
            Body::Rows { rows, by_total, left_out } => {
                write_table(out, view, rows, width)?;
                if !by_total.is_empty() {
                    writeln!(out)?;
                    let what = ("other functions, by total", Column::Name);
                    write_rows(out, what, by_total, &[], |row| &row.total, width)?;
                }
                write_left_out(out, left_out)?;
            }
        }
    }
    Ok(())
}

fn write_table(
    out: &mut dyn Write,
    view: &View,
    rows: &[Row],
    width: Option<usize>,
) -> io::Result<()> {
    let what = match view.by.unwrap_or_default() {
        By::Function if view.inverted => ("function, then its callers", Column::Name),
        By::Function => FUNCTION_COLUMN,
        By::Line => ("line", Column::Path),
        By::Module => ("module", Column::Name),
    };
    if view.tree || view.inverted || view.sort == Sort::Total {
        write_rows(out, what, rows, &tree_guides(rows), |row| &row.total, width)
    } else {
        write_rows(out, what, rows, &[], |row| &row.own, width)
    }
}
