//! A relocatable ELF, such as a kernel's module, linked in memory so that it reads as any other.
//!
//! Its sections of code lie one after the other. A loader may put them anywhere, so a call that
//! leaves its section leads to `.imports`, where nothing is known of the callee.

use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use object::{
    Object, ObjectSection, ObjectSymbol, Relocation, RelocationTarget, SectionFlags, SectionIndex,
    SectionKind, SymbolFlags, elf,
};

use super::build::{Extent, is_read_as_dwarf};
use super::relocations::Field;
use super::sections::is_code;
use super::written_elf::{Elf, MOST_SECTIONS, Section, Symbol};

/// Not 0, where debug information stands for code that was discarded.
const BASE: u64 = 0x1000_0000;
const IMPORTS_BYTES: usize = 32;
const LARGEST_ALIGNMENT: u64 = 1 << 16;

pub struct Module {
    pub elf: Vec<u8>,
    /// The bytes of its code that a loader fills in.
    pub relocated: Vec<Range<u64>>,
}

/// With [`Extent::Code`], it has no symbols and no debug information.
pub fn link(object: &object::File<'_>, extent: Extent) -> Result<Module> {
    let machine = match object {
        object::File::Elf32(elf) => elf.elf_header().e_machine.get(elf.endian()).0,
        object::File::Elf64(elf) => elf.elf_header().e_machine.get(elf.endian()).0,
        _ => bail!("it is no ELF"),
    };
    ensure!(object.sections().any(|section| is_code(&section)), "it has no code");
    let is_known = object.is_little_endian() && object.sections().count() < MOST_SECTIONS;
    ensure!(is_known, "it is big-endian, or has over {MOST_SECTIONS} sections");
    let layout = Layout::of(object).context("its sections are too large")?;
    let (mut sections, mut relocated) = (Vec::new(), Vec::new());
    for old in object.sections() {
        let SectionFlags::Elf { sh_type, sh_flags } = old.flags() else { continue };
        let (name, address) = (old.name().unwrap_or_default(), layout.address(old.index()));
        let is_needed = is_code(&old)
            || old.kind() == SectionKind::Note
            || (extent > Extent::Code && (is_read_as_dwarf(name) || describes_code(name)));
        let content = (is_needed && sh_type != elf::SHT_NOBITS).then(|| old.uncompressed_data());
        let mut content = content.transpose()?.map(Vec::from);
        let relocations = content.is_some().then(|| old.relocations()).into_iter().flatten();
        for (offset, relocation) in relocations {
            let field = Field::of(object.architecture(), &relocation);
            let bytes = content.as_mut().and_then(|of| of.get_mut(usize::try_from(offset).ok()?..));
            let bytes = bytes.context("a relocation lies outside its section")?;
            let place = address + offset;
            let within = is_code(&old).then(|| old.index());
            let target = layout.target(object, &relocation, within);
            field.apply(bytes, place, target, relocation.has_implicit_addend());
            relocated.extend(within.map(|_| place..place + field.length() as u64));
        }
        // Tables of symbols and names are written anew.
        let name = if is_needed || is_read_as_dwarf(name) { name.as_bytes() } else { b"" };
        let flags = sh_flags.0 & !elf::SHF_COMPRESSED.0;
        sections.push(Section { name, kind: sh_type.0, flags, address, size: old.size(), content });
    }
    let has_code = sections.iter().any(|section| section.is_code() && section.content.is_some());
    sections.push(Section {
        name: b".imports",
        kind: elf::SHT_PROGBITS.0,
        flags: Section::CODE,
        address: layout.imports,
        size: IMPORTS_BYTES as u64,
        content: has_code.then(|| vec![0; IMPORTS_BYTES]),
    });

    let symbols = object.symbols().filter(|_| extent > Extent::Code).filter_map(|old| {
        let SymbolFlags::Elf { st_info, st_other } = old.flags() else { return None };
        let index = old.section_index().unwrap_or(SectionIndex(0));
        let address = layout.address(index).wrapping_add(old.address());
        let (name, kind) = (old.name_bytes().ok()?, [st_info.0, st_other.0]);
        Some(Symbol { name, address, size: old.size(), kind, section: index.0 as u16 })
    });
    let elf = Elf { machine, is_64: object.is_64(), sections, symbols: symbols.collect() }.write();
    relocated.retain(|range| !range.is_empty());
    relocated.sort_by_key(|range| range.start);
    Ok(Module { elf, relocated })
}

fn describes_code(section: &str) -> bool {
    [".eh_frame", ".ARM.", ".gnu_debug"].iter().any(|start| section.starts_with(start))
}

struct Layout {
    /// By the index of a section. It is 0 for one that is neither code nor a table for unwinding.
    addresses: Vec<u64>,
    imports: u64,
}

impl Layout {
    fn of(object: &object::File<'_>) -> Option<Self> {
        let (mut addresses, mut end) = (vec![0; object.sections().count() + 1], BASE);
        let mut reserve = |size: u64, alignment: u64| {
            let start = end.next_multiple_of(alignment.clamp(1, LARGEST_ALIGNMENT));
            end = start.checked_add(size).filter(|&end| end <= u32::MAX.into())?;
            Some(start)
        };
        for section in object.sections().filter(is_code) {
            addresses[section.index().0] = reserve(section.size(), section.align())?;
        }
        // An addend may point a little before a target.
        let imports = reserve(IMPORTS_BYTES as u64, 16)?;
        for section in object.sections().filter(|of| of.name().is_ok_and(describes_code)) {
            addresses[section.index().0] = reserve(section.size(), 8)?;
        }
        Some(Self { addresses, imports })
    }

    fn address(&self, section: SectionIndex) -> u64 {
        self.addresses.get(section.0).copied().unwrap_or(0)
    }

    /// With its addend. Code finds only what lies `within` its own section.
    fn target(
        &self,
        object: &object::File<'_>,
        relocation: &Relocation,
        within: Option<SectionIndex>,
    ) -> u64 {
        let RelocationTarget::Symbol(index) = relocation.target() else { return 0 };
        let symbol = object.symbol_by_index(index).ok();
        match symbol.and_then(|symbol| Some((symbol.section_index()?, symbol.address()))) {
            Some((section, offset)) if within.is_none_or(|own| own == section) => {
                self.address(section).wrapping_add(offset).wrapping_add_signed(relocation.addend())
            }
            _ if within.is_some() => self.imports + IMPORTS_BYTES as u64 / 2,
            _ => 0,
        }
    }
}
