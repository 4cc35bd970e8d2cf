//! Where functions start in PE and Mach-O files, whose symbols have no sizes.

use object::read::macho::MachOFile64;
use object::{Architecture, Endianness, Object, ObjectSection};

/// The addresses at which functions start or end.
pub fn function_bounds(object: &object::File<'static>) -> Vec<u64> {
    match object {
        object::File::MachO64(macho) => in_macho(macho),
        object::File::Pe64(_) => in_pe(object),
        _ => None,
    }
    .unwrap_or_default()
}

fn in_macho(macho: &MachOFile64<'static, Endianness>) -> Option<Vec<u64>> {
    let (endian, data) = (macho.endian(), macho.data());
    let text =
        macho.segments().find(|found| object::ObjectSegment::name(found) == Ok(Some("__TEXT")))?;
    let mut commands = macho.macho_load_commands().ok()?;
    while let Some(command) = commands.next().ok()? {
        if let Ok(object::read::macho::LoadCommandVariant::LinkeditData(table)) = command.variant()
            && let Ok(mut starts) =
                table.function_starts(endian, data, object::ObjectSegment::address(&text))
        {
            return Some(std::iter::from_fn(|| starts.next().ok()?).collect());
        }
    }
    None
}

fn in_pe(object: &object::File<'static>) -> Option<Vec<u64>> {
    // An entry is a start, an end and unwind data on x86_64, and lacks the end on aarch64.
    let (words, bounds) =
        if object.architecture() == Architecture::X86_64 { (3, 2) } else { (2, 1) };
    let table = object.section_by_name(".pdata")?.data().ok()?;
    let entries = table.as_chunks::<4>().0.chunks_exact(words);
    let offsets = entries.flat_map(|entry| &entry[..bounds]).map(|&word| u32::from_le_bytes(word));
    Some(offsets.map(|offset| object.relative_address_base().wrapping_add(offset.into())).collect())
}
