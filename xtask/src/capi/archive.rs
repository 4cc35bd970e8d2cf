//! Makes the freestanding archive, with one member for each function and each piece of data.
//!
//! A linker takes only the members that are needed, so a kernel pays for no more than it calls,
//! even without `--gc-sections`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;

use anyhow::{Context, Result, bail};
use ar_archive_writer::{
    ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream,
};
use object::{
    Architecture, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolFlags,
    SymbolIndex, SymbolKind, SymbolScope, write,
};

/// Splits `object` by section. Of its symbols, only `exported` stay global under their own names.
pub fn split(object: &[u8], exported: &[String]) -> Result<Vec<u8>> {
    let object = object::File::parse(object)?;
    let sections = || object.sections().filter_map(|found| Some((plain_name(&found)?, found)));
    let mut shared = BTreeSet::new();
    for (_, section) in sections() {
        for (_, relocation) in section.relocations() {
            if let RelocationTarget::Symbol(index) = relocation.target()
                && object.symbol_by_index(index)?.section_index() != Some(section.index())
            {
                shared.insert(index.0);
            }
        }
    }
    let splitter = Splitter { object: &object, exported, shared };
    let members = sections().map(|(name, section)| splitter.member(name, &section));
    archive(members.collect::<Result<_>>()?)
}

/// Which of the four sections that every kernel's linker script has `section` goes into, if any.
fn plain_name(section: &object::Section) -> Option<(&'static str, SectionKind)> {
    match section.kind() {
        _ if section.size() == 0 || section.name().is_ok_and(is_unwind_data) => None,
        SectionKind::Text => Some((".text", SectionKind::Text)),
        SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => {
            Some((".rodata", SectionKind::ReadOnlyData))
        }
        SectionKind::Data => Some((".data", SectionKind::Data)),
        SectionKind::UninitializedData => Some((".bss", SectionKind::UninitializedData)),
        _ => None,
    }
}

fn is_unwind_data(section: &str) -> bool {
    section == ".eh_frame" || section.starts_with(".ARM.ex")
}

struct Splitter<'a> {
    object: &'a object::File<'a>,
    exported: &'a [String],
    /// The symbols that one member needs from another.
    shared: BTreeSet<usize>,
}

/// How members refer to each other: by a name that no C program can have.
fn link_name(symbol: SymbolIndex) -> String {
    format!("tickprof_core.{}", symbol.0)
}

fn new_symbol(name: &str, scope: SymbolScope, section: write::SymbolSection) -> write::Symbol {
    let (kind, flags) = (SymbolKind::Label, SymbolFlags::None);
    write::Symbol { name: name.into(), value: 0, size: 0, kind, scope, weak: false, section, flags }
}

impl Splitter<'_> {
    fn member(
        &self,
        (name, kind): (&str, SectionKind),
        section: &object::Section,
    ) -> Result<Vec<u8>> {
        let object = self.object;
        let mut out =
            write::Object::new(object.format(), object.architecture(), object.endianness());
        out.flags = object.flags();
        // Arm's bare-metal compiler writes no such note, and its linker warns of a mix.
        if object.architecture() != Architecture::Arm {
            out.add_section(vec![], b".note.GNU-stack".into(), SectionKind::Other);
        }
        let id = out.add_section(vec![], name.into(), kind);
        match kind {
            SectionKind::UninitializedData => {
                out.append_section_bss(id, section.size(), section.align())
            }
            _ => out.append_section_data(id, section.data()?, section.align()),
        };

        let mut ids = BTreeMap::new();
        for symbol in
            object.symbols().filter(|found| found.section_index() == Some(section.index()))
        {
            let defined = |name: &str, scope| write::Symbol {
                value: symbol.address(),
                ..new_symbol(name, scope, write::SymbolSection::Section(id))
            };
            let name = symbol.name()?;
            let is_exported = self.exported.iter().any(|exported| exported == name);
            let scope = if is_exported { SymbolScope::Dynamic } else { SymbolScope::Compilation };
            let kind = if symbol.kind() == SymbolKind::Unknown {
                SymbolKind::Label
            } else {
                symbol.kind()
            };
            let copy = write::Symbol { kind, size: symbol.size(), ..defined(name, scope) };
            ids.insert(symbol.index().0, out.add_symbol(copy));
            if self.shared.contains(&symbol.index().0) {
                // Only of a function does a linker for Arm know whether it is Thumb code.
                let is_arm_function =
                    kind == SymbolKind::Text && object.architecture() == Architecture::Arm;
                let kind = if is_arm_function { kind } else { SymbolKind::Label };
                let link = defined(&link_name(symbol.index()), SymbolScope::Linkage);
                out.add_symbol(write::Symbol { kind, ..link });
            }
        }

        for (offset, relocation) in section.relocations() {
            let RelocationTarget::Symbol(index) = relocation.target() else {
                bail!("the library has a relocation without a symbol: {relocation:?}");
            };
            let target = object.symbol_by_index(index)?;
            target
                .section_index()
                .with_context(|| format!("the library needs {:?}", target.name()))?;
            let symbol = *ids.entry(index.0).or_insert_with(|| {
                let elsewhere = write::SymbolSection::Undefined;
                out.add_symbol(new_symbol(&link_name(index), SymbolScope::Linkage, elsewhere))
            });
            let (addend, flags) = (relocation.addend(), relocation.flags());
            out.add_relocation(id, write::Relocation { offset, symbol, addend, flags })?;
        }
        Ok(out.write()?)
    }
}

/// An `ar` archive with its index. Rust ships no `ar`, and the system's may not read ELF.
fn archive(objects: Vec<Vec<u8>>) -> Result<Vec<u8>> {
    let member = |(number, object)| {
        NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("tickprof{number}.o"))
    };
    let members: Vec<_> = objects.into_iter().enumerate().map(member).collect();
    let mut archive = Cursor::new(Vec::new());
    write_archive_to_stream(&mut archive, &members, ArchiveKind::Gnu, false, None)?;
    Ok(archive.into_inner())
}
