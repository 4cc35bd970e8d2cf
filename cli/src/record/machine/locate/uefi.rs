//! Knowing UEFI's own code. It runs from RAM, also long after the boot, and each of its drivers lies
//! there as a PE image whose header says that it is one.

use foldhash::HashMap;
use object::pe::{self, ImageDosHeader, ImageNtHeaders32};
use object::read::pe::ImageOptionalHeader;

use super::Page;
use crate::record::machine::memory::GuestMemory;
use crate::record::machine::ram::PAGE;

/// How far its header can lie before a driver's code.
const MOST_PAGES: u64 = 192;

/// For memory that is slow to read: the image that starts at each page, if one does.
#[derive(Default)]
pub struct Drivers(HashMap<u64, Option<Image>>);

#[derive(Clone, Copy)]
struct Image {
    bytes: u64,
    is_driver: bool,
}

impl Drivers {
    pub fn hold(&mut self, memory: &GuestMemory<'_>, address: u64) -> bool {
        // UEFI maps memory at its physical addresses.
        if memory.physical(address) != Some(address) {
            return false;
        }
        if !memory.is_slow() {
            self.0.clear();
        }
        let mut pages = (0..=address / PAGE).rev().take(MOST_PAGES as usize).map(|of| of * PAGE);
        let mut image_at = |page| *self.0.entry(page).or_insert_with(|| image(memory, page));
        let nearest = pages.find_map(|page| Some((page, image_at(page)?)));
        nearest.is_some_and(|(start, image)| image.is_driver && address - start < image.bytes)
    }
}

/// The fields that are read lie at the same offsets in a 64-bit header.
fn image(memory: &GuestMemory<'_>, page: u64) -> Option<Image> {
    let offset = ImageDosHeader::parse(&memory.code::<64>(page)?[..]).ok()?.nt_headers_offset();
    let (start, offset): (Page, _) = (memory.code(page)?, offset as usize);
    let (headers, _) = object::from_bytes::<ImageNtHeaders32>(start.get(offset..)?).ok()?;
    let drivers =
        [pe::IMAGE_SUBSYSTEM_EFI_BOOT_SERVICE_DRIVER, pe::IMAGE_SUBSYSTEM_EFI_RUNTIME_DRIVER];
    start[offset..].starts_with(b"PE\0\0").then(|| Image {
        bytes: headers.optional_header.size_of_image().into(),
        is_driver: drivers.contains(&headers.optional_header.subsystem()),
    })
}
