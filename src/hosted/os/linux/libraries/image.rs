//! An ELF object as it lies in memory.

use core::ops::Range;
use core::{ptr, slice};
use std::boxed::Box;
use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::time::UNIX_EPOCH;
use std::vec;
use std::vec::Vec;

use object::read::elf::{FileHeader as _, NoteIterator, ProgramHeader as _};
use object::{NativeEndian, elf, pod};

use super::file;
use super::maps::Maps;
use crate::hosted::modules::tables::dwarf::{DwarfTables, Placement};
use crate::hosted::modules::{Library, Load, Reader, Stamp};
use crate::hosted::os::linux::go;

pub(super) type Header = elf::FileHeader64<NativeEndian>;
type Segment = elf::ProgramHeader64<NativeEndian>;
pub(super) const ENDIAN: NativeEndian = NativeEndian {};

/// A copy of `len` bytes of memory, aligned for any of ELF's types.
pub(super) fn copy(reader: &Reader, address: usize, len: usize) -> Option<Vec<u64>> {
    const MOST_BYTES: usize = 32 * 1024;
    let mut words = vec![0; Some(len).filter(|&len| len <= MOST_BYTES)?.div_ceil(8)];
    reader.read(address, &mut pod::bytes_of_slice_mut(&mut words)[..len]).then_some(words)
}

pub(super) fn header_at(reader: &Reader, address: usize) -> Option<Header> {
    Header::parse(pod::bytes_of_slice(&copy(reader, address, size_of::<Header>())?)).ok().copied()
}

fn segments_at(reader: &Reader, address: usize, count: usize) -> Option<Vec<Segment>> {
    let words = copy(reader, address, count * size_of::<Segment>())?;
    Some(pod::slice_from_bytes(pod::bytes_of_slice(&words), count).ok()?.0.to_vec())
}

pub(super) struct ElfImage {
    reader: Reader,
    /// What has been added to the addresses in its file.
    bias: usize,
    segments: Vec<Segment>,
}

impl ElfImage {
    /// `address_of` says where an offset in its file can be read.
    pub(super) fn with_bias(
        reader: &Reader,
        bias: usize,
        address_of: impl Fn(usize) -> Option<usize>,
    ) -> Option<Self> {
        let header = header_at(reader, address_of(0)?)?;
        let table = address_of(header.e_phoff(ENDIAN) as usize)?;
        Some(Self {
            reader: reader.clone(),
            bias,
            segments: segments_at(reader, table, header.e_phnum(ENDIAN).into())?,
        })
    }

    /// The object whose lowest segment starts at `start`, with its header.
    pub(super) fn at(reader: &Reader, start: usize) -> Option<Self> {
        let unmoved = Self::with_bias(reader, 0, |offset| start.checked_add(offset))?;
        Some(Self { bias: start.wrapping_sub(unmoved.range().start), ..unmoved })
    }

    /// What the kernel started: the program, or a loader that has not put the program in its place.
    pub(super) fn first(reader: &Reader) -> Option<Self> {
        // SAFETY: takes plain numbers.
        let [table, count, page] = [libc::AT_PHDR, libc::AT_PHNUM, libc::AT_PAGESZ]
            .map(|key| unsafe { libc::getauxval(key) } as usize);
        let unmoved =
            Self { reader: reader.clone(), bias: 0, segments: segments_at(reader, table, count)? };
        match unmoved.find(elf::PT_PHDR) {
            Some(stated) => Some(Self { bias: table.wrapping_sub(stated.start), ..unmoved }),
            None => Self::at(reader, table - table.checked_rem(page)?),
        }
    }

    fn place(&self, segment: &Segment) -> Range<usize> {
        let start = self.bias.wrapping_add(segment.p_vaddr(ENDIAN) as usize);
        start..start.saturating_add(segment.p_memsz(ENDIAN) as usize)
    }

    fn all(&self, kind: elf::ProgramType) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(move |segment| segment.p_type(ENDIAN) == kind)
    }

    fn find(&self, kind: elf::ProgramType) -> Option<Range<usize>> {
        self.all(kind).next().map(|segment| self.place(segment))
    }

    /// The loaded segments whose flags pass `is_wanted`.
    fn loaded(
        &self,
        is_wanted: fn(elf::ProgramFlags) -> bool,
    ) -> impl Iterator<Item = Range<usize>> {
        let segments =
            self.all(elf::PT_LOAD).filter(move |segment| is_wanted(segment.p_flags(ENDIAN)));
        segments.map(|segment| self.place(segment))
    }

    fn span(&self, is_wanted: fn(elf::ProgramFlags) -> bool) -> Range<usize> {
        self.loaded(is_wanted).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0)
    }

    pub(super) fn range(&self) -> Range<usize> {
        self.span(|_| true)
    }

    pub(super) fn segment_starts(&self) -> impl Iterator<Item = usize> {
        self.loaded(|_| true).map(|segment| segment.start)
    }

    pub(super) fn dynamic(&self) -> Option<usize> {
        self.find(elf::PT_DYNAMIC).map(|dynamic| dynamic.start)
    }

    /// Where the loader keeps its chain of objects, which it writes into the program for debuggers.
    pub(super) fn debug_address(&self) -> Option<usize> {
        const DT_DEBUG: usize = 21;
        let memory = self.reader.memory();
        let mut entries = self.find(elf::PT_DYNAMIC)?.step_by(16);
        let entry = entries.find(|&entry| memory.word(entry) == Some(DT_DEBUG))?;
        memory.word(entry + 8).filter(|&address| address != 0)
    }

    fn note(&self, owner: &[u8], kind: u32) -> Option<Vec<u8>> {
        self.all(elf::PT_NOTE).find_map(|segment| {
            let place = self.place(segment);
            let words = copy(&self.reader, place.start, place.len())?;
            let bytes = &pod::bytes_of_slice(&words)[..place.len()];
            let notes = NoteIterator::<Header>::new(ENDIAN, segment.p_align(ENDIAN), bytes).ok()?;
            let id = notes
                .map_while(Result::ok)
                .find(|note| note.name() == owner && note.n_type(ENDIAN).0 == kind)?;
            Some(id.desc().to_vec())
        })
    }

    /// From its file while that is in place, since a debugger may have changed the code in memory.
    fn stamp(&self, path: &[u8], maps: &Maps) -> Option<Stamp> {
        let is_in_place = self.segment_starts().any(|start| maps.is_in_place(start));
        let file = is_in_place.then(|| file::open(path)).flatten();
        let headers = (size_of::<Header>() + size_of_val(&self.segments[..])) as u64;
        let (mut sum, mut buffer) = (crc32fast::Hasher::new(), vec![0; 16 * 1024]);
        let is_code = |segment: &&Segment| segment.p_flags(ENDIAN).contains(elf::PF_X);
        for segment in self.all(elf::PT_LOAD).filter(is_code) {
            let (first, size) = segment.file_range(ENDIAN);
            for done in (headers.saturating_sub(first)..size).step_by(buffer.len()) {
                let length = buffer.len().min((size - done) as usize);
                let (piece, address) = (&mut buffer[..length], self.place(segment).start);
                match &file {
                    Some(file) => file.read_exact_at(piece, first + done).ok()?,
                    None => self.reader.read(address + done as usize, piece).then_some(())?,
                }
                sum.update(piece);
            }
        }
        let age =
            |file: File| file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok();
        let modified = file.and_then(age).map_or(0, |age| age.as_nanos() as u64);
        Some(Stamp { code_checksum: sum.finalize(), modified })
    }

    /// # Safety
    /// If `is_permanent`, the object is never unmapped.
    pub(super) unsafe fn describe(
        &self,
        load: Load,
        path: Vec<u8>,
        maps: &Maps,
        is_permanent: bool,
    ) -> Library {
        let (bias, range) = (self.bias, self.range());
        let read_only =
            self.loaded(|flags| flags.contains(elf::PF_R) && !flags.contains(elf::PF_W));
        let lasting = read_only.filter(|_| is_permanent).map(|segment| {
            // SAFETY: the segment is mapped readable, nobody writes to it, and it stays.
            unsafe {
                slice::from_raw_parts(ptr::with_exposed_provenance(segment.start), segment.len())
            }
        });
        let placement = Placement {
            bias,
            range: range.clone(),
            eh_frame_hdr: self.find(elf::PT_GNU_EH_FRAME),
            lasting: lasting.collect(),
        };
        let (reader, file_path, start) = (self.reader.clone(), path.clone(), range.start);
        let tables = DwarfTables::new(placement, reader.clone(), move || {
            file::sections(&reader, &file_path, start, bias)
        });
        let entry = header_at(&self.reader, start).map(|header| header.e_entry(ENDIAN) as usize);
        const GO_BUILD_ID: u32 = 4;
        if self.note(b"Go", GO_BUILD_ID).is_some() {
            go::found_at(range.clone());
        }
        let build_id = self.note(elf::ELF_NOTE_GNU, elf::NT_GNU_BUILD_ID.0).unwrap_or_default();
        let stamp = build_id.is_empty().then(|| self.stamp(&path, maps)).flatten();
        Library {
            load,
            path,
            range,
            code: self.span(|flags| flags.contains(elf::PF_X)),
            // A library's entry means nothing, but for the loader's.
            entry: entry
                .filter(|&entry| entry != 0 && is_permanent)
                .map(|entry| bias.wrapping_add(entry)),
            build_id,
            stamp: stamp.unwrap_or_default(),
            is_permanent,
            tables: Some(Box::new(tables)),
        }
    }
}
