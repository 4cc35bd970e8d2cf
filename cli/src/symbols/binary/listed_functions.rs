//! Where functions lie in PE and Mach-O files, whose symbols have no sizes.

use std::ops::Range;

use object::read::macho::MachOFile64;
use object::{Architecture, Endianness, Object, ObjectSection};

/// A PE file leaves out functions that use no stack.
pub fn listed_functions(object: &object::File<'static>) -> Vec<Range<u64>> {
    match object {
        object::File::MachO64(macho) => in_macho(macho),
        object::File::Pe64(_) => in_pe(object),
        _ => None,
    }
    .unwrap_or_default()
}

/// Each function reaches to the next, or to the end of its section.
fn in_macho(macho: &MachOFile64<'static, Endianness>) -> Option<Vec<Range<u64>>> {
    let starts = starts_in_macho(macho)?;
    let sections = macho.sections();
    let sections: Vec<_> = sections
        .map(|found| found.address()..found.address().saturating_add(found.size()))
        .collect();
    let functions = starts.iter().enumerate().filter_map(|(index, &start)| {
        let end = sections.iter().find(|section| section.contains(&start))?.end;
        Some(start..starts.get(index + 1).map_or(end, |&next| next.min(end)))
    });
    Some(functions.collect())
}

fn starts_in_macho(macho: &MachOFile64<'static, Endianness>) -> Option<Vec<u64>> {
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

fn in_pe(object: &object::File<'static>) -> Option<Vec<Range<u64>>> {
    let address = |offset: u32| object.relative_address_base().wrapping_add(offset.into());
    let table = object.section_by_name(".pdata")?.data().ok()?;
    let words: Vec<u32> =
        table.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    if object.architecture() == Architecture::X86_64 {
        let entries = words.as_chunks().0.iter();
        return Some(entries.map(|&[start, end, _unwind]| address(start)..address(end)).collect());
    }
    // On aarch64, the count of instructions is in the entry, or in the record that it points at.
    let instructions = |unwind: u32| match unwind & 3 {
        0 => {
            let record =
                object.sections().find_map(|at| at.data_range(address(unwind), 4).ok()?)?;
            Some(u32::from_le_bytes(record.try_into().ok()?) & 0x3_ffff)
        }
        _ => Some(unwind >> 2 & 0x7ff),
    };
    let functions = words.as_chunks().0.iter().map(|&[start, unwind]| {
        address(start)..address(start.saturating_add(4 * instructions(unwind).unwrap_or(0)))
    });
    Some(functions.collect())
}
