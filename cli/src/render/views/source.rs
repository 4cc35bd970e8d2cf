//! A function's source, with shares in its margin.

use std::io::{self, Write};

use super::rows::{FUNCTION_COLUMN, SHARE_COLUMNS, Tables};
use crate::analysis::source::{File, Listing};
use crate::render::table::{Cell, Column, Table};
use crate::render::text::escape;
use crate::render::{FAINT, HEADING};

pub fn write(out: &mut dyn Write, source: &Listing, tables: &Tables<'_>) -> io::Result<()> {
    let function = std::slice::from_ref(&source.function);
    tables.write_rows(out, FUNCTION_COLUMN, function, &[], |row| &row.total)?;
    if source.files.is_empty() && source.function.total.samples > 0 {
        writeln!(out, "\nNo lines are known: build with debug information (`debug = 1`, -g).")?;
    }
    for file in &source.files {
        writeln!(out)?;
        write_file(out, file, tables)?;
    }
    if source.addresses.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{HEADING}Hottest addresses{HEADING:#}")?;
    let names = [("address", Column::Word), ("line", Column::Path), ("inlined", Column::Name)];
    let mut table = Table::new(SHARE_COLUMNS.into_iter().take(3).chain(names));
    for hot in &source.addresses {
        let inlined = if hot.function == source.function.label { "" } else { &hot.function };
        let names = [hot.address.as_str(), &hot.place, tables.names.of(inlined)].map(Cell::new);
        table.push(tables.share_cells(&hot.own).into_iter().chain(names));
    }
    table.write(out, tables.width)
}

fn write_file(out: &mut dyn Write, file: &File, tables: &Tables<'_>) -> io::Result<()> {
    let missing = match file.found {
        true => "",
        false if file.edited => {
            " (edited since it was built: say where that version is with --source-dir)"
        }
        false => " (not found: say where with --source-dir)",
    };
    writeln!(out, "{HEADING}{}{HEADING:#}{missing}", escape(&file.path))?;
    let text = [("line", Column::Number), ("", Column::Prose)];
    let mut table = Table::new(SHARE_COLUMNS.into_iter().chain(text));
    let mut previous = None;
    for line in &file.lines {
        if file.found && previous.replace(line.line).is_some_and(|last| last + 1 < line.line) {
            table.push(["", "", "", "", "", "", "…"].map(Cell::new));
        }
        let cells = |share| match line.total.samples {
            0 => Default::default(),
            _ => tables.share_cells(share),
        };
        let text = line.text.as_deref().unwrap_or_default().replace('\t', "    ");
        let text = [Cell::new(line.line.to_string()).styled(FAINT), Cell::new(text)];
        table.push(cells(&line.own).into_iter().chain(cells(&line.total)).chain(text));
    }
    table.write(out, tables.width)
}
