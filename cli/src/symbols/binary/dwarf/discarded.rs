//! Telling debug information of code that the linker discarded from that of live code.
//!
//! Linkers keep the first, as if its section lay at address 0. A kernel or a position-independent
//! program has live code there too, so only the symbol table can tell which is which.

use std::ops::Range;

use super::declaration::Declaration;
use crate::symbols::binary::demangle::{is_mangled, without_clone_suffix};
use crate::symbols::binary::table::SymbolTable;

/// The most padding that follows a file's assembly code.
const PADDING: u64 = 64;

/// Whether the function that claims `range` is the one that is there.
pub fn is_live_function(table: &SymbolTable, range: &Range<u64>, function: &Declaration) -> bool {
    match table.starting_at(range.start) {
        Some(symbol) => {
            (!symbol.has_size || symbol.range == *range)
                && symbol.names().any(|name| may_name(name, function))
        }
        // Local symbols may have been stripped.
        None => range.start != 0 && table.is_code(range.start) && !table.overlaps(range),
    }
}

/// Whether lines from address 0 to `end`, of no function, can be those of live assembly code.
pub fn is_live_assembly(table: &SymbolTable, end: u64) -> bool {
    let last = table.find(end - 1);
    table.is_code(0)
        && last.is_none_or(|last| last.range.end - end <= if last.has_size { 0 } else { PADDING })
}

/// Whether `symbol` can be that of `function`.
pub fn may_name(symbol: &str, function: &Declaration) -> bool {
    let (symbol, name) = (without_clone_suffix(symbol), function.base_name());
    // Manglings spell out identifiers, but not operators, destructors or closures.
    let is_identifier = name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    match function.linkage_name.as_deref() {
        Some(linkage_name) => without_clone_suffix(linkage_name) == symbol,
        None if is_mangled(symbol) => !is_identifier || symbol.contains(name),
        None => symbol == without_clone_suffix(name),
    }
}
