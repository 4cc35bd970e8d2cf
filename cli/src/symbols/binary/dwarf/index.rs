//! The live functions and lines of each unit, by address. A unit is read when first needed.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use super::declaration::Declaration;
use super::discarded::{is_live_assembly, is_live_function, may_name};
use super::functions::Function;
use super::lines::{Row, Sequence, sequences};
use super::units::{Units, ranges};
use crate::symbols::binary::intervals::Intervals;
use crate::symbols::binary::table::{Symbol, SymbolTable};

pub struct UnitCode {
    pub functions: Vec<Function>,
    function_indices: Intervals<usize>,
    pub sequences: Intervals<Sequence>,
}

impl UnitCode {
    pub fn function_at(&self, address: u64) -> Option<&Function> {
        self.function_indices.at(address).next().map(|&index| &self.functions[index])
    }

    pub fn row_at(&self, address: u64) -> Option<Row> {
        self.sequences.at(address).next()?.row_at(address)
    }
}

pub struct Index {
    pub units: Units,
    /// The symbols and the units of each part but the supplement, which has no code.
    parts: Vec<(Rc<SymbolTable>, Intervals<usize>)>,
    /// False for object files, from which nothing has been discarded.
    is_linked: bool,
    code: Vec<OnceCell<UnitCode>>,
}

impl Index {
    pub fn new(units: Units, symbols: Vec<Rc<SymbolTable>>, is_linked: bool) -> Self {
        let parts = symbols.into_iter().enumerate();
        let parts = parts.map(|(part, symbols)| (symbols, unit_ranges(&units, part))).collect();
        Self { code: units.indices().map(|_| OnceCell::new()).collect(), parts, is_linked, units }
    }

    /// The unit that has a function at `address`, or else one that has a line there.
    pub fn unit_at(&self, part: usize, address: u64) -> Option<usize> {
        let claiming = || self.parts[part].1.at(address).copied();
        let by_function = claiming().find(|&unit| self.code(unit).function_at(address).is_some());
        by_function.or_else(|| claiming().find(|&unit| self.code(unit).row_at(address).is_some()))
    }

    pub fn code(&self, unit: usize) -> &UnitCode {
        self.code[unit].get_or_init(|| self.read(unit))
    }

    /// The symbol of `function`, unless the linker folded it into another with the same code.
    pub fn symbol_of(&self, function: &Function, declaration: &Declaration) -> Option<&Symbol> {
        let (symbols, _) = self.parts.get(self.units.part_of(function.entry.unit))?;
        let symbol = symbols.starting_at(function.ranges[0].start)?;
        let shares_code = symbol.names().count() > 1;
        (!shares_code || may_name(&symbol.name, declaration)).then_some(symbol)
    }

    fn read(&self, unit: usize) -> UnitCode {
        let mut functions = Function::all(&self.units, unit);
        let mut sequences = sequences(self.units.linked(unit));
        if let Some((table, _)) =
            self.parts.get(self.units.part_of(unit)).filter(|_| self.is_linked)
        {
            self.drop_discarded(table, &mut functions, &mut sequences);
        }
        let function_indices = functions.iter().enumerate().flat_map(|(index, function)| {
            function.ranges.iter().map(move |range| (range.clone(), index))
        });
        UnitCode {
            function_indices: function_indices.collect(),
            sequences: sequences.into_iter().map(|found| (found.range.clone(), found)).collect(),
            functions,
        }
    }

    fn drop_discarded(
        &self,
        table: &SymbolTable,
        functions: &mut Vec<Function>,
        sequences: &mut Vec<Sequence>,
    ) {
        let from_zero: Vec<_> = sequences.extract_if(.., |found| found.range.start == 0).collect();
        // Some linkers put all that they discard at 0, and some at its offset in its section.
        let doubtful = 0..from_zero.iter().map(|found| found.range.end).max().unwrap_or(1);
        let starts_at_zero = |function: &Function| function.ranges.iter().any(|at| at.start == 0);
        let is_assembly = !functions.iter().any(starts_at_zero);
        let declaration = |entry| Declaration::of(&self.units, entry);
        functions.retain_mut(|Function { entry, ranges, .. }| {
            ranges.retain(|range| {
                !doubtful.contains(&range.start)
                    || is_live_function(table, range, &declaration(*entry))
            });
            !ranges.is_empty()
        });

        // Only one of the sequences at 0 can be live.
        let mut from_zero = from_zero.into_iter();
        sequences.extend(match functions.iter().find(|function| starts_at_zero(function)) {
            Some(first) => {
                let first_line = declaration(first.entry).line.unwrap_or(0);
                let ends = || functions.iter().flat_map(|found| &found.ranges).map(|at| at.end);
                from_zero.min_by_key(|Sequence { range, rows }| {
                    let distance = rows[0].line.unwrap_or(0).abs_diff(first_line);
                    (!ends().any(|end| end == range.end), distance)
                })
            }
            None => from_zero.find(|found| is_assembly && is_live_assembly(table, found.range.end)),
        });
    }
}

/// The addresses that each unit of `part` claims.
fn unit_ranges(units: &Units, part: usize) -> Intervals<usize> {
    let indices = units.parts[part].units.clone();
    let mut claimed: Vec<Vec<Range<u64>>> =
        indices.clone().map(|unit| ranges(units.linked(unit).unit_ranges()).collect()).collect();
    let mut headers = units.parts[part].sections.debug_aranges.headers();
    while let Ok(Some(header)) = headers.next() {
        let Some(unit) = units.at_offset(part, header.debug_info_offset()) else { continue };
        // Apple's compilers give one range for a unit that has several.
        if let ranges @ ([] | [_]) = &claimed[unit - indices.start][..] {
            let (mut entries, mut ranges) = (header.entries(), ranges.to_vec());
            while let Some(entry) = entries.next().transpose() {
                ranges.extend(entry.map(|entry| entry.range().begin..entry.range().end));
            }
            claimed[unit - indices.start] = ranges;
        }
    }
    let claims = indices.zip(claimed).flat_map(|(unit, mut ranges)| {
        if ranges.is_empty() && units.linked(unit).name.is_some() {
            ranges.extend(sequences(units.linked(unit)).into_iter().map(|found| found.range));
        }
        ranges.into_iter().map(move |range| (range, unit))
    });
    claims.collect()
}
