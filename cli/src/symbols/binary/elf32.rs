//! An x86_64 kernel that was turned into an ELF32, since multiboot loaders take no other.
//!
//! Its code and DWARF are as they were linked, but its headers and symbols say i386, and have lost
//! the upper halves of their addresses. It is turned back in memory.

use std::collections::BTreeMap;

use object::elf::{
    self, FileHeader32, FileHeader64, ProgramHeader64, SectionHeader32, SectionHeader64, Sym32,
    Sym64,
};
use object::read::elf::{ElfFile32, FileHeader, SectionHeader};
use object::{
    Endianness, Object, ObjectKind, ObjectSection, U16, U32, U64, bytes_of, bytes_of_slice,
};

use super::sections::{code, is_code, section_reader};

/// The ELF64 that the file with these bytes was made from, if it was.
pub fn restore(bytes: &'static [u8]) -> Option<Vec<u8>> {
    let header = FileHeader32::<Endianness>::parse(bytes).ok()?;
    let endian = header.endian().ok()?;
    if !matches!(header.e_machine(endian), elf::EM_386 | elf::EM_X86_64) {
        return None;
    }
    let parse = |bytes| object::File::parse(bytes).ok();
    let object =
        parse(bytes).or_else(|| parse(&*without_dynamic_symbols(header, bytes)?.leak()))?;
    let object::File::Elf32(elf) = &object else { return None };
    if object.kind() == ObjectKind::Relocatable || !is_64_bit(&object) {
        return None;
    }
    rewrite(elf, &UpperHalves::read(&object))
}

/// A position-independent kernel has such a table, which `objcopy` leaves in the 64-bit layout.
fn without_dynamic_symbols(header: &FileHeader32<Endianness>, bytes: &[u8]) -> Option<Vec<u8>> {
    let (endian, mut copy) = (header.endian().ok()?, bytes.to_vec());
    let table = copy.get_mut(header.e_shoff(endian) as usize..)?;
    let (sections, _): (&mut [SectionHeader32<Endianness>], _) =
        object::slice_from_bytes_mut(table, header.e_shnum(endian).into()).ok()?;
    let dynamic = sections.iter_mut().find(|section| section.sh_type(endian) == elf::SHT_DYNSYM)?;
    dynamic.sh_type.set(endian, elf::SHT_NULL);
    Some(copy)
}

/// DWARF says so. Without it, the moves do: in 64-bit code, many have the prefix for 64 bits, and in
/// 32-bit code those bytes are `dec eax` and the like, which seldom come before one.
fn is_64_bit(object: &object::File<'static>) -> bool {
    const ENOUGH_MOVES: usize = 50_000;
    const FEWEST_WIDE_MOVES: usize = 8;
    let first = gimli::DebugInfo::from(section_reader(object, ".debug_info")).units().next();
    if matches!(first, Ok(Some(unit)) if unit.address_size() == 8) {
        return true;
    }
    let code = code(object);
    let pairs = code.iter().flat_map(|(_, bytes)| bytes.windows(2));
    let moves = pairs.filter(|pair| matches!(pair[1], 0x89 | 0x8b)).take(ENOUGH_MOVES);
    let (mut wide, mut all) = (0, 0);
    for pair in moves {
        wide += usize::from(matches!(pair[0], 0x48 | 0x49 | 0x4c | 0x4d));
        all += 1;
    }
    wide >= FEWEST_WIDE_MOVES && wide * 5 > all
}

/// The whole address of each section of code that DWARF has lines for, by its lower half.
struct UpperHalves(BTreeMap<u32, u64>);

impl UpperHalves {
    fn read(object: &object::File<'static>) -> Self {
        let load = |section: gimli::SectionId| Ok::<_, ()>(section_reader(object, section.name()));
        let mut known = BTreeMap::new();
        let Ok(dwarf) = gimli::Dwarf::load(load) else { return Self(known) };
        let mut headers = dwarf.units();
        while let Ok(Some(header)) = headers.next() {
            let ranges = dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit));
            let Ok(mut ranges) = ranges else { continue };
            while let Ok(Some(gimli::Range { begin, .. })) = ranges.next() {
                let holds = |section: &object::Section<'_, '_>| {
                    let offset = u64::from(begin as u32).wrapping_sub(section.address());
                    is_code(section) && offset < section.size()
                };
                // What the linker discarded lies at 0, so the highest claim is the true one.
                if let Some(section) = object.sections().find(holds) {
                    let upper = known.entry(section.address() as u32).or_default();
                    *upper = (begin >> 32 << 32).max(*upper);
                }
            }
        }
        Self(known)
    }

    /// Data goes with the code before it. Without DWARF, the top 2 GiB are where kernels are linked.
    fn widen(&self, address: u32) -> u64 {
        let is_top = |address: u32| (address as i32) < 0;
        match self.0.range(..=address).next_back() {
            Some((&code, upper)) if is_top(code) == is_top(address) => upper | u64::from(address),
            _ => address as i32 as u64,
        }
    }
}

/// The file as it is, followed by new tables, with a new header that points at those.
fn rewrite(elf: &ElfFile32<'static, Endianness>, halves: &UpperHalves) -> Option<Vec<u8>> {
    let endian = elf.endian();
    let number = |value: U32<Endianness>| U64::new(endian, value.get(endian).into());
    let address = |value: U32<Endianness>| U64::new(endian, halves.widen(value.get(endian)));
    let mut bytes = elf.data().to_vec();
    let mut append = |more: &[u8]| {
        let start = bytes.len().max(size_of::<FileHeader64<Endianness>>()).next_multiple_of(8);
        bytes.resize(start, 0);
        bytes.extend_from_slice(more);
        (U64::new(endian, start as u64), U64::new(endian, more.len() as u64))
    };

    let mut sections = Vec::new();
    for (index, old) in elf.elf_section_table().enumerate() {
        let flags = old.sh_flags(endian);
        let is_loaded = flags.contains(elf::SHF_ALLOC);
        let mut new = SectionHeader64 {
            sh_name: old.sh_name,
            sh_type: old.sh_type,
            sh_flags: U64::new(endian, elf::SectionFlags(flags.0 & !elf::SHF_COMPRESSED.0)),
            sh_addr: if is_loaded { address(old.sh_addr) } else { number(old.sh_addr) },
            sh_offset: number(old.sh_offset),
            sh_size: number(old.sh_size),
            sh_link: old.sh_link,
            sh_info: old.sh_info,
            sh_addralign: number(old.sh_addralign),
            sh_entsize: number(old.sh_entsize),
        };
        let content = || elf.section_by_index(index).ok()?.uncompressed_data().ok();
        match old.sh_type.get(endian) {
            elf::SHT_SYMTAB => {
                let content = content()?;
                let old: &[Sym32<Endianness>] = object::slice_from_all_bytes(&content).ok()?;
                let symbols = old.iter().map(|old| Sym64 {
                    st_name: old.st_name,
                    st_info: old.st_info,
                    st_other: old.st_other,
                    st_shndx: old.st_shndx,
                    st_value: address(old.st_value),
                    st_size: number(old.st_size),
                });
                (new.sh_offset, new.sh_size) = append(bytes_of_slice(&symbols.collect::<Vec<_>>()));
                new.sh_entsize = U64::new(endian, size_of::<Sym64<Endianness>>() as u64);
            }
            // These are laid out by the word size too, and a kernel's say nothing of its code.
            elf::SHT_DYNSYM | elf::SHT_DYNAMIC | elf::SHT_REL | elf::SHT_RELA => {
                new.sh_type = U32::new(endian, elf::SHT_NULL);
            }
            _ if flags.contains(elf::SHF_COMPRESSED) => {
                (new.sh_offset, new.sh_size) = append(&content().unwrap_or_default());
            }
            _ => {}
        }
        sections.push(new);
    }
    let segments = elf.elf_program_headers().iter().map(|old| ProgramHeader64 {
        p_type: old.p_type,
        p_flags: old.p_flags,
        p_offset: number(old.p_offset),
        p_vaddr: address(old.p_vaddr),
        p_paddr: number(old.p_paddr),
        p_filesz: number(old.p_filesz),
        p_memsz: number(old.p_memsz),
        p_align: number(old.p_align),
    });

    let old = elf.elf_header();
    let size = |size: usize| U16::new(endian, size as u16);
    let header = FileHeader64 {
        e_ident: elf::Ident { class: elf::ELFCLASS64, ..old.e_ident },
        e_type: old.e_type,
        e_machine: U16::new(endian, elf::EM_X86_64),
        e_version: old.e_version,
        e_entry: number(old.e_entry),
        e_phoff: append(bytes_of_slice(&segments.collect::<Vec<_>>())).0,
        e_shoff: if sections.is_empty() {
            U64::default()
        } else {
            append(bytes_of_slice(&sections)).0
        },
        e_flags: old.e_flags,
        e_ehsize: size(size_of::<FileHeader64<Endianness>>()),
        e_phentsize: size(size_of::<ProgramHeader64<Endianness>>()),
        e_phnum: old.e_phnum,
        e_shentsize: size(size_of::<SectionHeader64<Endianness>>()),
        e_shnum: old.e_shnum,
        e_shstrndx: old.e_shstrndx,
    };
    bytes[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    Some(bytes)
}
