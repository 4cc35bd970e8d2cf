//! What only an object's file has: where its sections lie, and those that are not loaded.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::{FileExt as _, OpenOptionsExt as _};
use std::vec::Vec;

use object::elf;
use object::read::ReadCache;
use object::read::elf::{FileHeader as _, SectionHeader as _};

use super::image::{ENDIAN, Header};
use crate::hosted::modules::Reader;
use crate::hosted::modules::tables::dwarf::FileSections;

/// The sections of the object that is mapped at `start`, if its file can still be had.
pub(super) fn sections(reader: &Reader, path: &[u8], start: usize, bias: usize) -> FileSections {
    // The program's own file can be opened even after it was deleted.
    let paths = [path, b"/proc/self/exe"].into_iter().filter(|_| path.starts_with(b"/"));
    let mut files = paths.filter_map(open).filter(|file| is_mapped_at(reader, file, start));
    files.next().and_then(|file| read_sections(&file, bias)).unwrap_or_default()
}

pub(super) fn open(path: &[u8]) -> Option<File> {
    File::options().read(true).custom_flags(libc::O_NONBLOCK).open(OsStr::from_bytes(path)).ok()
}

/// An object starts with its headers and its build id.
fn is_mapped_at(reader: &Reader, file: &File, start: usize) -> bool {
    let (mut in_file, mut in_memory) = ([0; 1024], [0; 1024]);
    file.read_exact_at(&mut in_file, 0).is_ok()
        && reader.read(start, &mut in_memory)
        && in_file == in_memory
}

fn read_sections(file: &File, bias: usize) -> Option<FileSections> {
    let data = &ReadCache::new(file);
    let table = Header::parse(data).ok()?.sections(ENDIAN, data).ok()?;
    let section = |name: &[u8]| {
        let (_, section) = table.section_by_name(ENDIAN, name)?;
        Some(section).filter(|section| !section.sh_flags(ENDIAN).contains(elf::SHF_COMPRESSED))
    };
    let eh_frame = section(b".eh_frame").map(|section| {
        let start = bias.wrapping_add(section.sh_addr(ENDIAN) as usize);
        start..start.saturating_add(section.sh_size(ENDIAN) as usize)
    });
    let debug_frame = section(b".debug_frame").and_then(|section| {
        let (offset, len) = section.file_range(ENDIAN)?;
        if offset.checked_add(len)? > file.metadata().ok()?.len() {
            return None;
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(len as usize).ok()?;
        bytes.resize(len as usize, 0);
        file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    });
    Some(FileSections { eh_frame, debug_frame: debug_frame.unwrap_or_default() })
}
