//! A binary's DWARF, whether it is linked or left in object files.

use std::path::Path;
use std::rc::Rc;

use super::build::Extent;
use super::debug_map::DebugMap;
use super::dwarf::Dwarf;
use super::file::File;
use super::source::Source;
use super::split_debug_paths::SplitDebugPaths;
use super::table::{Symbol, SymbolTable};

/// The other files that may know more of a binary's code.
pub struct DebugFiles {
    pub debug: Option<Rc<File>>,
    /// Holds what `dwz` took out of several debug files.
    pub supplement: Option<Rc<File>>,
    pub split_paths: SplitDebugPaths,
}

pub struct DebugInfo {
    dwarf: Dwarf,
    map: Option<DebugMap>,
}

impl DebugInfo {
    pub fn read(file: &Rc<File>, others: &DebugFiles, table: &Rc<SymbolTable>) -> Option<Self> {
        let mut files = others.debug.iter().chain([file]).filter(|file| file.has_debug_info());
        let split_paths = others.split_paths.clone();
        if let Some(file) = files.find(|file| file.object.is_some()) {
            let file = file.with(Extent::DebugInfo);
            let object = file.object.as_ref()?;
            let supplement = others.supplement.as_ref().and_then(|file| file.object.as_ref());
            let dwarf = Dwarf::read(&[(object, table.clone())], supplement, split_paths);
            return Some(Self { dwarf, map: None });
        }
        let map = others
            .debug
            .iter()
            .chain([file])
            .find_map(|file| DebugMap::read(file, &split_paths))?;
        Some(Self { dwarf: Dwarf::read(&map.parts(), None, split_paths), map: Some(map) })
    }

    fn translate(&self, address: u64) -> Option<(usize, u64)> {
        self.map.as_ref().map_or(Some((0, address)), |map| map.translate(address))
    }

    /// The functions at `address`, the innermost inlined one first, and the last named after `symbol`.
    pub fn sources(&self, address: u64, symbol: Option<&Symbol>) -> Vec<Source> {
        let sources = |(part, address)| self.dwarf.sources(part, address, symbol);
        self.translate(address).map(sources).unwrap_or_default()
    }

    pub fn producer(&self, address: u64) -> Option<String> {
        let (part, address) = self.translate(address)?;
        self.dwarf.producer(part, address)
    }

    pub fn missing_file(&self) -> Option<&Path> {
        self.map.as_ref().and_then(DebugMap::missing_file).or(self.dwarf.missing_file())
    }
}
