//! One function's source with its samples by line, and its hottest addresses.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde::Serialize;

use super::flat::place;
use super::{Cost, FUNCTION_COLUMN, Row, SHARE_COLUMNS, share_cells, write_rows};
use crate::Map;
use crate::print::table::{Cell, Column, Table};
use crate::print::text::escape;
use crate::print::{FAINT, HEADING};
use crate::profile::code::{Code, FrameId, FunctionId};
use crate::profile::group::Group;
use crate::profile::tally::{Share, Tally};

/// Lines shown on each side of one with samples.
const CONTEXT: u32 = 3;
const LARGEST_SOURCE: u64 = 64 << 20;

#[derive(Serialize)]
pub struct Source {
    function: Row,
    files: Vec<File>,
    addresses: Vec<Address>,
}

#[derive(Serialize)]
struct File {
    path: Rc<str>,
    found: bool,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    line: u32,
    text: Option<String>,
    #[serde(rename = "self")]
    own: Share,
    total: Share,
}

/// An instruction of the function, or of something inlined into it.
#[derive(Serialize)]
struct Address {
    address: String,
    place: String,
    function: Rc<str>,
    #[serde(rename = "self")]
    own: Share,
}

impl Source {
    /// `folders` are searched for source files that have moved.
    pub fn new(
        code: &Code,
        group: &Group,
        function: FunctionId,
        folders: &[PathBuf],
        most_addresses: usize,
    ) -> Self {
        let mut itself = Cost::default();
        let mut files: BTreeMap<Rc<str>, BTreeMap<u32, Cost>> = BTreeMap::new();
        let mut leaves: Map<FrameId, Tally> = Map::default();
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            let frames = code.stack(stack);
            let mut at_the_pc = true;
            for (depth, frame) in frames.iter().map(|&id| code.frame(id)).enumerate() {
                if frame.function == function {
                    itself.add(number, depth == 0, tally);
                    if let (Some(file), Some(line)) = (&frame.file, frame.line) {
                        let lines = files.entry(file.clone()).or_default();
                        lines.entry(line).or_default().add(number, depth == 0, tally);
                    }
                    if std::mem::take(&mut at_the_pc) {
                        *leaves.entry(frames[0]).or_default() += tally;
                    }
                }
                at_the_pc &= frame.inlined;
            }
        }
        leaves.sort_by(|&a, a_tally, &b, b_tally| {
            let earlier = code.frame(a).address.cmp(&code.frame(b).address);
            b_tally.weight.total_cmp(&a_tally.weight).then(earlier)
        });
        let address = |(&leaf, tally): (&FrameId, &Tally)| {
            let frame = code.frame(leaf);
            Address {
                address: format!("{:#x}", frame.address),
                place: place(frame),
                function: code.function(frame.function).label.clone(),
                own: tally.share_of(&group.total),
            }
        };
        let file = |(path, lines)| File::new(path, &lines, folders, &group.total);
        Self {
            function: Row::new(code.function(function), &itself, &group.total),
            files: files.into_iter().map(file).collect(),
            addresses: leaves.iter().take(most_addresses).map(address).collect(),
        }
    }

    pub fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        write_rows(
            out,
            FUNCTION_COLUMN,
            std::slice::from_ref(&self.function),
            |row| &row.total,
            width,
        )?;
        if self.files.is_empty() && self.function.total.samples > 0 {
            writeln!(out, "\nNo lines are known: build with debug information (`debug = 1`, -g).")?;
        }
        for file in &self.files {
            writeln!(out)?;
            file.write(out, width)?;
        }
        if self.addresses.is_empty() {
            return Ok(());
        }
        writeln!(out, "\n{HEADING}Hottest addresses{HEADING:#}")?;
        let names = [("address", Column::Word), ("line", Column::Path), ("inlined", Column::Name)];
        let mut table = Table::new(SHARE_COLUMNS.into_iter().take(2).chain(names));
        for hot in &self.addresses {
            let inlined = if hot.function == self.function.label { "" } else { &hot.function };
            let names = [hot.address.as_str(), &hot.place, inlined].map(Cell::new);
            table.push(share_cells(&hot.own).into_iter().chain(names));
        }
        table.write(out, width)
    }
}

impl File {
    fn new(path: Rc<str>, costs: &BTreeMap<u32, Cost>, folders: &[PathBuf], whole: &Tally) -> Self {
        let source = read_source(&path, folders);
        let texts: Vec<&str> = source.iter().flat_map(|source| source.lines()).collect();
        let around = |&line: &u32| {
            line.saturating_sub(CONTEXT).max(1)
                ..=line.saturating_add(CONTEXT).min(texts.len() as u32)
        };
        let shown: BTreeSet<u32> =
            costs.keys().flat_map(around).chain(costs.keys().copied()).collect();
        let line = |line: u32| {
            let cost = costs.get(&line).copied().unwrap_or_default();
            let text = texts.get((line as usize).wrapping_sub(1)).map(|&text| text.to_owned());
            Line { line, text, own: cost.own.share_of(whole), total: cost.total.share_of(whole) }
        };
        Self { path, found: source.is_some(), lines: shown.into_iter().map(line).collect() }
    }

    fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let missing = if self.found { "" } else { " (not found: say where with --source-dir)" };
        writeln!(out, "{HEADING}{}{HEADING:#}{missing}", escape(&self.path))?;
        let text = [("line", Column::Number), ("", Column::Prose)];
        let mut table = Table::new(SHARE_COLUMNS.into_iter().chain(text));
        let mut previous = None;
        for line in &self.lines {
            if self.found && previous.replace(line.line).is_some_and(|last| last + 1 < line.line) {
                table.push(["", "", "", "", "…"].map(Cell::new));
            }
            let cells = |share| match line.total.samples {
                0 => Default::default(),
                _ => share_cells(share),
            };
            let text = line.text.as_deref().unwrap_or_default().replace('\t', "    ");
            let text = [Cell::new(line.line.to_string()).styled(FAINT), Cell::new(text)];
            table.push(cells(&line.own).into_iter().chain(cells(&line.total)).chain(text));
        }
        table.write(out, width)
    }
}

/// Tries each of `folders` with ever shorter ends of `path`, and then `path` itself.
fn read_source(path: &str, folders: &[PathBuf]) -> Option<String> {
    let parts: Vec<&str> = path.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let ends = (0..parts.len()).map(|skipped| PathBuf::from_iter(&parts[skipped..]));
    let moved = ends.flat_map(|end| folders.iter().map(move |folder| folder.join(&end)));
    moved.chain([Path::new(path).to_owned()]).find_map(|candidate| {
        let metadata = fs::metadata(&candidate).ok()?;
        let readable = metadata.is_file() && metadata.len() <= LARGEST_SOURCE;
        let bytes = readable.then(|| fs::read(&candidate).ok())??;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    })
}
