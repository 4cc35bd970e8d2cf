//! Reading a Mach-O image as dyld has mapped it. All that is needed lies in its `__TEXT` segment,
//! which starts with the header, also in the shared cache.

use core::ops::Range;
use std::string::String;

use framehop::ExplicitModuleSectionInfo;
use object::LittleEndian;
use object::macho::{Section64, SegmentCommand64};
use object::read::macho::{MachHeader as _, Section as _, Segment as _};

use super::libraries::header_at;
use crate::hosted::modules::{Library, Table};
use crate::hosted::os::suspend::images::Image;

pub struct Layout<'a> {
    image: &'a Image,
    uuid: Option<[u8; 16]>,
    text: &'a SegmentCommand64<LittleEndian>,
    sections: &'a [Section64<LittleEndian>],
}

impl<'a> Layout<'a> {
    pub fn of(image: &'a Image) -> Option<Self> {
        let header = header_at(image.base)?;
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
        self.image.base..self.image.base + self.text.vmsize(LittleEndian) as usize
    }

    pub fn describe(&self) -> Library {
        Library {
            name: self.image.path.clone(),
            range: self.addresses(),
            code: self.addresses(),
            build_id: self.uuid.map(Into::into).unwrap_or_default(),
            is_permanent: self.image.is_permanent,
        }
    }

    fn section(&self, name: &[u8]) -> Option<Range<u64>> {
        let section = self.sections.iter().find(|section| section.name() == name)?;
        let (start, segment) = (section.addr(LittleEndian), self.stated());
        let end = start.checked_add(section.size(LittleEndian))?;
        (segment.start <= start && end <= segment.end).then_some(start..end)
    }

    fn table(&self, name: &[u8]) -> Option<Table> {
        let (section, base) = (self.section(name)?, self.stated().start);
        let offsets = (section.start - base) as usize..(section.end - base) as usize;
        // SAFETY: the section lies within the segment, all of which is mapped readable.
        Some(unsafe { self.image.table(offsets) })
    }

    pub fn unwind_tables(&self) -> Option<framehop::Module<Table>> {
        let sections = ExplicitModuleSectionInfo {
            base_svma: self.stated().start,
            // Compact unwind data holds only between prologue and epilogue, so framehop reads those.
            text_svma: self.section(b"__text"),
            text: self.table(b"__text"),
            stubs_svma: self.section(b"__stubs").or_else(|| self.section(b"__auth_stubs")),
            stub_helper_svma: self.section(b"__stub_helper"),
            unwind_info: self.table(b"__unwind_info"),
            eh_frame_svma: self.section(b"__eh_frame"),
            eh_frame: self.table(b"__eh_frame"),
            ..ExplicitModuleSectionInfo::default()
        };
        let Range { start, end } = self.addresses();
        Some(framehop::Module::new(String::new(), start as u64..end as u64, start as u64, sections))
    }
}
