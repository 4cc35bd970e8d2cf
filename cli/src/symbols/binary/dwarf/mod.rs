//! Functions, inlined calls, files and lines from DWARF.
//!
//! This reads `gimli`'s entries itself, since `addr2line` cannot be told which functions the linker
//! discarded, and does not say where a function is defined.

mod debug_map;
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

use self::debug_map::DebugMap;
use self::identity::{Identities, Identity};
use self::index::Index;
use self::split::SplitFiles;
use self::units::Units;
use super::table::{Symbol, SymbolTable};
use super::{DebugFiles, Extent, File, Source};

pub struct DebugInfo {
    index: Index,
    identities: Identities,
    /// For a binary whose DWARF was left in its object files.
    map: Option<DebugMap>,
}

impl DebugInfo {
    pub fn read(file: &Rc<File>, others: &DebugFiles, table: &Rc<SymbolTable>) -> Option<Self> {
        let files = || others.debug.iter().chain([file]);
        let linked = files().find(|file| file.object.is_some() && file.has_debug_info());
        let linked = linked.map(|file| file.with(Extent::DebugInfo));
        let (mut map, paths) = (None, &others.split_paths);
        let parts = match &linked {
            Some(file) => vec![(file.object.as_ref()?, table.clone())],
            None => map.insert(files().find_map(|file| DebugMap::read(file, paths))?).parts(),
        };
        let supplement = others.supplement.as_ref().and_then(|file| file.object.as_ref());
        let objects = parts.iter().map(|(object, _)| *object);
        let units = Units::read(objects, supplement, SplitFiles::new(paths.clone()));
        let symbols = parts.into_iter().map(|(_, table)| table).collect();
        let index = Index::new(units, symbols, linked.is_some());
        Some(Self { index, identities: Identities::default(), map })
    }

    /// The unit that has the code at `address`, and the address there.
    fn unit_at(&self, address: u64) -> Option<(usize, u64)> {
        let (part, at) =
            self.map.as_ref().map_or(Some((0, address)), |map| map.translate(address))?;
        Some((self.index.unit_at(part, at)?, at))
    }

    /// The functions at `address`, the innermost inlined one first. The outermost is named
    /// after `symbol`. It has no name if only its lines are known.
    pub fn sources(&self, address: u64, symbol: Option<&Symbol>) -> Vec<Source> {
        let Some((unit, address)) = self.unit_at(address) else { return Vec::new() };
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
    pub fn producer(&self, address: u64) -> Option<String> {
        let unit = self.index.units.whole(self.unit_at(address)?.0);
        let root = unit.entry(unit.header.root_offset()).ok()?;
        let producer = unit.attr_string(root.attr_value(gimli::DW_AT_producer)?).ok()?;
        Some(producer.to_string_lossy().into_owned())
    }

    /// A `.dwo` or object file that was needed and not found.
    pub fn missing_file(&self) -> Option<&Path> {
        self.map.as_ref().and_then(DebugMap::missing_file).or(self
            .index
            .units
            .split_files
            .missing())
    }
}
