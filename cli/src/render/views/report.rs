//! A report: its header, then a table for each group.

use std::io::{self, Write};

use super::rows::{FUNCTION_COLUMN, Tables, tree_guides, write_left_out};
use super::{calls, header, programs, source};
use crate::analysis::filter::Selection;
use crate::analysis::flat::RowKey;
use crate::analysis::report::{Body, Document, Section, Sort, View};
use crate::analysis::rows::Row;
use crate::analysis::short_names::ShortNames;
use crate::model::units::duration;
use crate::render::table::Column;
use crate::render::text::escape;
use crate::render::{HEADING, warnings};

pub fn write(
    out: &mut dyn Write,
    view: &View,
    selection: &Selection<'_>,
    document: &Document<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    // The figures of a machine that has stopped say little without this.
    let (leading, others): (Vec<_>, Vec<_>) =
        warnings::messages(&document.warnings, document.summary)
            .into_iter()
            .partition(|message| message.kind == "stands_still");
    warnings::write(out, &leading)?;
    header::write(out, selection)?;
    warnings::write(out, &others)?;
    write_tables(out, view, selection, document, width)
}

pub fn write_tables(
    out: &mut dyn Write,
    view: &View,
    selection: &Selection<'_>,
    document: &Document<'_>,
    width: Option<usize>,
) -> io::Result<()> {
    let labels = document.groups.iter().flat_map(|section| functions_in(&section.body, view));
    let tables = &Tables {
        width,
        seconds_per_weight: selection.seconds_per_weight(),
        is_counted: document.summary.is_counted(),
        names: ShortNames::in_view_of(&selection.profile.catalog, labels),
    };
    if !document.programs.is_empty() {
        programs::write(out, &document.programs, tables)?;
    }
    for Section { name, share, body, .. } in &document.groups {
        writeln!(out)?;
        if let Some(name) = name {
            let (name, samples) = (escape(name), header::size(selection, share));
            let time =
                tables.seconds_per_weight.map(|of| duration(share.weight as f64 * of) + ", ");
            let time = time.unwrap_or_default();
            writeln!(out, "{HEADING}{name}{HEADING:#}: {share}, {time}{samples}")?;
        }
        match body {
            Body::Calls(calls) => calls::write(out, calls, tables)?,
            Body::Listing(source) if view.asm.is_some() => {
                source::write_assembly(out, source, tables)?
            }
            Body::Listing(source) => source::write(out, source, tables)?,
            Body::Rows { rows, by_total, left_out } => {
                write_table(out, view, rows, tables)?;
                if !by_total.is_empty() {
                    writeln!(out)?;
                    let what = ("other functions, by total", Column::Name);
                    tables.write_rows(out, what, by_total, &[], |row| &row.total)?;
                }
                write_left_out(out, left_out)?;
            }
        }
    }
    Ok(())
}

/// The labels of the functions that `body` shows.
fn functions_in<'a>(body: &'a Body, view: &View) -> Vec<&'a str> {
    let label = |row: &'a Row| &**row.function.as_ref().unwrap_or(&row.label);
    match body {
        Body::Rows { .. } if view.by == Some(RowKey::Module) => Vec::new(),
        Body::Rows { rows, by_total, .. } => rows.iter().chain(by_total).map(label).collect(),
        Body::Calls(of) => {
            of.callers.iter().chain([&of.function]).chain(&of.callees).map(label).collect()
        }
        Body::Listing(of) => {
            of.addresses.iter().map(|hot| &*hot.function).chain([label(&of.function)]).collect()
        }
    }
}

fn write_table(
    out: &mut dyn Write,
    view: &View,
    rows: &[Row],
    tables: &Tables<'_>,
) -> io::Result<()> {
    let what = match view.by.unwrap_or_default() {
        RowKey::Function if view.inverted => ("function, then its callers", Column::Name),
        RowKey::Function => FUNCTION_COLUMN,
        RowKey::Line => ("line", Column::Path),
        RowKey::Module => ("module", Column::Name),
    };
    if view.tree || view.inverted || view.sort == Sort::Total {
        tables.write_rows(out, what, rows, &tree_guides(rows), |row| &row.total)
    } else {
        tables.write_rows(out, what, rows, &[], |row| &row.own)
    }
}
