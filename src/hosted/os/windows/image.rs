//! Reading a PE image as the loader has mapped it: its build id, unwind tables and imports.

use core::ffi::CStr;
use core::ops::Range;
use std::boxed::Box;
use std::vec::Vec;

use object::LittleEndian as LE;
use object::pe::{
    self, ImageDebugDirectory, ImageDosHeader, ImageImportDescriptor, ImageNtHeaders64,
    ImageThunkData64,
};
use object::pod::{self, Pod};
use object::read::pe::{DataDirectories, ImageNtHeaders, ImageThunkData};

use super::memory::readable_from;
use crate::hosted::modules::tables::pe::PeTables;
use crate::hosted::modules::{Library, Load, Reader, Stamp};
use crate::hosted::os::suspend::images::Image;

/// As many as `bytes` holds whole.
fn values<T: Pod>(bytes: &[u8]) -> &[T] {
    pod::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(values, _)| values)
}

fn range(start: u32, size: u32) -> Range<usize> {
    start as usize..start as usize + size as usize
}

/// All ranges in here are offsets from the image's base.
pub struct PeImage<'a> {
    image: &'a Image,
    headers: &'a ImageNtHeaders64,
    directories: DataDirectories<'a>,
    /// The sections that are executable.
    code: Vec<Range<usize>>,
}

impl<'a> PeImage<'a> {
    pub fn of(image: &'a Image) -> Option<Self> {
        // SAFETY: this much has just been found readable.
        let start = unsafe { image.bytes(0..readable_from(image.base())) };
        let mut offset = ImageDosHeader::parse(start).ok()?.nt_headers_offset().into();
        let (headers, directories) = ImageNtHeaders64::parse(start, &mut offset).ok()?;
        let sections = headers.sections(start, offset).ok()?;
        let code = sections
            .iter()
            .filter(|section| section.characteristics.get(LE).contains(pe::IMAGE_SCN_MEM_EXECUTE))
            .map(|section| range(section.virtual_address.get(LE), section.virtual_size.get(LE)));
        Some(Self { image, headers, directories, code: code.collect() })
    }

    fn size(&self) -> usize {
        self.headers.optional_header.size_of_image.get(LE) as usize
    }

    fn addresses(&self, offsets: Range<usize>) -> Range<usize> {
        self.image.base() + offsets.start..self.image.base() + offsets.end
    }

    /// As much of the start of `wanted` as is in the image and readable. Packed and protected
    /// libraries have parts that are not.
    fn readable(&self, wanted: Range<usize>) -> Range<usize> {
        let (limit, mut end) = (wanted.end.min(self.size()), wanted.start);
        while end < limit {
            match readable_from(self.image.base() + end) {
                0 => break,
                more => end = limit.min(end + more),
            }
        }
        wanted.start..end
    }

    fn bytes(&self, start: usize, most: usize) -> &'a [u8] {
        // SAFETY: the range has just been found readable.
        unsafe { self.image.bytes(self.readable(start..start + most)) }
    }

    fn directory(&self, entry: usize) -> Range<usize> {
        let found = self.directories.get(entry).map(|directory| directory.address_range());
        found.map_or(0..0, |(start, size)| range(start, size))
    }

    fn directory_bytes(&self, entry: usize) -> &'a [u8] {
        let directory = self.directory(entry);
        self.bytes(directory.start, directory.len())
    }

    fn name_at(&self, offset: usize) -> Option<&'a CStr> {
        CStr::from_bytes_until_nul(self.bytes(offset, 256)).ok()
    }

    fn largest_code(&self) -> Option<Range<usize>> {
        self.code.iter().max_by_key(|section| section.len()).cloned()
    }

    /// The addresses of the main section of code.
    pub(super) fn text(&self) -> Option<Range<usize>> {
        Some(self.addresses(self.readable(self.largest_code()?)))
    }

    /// The CodeView GUID and age, or else what symbol servers know an image by.
    fn build_id(&self) -> Vec<u8> {
        let entries: &[ImageDebugDirectory] =
            values(self.directory_bytes(pe::IMAGE_DIRECTORY_ENTRY_DEBUG));
        let code_view = entries
            .iter()
            .filter(|entry| entry.typ.get(LE) == pe::IMAGE_DEBUG_TYPE_CODEVIEW)
            .map(|entry| self.bytes(entry.address_of_raw_data.get(LE) as usize, 24))
            .find_map(|record| record.strip_prefix(b"RSDS")?.get(..20));
        let stamp = [self.headers.file_header.time_date_stamp.get(LE), self.size() as u32];
        code_view.map_or_else(|| stamp.map(u32::to_le_bytes).concat(), Vec::from)
    }

    /// Not `object`'s import table, which needs the names and their users in one readable piece.
    fn imports(&self) -> impl Iterator<Item = &'a ImageImportDescriptor> {
        let imports: &[ImageImportDescriptor] =
            values(self.directory_bytes(pe::IMAGE_DIRECTORY_ENTRY_IMPORT));
        imports.iter().take_while(|import| import.name.get(LE) != 0)
    }

    pub(super) fn imported_libraries(&self) -> impl Iterator<Item = &'a CStr> {
        self.imports().filter_map(|import| self.name_at(import.name.get(LE) as usize))
    }

    /// The address of the word through which the image calls `function`, and whether that word is
    /// among code.
    pub(super) fn import_slot(&self, function: &CStr) -> Option<(usize, bool)> {
        const HINT_BYTES: usize = 2;
        let slot = self.imports().find_map(|import| {
            let names = Some(import.original_first_thunk.get(LE)).filter(|&at| at != 0)?;
            let names: &[ImageThunkData64] = values(self.bytes(names as usize, self.size()));
            let index = names.iter().take_while(|name| name.raw() != 0).position(|name| {
                !name.is_ordinal()
                    && self.name_at(name.address() as usize + HINT_BYTES) == Some(function)
            })?;
            Some(import.first_thunk.get(LE) as usize + index * size_of::<u64>())
        });
        let slot =
            slot.filter(|slot| slot.is_multiple_of(size_of::<u64>()) && *slot < self.size())?;
        Some((self.image.base() + slot, self.code.iter().any(|code| code.contains(&slot))))
    }
}

pub(super) fn describe(image: &Image, load: Load, reader: &Reader) -> Option<Library> {
    let pe = PeImage::of(image)?;
    let code = pe.code.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let functions = pe.addresses(pe.directory(pe::IMAGE_DIRECTORY_ENTRY_EXCEPTION));
    Some(Library {
        load,
        path: image.path.clone(),
        range: pe.addresses(0..pe.size()),
        code: pe.addresses(code.unwrap_or(0..0)),
        entry: None,
        build_id: pe.build_id(),
        stamp: Stamp::default(),
        is_permanent: image.is_permanent,
        tables: Some(Box::new(PeTables::new(image.base(), functions, reader.clone()))),
    })
}
