//! The contents of a binary's sections.

use std::borrow::Cow;

use gimli::{EndianSlice, RunTimeEndian};
use object::{Object, ObjectSection, ObjectSegment, SectionKind};

pub type Reader = EndianSlice<'static, RunTimeEndian>;

/// The address and content of each section that holds code. A debug file has none.
pub fn code(object: &object::File<'static>) -> Vec<(u64, &'static [u8])> {
    if object.sections().next().is_none() {
        let segments = object.segments().filter(|segment| segment.permissions().executable());
        return segments.filter_map(|found| Some((found.address(), found.data().ok()?))).collect();
    }
    let in_file = |section: &object::Section| section.file_range().is_some_and(|at| at.0 != 0);
    let sections = object.sections().filter(|found| is_code(found) && in_file(found));
    sections.filter_map(|found| Some((found.address(), found.data().ok()?))).collect()
}

/// Whether `section` is executable, also in a debug file, which keeps only its header.
pub fn is_code(section: &object::Section) -> bool {
    match section.flags() {
        object::SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_EXECINSTR),
        _ => section.kind() == SectionKind::Text || section.name() == Ok("__stubs"),
    }
}

/// The content of a section, which is empty when it is missing or damaged.
pub fn section_reader(object: &object::File<'static>, name: &str) -> Reader {
    let bytes = match object.section_by_name(name).map(|section| section.uncompressed_data()) {
        Some(Ok(Cow::Borrowed(bytes))) => bytes,
        Some(Ok(Cow::Owned(bytes))) => bytes.leak(),
        _ => &[],
    };
    let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    EndianSlice::new(bytes, endian)
}
