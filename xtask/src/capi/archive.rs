//! Makes the freestanding archive, with one member for each function and each piece of data.
//!
//! A linker takes only the members that are needed, so a kernel pays for no more than it calls,
//! even without `--gc-sections`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use object::{
    Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind, SymbolFlags, SymbolIndex,
    SymbolKind, SymbolScope, write,
};

struct Member {
    bytes: Vec<u8>,
    /// The global symbols that it defines.
    symbols: Vec<String>,
}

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
    Ok(archive(&members.collect::<Result<Vec<_>>>()?))
}

/// Which of the four sections that every kernel's linker script has `section` goes into, if any.
fn plain_name(section: &object::Section) -> Option<(&'static str, SectionKind)> {
    match section.kind() {
        _ if section.size() == 0 || section.name() == Ok(".eh_frame") => None,
        SectionKind::Text => Some((".text", SectionKind::Text)),
        SectionKind::ReadOnlyData | SectionKind::ReadOnlyString => {
            Some((".rodata", SectionKind::ReadOnlyData))
        }
        SectionKind::Data => Some((".data", SectionKind::Data)),
        SectionKind::UninitializedData => Some((".bss", SectionKind::UninitializedData)),
        _ => None,
    }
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
    ) -> Result<Member> {
        let object = self.object;
        let mut out =
            write::Object::new(object.format(), object.architecture(), object.endianness());
        out.flags = object.flags();
        out.add_section(vec![], b".note.GNU-stack".into(), SectionKind::Other);
        let id = out.add_section(vec![], name.into(), kind);
        match kind {
            SectionKind::UninitializedData => {
                out.append_section_bss(id, section.size(), section.align())
            }
            _ => out.append_section_data(id, section.data()?, section.align()),
        };

        let (mut ids, mut symbols) = (BTreeMap::new(), Vec::new());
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
            symbols.extend(is_exported.then(|| name.to_owned()));
            if self.shared.contains(&symbol.index().0) {
                out.add_symbol(defined(&link_name(symbol.index()), SymbolScope::Linkage));
                symbols.push(link_name(symbol.index()));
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
        Ok(Member { bytes: out.write()?, symbols })
    }
}

/// An `ar` archive with its index. Rust ships no `ar`, and the system's may not read ELF.
fn archive(members: &[Member]) -> Vec<u8> {
    const MAGIC: &[u8] = b"!<arch>\n";
    let entry = |name: &str, content: &[u8]| {
        let header =
            format!("{name:<16}{0:<12}{0:<6}{0:<6}{1:<8}{2:<10}`\n", 0, 644, content.len());
        [header.as_bytes(), content, &b"\n"[..content.len() % 2]].concat()
    };
    let (mut body, mut offsets, mut names) = (Vec::new(), Vec::new(), Vec::new());
    for (number, member) in members.iter().enumerate() {
        offsets.extend(member.symbols.iter().map(|_| body.len()));
        names.extend(member.symbols.iter().flat_map(|name| name.bytes().chain([0])));
        body.extend(entry(&format!("tickprof{number}.o/"), &member.bytes));
    }
    let index = |body_at: usize| {
        let numbers = [offsets.len()].into_iter().chain(offsets.iter().map(|at| body_at + at));
        let numbers: Vec<u8> = numbers.flat_map(|number| (number as u32).to_be_bytes()).collect();
        entry("/", &[&numbers[..], &names].concat())
    };
    [MAGIC, &index(MAGIC.len() + index(0).len()), &body].concat()
}
