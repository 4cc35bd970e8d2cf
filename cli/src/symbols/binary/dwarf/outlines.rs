//! Where functions are written, worked out from line tables alone.
//!
//! Such a build gives an inlined function a bare name, and a new entry for each function that it is
//! inlined into. Entries with the same name whose lines overlap are taken for one function.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{DW_TAG_inlined_subroutine, DW_TAG_subprogram};

use super::declaration::Declaration;
use super::functions::Function;
use super::index::Index;
use super::lines::{Row, starting_in};
use super::paths::is_rust_library;
use super::units::{EntryId, UnitRef, visit};
use crate::symbols::binary::demangle::demangle;

pub struct Outline {
    pub file: Rc<str>,
    /// The first with code.
    pub line: u32,
    pub rank: u32,
    /// The symbol of a copy that was not inlined.
    pub symbol: Option<String>,
}

/// A line of a file.
type Line<'a> = (&'a Rc<str>, u32);

/// What has been seen of one entry.
struct SeenEntry<'a> {
    declaration: Declaration,
    lines: Vec<Line<'a>>,
    symbol: Option<&'a str>,
}

/// An entry, and the first and last of its lines in its file.
struct Span<'a> {
    first: u32,
    last: u32,
    seen: &'a SeenEntry<'a>,
}

/// By the root of each function's declaration.
pub fn outlines(index: &Index) -> HashMap<EntryId, Outline> {
    let mut scan = InlineScan { index, seen: Vec::new(), by_entry: HashMap::default() };
    for unit in index.units.indices().filter(|&unit| has_names_alone(index.units.whole(unit))) {
        index.code(unit).functions.iter().for_each(|function| scan.add(function));
    }
    let owners = Owners::of(&scan.seen);
    let mut namesakes: HashMap<_, Vec<Span<'_>>> = HashMap::default();
    for seen in &scan.seen {
        if let Some((file, span)) = owners.span(seen) {
            namesakes.entry((file, seen.declaration.base_name())).or_default().push(span);
        }
    }
    let mut outlines = HashMap::default();
    for ((file, _), spans) in namesakes {
        outlines.extend(join(file, spans));
    }
    outlines
}

/// Whether the unit was built with line tables only.
pub fn has_names_alone(unit: UnitRef<'_>) -> bool {
    let mut verdict = true;
    visit(unit, None, &[DW_TAG_subprogram], |entry| {
        let is_part_of_code = entry.depth != 1 || entry.tag == DW_TAG_inlined_subroutine;
        verdict = is_part_of_code
            || (entry.tag == DW_TAG_subprogram && !entry.has_attr(gimli::DW_AT_decl_line));
        let is_settled = !verdict || entry.has_attr(gimli::DW_AT_name);
        if is_settled { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    verdict
}

struct InlineScan<'a> {
    index: &'a Index,
    seen: Vec<SeenEntry<'a>>,
    by_entry: HashMap<EntryId, usize>,
}

impl InlineScan<'_> {
    fn slot(&mut self, entry: EntryId) -> usize {
        if let Some(&slot) = self.by_entry.get(&entry) {
            return slot;
        }
        let declaration = Declaration::of(&self.index.units, entry);
        let slot = *self.by_entry.entry(declaration.root).or_insert_with(|| {
            self.seen.push(SeenEntry { declaration, lines: Vec::new(), symbol: None });
            self.seen.len() - 1
        });
        self.by_entry.insert(entry, slot);
        slot
    }

    /// A function's lines are those of its own instructions, and those of its inlined calls.
    fn add(&mut self, function: &Function) {
        let (index, unit) = (self.index, function.entry.unit);
        let inlined = function.inlined(&index.units);
        let outermost = self.slot(function.entry);
        let callees: Vec<usize> = inlined.calls.iter().map(|call| self.slot(call.callee)).collect();
        let symbol = index.symbol_of(function, &self.seen[outermost].declaration);
        self.seen[outermost].symbol = symbol.map(|symbol| &*symbol.name);

        let mut rows: Vec<Row> = Vec::new();
        for range in &function.ranges {
            if let Some(sequence) = index.code(unit).sequences.at(range.start).next() {
                rows.extend(&sequence.rows[starting_in(&sequence.rows, range)]);
            }
        }
        rows.sort_by_key(|row| row.address);
        let mut innermost = vec![None; rows.len()];
        for (range, call) in inlined.indices.iter() {
            for owner in &mut innermost[starting_in(&rows, range)] {
                *owner = Some(*call).max(*owner);
            }
        }
        let own = rows.iter().zip(innermost).map(|(row, call)| (call, Some(row.file), row.line));
        let calls = inlined.calls.iter().map(|call| (call.within, call.file, call.line));
        for (within, file, line) in own.chain(calls) {
            let line = file.and_then(|file| index.units.file(unit, file)).zip(line);
            let lines = &mut self.seen[within.map_or(outermost, |call| callees[call])].lines;
            lines.extend(line.filter(|line| lines.last() != Some(line)));
        }
    }
}

/// For each line of each file, the name of the functions that have it. `None` where their names
/// differ, which only a macro can bring about.
struct Owners<'a>(HashMap<&'a Rc<str>, BTreeMap<u32, Option<&'a str>>>);

impl<'a> Owners<'a> {
    fn of(seen: &'a [SeenEntry<'a>]) -> Self {
        let mut files: HashMap<_, BTreeMap<_, _>> = HashMap::default();
        // A closure has lines of the function around it.
        for seen in seen.iter().filter(|seen| !is_closure(seen)) {
            let name = Some(seen.declaration.base_name());
            for lines in seen.lines.chunk_by(|(a, _), (b, _)| Rc::ptr_eq(a, b)) {
                let owners = files.entry(lines[0].0).or_default();
                for &(_, line) in lines {
                    owners.entry(line).or_insert(name).take_if(|owner| Some(*owner) != name);
                }
            }
        }
        Self(files)
    }

    /// The file that has most of an entry's lines, and how far they reach there.
    fn span(&self, seen: &'a SeenEntry<'a>) -> Option<(&'a Rc<str>, Span<'a>)> {
        let mut by_file: BTreeMap<_, BTreeSet<u32>> = BTreeMap::new();
        for &(file, line) in &seen.lines {
            by_file.entry(file).or_default().insert(line);
        }
        let files = by_file.into_iter().map(|(file, all)| {
            let owners = self.0.get(file);
            let is_own = |line: &u32| owners.is_none_or(|owners| owners.get(line) != Some(&None));
            (file, BTreeSet::from_iter(all.iter().copied().filter(is_own)), all)
        });
        let (file, own, all) = files.max_by_key(|(_, own, all)| (own.len(), all.len()))?;
        let lines = if own.is_empty() { all } else { own };
        let (&lowest, &last) = lines.first().zip(lines.last())?;

        // A macro is written before its uses, so lines above another function are a macro's.
        let name = seen.declaration.base_name();
        let between = self.0.get(file).into_iter().flat_map(|owners| owners.range(lowest..last));
        let mut others = between.filter(|(_, owner)| owner.is_some_and(|owner| owner != name));
        let above = others.next_back().filter(|_| !is_closure(seen));
        let first = *lines.range(above.map_or(0, |(&line, _)| line)..).next()?;
        Some((file, Span { first, last, seen }))
    }
}

fn is_closure(seen: &SeenEntry<'_>) -> bool {
    seen.declaration.base_name().starts_with('{')
}

/// Makes a function of each run of overlapping spans, which all have one file and base name.
fn join(file: &Rc<str>, mut spans: Vec<Span<'_>>) -> Vec<(EntryId, Outline)> {
    // There, macros write one function for each type, all on the same lines.
    let has_lookalikes = is_rust_library(file);
    let (mut outlines, mut ranks) = (Vec::new(), HashMap::<_, u32>::default());
    spans.sort_by_key(|span| span.first);
    let mut spans = spans.into_iter().peekable();
    while let Some(Span { first: line, mut last, seen }) = spans.next() {
        // By name with generic arguments.
        let mut instances = BTreeMap::from([(&seen.declaration.name, vec![seen])]);
        while let Some(next) = spans.next_if(|next| next.first <= last) {
            last = last.max(next.last);
            instances.entry(&next.seen.declaration.name).or_default().push(next.seen);
        }
        for (name, entries) in instances {
            let rank = *ranks.entry(name).and_modify(|rank| *rank += 1).or_default();
            let symbols = || entries.iter().filter_map(|seen| seen.symbol);
            let is_one = || symbols().map(demangle).collect::<BTreeSet<_>>().len() == 1;
            let shared = symbols().next().filter(|_| !has_lookalikes && is_one());
            outlines.extend(entries.iter().map(|seen| {
                let symbol = seen.symbol.or(shared).map(String::from);
                (seen.declaration.root, Outline { file: file.clone(), line, rank, symbol })
            }));
        }
    }
    outlines
}
