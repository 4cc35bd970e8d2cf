//! Counted stacks: a hash table that keeps each distinct stack once.
//!
//! A store has a block to build records in, and two tables. The writer uses one; to take the data,
//! the consumer points the writer at the other, and reads the first once the writer is seen to be out.
//! A table is an index, then entries that are only ever appended: a count, a weight and a record.
//! The header of its first block holds its epoch (`serial`), how far its entries have been taken
//! (`first`) and how far they go (`fill`). That of the block for records holds the count (`first`)
//! and the weight (`serial`) of the record in it.

use core::sync::atomic::Ordering::Release;

use super::cpu_store::{BLOCK_HEADER, BlockHeader, CpuState, CpuStore};
use super::record::StoredRecord;
use super::{Cursor, ReadMode};
use crate::Sample;
use crate::footprint::{LinkedOnDemand, not_unrolled};
use crate::format::Slot;
use crate::sample::Field;
use crate::walk::plausible_link;
use crate::word::{Overlay, Word, fence, retry_briefly};

pub(super) const MIN_BLOCKS: usize = 5;
pub(super) const ENTRY_HEADER: usize = 2;
const MAX_PROBES: usize = 48;
/// Where the link is junk it differs every time. After this many, a stack is counted without one.
const MAX_LINKS: usize = 8;

// What the table that is not active is doing.
const EMPTY: usize = 0;
const MAYBE_WRITTEN: usize = 1;
const QUIET: usize = 2;

/// The functions of this file that others call, each named after the method of [`CpuStore`] that takes it.
pub(super) struct CountedOps {
    pub(super) take_totals: fn(&mut Sample, &BlockHeader),
    pub(super) count: fn(&CpuState, &[Word]) -> Option<()>,
    pub(super) open: fn(&CpuStore<'_>, &mut Cursor, usize, ReadMode) -> Option<bool>,
    pub(super) peek: for<'a> fn(&CpuStore<'a>, &mut Cursor) -> Option<&'a [Word]>,
    pub(super) release: fn(&CpuStore<'_>, &Cursor),
    pub(super) discard: fn(&CpuStore<'_>) -> bool,
    pub(super) usage: fn(&CpuStore<'_>) -> (usize, usize),
    pub(super) is_worth_taking: fn(&CpuStore<'_>) -> bool,
}

pub(super) static COUNTED_OPS: LinkedOnDemand<CountedOps> = LinkedOnDemand::new();

/// Must come before any use of a store of counted stacks.
#[inline(never)]
pub(crate) fn link_counted_ops() {
    COUNTED_OPS.link(&CountedOps {
        take_totals,
        count,
        open,
        peek,
        release,
        discard,
        usage,
        is_worth_taking,
    });
}

#[derive(Clone, Copy)]
struct Table<'a> {
    /// Where it starts in memory.
    at: usize,
    header: &'a BlockHeader,
    index: &'a [Word],
    entries: &'a [Word],
    block_words: usize,
}

enum Place<'a> {
    /// The count and weight of an entry that has the stack already.
    Entry(&'a [Word; ENTRY_HEADER]),
    /// The slot of the index that a new entry would get.
    FreeSlot(&'a Word),
}

/// Blocks of index, and blocks of entries, in each table of a store of `blocks`.
fn split(blocks: usize) -> (usize, usize) {
    let table = blocks.saturating_sub(1) / 2;
    let index = table.div_ceil(6);
    (index, table - index)
}

impl<'a> Table<'a> {
    /// `at`, moved past the block header that it may lie in.
    fn usable(&self, at: usize) -> usize {
        at.wrapping_add(BLOCK_HEADER.saturating_sub(at & self.block_words.wrapping_sub(1)))
    }

    fn end_of_block(&self, at: usize) -> usize {
        (at | self.block_words.wrapping_sub(1)).wrapping_add(1)
    }

    /// Where `stack` is to be counted. It may lose its link. `None` if the index is too full.
    #[inline]
    fn find(&self, stack: StoredRecord<'_>, totals: &BlockHeader) -> Option<Place<'a>> {
        let link = stack.link();
        let mut probe = ((u64::from(stack.hash()) * self.index.len() as u64) >> 32) as usize;
        let (mut other_links, mut without_link) = (0, None);
        for _ in 0..MAX_PROBES {
            probe = self.usable(if probe < self.index.len() { probe } else { 0 });
            let slot = self.index.get(probe)?;
            probe += 1;
            if slot.get() == 0 {
                if other_links >= MAX_LINKS {
                    if let Some(entry) = without_link {
                        return Some(Place::Entry(entry));
                    }
                    link?.set(0);
                }
                return Some(Place::FreeSlot(slot));
            }
            let (entry, known) = self.entries.get(slot.get()..)?.split_first_chunk()?;
            match stack.link_if_same_stack(known).filter(|_| can_add_to(entry, totals)) {
                None => {}
                Some(known) if known == link.map(Word::get) => return Some(Place::Entry(entry)),
                Some(Some(0)) => without_link = Some(entry),
                Some(_) => other_links += 1,
            }
        }
        None
    }

    /// Adds an entry within the first `limit` words of entries, and returns where it is.
    fn append(&self, stack: StoredRecord<'_>, totals: &BlockHeader, limit: usize) -> Option<usize> {
        let words = ENTRY_HEADER + stack.words.len();
        let after_last = self.usable(self.header.fill.get());
        let fits = after_last.wrapping_add(words) <= self.end_of_block(after_last);
        let at = if fits { after_last } else { self.usable(self.end_of_block(after_last)) };
        let entry = self.entries.get(..limit)?.get(at..)?.get(..words)?;
        let ([count, weight], slots) = entry.split_first_chunk()?;
        // A count of zero sends readers on to the next block.
        self.entries.get(after_last)?.set(0);
        count.set(totals.first.get());
        weight.set(totals.serial.get());
        slots.iter().zip(stack.words).for_each(|(slot, word)| slot.set(word.get()));
        self.header.fill.publish(at.wrapping_add(words));
        Some(at)
    }

    fn empty_out(&self) {
        self.header.fill.set(0);
        self.header.first.set(0);
        self.header.serial.publish(self.header.serial.get().wrapping_add(1));
        for (at, slot) in not_unrolled(self.index.len()).zip(self.index) {
            if self.usable(at) == at {
                slot.set(0);
            }
        }
    }
}

/// Weighted and unweighted samples are kept apart, and no total may overflow.
fn can_add_to([count, weight]: &[Word; ENTRY_HEADER], totals: &BlockHeader) -> bool {
    (weight.get() == 0) == (totals.serial.get() == 0)
        && count.get().checked_add(totals.first.get()).is_some()
        && weight.get().checked_add(totals.serial.get()).is_some()
}

/// Keeps the top five bits, so that allocations of nearly one size share an entry.
fn round_size(size: usize) -> usize {
    let step = (size.checked_next_power_of_two().unwrap_or(0) / 32).max(1);
    size.saturating_add(step / 2) & !(step - 1)
}

impl<'a> CpuStore<'a> {
    #[inline(never)]
    fn table(&self, which: usize) -> Option<Table<'a>> {
        self.table_in_line(which)
    }

    #[inline(always)]
    fn table_in_line(&self, which: usize) -> Option<Table<'a>> {
        let block_words = self.state.block_words.get();
        let (index, entries) = split(self.state.blocks.get());
        let first_block = 1 + (which & 1) * (index + entries);
        let at = self.state.base.get().checked_add(first_block.checked_mul(block_words)?)?;
        let (index, rest) =
            self.memory.get(at..)?.split_at_checked(index.checked_mul(block_words)?)?;
        let entries = rest.get(..entries.checked_mul(block_words)?)?;
        Some(Table { at, header: BlockHeader::over(index)?, index, entries, block_words })
    }

    fn entry_words(&self) -> usize {
        split(self.state.usable_blocks.get()).1.saturating_mul(self.state.block_words.get())
    }
}

fn usage(cpu_store: &CpuStore<'_>) -> (usize, usize) {
    let active = cpu_store.table(cpu_store.state.active.get());
    (active.map_or(0, |table| table.header.fill.get()), cpu_store.entry_words())
}

fn is_worth_taking(cpu_store: &CpuStore<'_>) -> bool {
    let (used, size) = usage(cpu_store);
    cpu_store.state.retired.get() != EMPTY || used >= size / 2
}

/// Moves count and weight to the block for records, and leaves only what tells stacks apart.
fn take_totals(sample: &mut Sample, totals: &BlockHeader) {
    totals.first.set(sample.take(Field::Count).unwrap_or(1));
    totals.serial.set(sample.take(Field::Weight).unwrap_or(0));
    sample.take(Field::Time);
    sample.take(Field::TimeHigh);
    if let Some(size) = sample.get(Field::Size) {
        sample.set(Field::Size, round_size(size));
    }
}

/// Counts the record that lies in the store's first block.
fn count(state: &CpuState, memory: &[Word]) -> Option<()> {
    let cpu_store = CpuStore { state, memory };
    let (totals, scratch) = cpu_store.block_at(state.base.get())?;
    let stack = StoredRecord::parse(scratch)?;
    if let Some(link) = stack.link() {
        link.set(plausible_link(link.get(), stack.pc()?));
    }
    let active = state.active.acquire();
    // A reader that sees a new entry sees that the table was emptied.
    fence(Release);
    match cpu_store.table_in_line(active)?.find(stack, totals)? {
        Place::Entry([count, weight]) => {
            count.add_unshared(totals.first.get());
            weight.add_unshared(totals.serial.get());
            state.stored.add_unshared(totals.first.get());
            Some(())
        }
        Place::FreeSlot(slot) => add_entry(state, memory, active, slot),
    }
}

/// The end of [`count`] for a new stack. As a tail call, its frame takes the place of that one.
#[inline(never)]
fn add_entry(state: &CpuState, memory: &[Word], table: usize, slot: &Word) -> Option<()> {
    let cpu_store = CpuStore { state, memory };
    let (totals, scratch) = cpu_store.block_at(state.base.get())?;
    let stack = StoredRecord::parse(scratch)?;
    slot.set(cpu_store.table_in_line(table)?.append(stack, totals, cpu_store.entry_words())?);
    state.stored.add_unshared(totals.first.get());
    Some(())
}

/// `None` if the table to be taken may have a writer in it.
#[inline(never)]
fn open(
    cpu_store: &CpuStore<'_>,
    cursor: &mut Cursor,
    part: usize,
    mode: ReadMode,
) -> Option<bool> {
    let state = cpu_store.state;
    // A dump goes by number and not by role, so that a swap meanwhile cannot show one table twice.
    cursor.table = part;
    if mode == ReadMode::Consume {
        if part == 1 && state.retired.get() == EMPTY && usage(cpu_store).0 > 0 {
            state.retired.set(MAYBE_WRITTEN);
            state.active.publish(state.active.get() ^ 1);
        }
        // Writing to `busy` orders this with the writer's lock: a writer that takes it later sees
        // the swap, and one that had it before is seen to have finished.
        let writer_is_out = || state.busy.update(|busy| (busy == 0).then_some(0)).map(drop);
        match state.retired.get() {
            EMPTY => return Some(false),
            MAYBE_WRITTEN => retry_briefly(writer_is_out)?,
            _ => {}
        }
        state.retired.set(QUIET);
        cursor.table = state.active.get() ^ 1;
    }
    let Some(Table { at, header, .. }) = cpu_store.table(cursor.table) else { return Some(false) };
    (cursor.block, cursor.serial) = (at, header.serial.acquire());
    // `is_intact` has the fence that lets the entries up to `fill` be seen.
    (cursor.offset, cursor.end) = (header.first.get(), header.fill.get());
    cursor.number = state.consumed.get();
    cursor.next = cursor.number;
    Some(true)
}

#[inline(never)]
fn peek<'a>(cpu_store: &CpuStore<'a>, cursor: &mut Cursor) -> Option<&'a [Word]> {
    let table = cpu_store.table(cursor.table)?;
    while cursor.offset < cursor.end.min(table.entries.len()) && cpu_store.is_intact(cursor) {
        cursor.offset = table.usable(cursor.offset);
        let end_of_block = table.end_of_block(cursor.offset);
        if let Some([count, weight, words @ ..]) = table.entries.get(cursor.offset..end_of_block)
            && let Some(more) = count.get().checked_sub(1)
            && let Some(callers) = cursor.unpack(words)
        {
            cursor.sample[Slot::More] = more as u64;
            cursor.sample[Slot::Weight] = weight.get() as u64;
            cursor.len = cursor.len.wrapping_add(ENTRY_HEADER);
            return Some(callers);
        }
        cursor.offset = end_of_block;
    }
    None
}

#[inline(never)]
fn release(cpu_store: &CpuStore<'_>, cursor: &Cursor) {
    let Some(table) = cpu_store.table(cursor.table) else { return };
    if cursor.offset < cursor.end {
        table.header.first.set(cursor.offset);
    } else if cpu_store.state.retired.swap(EMPTY) != EMPTY {
        table.empty_out();
    }
}

fn discard(cpu_store: &CpuStore<'_>) -> bool {
    let mut cursor = Cursor::new();
    (0..CpuStore::PARTS).all(|part| {
        let opened = open(cpu_store, &mut cursor, part, ReadMode::Consume);
        if opened == Some(true) {
            while peek(cpu_store, &mut cursor).is_some() {
                cursor.advance();
            }
            cpu_store.release(&cursor);
        }
        opened.is_some()
    })
}
