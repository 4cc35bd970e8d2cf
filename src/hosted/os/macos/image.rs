//! Reading a Mach-O image as dyld has mapped it. All that is needed lies in its `__TEXT` segment,
//! which starts with the header, also in the shared cache.

use core::ops::Range;
use core::ptr;
use std::boxed::Box;
use std::vec::Vec;

use object::LittleEndian;
use object::macho::{Section64, SegmentCommand64};
use object::read::macho::{MachHeader as _, Section as _, Segment as _};

use super::libraries::header_at;
use crate::hosted::modules::tables::macho::{MachOTables, Section, Sections};
use crate::hosted::modules::{Library, Load, Reader, Stamp};
use crate::hosted::os::suspend::images::Image;

struct MachOImage<'a> {
    image: &'a Image,
    uuid: Option<[u8; 16]>,
    text: &'a SegmentCommand64<LittleEndian>,
    sections: &'a [Section64<LittleEndian>],
}

impl<'a> MachOImage<'a> {
    fn of(image: &'a Image) -> Option<Self> {
        let header = header_at(image.base())?;
        // SAFETY: the load commands follow the header, and dyld has read them.
        let start = unsafe {
            image.bytes(0..size_of_val(&header) + header.sizeofcmds(LittleEndian) as usize)
        };
        let mut commands = header.load_commands(LittleEndian, start, 0).ok()?;
        let (text, sections) = core::iter::from_fn(|| commands.next().ok()?)
            .filter_map(|command| command.segment_64().ok()?)
            .find(|(segment, _)| segment.name() == b"__TEXT")?;
        let uuid = header.uuid(LittleEndian, start, 0).ok().flatten();
        Some(Self { image, uuid, text, sections: text.sections(LittleEndian, sections).ok()? })
    }

    /// The segment's addresses as the file states them.
    fn stated(&self) -> Range<u64> {
        let start = self.text.vmaddr(LittleEndian);
        start..start + self.text.vmsize(LittleEndian)
    }

    fn addresses(&self) -> Range<usize> {
        self.image.base()..self.image.base() + self.text.vmsize(LittleEndian) as usize
    }

    fn section(&self, name: &[u8]) -> Option<Range<u64>> {
        let section = self.sections.iter().find(|section| section.name() == name)?;
        let (start, segment) = (section.addr(LittleEndian), self.stated());
        let end = start.checked_add(section.size(LittleEndian))?;
        (segment.start <= start && end <= segment.end).then_some(start..end)
    }

    fn table(&self, name: &[u8]) -> Option<Section> {
        let (section, base) = (self.section(name)?, self.stated().start);
        let offsets = (section.start - base) as usize..(section.end - base) as usize;
        // SAFETY: the section lies within the segment, all of which is mapped readable.
        let bytes = unsafe { self.image.bytes(offsets) };
        if self.image.is_permanent {
            // SAFETY: the image is never unloaded.
            return Some(Section::Borrowed(unsafe { &*ptr::from_ref(bytes) }));
        }
        let mut copy = Vec::new();
        copy.try_reserve_exact(bytes.len()).ok()?;
        copy.extend_from_slice(bytes);
        Some(Section::Copied(copy))
    }

    fn unwind_tables(&self) -> MachOTables {
        let sections = Sections {
            base_svma: self.stated().start,
            // Compact unwind data holds only between prologue and epilogue, so framehop reads those.
            text_svma: self.section(b"__text"),
            text: self.table(b"__text"),
            stubs_svma: self.section(b"__stubs").or_else(|| self.section(b"__auth_stubs")),
            stub_helper_svma: self.section(b"__stub_helper"),
            unwind_info: self.table(b"__unwind_info"),
            eh_frame_svma: self.section(b"__eh_frame"),
            eh_frame: self.table(b"__eh_frame"),
            ..Sections::default()
        };
        MachOTables::new(self.addresses(), sections)
    }
}

pub(super) fn describe(image: &Image, load: Load, _: &Reader) -> Option<Library> {
    let layout = MachOImage::of(image)?;
    Some(Library {
        load,
        path: image.path.clone(),
        range: layout.addresses(),
        code: layout.addresses(),
        entry: None,
        build_id: layout.uuid.map(Into::into).unwrap_or_default(),
        stamp: Stamp::default(),
        is_permanent: image.is_permanent,
        tables: Some(Box::new(layout.unwind_tables())),
    })
}
