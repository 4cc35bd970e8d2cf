//! Reading a PE image as the loader has mapped it: its build id, unwind tables and imports.

use core::ffi::CStr;
use core::mem::offset_of;
use core::ops::Range;
use std::boxed::Box;
use std::vec::Vec;

use windows_sys::Win32::System::Diagnostics::Debug::{
    IMAGE_DEBUG_DIRECTORY, IMAGE_DEBUG_TYPE_CODEVIEW, IMAGE_DIRECTORY_ENTRY_DEBUG,
    IMAGE_DIRECTORY_ENTRY_EXCEPTION, IMAGE_DIRECTORY_ENTRY_IMPORT, IMAGE_NT_HEADERS64,
    IMAGE_NT_OPTIONAL_HDR64_MAGIC, IMAGE_SCN_MEM_EXECUTE, IMAGE_SECTION_HEADER,
};
use windows_sys::Win32::System::SystemServices::{
    IMAGE_DOS_HEADER, IMAGE_IMPORT_DESCRIPTOR, IMAGE_ORDINAL_FLAG64,
};

use super::memory::readable_from;
use crate::hosted::modules::tables::pe::PeTables;
use crate::hosted::modules::{Library, Load, Reader};
use crate::hosted::os::suspend::images::Image;

/// A type for which any bytes are a value.
trait Plain: Copy {}
impl Plain for u64 {}
impl Plain for IMAGE_DEBUG_DIRECTORY {}
impl Plain for IMAGE_DOS_HEADER {}
impl Plain for IMAGE_IMPORT_DESCRIPTOR {}
impl Plain for IMAGE_NT_HEADERS64 {}
impl Plain for IMAGE_SECTION_HEADER {}

fn values<T: Plain>(bytes: &[u8]) -> impl Iterator<Item = T> {
    // SAFETY: each chunk has the size of a `T`, and any bytes are one.
    bytes
        .chunks_exact(size_of::<T>())
        .map(|chunk| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() })
}

fn value_at<T: Plain>(bytes: &[u8], offset: usize) -> Option<T> {
    values(bytes.get(offset..)?).next()
}

/// All ranges in here are offsets from the image's base.
pub struct Layout<'a> {
    image: &'a Image,
    headers: IMAGE_NT_HEADERS64,
    /// The sections that are executable.
    code: Vec<Range<usize>>,
}

impl<'a> Layout<'a> {
    pub fn of(image: &'a Image) -> Option<Self> {
        // SAFETY: this much has just been found readable.
        let start = unsafe { image.bytes(0..readable_from(image.base)) };
        let at = usize::try_from(value_at::<IMAGE_DOS_HEADER>(start, 0)?.e_lfanew).ok()?;
        let headers: IMAGE_NT_HEADERS64 = value_at(start, at)?;
        let optional_header = at + offset_of!(IMAGE_NT_HEADERS64, OptionalHeader);
        let table =
            start.get(optional_header + usize::from(headers.FileHeader.SizeOfOptionalHeader)..)?;
        let sections =
            values::<IMAGE_SECTION_HEADER>(table).take(headers.FileHeader.NumberOfSections.into());
        let code = sections
            .filter(|section| section.Characteristics & IMAGE_SCN_MEM_EXECUTE != 0)
            .map(|section| {
                // SAFETY: both fields of the union are plain numbers.
                let (start, size) =
                    (section.VirtualAddress as usize, unsafe { section.Misc.VirtualSize });
                start..start + size as usize
            });
        (headers.OptionalHeader.Magic == IMAGE_NT_OPTIONAL_HDR64_MAGIC).then(|| Self {
            image,
            headers,
            code: code.collect(),
        })
    }

    fn size(&self) -> usize {
        self.headers.OptionalHeader.SizeOfImage as usize
    }

    fn addresses(&self, offsets: Range<usize>) -> Range<usize> {
        self.image.base + offsets.start..self.image.base + offsets.end
    }

    /// As much of the start of `wanted` as is in the image and readable. Packed and protected
    /// libraries have parts that are not.
    fn readable(&self, wanted: Range<usize>) -> Range<usize> {
        let (limit, mut end) = (wanted.end.min(self.size()), wanted.start);
        while end < limit {
            match readable_from(self.image.base + end) {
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

    fn directory(&self, entry: u16) -> Range<usize> {
        let header = self.headers.OptionalHeader;
        let directory = header.DataDirectory[usize::from(entry)];
        let start = directory.VirtualAddress as usize;
        let exists = u32::from(entry) < header.NumberOfRvaAndSizes;
        if exists { start..start + directory.Size as usize } else { 0..0 }
    }

    fn directory_bytes(&self, entry: u16) -> &'a [u8] {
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
        let entries =
            values::<IMAGE_DEBUG_DIRECTORY>(self.directory_bytes(IMAGE_DIRECTORY_ENTRY_DEBUG));
        let code_view =
            entries.filter(|entry| entry.Type == IMAGE_DEBUG_TYPE_CODEVIEW).find_map(|entry| {
                self.bytes(entry.AddressOfRawData as usize, 24).strip_prefix(b"RSDS")?.get(..20)
            });
        let stamp = [self.headers.FileHeader.TimeDateStamp, self.size() as u32];
        code_view.map_or_else(|| stamp.map(u32::to_le_bytes).concat(), Vec::from)
    }

    fn imports(&self) -> impl Iterator<Item = IMAGE_IMPORT_DESCRIPTOR> {
        let imports =
            values::<IMAGE_IMPORT_DESCRIPTOR>(self.directory_bytes(IMAGE_DIRECTORY_ENTRY_IMPORT));
        imports.take_while(|import| import.Name != 0)
    }

    pub(super) fn imported_libraries(&self) -> impl Iterator<Item = &'a CStr> {
        self.imports().filter_map(|import| self.name_at(import.Name as usize))
    }

    /// The address of the word through which the image calls `function`, and whether that word is
    /// among code.
    pub(super) fn import_slot(&self, function: &CStr) -> Option<(usize, bool)> {
        const HINT_BYTES: usize = 2;
        let slot = self.imports().find_map(|import| {
            // SAFETY: both fields of the union are plain numbers.
            let names =
                Some(unsafe { import.Anonymous.OriginalFirstThunk }).filter(|&at| at != 0)?;
            let names = values::<u64>(self.bytes(names as usize, self.size()));
            let index = names.take_while(|&name| name != 0).position(|name| {
                name & IMAGE_ORDINAL_FLAG64 == 0
                    && self.name_at(name as usize + HINT_BYTES) == Some(function)
            })?;
            Some(import.FirstThunk as usize + index * size_of::<u64>())
        });
        let slot = slot.filter(|slot| slot.is_multiple_of(size_of::<u64>()))?;
        Some((self.image.base + slot, self.code.iter().any(|code| code.contains(&slot))))
    }
}

pub(super) fn describe(image: &Image, load: Load, reader: &Reader) -> Option<Library> {
    let layout = Layout::of(image)?;
    let code = layout.code.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
    let functions = layout.addresses(layout.directory(IMAGE_DIRECTORY_ENTRY_EXCEPTION));
    Some(Library {
        load,
        path: image.path.clone(),
        range: layout.addresses(0..layout.size()),
        code: layout.addresses(code.unwrap_or(0..0)),
        entry: None,
        build_id: layout.build_id(),
        is_permanent: image.is_permanent,
        tables: Some(Box::new(PeTables::new(image.base, functions, reader.clone()))),
    })
}
