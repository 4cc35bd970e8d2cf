//! As much of an ELF file as walking needs. The rings do not wait, so it is read only where a sample
//! leads, and its symbols are left for the end. Addresses here are the file's own.

use std::borrow::Cow;
use std::cell::{OnceCell, RefCell};
use std::fs;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, ReadCache, elf};
use tickprof_unwind::code::Text;
use tickprof_unwind::tables::{Dwarf, Kind, Section};
use tickprof_unwind::{Arch, Entry, Frame, Memory, Place, Rule, Step};

use super::memory::{Pages, in_pieces};

/// How far the few instructions reach with which a process starts.
const ENTRY_BYTES: u64 = 96;
const MOST_RULES: usize = 1 << 15;

struct Segment {
    addresses: Range<u64>,
    offsets: Range<u64>,
    is_code: bool,
}

pub struct Elf {
    file: fs::File,
    pages: Pages,
    segments: Vec<Segment>,
    /// Where the program headers end.
    headers: u64,
    entry: u64,
    pub is_64: bool,
    pub build_id: Vec<u8>,
    /// Go keeps frame pointers, and runs parts of one call on several stacks.
    pub is_go: bool,
    /// The tables that the linker has indexed, and the others, which are indexed when first needed.
    indexed: Option<Dwarf>,
    others: OnceCell<Dwarf>,
    rules: RefCell<HashMap<Place, Rule>>,
    /// By the closures of Go's runtime, the functions that they are written in.
    owners: OnceCell<HashMap<u64, u64>>,
}

fn section(addresses: Range<u64>) -> Section {
    let length = addresses.end.saturating_sub(addresses.start) as usize;
    Section { address: addresses.start, length, content: Cow::Borrowed(&[]) }
}

impl Elf {
    pub fn read(file: &fs::File) -> Option<Self> {
        Self::read_as::<elf::FileHeader64<Endianness>>(file)
            .or_else(|| Self::read_as::<elf::FileHeader32<Endianness>>(file))
    }

    fn read_as<H: FileHeader<Endian = Endianness>>(file: &fs::File) -> Option<Self> {
        let data = &ReadCache::new(file);
        let header = H::parse(data).ok()?;
        let endian = header.endian().ok()?;
        let table = header.program_headers(endian, data).ok()?;
        let range = |start: u64, length: u64| start..start.saturating_add(length);
        let addresses =
            |of: &H::ProgramHeader| range(of.p_vaddr(endian).into(), of.p_memsz(endian).into());
        let loaded =
            table.iter().filter(|of| of.p_type(endian) == elf::PT_LOAD).map(|of| Segment {
                addresses: addresses(of),
                offsets: range(of.p_offset(endian).into(), of.p_filesz(endian).into()),
                is_code: of.p_flags(endian).contains(elf::PF_X),
            });
        let notes = table.iter().filter_map(|of| of.notes(endian, data).ok()?);
        let notes = Vec::from_iter(notes.flat_map(|notes| notes.map_while(Result::ok)));
        let is_id = |note: &&object::read::elf::Note<'_, H>| {
            note.name() == elf::ELF_NOTE_GNU && note.n_type(endian) == elf::NT_GNU_BUILD_ID
        };
        let mut elf = Self {
            file: file.try_clone().ok()?,
            pages: Pages::default(),
            segments: loaded.collect(),
            headers: (size_of::<H>() + size_of_val(table)) as u64,
            entry: header.e_entry(endian).into(),
            is_64: header.is_type_64(),
            build_id: notes.iter().find(is_id).map_or(Vec::new(), |note| note.desc().into()),
            is_go: notes.iter().any(|note| note.name() == b"Go"),
            indexed: None,
            others: OnceCell::new(),
            rules: RefCell::default(),
            owners: OnceCell::new(),
        };
        let index = table.iter().find(|of| of.p_type(endian) == elf::PT_GNU_EH_FRAME);
        let (mut dwarf, end) = (elf.no_tables(), elf.extent().end);
        let add = |index| dwarf.add_indexed(&&elf, section(index), |start| section(start..end));
        elf.indexed = index.map(addresses).and_then(add).map(|()| dwarf);
        Some(elf)
    }

    fn no_tables(&self) -> Dwarf {
        Dwarf::new(if self.is_64 { 8 } else { 4 }, true)
    }

    /// From the lowest address that it loads to the highest.
    pub fn extent(&self) -> Range<u64> {
        let all = || self.segments.iter().map(|segment| &segment.addresses);
        all().map(|of| of.start).min().unwrap_or(0)..all().map(|of| of.end).max().unwrap_or(0)
    }

    /// What has been added to its addresses, where these `offsets` of its code lie at `start`.
    pub fn bias(&self, start: u64, offsets: Range<u64>) -> Option<u64> {
        let mut segments = self
            .segments
            .iter()
            .filter(|of| of.offsets.start < offsets.end && offsets.start < of.offsets.end);
        let segment = segments.clone().find(|segment| segment.is_code).or(segments.next())?;
        let of_offset_zero = segment.addresses.start.wrapping_sub(segment.offsets.start);
        Some(start.wrapping_sub(offsets.start).wrapping_sub(of_offset_zero))
    }

    /// As a module record has it.
    pub fn code_checksum(&self) -> Option<u32> {
        let (mut sum, mut piece) = (crc32fast::Hasher::new(), vec![0; 1 << 16]);
        for Segment { offsets, .. } in self.segments.iter().filter(|of| of.is_code && self.is_64) {
            for start in (offsets.start.max(self.headers)..offsets.end).step_by(piece.len()) {
                let piece = &mut piece[..(offsets.end - start).min(1 << 16) as usize];
                self.file.read_exact_at(piece, start).ok()?;
                sum.update(piece);
            }
        }
        Some(sum.finalize())
    }

    fn other_tables(&self) -> &Dwarf {
        self.others.get_or_init(|| {
            let (mut dwarf, data) = (self.no_tables(), ReadCache::new(&self.file));
            let Ok(object) = object::File::parse(&data) else { return dwarf };
            let unindexed = self.indexed.is_none().then_some((".eh_frame", Kind::EhFrame));
            for (name, kind) in unindexed.into_iter().chain([(".debug_frame", Kind::DebugFrame(0))])
            {
                let Some(found) = object.section_by_name(name) else { continue };
                let content = found.uncompressed_data().unwrap_or_default().into_owned();
                let (address, length) = (found.address(), content.len());
                dwarf.add(
                    &self,
                    kind,
                    Section { address, length, content: content.into() },
                    |_| true,
                );
            }
            dwarf
        })
    }

    /// The tables that cover `address`, if any do, and the extent of its function.
    fn tables(&self, address: u64) -> Option<(&Dwarf, Range<u64>)> {
        let all = self.indexed.iter().chain(std::iter::once_with(|| self.other_tables()));
        all.into_iter().find_map(|dwarf| Some((dwarf, dwarf.function(&self, address)?)))
    }

    pub fn function(&self, address: u64) -> Option<Range<u64>> {
        self.tables(address).map(|(_, function)| function)
    }

    /// Go calls the closures of `f` `f.func1` and so on.
    pub fn owner_of(&self, closure: u64) -> Option<u64> {
        let read = || {
            let data: ReadCache<&fs::File> = ReadCache::new(&self.file);
            let object = object::File::parse(&data).ok()?;
            let named = object.symbols().filter_map(|of| Some((of.name().ok()?, of.address())));
            let all: HashMap<&str, u64> = named.filter(|of| of.0.starts_with("runtime.")).collect();
            let owner = |name: &str| all.get(name.rsplit_once(".func")?.0).copied();
            Some(all.iter().filter_map(|(name, &start)| Some((start, owner(name)?))).collect())
        };
        self.owners.get_or_init(|| read().unwrap_or_default()).get(&closure).copied()
    }

    pub fn rule(&self, arch: &'static Arch, place: Place) -> Rule {
        let mut rules = self.rules.borrow_mut();
        if rules.len() == MOST_RULES {
            rules.clear();
        }
        *rules.entry(place).or_insert_with(|| {
            let tables = self.tables(place.instruction());
            let text = Text::new(arch, self);
            let is_entry = place.instruction().wrapping_sub(self.entry) < ENTRY_BYTES;
            match tables.map_or(Rule::Missing, |(dwarf, _)| dwarf.rule(&self, arch, place)) {
                Rule::Missing | Rule::Complex(_) if text.is_signal_return(place.pc()) => {
                    Rule::SignalReturn
                }
                Rule::Missing if is_entry && self.entry != 0 => Rule::Root,
                rule => rule,
            }
        })
    }

    /// Follows a [`Rule::Complex`], for a frame at run time.
    pub fn follow(
        &self,
        entry: Entry,
        bias: u64,
        frame: &Frame,
        stack: &dyn Memory,
    ) -> Option<Step> {
        let (dwarf, _) = self.tables(frame.place.less(bias).instruction())?;
        Some(dwarf.follow(&self, entry, bias, frame, stack))
    }
}

impl Memory for &Elf {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let found = self.segments.iter().find(|segment| segment.addresses.contains(&address));
        let Some(Segment { addresses, offsets, .. }) = found else { return 0 };
        let offset = offsets.start.saturating_add(address - addresses.start);
        let length = offsets.end.saturating_sub(offset).min(buffer.len() as u64) as usize;
        let fill = |at: u64, page: &mut [u8]| self.file.read_at(page, at).unwrap_or(0);
        in_pieces(offset, &mut buffer[..length], |at, rest| self.pages.read(at, rest, fill))
    }
}
