//! Inlined calls, files and lines from DWARF.

use super::Source;
use super::demangle::demangle;
use crate::symbols::file::{Reader, section_reader};

pub struct Dwarf(addr2line::Context<Reader>);

impl Dwarf {
    pub fn read(
        object: &object::File<'static>,
        supplement: Option<&object::File<'static>>,
    ) -> Option<Self> {
        let load = |object| {
            gimli::Dwarf::load(|section| {
                use gimli::SectionId::*;
                // These can be large and compressed, and say nothing about code.
                let unused = matches!(section, DebugLoc | DebugLocLists | DebugMacro | DebugTypes);
                Ok::<_, ()>(section_reader(object, if unused { ".none" } else { section.name() }))
            })
            .ok()
        };
        let mut dwarf = load(object)?;
        if let Some(supplement) = supplement.and_then(load) {
            dwarf.set_sup(supplement);
        }
        addr2line::Context::from_dwarf(dwarf).ok().map(Self)
    }

    /// The functions at `address`, the innermost inlined one first.
    pub fn sources(&self, address: u64) -> Vec<Source> {
        let Ok(mut frames) = self.0.find_frames(address).skip_all_loads() else { return vec![] };
        let frames = std::iter::from_fn(|| frames.next().ok()?);
        let sources = frames.map(|frame| Source {
            name: frame.function.and_then(|function| Some(demangle(&function.raw_name().ok()?))),
            definition: None,
            file: frame.location.as_ref().and_then(|location| location.file.map(String::from)),
            line: frame.location.and_then(|location| location.line),
        });
        sources.collect()
    }

    /// The compiler that built the code at `address`, with its flags if it records them.
    pub fn producer(&self, address: u64) -> Option<String> {
        let unit = self.0.find_dwarf_and_unit(address).skip_all_loads()?;
        let mut entries = unit.entries();
        let producer = entries.next_dfs().ok()??.attr_value(gimli::DW_AT_producer)?;
        Some(unit.attr_string(producer).ok()?.to_string_lossy().into_owned())
    }
}
