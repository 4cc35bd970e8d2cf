//! `.eh_frame` and `.debug_frame`. They are read where they lie, and only as far as they are needed.

mod bytes;
mod row;

use std::borrow::Cow;
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, RunTimeEndian,
    UnwindContext, UnwindSection, Vendor,
};

use self::bytes::Bytes;
use self::row::{OnStack, Row};
use crate::{Arch, Entry, Frame, Memory, Place, Rule, Step, Stop};

pub struct Section {
    pub address: u64,
    pub length: usize,
    /// As much of its start as is at hand. The rest is read from memory.
    pub content: Cow<'static, [u8]>,
}

#[derive(Clone, Copy)]
pub enum Kind {
    EhFrame,
    /// With what has been added to the addresses in its file.
    DebugFrame(u64),
}

enum Index {
    /// `.eh_frame_hdr`.
    Linkers(Section),
    /// The offsets of the entries, in the order of their functions.
    Own(Vec<u32>),
}

struct Table {
    kind: Kind,
    section: Section,
    index: Index,
}

/// The tables of one binary. Of several that cover an address, the first counts.
pub struct Dwarf {
    word: u8,
    endian: RunTimeEndian,
    tables: Vec<Table>,
}

/// A table's section, ready to be read.
struct Open<'a> {
    bytes: Bytes<'a>,
    bases: BaseAddresses,
    kind: Kind,
    word: u8,
}

/// Evaluates `$body` with `$section` as `gimli`'s type for that kind.
macro_rules! with_section {
    ($open:expr, $section:ident => $body:expr) => {
        match $open.kind {
            Kind::EhFrame => with_section!($open, EhFrame, $section => $body),
            Kind::DebugFrame(_) => with_section!($open, DebugFrame, $section => $body),
        }
    };
    ($open:expr, $type:ident, $section:ident => $body:expr) => {{
        let mut $section = $type::from($open.bytes);
        $section.set_address_size($open.word);
        // Without this, `gimli` refuses every function that signs its return address.
        $section.set_vendor(Vendor::AArch64);
        $body
    }};
}

impl<'a> Open<'a> {
    fn bias(&self) -> u64 {
        if let Kind::DebugFrame(bias) = self.kind { bias } else { 0 }
    }

    fn entry(&self, offset: u32) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
        let (bases, offset) = (&self.bases, offset as usize);
        with_section!(self, of => of.fde_from_offset(bases, offset.into(), UnwindSection::cie_from_offset)).ok()
    }

    /// Linkers leave the entries of discarded functions at address 0.
    fn function(&self, offset: u32) -> Option<Range<u64>> {
        let entry = self.entry(offset).filter(|of| of.initial_address() != 0 && of.len() > 0)?;
        let start = entry.initial_address().wrapping_add(self.bias());
        Some(start..start.saturating_add(entry.len()))
    }

    fn offsets<S: UnwindSection<Bytes<'a>>>(&self, section: &S) -> impl Iterator<Item = u32> {
        section.entries(&self.bases).map_while(Result::ok).filter_map(|entry| match entry {
            CieOrFde::Fde(entry) => entry.offset().try_into().ok(),
            CieOrFde::Cie(_) => None,
        })
    }

    fn with_row<T>(
        &self,
        offset: u32,
        place: Place,
        take: impl FnOnce(&Row<'_>) -> T,
    ) -> Option<T> {
        let (entry, address) = (self.entry(offset)?, place.instruction().wrapping_sub(self.bias()));
        let (bases, context) = (&self.bases, &mut UnwindContext::<usize, OnStack>::new_in());
        let rules =
            with_section!(self, of => entry.unwind_info_for_address(&of, bases, context, address));
        Some(take(&Row { rules: rules.ok()?, common: entry.cie(), section: self.bytes }))
    }
}

impl Dwarf {
    /// It has room for one table.
    pub fn new(word: u8, is_little_endian: bool) -> Self {
        let endian = if is_little_endian { RunTimeEndian::Little } else { RunTimeEndian::Big };
        Self { word, endian, tables: Vec::with_capacity(1) }
    }

    fn open<'a>(&self, memory: &'a dyn Memory, kind: Kind, section: &'a Section) -> Open<'a> {
        let bases = BaseAddresses::default().set_eh_frame(section.address);
        Open { bytes: Bytes::new(section, memory, self.endian), bases, kind, word: self.word }
    }

    /// Where the linker's `index` says that `.eh_frame` starts, and the entry nearest to `address`.
    fn search(&self, memory: &dyn Memory, index: &Section, address: u64) -> Option<(u64, u64)> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(index.address);
        let index = EhFrameHdr::from(Bytes::new(index, memory, self.endian));
        let index = index.parse(&bases, self.word).ok()?;
        let entry = index.table()?.lookup(address, &bases).ok()?;
        Some((index.eh_frame_ptr().direct().ok()?, entry.direct().ok()?))
    }

    /// Adds the `.eh_frame` that has this `.eh_frame_hdr`, unless that cannot be searched.
    pub fn add_indexed(
        &mut self,
        memory: &dyn Memory,
        index: Section,
        section_at: impl FnOnce(u64) -> Section,
    ) -> Option<()> {
        let section = section_at(self.search(memory, &index, 0)?.0);
        self.tables.try_reserve(1).ok()?;
        self.tables.push(Table { kind: Kind::EhFrame, section, index: Index::Linkers(index) });
        Some(())
    }

    /// Adds a section with those of its functions that `keep` takes, as far as there is memory.
    pub fn add(
        &mut self,
        memory: &dyn Memory,
        kind: Kind,
        section: Section,
        mut keep: impl FnMut(&Range<u64>) -> bool,
    ) {
        let (open, mut entries) = (self.open(memory, kind, &section), Vec::new());
        let mut add = |offset: u32| {
            if let Some(function) = open.function(offset).filter(&mut keep)
                && entries.try_reserve(1).is_ok()
            {
                entries.push((function.start, offset));
            }
        };
        with_section!(open, of => open.offsets(&of).for_each(&mut add));
        entries.sort_unstable();
        let mut offsets = Vec::new();
        if offsets.try_reserve_exact(entries.len()).and(self.tables.try_reserve(1)).is_ok() {
            offsets.extend(entries.into_iter().map(|(_, offset)| offset));
            self.tables.push(Table { kind, section, index: Index::Own(offsets) });
        }
    }

    /// The entry that covers `address`, and the extent of its function.
    fn find(&self, memory: &dyn Memory, address: u64) -> Option<(Entry, Range<u64>)> {
        (0..=u8::MAX).zip(&self.tables).find_map(|(table, Table { kind, section, index })| {
            let open = self.open(memory, *kind, section);
            let offset = match index {
                Index::Linkers(index) => {
                    let (start, entry) = self.search(memory, index, address)?;
                    entry.checked_sub(start)?.try_into().ok()?
                }
                Index::Own(offsets) => {
                    let starts_by =
                        |&at: &u32| open.function(at).is_some_and(|of| of.start <= address);
                    *offsets[..offsets.partition_point(starts_by)].last()?
                }
            };
            let function = open.function(offset).filter(|function| function.contains(&address))?;
            Some((Entry { table, offset, is_trap: false }, function))
        })
    }

    pub fn function(&self, memory: &dyn Memory, address: u64) -> Option<Range<u64>> {
        self.find(memory, address).map(|(_, function)| function)
    }

    fn with_row<T>(
        &self,
        memory: &dyn Memory,
        entry: Entry,
        place: Place,
        take: impl FnOnce(&Row<'_>) -> T,
    ) -> Option<T> {
        let table = self.tables.get(usize::from(entry.table))?;
        self.open(memory, table.kind, &table.section).with_row(entry.offset, place, take)
    }

    pub fn rule(&self, memory: &dyn Memory, arch: &Arch, place: Place) -> Rule {
        let Some((entry, _)) = self.find(memory, place.instruction()) else { return Rule::Missing };
        let rule = self.with_row(memory, entry, place, |row| {
            let is_trap = row.common.is_signal_trampoline();
            row.simple_rule(arch).unwrap_or(Rule::Complex(Entry { is_trap, ..entry }))
        });
        // An entry that cannot be read is a rule that fails, not a reason to try frame pointers.
        rule.unwrap_or(Rule::Complex(entry))
    }

    /// Follows a [`Rule::Complex`], for a frame whose code lies `bias` above where the tables say.
    pub fn follow(
        &self,
        memory: &dyn Memory,
        entry: Entry,
        bias: u64,
        frame: &Frame,
        stack: &dyn Memory,
    ) -> Step {
        self.with_row(memory, entry, frame.place.less(bias), |row| row.follow(frame, stack))
            .ok_or(Stop::Broken)?
    }
}
