//! Names for the stubs through which a binary calls functions of other libraries.
//!
//! Linkers order and shape their stubs in many ways, but each jumps through a slot that the loader
//! fills in, and the slot's relocation names the function.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashMap;
use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Register};
use object::read::elf::{Crel, ElfFile, FileHeader, SectionHeader, Sym};
use object::read::macho::{LoadCommandVariant, MachOFile64, Nlist, Section};
use object::{Architecture, Endianness, Object, ObjectSection, SymbolIndex};

use super::demangle::STUB_SUFFIXES;
use super::listed::{Symbol, as_written};

const SECTIONS: [&str; 5] = [".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"];

/// How a stub says which function it calls.
enum Link {
    Slot(u64),
    /// The number of a relocation of `.plt`, which a stub hands to the loader on its first call.
    Number(u64),
}

enum Callee {
    Named(&'static [u8]),
    /// Chosen for the CPU by the function at this address, which has its name.
    ChosenBy(u64),
}

#[derive(Default)]
struct Slots {
    callees: HashMap<u64, Callee>,
    by_number: Vec<u64>,
}

/// `symbols` are the binary's others.
pub fn stubs(object: &object::File<'static>, symbols: &[Symbol]) -> Vec<Symbol> {
    match object {
        object::File::Elf32(elf) => in_elf(object, &slots(elf), symbols),
        object::File::Elf64(elf) => in_elf(object, &slots(elf), symbols),
        object::File::MachO64(macho) => in_macho(object, macho).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn in_elf(object: &object::File<'static>, slots: &Slots, symbols: &[Symbol]) -> Vec<Symbol> {
    let table = [".got.plt", ".got"].iter().find_map(|name| object.section_by_name(name));
    let table = table.map_or(0, |section| section.address());
    let sections = SECTIONS.iter().filter_map(|name| object.section_by_name(name));
    let found = sections.flat_map(|section| {
        let (start, bytes) = (section.address(), section.data().unwrap_or_default());
        match object.architecture() {
            _ if start.checked_add(bytes.len() as u64).is_none() => Vec::new(),
            Architecture::X86_64 => x86(start, bytes, 64, table),
            Architecture::I386 => x86(start, bytes, 32, table),
            Architecture::Aarch64 => aarch64(start, bytes),
            Architecture::Riscv32 | Architecture::Riscv64 => riscv(start, bytes),
            _ => Vec::new(),
        }
    });
    let name = |link| -> Option<Cow<'_, str>> {
        let slot = match link {
            Link::Slot(slot) => slot,
            Link::Number(number) => *slots.by_number.get(usize::try_from(number).ok()?)?,
        };
        match *slots.callees.get(&slot)? {
            Callee::Named(name) => Some(as_written(object, name)),
            Callee::ChosenBy(address) => {
                let there = symbols.iter().filter(|symbol| symbol.range.start == address);
                Some(there.min_by_key(|symbol| symbol.preference())?.name.clone())
            }
        }
    };
    let stub = |(range, link)| {
        Some(Symbol::function((name(link)? + STUB_SUFFIXES[0]).into_owned().into(), range))
    };
    found.filter_map(stub).collect()
}

fn slots<Elf: FileHeader>(elf: &ElfFile<'static, Elf>) -> Slots {
    let (endian, data, symbols) = (elf.endian(), elf.data(), elf.elf_dynamic_symbol_table());
    let mut slots = Slots::default();
    for section in elf.sections() {
        let header = section.elf_section_header();
        let relocations: Vec<Crel> = match (header.rela(endian, data), header.rel(endian, data)) {
            _ if !header.sh_flags(endian).contains(object::elf::SHF_ALLOC) => continue,
            (Ok(Some((all, _))), _) => {
                all.iter().map(|one| Crel::from_rela(one, endian, false)).collect()
            }
            (_, Ok(Some((all, _)))) => all.iter().map(|one| Crel::from_rel(one, endian)).collect(),
            _ => continue,
        };
        if section.name().is_ok_and(|name| name.ends_with(".plt")) {
            slots.by_number = relocations.iter().map(|relocation| relocation.r_offset).collect();
        }
        let in_slot = |slot| {
            let bytes = elf.sections().find_map(|section| section.data_range(slot, 4).ok()?)?;
            Some(u32::from_le_bytes(bytes.try_into().ok()?).into())
        };
        let callee = |relocation: &Crel| match (relocation.symbol(), elf.architecture()) {
            (Some(index), _) => Some(Callee::Named(
                symbols.symbol(index).ok()?.name(endian, symbols.strings()).ok()?,
            )),
            (None, architecture) if !is_chosen(architecture, relocation) => None,
            (None, Architecture::I386) => in_slot(relocation.r_offset).map(Callee::ChosenBy),
            (None, _) => Some(Callee::ChosenBy(relocation.r_addend as u64)),
        };
        slots
            .callees
            .extend(relocations.iter().filter_map(|one| Some((one.r_offset, callee(one)?))));
    }
    slots
}

fn is_chosen(architecture: Architecture, relocation: &Crel) -> bool {
    use object::elf::{
        R_386_IRELATIVE, R_AARCH64_IRELATIVE, R_RISCV_IRELATIVE, R_X86_64_IRELATIVE,
    };
    relocation.r_type
        == match architecture {
            Architecture::X86_64 => R_X86_64_IRELATIVE,
            Architecture::I386 => R_386_IRELATIVE,
            Architecture::Aarch64 => R_AARCH64_IRELATIVE,
            _ => R_RISCV_IRELATIVE,
        }
}

/// A stub has 16 bytes, or 8 if it is only a jump. `table` is what `ebx` points at on i386.
fn x86(start: u64, bytes: &[u8], bits: u32, table: u64) -> Vec<(Range<u64>, Link)> {
    const I386_RELOCATION_SIZE: u64 = 8;
    let (mut stubs, mut offset) = (Vec::new(), 0);
    while let Some(rest) = bytes.get(offset..).filter(|rest| !rest.is_empty()) {
        let address = start + offset as u64;
        let code = &rest[..rest.len().min(16)];
        let code: Vec<_> =
            Decoder::with_ip(bits, code, address, DecoderOptions::NONE).into_iter().collect();
        let is_push = |code: Code| matches!(code, Code::Pushq_imm32 | Code::Pushd_imm32);
        let push = code.iter().find(|instruction| is_push(instruction.code()));
        let first_jump = code.iter().position(|one| one.flow_control() != FlowControl::Next);
        let is_short =
            first_jump == Some(0) && !code.get(1).is_some_and(|next| is_push(next.code()));
        let size = rest.len().min(if is_short { 8 } else { 16 });
        let link =
            first_jump.map(|index| &code[index]).and_then(|jump| match jump.flow_control() {
                FlowControl::IndirectBranch if jump.memory_base() == Register::EBX => Some(
                    Link::Slot((table as u32).wrapping_add(jump.memory_displacement32()).into()),
                ),
                FlowControl::IndirectBranch => Some(Link::Slot(jump.memory_displacement64())),
                _ if bits == 32 => {
                    push.map(|push| Link::Number(push.immediate(0) / I386_RELOCATION_SIZE))
                }
                _ => push.map(|push| Link::Number(push.immediate(0))),
            });
        stubs.extend(link.map(|link| (address..address + size as u64, link)));
        offset += size;
    }
    stubs
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// A stub is `adrp x16` and `ldr x17`, perhaps after `bti c`, and ends in `br x17`.
fn aarch64(start: u64, bytes: &[u8]) -> Vec<(Range<u64>, Link)> {
    const BTI_C: u32 = 0xd503_245f;
    const BR_X17: u32 = 0xd61f_0220;
    let words = words(bytes);
    let address = |index: usize| start + 4 * index as u64;
    let stub = |index: usize| {
        let (adrp, ldr) = (words[index], *words.get(index + 1)?);
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 {
            return None;
        }
        let pages = i64::from((adrp << 8) as i32 >> 13) << 2 | i64::from(adrp >> 29 & 3);
        let page = (address(index) & !0xfff).wrapping_add_signed(pages << 12);
        let first = index - usize::from(words[..index].last() == Some(&BTI_C));
        let last = index + words[index..].iter().take(8).position(|&word| word == BR_X17)?;
        let slot = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
        Some((address(first)..address(last + 1), Link::Slot(slot)))
    };
    (0..words.len()).filter_map(stub).collect()
}

/// A stub has 16 bytes, and starts with `auipc t3` and a load of `t3`.
fn riscv(start: u64, bytes: &[u8]) -> Vec<(Range<u64>, Link)> {
    let stub = |(index, &[auipc, load, ..]): (usize, &[u32; 4])| {
        let address = start + 16 * index as u64;
        let distance = i64::from((auipc & !0xfff) as i32) + i64::from(load as i32 >> 20);
        let link = Link::Slot(address.wrapping_add_signed(distance));
        (auipc & 0xfff == 0xe17 && load & 0xf_8fff == 0xe_0e03)
            .then_some((address..address + 16, link))
    };
    words(bytes).as_chunks().0.iter().enumerate().filter_map(stub).collect()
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
