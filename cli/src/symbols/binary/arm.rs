//! What only a 32-bit Arm binary has: marks of its two instruction sets, and its own unwind tables.

use object::{Architecture, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};
use tickprof_unwind::arch::arm::{ARM, THUMB};
use tickprof_unwind::code::{Mark, Marks};
use tickprof_unwind::tables::ArmIndex;

/// By the assembler's mapping symbols, else by the lowest bit of each function's address and the entry's.
pub fn marks<'a>(objects: impl Iterator<Item = &'a object::File<'static>>) -> Marks {
    let by_address =
        |address: u64| (address & !1, Some(if address & 1 == 1 { THUMB } else { ARM }));
    let mut sorted: Vec<Mark> = Vec::new();
    for object in objects.filter(|object| object.architecture() == Architecture::Arm) {
        sorted.insert(0, (0, by_address(object.entry()).1));
        let symbols = || object.symbols().chain(object.dynamic_symbols());
        let functions = symbols().filter(|of| of.kind() == SymbolKind::Text && of.is_definition());
        sorted.extend(functions.map(|function| by_address(function.address())));
        // Debug sections have their own, at addresses that start from 0.
        let is_code =
            |index| object.section_by_index(index).is_ok_and(|of| super::file::is_code(&of));
        sorted.extend(symbols().filter_map(|symbol| {
            let set = match symbol.name_bytes().ok()? {
                [b'$', b'a'] | [b'$', b'a', b'.', ..] => Some(ARM),
                [b'$', b't'] | [b'$', b't', b'.', ..] => Some(THUMB),
                [b'$', b'd'] | [b'$', b'd', b'.', ..] => None,
                _ => return None,
            };
            is_code(symbol.section_index()?).then_some((symbol.address(), set))
        }));
    }
    // Of several at one address the last counts, and data there is an empty piece.
    sorted.sort_by_key(|mark| mark.0);
    sorted.dedup_by(|later, kept| {
        let is_same = later.0 == kept.0;
        kept.1 = if is_same && (later.1.is_some() || kept.0 == 0) { later.1 } else { kept.1 };
        is_same
    });
    Marks { sorted: sorted.leak(), bias: 0 }
}

/// Linker scripts rename both sections, and put the table among other constants.
pub fn index(object: &object::File<'static>) -> Option<ArmIndex<'static>> {
    use object::read::elf::SectionHeader as _;
    let object::File::Elf32(elf) = object else { return None };
    let is_index = |section: &object::read::elf::ElfSection32<'_, '_, object::Endianness>| {
        section.elf_section_header().sh_type(elf.endian()) == object::elf::SHT_ARM_EXIDX
    };
    let index =
        elf.sections().find(is_index).filter(|_| object.architecture() == Architecture::Arm)?;
    let loaded = object.segments().filter_map(|of| Some((of.address(), of.data().ok()?)));
    Some(ArmIndex { index: (index.address(), index.data().ok()?), loaded: loaded.collect() })
}
