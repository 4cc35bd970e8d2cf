//! The symbol table, with an end for every symbol.

use std::cmp::Reverse;
use std::ops::Range;

use object::{BinaryFormat, ExportTarget, Object, ObjectSection, ObjectSymbol, SymbolKind};

use crate::symbols::code::Text;
use crate::symbols::file::{code_address, is_code};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Has a size, or is known to be a whole function.
    Function,
    /// An assembly label, which reaches to the next symbol.
    GlobalLabel,
    LocalLabel,
    /// Has no size, in a table that leaves most functions out.
    Export,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub range: Range<u64>,
    pub name: String,
    pub kind: Kind,
    is_local: bool,
}

#[derive(Default)]
pub struct SymbolTable {
    /// Sorted by start, one to an address.
    symbols: Vec<Symbol>,
    /// For each symbol, the furthest end among it and those before.
    furthest_end: Vec<u64>,
}

impl SymbolTable {
    /// `function_starts` is sorted, and has those of unnamed functions too.
    pub fn read<'a>(
        objects: impl IntoIterator<Item = &'a object::File<'static>>,
        function_starts: &[u64],
        text: Option<&Text>,
    ) -> Self {
        let mut symbols: Vec<Symbol> = objects.into_iter().flat_map(code_symbols).collect();
        // Of several names for one address, keep the one that people call it by.
        let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
        symbols.sort_by_key(|Symbol { range, name, kind, is_local }| {
            (range.start, *kind, *is_local, underscores(name), name.len(), Reverse(range.end))
        });
        symbols.dedup_by_key(|symbol| symbol.range.start);

        let mut table = Self::default();
        for (index, symbol) in symbols.iter().enumerate() {
            let (mut symbol, reached) = (symbol.clone(), table.furthest_end.last().copied());
            let Range { start, mut end } = symbol.range;
            if symbol.kind != Kind::Function {
                if reached.is_some_and(|reached| start < reached) {
                    continue;
                }
                let later_functions = function_starts.partition_point(|&other| other <= start);
                let next_function = function_starts.get(later_functions).copied();
                let next_symbol = symbols.get(index + 1).map(|next| next.range.start);
                end = [next_function, next_symbol].into_iter().flatten().fold(end, u64::min);
                if function_starts[..later_functions].last() == Some(&start) {
                    symbol.kind = Kind::Function;
                } else if symbol.kind == Kind::Export {
                    end = text.map_or(start, |text| text.end_of_function(start, end));
                }
            }
            symbol.range.end = end;
            table.furthest_end.push(end.max(reached.unwrap_or(0)));
            table.symbols.push(symbol);
        }
        table
    }

    pub fn symbols(&self) -> &[Symbol] {
        &self.symbols
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        let after = self.symbols.partition_point(|symbol| symbol.range.start <= address);
        let reaching = (0..after).rev().take_while(|&index| address < self.furthest_end[index]);
        reaching.into_iter().find(|&index| address < self.symbols[index].range.end)
    }

    pub fn find(&self, address: u64) -> Option<&Symbol> {
        self.index_of(address).map(|index| &self.symbols[index])
    }

    /// The symbol at `address`; for a label, with the local labels around it, as one routine.
    pub fn routine(&self, address: u64) -> Option<&[Symbol]> {
        let continues = |index: usize| {
            let (Some(before), Some(symbol)) = (index.checked_sub(1), self.symbols.get(index))
            else {
                return false;
            };
            let before = &self.symbols[before];
            symbol.kind == Kind::LocalLabel
                && before.kind != Kind::Function
                && before.range.end == symbol.range.start
        };
        let index = self.index_of(address)?;
        let first = (0..=index).rev().find(|&index| !continues(index))?;
        let end = (index + 1..).find(|&index| !continues(index))?;
        Some(&self.symbols[first..end])
    }
}

/// The symbols in executable sections. One without a size ends with its section for now.
fn code_symbols(object: &object::File<'static>) -> Vec<Symbol> {
    let sections = object.sections().filter(is_code);
    let sections: Vec<Range<u64>> = sections
        .map(|found| found.address()..found.address().saturating_add(found.size()))
        .collect();
    let prefixes_underscore = object.format() == BinaryFormat::MachO
        || (object.format() == BinaryFormat::Pe && !object.is_64());
    let symbol = |name: &[u8], start: u64, size: u64, kind: Kind, is_local: bool| {
        let section = sections.iter().find(|section| section.contains(&start))?;
        let name = String::from_utf8_lossy(name);
        let name = name.strip_prefix('_').filter(|_| prefixes_underscore).unwrap_or(&name);
        let (kind, end) = match size {
            0 => (kind, section.end),
            _ => (Kind::Function, start.saturating_add(size)),
        };
        is_a_name(name).then(|| Symbol { range: start..end, name: name.into(), kind, is_local })
    };
    let listed = |found: object::Symbol, kind: Kind| {
        let wanted =
            !matches!(found.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls);
        found.section_index().filter(|_| wanted)?;
        let start = code_address(Some(object.architecture()), found.address());
        symbol(found.name_bytes().ok()?, start, found.size(), kind, found.is_local())
    };

    let mut symbols = Vec::new();
    for found in object.symbols() {
        let is_label = found.is_local() && found.kind() != SymbolKind::Text;
        symbols.extend(listed(found, if is_label { Kind::LocalLabel } else { Kind::GlobalLabel }));
    }
    symbols.extend(object.dynamic_symbols().filter_map(|found| listed(found, Kind::Export)));
    if object.format() != BinaryFormat::Elf {
        for export in object.exports().into_iter().flatten().map_while(Result::ok) {
            if let (Some(name), ExportTarget::Address { address }) =
                (export.name().into_name(), export.target())
            {
                symbols.extend(symbol(name, address, 0, Kind::Export, false));
            }
        }
    }
    symbols
}

/// False for the assembler's own marks.
fn is_a_name(name: &str) -> bool {
    !name.is_empty() && !["$", ".L", ".text", "ltmp"].iter().any(|mark| name.starts_with(mark))
}
