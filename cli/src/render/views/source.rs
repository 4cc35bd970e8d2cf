//! A function's source or its assembly, with shares in the margin.

use std::io::{self, Write};

use super::rows::{FUNCTION_COLUMN, Tables};
use crate::Set;
use crate::analysis::assembly::Instruction;
use crate::analysis::source::{File, Listing};
use crate::model::layout::file_name;
use crate::model::tally::Share;
use crate::render::table::{Cell, Column, Table};
use crate::render::text::escape;
use crate::render::{FAINT, HEADING};

pub const NO_LINES: &str = "No lines are known: build with debug information (`debug = 1`, -g).";
pub const NO_CODE: &str = "Its code is not at hand: give the binary that ran with --elf. A recording \
                           has only that of hot functions, and generated code has none.";
const HOTTEST_BLOCKS: usize = 10;

/// Why its lines have no text, if they have none.
pub fn missing<T>(file: &File<T>) -> &'static str {
    match file.found {
        true => "",
        false if file.edited => {
            " (edited since it was built: say where that version is with --source-dir)"
        }
        false => " (not found: say where with --source-dir)",
    }
}

pub(super) fn write(out: &mut dyn Write, source: &Listing, tables: &Tables<'_>) -> io::Result<()> {
    write_function(out, source, tables)?;
    if source.files.is_empty() && !source.function.total.is_empty() {
        writeln!(out, "\n{NO_LINES}")?;
    }
    let has_blocks = !source.assembly.blocks.is_empty();
    for file in &source.files {
        writeln!(out)?;
        write_file(out, file, has_blocks, tables)?;
    }
    if has_blocks {
        write_blocks(out, source, tables)
    } else {
        write_addresses(out, source, tables)
    }
}

fn write_function(out: &mut dyn Write, source: &Listing, tables: &Tables<'_>) -> io::Result<()> {
    let function = std::slice::from_ref(&source.function);
    tables.write_rows(out, FUNCTION_COLUMN, function, &[], |row| &row.total)
}

/// Blank for no samples.
fn cells(tables: &Tables<'_>, share: Option<&Share>) -> [Cell; 3] {
    share.filter(|of| !of.is_empty()).map_or_else(Default::default, |of| tables.share_cells(of))
}

pub fn shown_line(text: Option<&str>) -> String {
    text.unwrap_or_default().replace('\t', "    ")
}

fn write_file(
    out: &mut dyn Write,
    file: &File<Share>,
    has_blocks: bool,
    tables: &Tables<'_>,
) -> io::Result<()> {
    writeln!(out, "{HEADING}{}{HEADING:#}{}", escape(&file.path), missing(file))?;
    let titles = if has_blocks { ["at most", "in calls"] } else { ["self", "total"] };
    let text = [("line", Column::Number), ("", Column::Prose)];
    let mut table = Table::new(tables.share_columns(titles).chain(text));
    let mut previous = None;
    for line in &file.lines {
        if file.found && previous.replace(line.line).is_some_and(|last| last + 1 < line.line) {
            table.push(["", "", "", "", "", "", "…"].map(Cell::new));
        }
        let shares = match has_blocks {
            true => [&line.at_most, &line.in_calls].map(|share| cells(tables, Some(share))),
            false if line.total.is_empty() => Default::default(),
            false => [&line.own, &line.total].map(|share| tables.share_cells(share)),
        };
        let number = Cell::new(line.line.to_string()).styled(FAINT);
        table.push(
            shares
                .into_iter()
                .flatten()
                .chain([number, Cell::new(shown_line(line.text.as_deref()))]),
        );
    }
    table.write(out, tables.width)
}

fn write_addresses(out: &mut dyn Write, source: &Listing, tables: &Tables<'_>) -> io::Result<()> {
    if source.addresses.is_empty() {
        return Ok(());
    }
    writeln!(out, "\n{HEADING}Hottest addresses{HEADING:#}")?;
    let names = [
        ("address", Column::Word),
        ("line", Column::Path),
        ("instruction", Column::Prose),
        ("inlined", Column::Remark(1)),
    ];
    let mut table = Table::new(tables.share_columns(["self"]).chain(names));
    for hot in &source.addresses {
        let inlined = if hot.function == source.function.label { "" } else { &hot.function };
        let instruction = source.assembly.instructions.iter().find(|of| of.address == hot.address);
        let text = instruction.map_or("", |instruction| &instruction.text);
        let names = [&hot.address, file_name(&hot.place), text, tables.names.of(inlined)];
        table.push(tables.share_cells(&hot.own).into_iter().chain(names.map(Cell::new)));
    }
    table.write(out, tables.width)
}

fn write_blocks(out: &mut dyn Write, source: &Listing, tables: &Tables<'_>) -> io::Result<()> {
    let all = source.assembly.instructions.chunk_by(|a, b| a.block == b.block);
    let mut hot = Vec::from_iter(all.zip(&source.assembly.blocks));
    hot.retain(|(_, block)| !block.at_most.is_empty());
    if hot.is_empty() {
        return Ok(());
    }
    hot.sort_by(|a, b| b.1.at_most.percent.total_cmp(&a.1.at_most.percent));
    writeln!(out, "\n{HEADING}Hottest blocks{HEADING:#}")?;
    let names = [("address", Column::Word), ("lines", Column::Prose)];
    let mut table = Table::new(tables.share_columns(["self", "at most"]).chain(names));
    for (instructions, block) in hot.into_iter().take(HOTTEST_BLOCKS) {
        let mut lines = Set::from_iter(instructions.iter().filter_map(|of| of.line));
        lines.sort();
        let lines = Vec::from_iter(lines.iter().map(u32::to_string)).join(", ");
        let shares = [&block.own, &block.at_most].into_iter().flat_map(|of| tables.share_cells(of));
        table.push(shares.chain([&instructions[0].address, &lines].map(Cell::new)));
    }
    table.write(out, tables.width)
}

pub(super) fn write_assembly(
    out: &mut dyn Write,
    source: &Listing,
    tables: &Tables<'_>,
) -> io::Result<()> {
    write_function(out, source, tables)?;
    writeln!(out)?;
    let (instructions, blocks) = (&source.assembly.instructions, &source.assembly.blocks);
    if instructions.is_empty() {
        return if source.function.total.is_empty() { Ok(()) } else { writeln!(out, "{NO_CODE}") };
    }
    for file in source.files.iter().filter(|file| !file.found) {
        writeln!(out, "{HEADING}{}{HEADING:#}{}", escape(&file.path), missing(file))?;
    }
    let names = [("address", Column::Word), ("instruction", Column::Prose)];
    let mut table = Table::new(tables.share_columns(["self", "at most", "in calls"]).chain(names));
    let mut push = |shares: [Option<&Share>; 3], address: &str, text: Cell| {
        let shares = shares.into_iter().flat_map(|share| cells(tables, share));
        table.push(shares.chain([Cell::new(address).styled(FAINT), text]));
    };
    let mut last: Option<&Instruction<Share>> = None;
    for instruction in instructions {
        let is_new_block = last.map(|last| last.block) != Some(instruction.block);
        if let Some(number) = instruction.block.filter(|_| is_new_block) {
            let (own, at_most) = (&blocks[number].own, &blocks[number].at_most);
            let at_most = (at_most.weight != own.weight).then_some(at_most);
            push([Some(own), at_most, None], "", Cell::new(format!("── block {} ──", number + 1)));
        }
        if let Some(label) = &instruction.label {
            push([None; 3], "", Cell::new(format!("{label}:")));
        }
        let place = |of: &Instruction<Share>| (of.file.clone(), of.line, of.inlined.clone());
        if is_new_block || last.map(place) != Some(place(instruction)) {
            let heading = heading(instruction, &source.files);
            heading
                .into_iter()
                .for_each(|text| push([None; 3], "", Cell::new(text).styled(HEADING)));
        }
        let own = instruction.block.is_none().then_some(&instruction.own);
        let text = Cell::new(&instruction.text).indented("    ");
        push([own, None, Some(&instruction.in_calls)], &instruction.address, text);
        last = Some(instruction);
    }
    table.write(out, tables.width)
}

/// The source line that an instruction is of.
fn heading(instruction: &Instruction<Share>, files: &[File<Share>]) -> Option<String> {
    let (path, number) = instruction.file.as_ref().zip(instruction.line)?;
    let lines = files.iter().filter(|file| file.path == *path).flat_map(|file| &file.lines);
    let text = lines.into_iter().find(|line| line.line == number).and_then(|of| of.text.as_deref());
    let inlined = instruction.inlined.as_ref().map(|name| format!("  [in {name}]"));
    let line = format!("{}:{number}  {}", file_name(path), shown_line(text).trim());
    Some(line.trim_end().to_owned() + &inlined.unwrap_or_default())
}
