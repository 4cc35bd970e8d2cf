//! An ELF object's `.eh_frame` and `.debug_frame`.
//!
//! Nothing is read until a sample needs it, and `.eh_frame` is never copied.

mod bytes;
mod row;

use core::ops::Range;
use std::boxed::Box;
use std::vec::Vec;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, FrameDescriptionEntry, UnwindContext,
    UnwindSection, Vendor,
};

use self::bytes::Bytes;
use self::row::{OnStack, Row};
use super::Tables;
use crate::hosted::capture::StackCopy;
use crate::hosted::modules::frame::{Frame, Place, Rule, Stop};
use crate::hosted::modules::machine::WORD;
use crate::hosted::modules::memory::{Memory, Reader};
use crate::hosted::platform;

/// Without this, `gimli` refuses every function that signs its return address.
const VENDOR: Vendor =
    if cfg!(target_arch = "aarch64") { Vendor::AArch64 } else { Vendor::Default };
/// An entry is known by its offset in its section, with this bit for `.debug_frame`.
const IN_DEBUG_FRAME: u32 = 1 << 31;

/// Where an object lies in memory.
pub struct Placement {
    /// What has been added to the addresses in its file.
    pub bias: usize,
    pub range: Range<usize>,
    pub eh_frame_hdr: Option<Range<usize>>,
    /// Its read-only segments, if it is never unloaded.
    pub lasting: Vec<&'static [u8]>,
}

/// What only an object's file has.
#[derive(Default)]
pub struct FileSections {
    /// Where it lies in memory.
    pub eh_frame: Option<Range<usize>>,
    pub debug_frame: Vec<u8>,
}

pub struct DwarfTables {
    object: Placement,
    reader: Reader,
    /// Called when the linker's index first has no answer.
    read_file: Option<Box<dyn FnOnce() -> FileSections + Send>>,
    eh_frame: Range<usize>,
    debug_frame: Vec<u8>,
    /// The entries that the linker has not indexed, each after its function's offset in the object.
    own_index: Vec<(u32, u32)>,
}

/// An entry of either section.
struct Entry<'a> {
    description: FrameDescriptionEntry<Bytes<'a>>,
    section: Bytes<'a>,
    is_debug_frame: bool,
    /// What to add to its addresses.
    bias: usize,
}

impl Entry<'_> {
    fn function(&self) -> Range<usize> {
        let start = (self.description.initial_address() as usize).wrapping_add(self.bias);
        start..start.saturating_add(self.description.len() as usize)
    }
}

fn eh_frame(bytes: Bytes<'_>) -> EhFrame<Bytes<'_>> {
    let mut section = EhFrame::from(bytes);
    section.set_vendor(VENDOR);
    section
}

fn debug_frame(bytes: Bytes<'_>) -> DebugFrame<Bytes<'_>> {
    let mut section = DebugFrame::from(bytes);
    section.set_vendor(VENDOR);
    section
}

fn entry_at<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: u32,
) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
    section.fde_from_offset(bases, (offset as usize).into(), S::cie_from_offset).ok()
}

/// The first address and the offset of each entry.
fn all_entries<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
) -> impl Iterator<Item = (usize, usize)> {
    section.entries(bases).map_while(Result::ok).filter_map(|entry| {
        let CieOrFde::Fde(entry) = entry else { return None };
        let entry = entry.parse(S::cie_from_offset).ok().filter(|entry| entry.len() > 0)?;
        Some((entry.initial_address() as usize, entry.offset()))
    })
}

impl DwarfTables {
    pub fn new(
        object: Placement,
        reader: Reader,
        read_file: impl FnOnce() -> FileSections + Send + 'static,
    ) -> Self {
        let read_file = Some(Box::new(read_file) as _);
        Self {
            object,
            reader,
            read_file,
            eh_frame: 0..0,
            debug_frame: Vec::new(),
            own_index: Vec::new(),
        }
    }

    fn memory_around(&self, address: usize) -> Memory<'static> {
        let holds = |segment: &&[u8]| address.wrapping_sub(segment.as_ptr().addr()) < segment.len();
        let lasting = self.object.lasting.iter().copied().find(holds);
        self.reader.memory_with(lasting.unwrap_or_default())
    }

    fn bases(&self) -> BaseAddresses {
        let index = self.object.eh_frame_hdr.as_ref().map_or(0, |index| index.start);
        BaseAddresses::default()
            .set_eh_frame_hdr(index as u64)
            .set_eh_frame(self.eh_frame.start as u64)
    }

    /// The entry nearest to `address`, or `None` if the linker left no index that can be searched.
    fn search_linkers_index(&mut self, address: usize) -> Option<u32> {
        let range = self.object.eh_frame_hdr.clone()?;
        let (memory, bases) = (self.memory_around(range.start), self.bases());
        let index = EhFrameHdr::from(Bytes::new(&memory, &range)).parse(&bases, WORD as u8).ok()?;
        if self.eh_frame.is_empty() {
            // The index does not say where the section ends. Its entries do.
            self.eh_frame = index.eh_frame_ptr().direct().ok()? as usize..self.object.range.end;
        }
        let entry = index.table()?.lookup(address as u64, &bases).ok()?.direct().ok()?;
        u32::try_from((entry as usize).checked_sub(self.eh_frame.start)?).ok()
    }

    fn search_own_index(&self, address: usize) -> Option<u32> {
        let offset = u32::try_from(address.checked_sub(self.object.range.start)?).ok()?;
        let after = self.own_index.partition_point(|&(start, _)| start <= offset);
        Some(self.own_index[..after].last()?.1)
    }

    fn build_own_index(&mut self, file: FileSections, with_eh_frame: bool) {
        self.debug_frame = file.debug_frame;
        self.eh_frame = file.eh_frame.unwrap_or(self.eh_frame.clone());
        let (bases, object) = (self.bases(), &self.object);
        let mapped = self.memory_around(self.eh_frame.start);
        let copied = self.reader.memory_with(&self.debug_frame);
        let unindexed = if with_eh_frame { self.eh_frame.clone() } else { 0..0 };
        let eh_frame = eh_frame(Bytes::new(&mapped, &unindexed));
        let debug_frame = debug_frame(Bytes::new(&copied, &self.debug_frame_range()));
        // The entries of functions that the linker discarded are left at 0.
        let debug_entries = all_entries(&debug_frame, &bases).filter(|&(start, _)| start != 0).map(
            |(start, offset)| (start.wrapping_add(object.bias), offset | IN_DEBUG_FRAME as usize),
        );
        let entries = all_entries(&eh_frame, &bases).chain(debug_entries);
        let mut index = Vec::new();
        for (start, entry) in entries.filter(|(start, _)| object.range.contains(start)) {
            if index.try_reserve(1).is_err() {
                break;
            }
            index.push(((start - object.range.start) as u32, entry as u32));
        }
        index.sort_unstable();
        self.own_index = index;
    }

    fn debug_frame_range(&self) -> Range<usize> {
        let Range { start, end } = self.debug_frame.as_ptr_range();
        start.addr()..end.addr()
    }

    /// The entry that covers `address`, and the extent of its function.
    fn find(&mut self, address: usize) -> Option<(u32, Range<usize>)> {
        let covering = |tables: &Self, entry: Option<u32>| {
            let function = tables.with_entry(entry?, |entry| Some(entry.function()))?;
            function.contains(&address).then_some((entry?, function))
        };
        let indexed = self.search_linkers_index(address);
        covering(self, indexed).or_else(|| {
            if let Some(read_file) = self.read_file.take_if(|_| platform::has_spare_memory()) {
                self.build_own_index(read_file(), indexed.is_none());
            }
            covering(self, self.search_own_index(address))
        })
    }

    fn with_entry<T>(&self, entry: u32, take: impl FnOnce(&Entry<'_>) -> Option<T>) -> Option<T> {
        let (is_debug_frame, offset) = (entry & IN_DEBUG_FRAME != 0, entry & !IN_DEBUG_FRAME);
        let (memory, range, bias) = if is_debug_frame {
            let memory = self.reader.memory_with(&self.debug_frame);
            (memory, self.debug_frame_range(), self.object.bias)
        } else {
            (self.memory_around(self.eh_frame.start), self.eh_frame.clone(), 0)
        };
        let section = Bytes::new(&memory, &range);
        let description = match is_debug_frame {
            true => entry_at(&debug_frame(section), &self.bases(), offset)?,
            false => entry_at(&eh_frame(section), &self.bases(), offset)?,
        };
        take(&Entry { description, section, is_debug_frame, bias })
    }

    fn with_row<T>(&self, entry: u32, place: Place, take: impl FnOnce(&Row<'_>) -> T) -> Option<T> {
        self.with_entry(entry, |&Entry { ref description, section, is_debug_frame, bias }| {
            let (bases, address) = (self.bases(), place.instruction().wrapping_sub(bias) as u64);
            let context = &mut UnwindContext::<usize, OnStack>::new_in();
            let rules = if is_debug_frame {
                description.unwind_info_for_address(&debug_frame(section), &bases, context, address)
            } else {
                description.unwind_info_for_address(&eh_frame(section), &bases, context, address)
            };
            Some(take(&Row { rules: rules.ok()?, common: description.cie(), section }))
        })
    }
}

impl Tables for DwarfTables {
    fn rule(&mut self, place: Place) -> Rule {
        let Some((entry, _)) = self.find(place.instruction()) else { return Rule::Missing };
        // An entry that cannot be read is a rule that fails, not a reason to try frame pointers.
        self.with_row(entry, place, |row| row.simple_rule())
            .flatten()
            .unwrap_or(Rule::Complex(entry))
    }

    fn follow(&mut self, entry: u32, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop> {
        self.with_row(entry, frame.place, |row| row.follow(frame, stack))
            .unwrap_or(Err(Stop::Broken))
    }

    fn function(&mut self, address: usize) -> Option<Range<usize>> {
        self.find(address).map(|(_, function)| function)
    }
}
