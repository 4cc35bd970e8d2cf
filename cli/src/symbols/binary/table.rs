//! The symbol table, with an end for every symbol.

use std::ops::Range;

use super::Text;
use super::listed_symbols::Listed;
pub use super::listed_symbols::{Kind, Symbol};

#[derive(Default)]
pub struct SymbolTable {
    /// Sorted by start, one to an address.
    symbols: Vec<Symbol>,
    /// For each symbol, the furthest end among it and those before.
    furthest_end: Vec<u64>,
    sections: Vec<Range<u64>>,
}

impl SymbolTable {
    /// `function_starts` is sorted, and has those of unnamed functions too.
    pub fn new(listed: Listed, function_starts: &[u64], text: Option<&Text>) -> Self {
        let Listed { mut symbols, sections, .. } = listed;
        symbols.sort_by_cached_key(|symbol| (symbol.range.start, symbol.preference()));
        symbols.dedup_by(|other, kept| {
            let is_alias = other.range.start == kept.range.start;
            if is_alias && other.name != kept.name {
                kept.aliases.push(std::mem::take(&mut other.name));
            }
            is_alias
        });

        let mut table = Self { sections, ..Self::default() };
        let mut symbols = symbols.into_iter().peekable();
        while let Some(mut symbol) = symbols.next() {
            let reached = table.furthest_end.last().copied();
            let Range { start, mut end } = symbol.range;
            if symbol.kind != Kind::Function {
                if reached.is_some_and(|reached| start < reached) {
                    continue;
                }
                let later_functions = function_starts.partition_point(|&other| other <= start);
                let next_function = function_starts.get(later_functions).copied();
                let next_symbol = symbols.peek().map(|next| next.range.start);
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

    /// Whether `address` is in a section that holds code.
    pub fn is_code(&self, address: u64) -> bool {
        self.sections.iter().any(|section| section.contains(&address))
    }

    pub fn starting_at(&self, address: u64) -> Option<&Symbol> {
        let index = self.symbols.binary_search_by_key(&address, |symbol| symbol.range.start);
        index.ok().map(|index| &self.symbols[index])
    }

    /// Whether any symbol has an address in `range`.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let after = self.symbols.partition_point(|symbol| symbol.range.start < range.end);
        self.furthest_end[..after].last().is_some_and(|&end| end > range.start)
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
