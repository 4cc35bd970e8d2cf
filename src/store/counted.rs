//! Counted stacks: a hash table that keeps each distinct stack once.
//!
//! A lane has a block to build records in, and two tables. The writer uses one; to take the data,
//! the taker points the writer at the other, and reads the first once the writer is seen to be out.
//! A table is an index, then entries that are only ever appended: a count, a weight and a record.
//! The header of its first block holds its epoch (`serial`), how far its entries have been taken
//! (`first`) and how far they go (`fill`). That of the block for records holds the count (`first`)
//! and the weight (`serial`) of the record in it.

use core::sync::atomic::Ordering::Release;

use super::lane::{BLOCK_HEADER, BlockHeader, Lane, LaneState};
use super::record::Stored;
use super::{Cursor, Reading};
use crate::Sample;
use crate::footprint::{Optional, rolled};
use crate::format::Slot;
use crate::sample::Field;
use crate::walk::plausible_link;
use crate::word::{Overlay, Word, briefly, fence};

pub(super) const MIN_BLOCKS: usize = 5;
pub(super) const ENTRY_HEADER: usize = 2;
const MAX_PROBES: usize = 48;
/// Where the link is junk it differs every time. After this many, a stack is counted without one.
const MAX_LINKS: usize = 8;

// What the table that is not active is doing.
const EMPTY: usize = 0;
const MAYBE_WRITTEN: usize = 1;
const QUIET: usize = 2;

/// The ways into this file, each named after the method of [`Lane`] that takes it.
pub(super) struct Tables {
    pub(super) take_totals: fn(&mut Sample, &BlockHeader),
    pub(super) count: fn(&LaneState, &[Word]) -> Option<()>,
    pub(super) open: fn(&Lane<'_>, &mut Cursor, usize, Reading) -> Option<bool>,
    pub(super) peek: for<'a> fn(&Lane<'a>, &mut Cursor) -> Option<&'a [Word]>,
    pub(super) release: fn(&Lane<'_>, &Cursor),
    pub(super) discard: fn(&Lane<'_>) -> bool,
    pub(super) usage: fn(&Lane<'_>) -> (usize, usize),
    pub(super) is_worth_taking: fn(&Lane<'_>) -> bool,
}

pub(super) static TABLES: Optional<Tables> = Optional::new();

/// Must come before any use of a lane of counted stacks.
#[inline(never)]
pub(crate) fn link_tables() {
    TABLES.link(&Tables {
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

/// Blocks of index, and blocks of entries, in each table of a lane of `blocks`.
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
    fn find(&self, stack: Stored<'_>, totals: &BlockHeader) -> Option<Place<'a>> {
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
            match stack.link_of_twin(known).filter(|_| can_add_to(entry, totals)) {
                None => {}
                Some(known) if known == link.map(Word::get) => return Some(Place::Entry(entry)),
                Some(Some(0)) => without_link = Some(entry),
                Some(_) => other_links += 1,
            }
        }
        None
    }

    /// Adds an entry within the first `limit` words of entries, and returns where it is.
    fn append(&self, stack: Stored<'_>, totals: &BlockHeader, limit: usize) -> Option<usize> {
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
        for (at, slot) in rolled(self.index.len()).zip(self.index) {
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

impl<'a> Lane<'a> {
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
        split(self.state.window.get()).1.saturating_mul(self.state.block_words.get())
    }
}

fn usage(lane: &Lane<'_>) -> (usize, usize) {
    let active = lane.table(lane.state.active.get());
    (active.map_or(0, |table| table.header.fill.get()), lane.entry_words())
}

fn is_worth_taking(lane: &Lane<'_>) -> bool {
    let (used, size) = usage(lane);
    lane.state.retired.get() != EMPTY || used >= size / 2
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

/// Counts the record that lies in the lane's first block.
fn count(state: &LaneState, memory: &[Word]) -> Option<()> {
    let lane = Lane { state, memory };
    let (totals, scratch) = lane.block_at(state.base.get())?;
    let stack = Stored::parse(scratch)?;
    if let Some(link) = stack.link() {
        link.set(plausible_link(link.get(), stack.pc()?));
    }
    let active = state.active.acquire();
    // A reader that sees a new entry sees that the table was emptied.
    fence(Release);
    match lane.table_in_line(active)?.find(stack, totals)? {
        Place::Entry([count, weight]) => {
            count.bump(totals.first.get());
            weight.bump(totals.serial.get());
            state.stored.bump(totals.first.get());
            Some(())
        }
        Place::FreeSlot(slot) => add_entry(state, memory, active, slot),
    }
}

/// The end of [`count`] for a new stack. As a tail call, its frame takes the place of that one.
#[inline(never)]
fn add_entry(state: &LaneState, memory: &[Word], table: usize, slot: &Word) -> Option<()> {
    let lane = Lane { state, memory };
    let (totals, scratch) = lane.block_at(state.base.get())?;
    let stack = Stored::parse(scratch)?;
    slot.set(lane.table_in_line(table)?.append(stack, totals, lane.entry_words())?);
    state.stored.bump(totals.first.get());
    Some(())
}

/// `None` if the table to be taken may have a writer in it.
#[inline(never)]
fn open(lane: &Lane<'_>, cursor: &mut Cursor, part: usize, reading: Reading) -> Option<bool> {
    let state = lane.state;
    // A dump goes by number and not by role, so that a swap meanwhile cannot show one table twice.
    cursor.table = part;
    if reading == Reading::Take {
        if part == 1 && state.retired.get() == EMPTY && usage(lane).0 > 0 {
            state.retired.set(MAYBE_WRITTEN);
            state.active.publish(state.active.get() ^ 1);
        }
        // Writing to `busy` orders this with the writer's lock: a writer that takes it later sees
        // the swap, and one that had it before is seen to have finished.
        let writer_is_out = || state.busy.update(|busy| (busy == 0).then_some(0)).map(drop);
        match state.retired.get() {
            EMPTY => return Some(false),
            MAYBE_WRITTEN => briefly(writer_is_out)?,
            _ => {}
        }
        state.retired.set(QUIET);
        cursor.table = state.active.get() ^ 1;
    }
    let Some(Table { at, header, .. }) = lane.table(cursor.table) else { return Some(false) };
    (cursor.block, cursor.serial) = (at, header.serial.acquire());
    (cursor.offset, cursor.end) = (header.first.get(), header.fill.acquire());
    cursor.number = state.consumed.get();
    cursor.next = cursor.number;
    Some(true)
}

#[inline(never)]
fn peek<'a>(lane: &Lane<'a>, cursor: &mut Cursor) -> Option<&'a [Word]> {
    let table = lane.table(cursor.table)?;
    while cursor.offset < cursor.end.min(table.entries.len()) && lane.is_intact(cursor) {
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
fn release(lane: &Lane<'_>, cursor: &Cursor) {
    let Some(table) = lane.table(cursor.table) else { return };
    if cursor.offset < cursor.end {
        table.header.first.set(cursor.offset);
    } else if lane.state.retired.swap(EMPTY) != EMPTY {
        table.empty_out();
    }
}

fn discard(lane: &Lane<'_>) -> bool {
    let mut cursor = Cursor::new();
    (0..Lane::PARTS).all(|part| {
        let opened = open(lane, &mut cursor, part, Reading::Take);
        if opened == Some(true) {
            while peek(lane, &mut cursor).is_some() {
                cursor.advance();
            }
            lane.release(&cursor);
        }
        opened.is_some()
    })
}
