//! Names for the stubs through which a binary calls functions of other libraries.
//!
//! Linkers order and shape their stubs in many ways, but each jumps through a slot that the loader
//! fills in, and the slot's relocation names the function.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use object::read::elf::{Crel, ElfFile, FileHeader, SectionHeader, Sym};
use object::read::macho::{LoadCommandVariant, MachOFile64, Nlist, Section};
use object::{Endianness, Object, ObjectSection, SymbolIndex};
use tickprof_unwind::code::{Control, Effect, Target};

use super::Text;
use super::demangle::STUB_SUFFIXES;
use super::listed_symbols::{Symbol, as_written};

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];

/// How a stub says which function it calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Link {
    Slot(u64),
    /// What a stub hands to the loader on its first call, to name a relocation of `.plt`.
    Number(i64),
}

/// `symbols` are the binary's others.
pub fn stubs(
    object: &object::File<'static>,
    text: Option<&Text>,
    symbols: &[Symbol],
) -> Vec<Symbol> {
    match (object, text) {
        (object::File::Elf32(elf), Some(text)) => in_elf(object, elf, text, symbols),
        (object::File::Elf64(elf), Some(text)) => in_elf(object, elf, text, symbols),
        (object::File::MachO64(macho), _) => in_macho(object, macho).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn in_elf<Elf: FileHeader>(
    object: &object::File<'static>,
    elf: &ElfFile<'static, Elf>,
    text: &Text,
    symbols: &[Symbol],
) -> Vec<Symbol> {
    let table = [".got.plt", ".got"].iter().find_map(|name| object.section_by_name(name));
    let table = table.map_or(0, |section| section.address());
    let sections = SECTIONS.iter().filter_map(|name| object.section_by_name(name));
    let extents = sections.map(|of| of.address()..of.address().saturating_add(of.size()));
    let stubs = Vec::from_iter(extents.flat_map(|section| in_section(text, section, table)));
    let mut relocations = HashMap::from_iter(stubs.iter().map(|&(_, link)| (link, None)));
    find_relocations(elf, &mut relocations);

    let (endian, dynamic) = (elf.endian(), elf.elf_dynamic_symbol_table());
    let name = |relocation: Crel| -> Option<Cow<'_, str>> {
        if let Some(index) = relocation.symbol() {
            let name = dynamic.symbol(index).ok()?.name(endian, dynamic.strings()).ok()?;
            return Some(as_written(object, name));
        }
        // The function at this address chooses one for the CPU, and has its name.
        let there =
            symbols.iter().filter(|symbol| symbol.range.start == relocation.r_addend as u64);
        Some(there.min_by_key(|symbol| symbol.preference())?.name.clone())
    };
    let stub = |(range, link)| {
        let name = name(relocations[&link]?)? + STUB_SUFFIXES[0];
        Some(Symbol::function(name.into_owned().into(), range))
    };
    stubs.into_iter().filter_map(stub).collect()
}

/// Fills in the relocation of each link that is `wanted`.
fn find_relocations<Elf: FileHeader>(
    elf: &ElfFile<'static, Elf>,
    wanted: &mut HashMap<Link, Option<Crel>>,
) {
    let (endian, data) = (elf.endian(), elf.data());
    let in_slot = |slot| {
        let bytes = elf.sections().find_map(|section| section.data_range(slot, 4).ok()?)?;
        Some(u32::from_le_bytes(bytes.try_into().ok()?).into())
    };
    for section in elf.sections() {
        let header = section.elf_section_header();
        let (relocations, has_addends): (Vec<Crel>, _) =
            match (header.rela(endian, data), header.rel(endian, data)) {
                _ if !header.sh_flags(endian).contains(object::elf::SHF_ALLOC) => continue,
                (Ok(Some((all, _))), _) => {
                    (all.iter().map(|one| Crel::from_rela(one, endian, false)).collect(), true)
                }
                (_, Ok(Some((all, _)))) => {
                    (all.iter().map(|one| Crel::from_rel(one, endian)).collect(), false)
                }
                _ => continue,
            };
        let is_numbered = section.name().is_ok_and(|name| name.ends_with(".plt"));
        // Without addends, as on i386, stubs count in bytes, and the addend lies in the slot.
        let step = if has_addends { 1 } else { size_of::<Elf::Rel>() };
        for (number, mut relocation) in (0..).step_by(step).zip(relocations) {
            let links = [
                Some(Link::Slot(relocation.r_offset)),
                is_numbered.then_some(Link::Number(number)),
            ];
            for link in links.into_iter().flatten() {
                let Some(found) = wanted.get_mut(&link) else { continue };
                if !has_addends {
                    relocation.r_addend = in_slot(relocation.r_offset).unwrap_or(0);
                }
                *found = Some(relocation);
            }
        }
    }
}

/// A stub reaches to its jump, and over the padding after that. `table` is that of the slots.
fn in_section(text: &Text, section: Range<u64>, table: u64) -> Vec<(Range<u64>, Link)> {
    let mut stubs: Vec<(Range<u64>, Link)> = Vec::new();
    let (mut start, mut pushed, mut goes_on) = (None, None, false);
    for (address, instruction) in text.instructions(section) {
        let end = address.saturating_add(instruction.length.into());
        if let Some(Effect::PushConstant(number)) = instruction.effects().last() {
            // Straight after a jump through a slot, this is where the slot leads at first.
            (pushed, goes_on) = (Some(Link::Number(number)), start.is_none());
        }
        if goes_on || (start.is_none() && text.is_filler(address, &instruction)) {
            stubs
                .last_mut()
                .filter(|(last, _)| last.end == address)
                .into_iter()
                .for_each(|(last, _)| last.end = end);
            goes_on &= instruction.control == Control::Next;
            continue;
        }
        let first = *start.get_or_insert(address);
        if let Control::Jump(target) | Control::Borrow(target) = instruction.control {
            let link = match text.stub_target(first).unwrap_or(target) {
                Target::Slot(slot) => Some(Link::Slot(slot)),
                Target::InTable(offset) => Some(Link::Slot(text.arch.add(table, offset))),
                _ => pushed,
            };
            stubs.extend(link.map(|link| (first..end, link)));
            (start, pushed) = (None, None);
        }
    }
    stubs
}

/// Here a table lists the symbol of each stub.
fn in_macho(
    object: &object::File<'static>,
    macho: &MachOFile64<'static, Endianness>,
) -> Option<Vec<Symbol>> {
    let (endian, symbols) = (macho.endian(), macho.macho_symbol_table());
    let mut commands = macho.macho_load_commands().ok()?;
    let indirect = std::iter::from_fn(|| commands.next().ok()?).find_map(|command| {
        let Ok(LoadCommandVariant::Dysymtab(table)) = command.variant() else { return None };
        table.indirect_symbols(endian, macho.data()).ok()
    })?;
    let section = macho.section_by_name("__stubs")?;
    let size = u64::from(section.macho_section().symbol_stub_size(endian));
    let indices = section.macho_section().indirect_symbols(endian, indirect).ok()?;
    let stubs = indices.iter().zip(0..).filter_map(|(index, number)| {
        let symbol = symbols.symbol(SymbolIndex(index.get(endian).0 as usize)).ok()?;
        let name = as_written(object, symbol.name(endian, symbols.strings()).ok()?);
        let start = section.address().checked_add(number * size)?;
        Some(Symbol::function(name + STUB_SUFFIXES[1], start..start.checked_add(size)?))
    });
    Some(stubs.collect())
}
