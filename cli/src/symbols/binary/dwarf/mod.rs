//! Functions, inlined calls, files and lines from DWARF.
//!
//! This reads `gimli`'s entries itself, since `addr2line` cannot be told which functions the linker
//! discarded, and does not say where a function is defined.

mod declaration;
mod discarded;
mod functions;
mod identity;
mod index;
mod lines;
mod outlines;
mod paths;
mod scopes;
mod split;
mod units;

use std::path::Path;
use std::rc::Rc;

use object::{Object, ObjectKind};

use self::identity::{Identities, Identity};
use self::index::{Index, PartSymbols};
use self::split::SplitFiles;
use self::units::Units;
use super::source::Source;
use super::table::{Symbol, SymbolTable};
use crate::symbols::binary::split_debug_paths::SplitDebugPaths;

pub struct Dwarf {
    index: Index,
    identities: Identities,
}

impl Dwarf {
    /// `parts` is one linked file, or the object files of one, each with the symbols of its code.
    pub fn read(
        parts: &[(&object::File<'static>, Rc<SymbolTable>)],
        supplement: Option<&object::File<'static>>,
        split_paths: SplitDebugPaths,
    ) -> Self {
        let objects = parts.iter().map(|(object, _)| *object);
        let units = Units::read(objects, supplement, SplitFiles::new(split_paths));
        let symbols = parts.iter().map(|(object, table)| PartSymbols {
            table: table.clone(),
            is_linked: object.kind() != ObjectKind::Relocatable,
        });
        Self { index: Index::new(units, symbols.collect()), identities: Identities::default() }
    }

    /// The functions at `address` in a part, the innermost inlined one first. The outermost is named
    /// after `symbol`. It has no name if only its lines are known.
    pub fn sources(&self, part: usize, address: u64, symbol: Option<&Symbol>) -> Vec<Source> {
        let Some(unit) = self.index.unit_at(part, address) else { return Vec::new() };
        let (units, code) = (&self.index.units, self.index.code(unit));
        let source = |Identity { name, definition }, (file, line): (Option<u64>, _)| {
            let file = file.and_then(|file| units.file(unit, file)).map(|path| path.to_string());
            Source { name, definition, file, line }
        };
        let mut place = code.row_at(address).map_or((None, None), |row| (Some(row.file), row.line));
        let Some(function) = code.function_at(address) else {
            return vec![source(Identity::default(), place)];
        };
        let mut sources = Vec::new();
        for call in function.inlined(units).at(address) {
            sources.push(source(self.identities.of(&self.index, call.callee, None), place));
            place = (call.file, call.line);
        }
        sources.retain(|inlined| inlined.name.is_some());
        sources.push(source(self.identities.of(&self.index, function.entry, symbol), place));
        sources
    }

    /// The compiler that built the code at `address`, with its flags if it records them.
    pub fn producer(&self, part: usize, address: u64) -> Option<String> {
        let unit = self.index.units.whole(self.index.unit_at(part, address)?);
        let root = unit.entry(unit.header.root_offset()).ok()?;
        let producer = unit.attr_string(root.attr_value(gimli::DW_AT_producer)?).ok()?;
        Some(producer.to_string_lossy().into_owned())
    }

    /// A `.dwo` file that was needed and not found.
    pub fn missing_file(&self) -> Option<&Path> {
        self.index.units.split_files.missing()
    }
}
