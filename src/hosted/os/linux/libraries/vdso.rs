//! The symbols of the code that the kernel maps into every process.

use std::vec::Vec;

use object::read::elf::{FileHeader as _, Sym as _};
use object::{elf, pod};

use super::image::{self, ENDIAN};
use crate::hosted::modules::{NameFunction, Reader};

pub(super) fn address() -> Option<usize> {
    // SAFETY: takes a plain number.
    Some(unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as usize).filter(|&start| start != 0)
}

pub(super) fn name_exports(reader: &Reader, name: NameFunction<'_>) -> Option<()> {
    // It is mapped whole, is linked at 0, and ends with its section headers.
    let start = address()?;
    let header = image::header_at(reader, start)?;
    let table_bytes = usize::from(header.e_shnum(ENDIAN)) * usize::from(header.e_shentsize(ENDIAN));
    let words = image::copy(reader, start, header.e_shoff(ENDIAN) as usize + table_bytes)?;
    let data = pod::bytes_of_slice(&words);
    let symbols =
        header.sections(ENDIAN, data).ok()?.symbols(ENDIAN, data, elf::SHT_DYNSYM).ok()?;
    let mut functions: Vec<_> =
        symbols.iter().filter(|symbol| symbol.st_type() == elf::STT_FUNC).collect();
    // `clock_gettime` is a weak alias of `__vdso_clock_gettime`, and the C library's name too.
    functions.sort_by_key(|symbol| (symbol.st_value(ENDIAN), symbol.is_weak()));
    functions.dedup_by_key(|symbol| symbol.st_value(ENDIAN));
    for symbol in functions {
        let first = start + symbol.st_value(ENDIAN) as usize;
        name(
            first..first + symbol.st_size(ENDIAN) as usize,
            symbols.symbol_name(ENDIAN, symbol).ok()?,
        );
    }
    Some(())
}
