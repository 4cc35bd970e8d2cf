//! Counted stacks: a hash table that keeps each distinct stack once.
//!
//! A lane has a block to build records in, and two tables. The writer uses one; to take the data,
//! the taker points the writer at the other, and reads the first once the writer is seen to be out.
//! A table is an index, then entries that are only ever appended: a count, a weight and a record.
//! The header of its first block holds its epoch (`serial`), how far its entries have been taken
//! (`first`) and how far they go (`fill`).

use core::sync::atomic::Ordering::{Acquire, Release};

use super::lane::{BLOCK_HEADER, BlockHeader, Entry, Lane, Reading};
use super::record::{self, Stored, plausible_link};
use crate::random::{fold, scramble};
use crate::sample::Field;
use crate::word::{Overlay, Word, briefly, fence};
use crate::{Error, Loss, Sample, Walker};

pub(super) const MIN_BLOCKS: usize = 5;
pub(super) const ENTRY_HEADER: usize = 2;
const MAX_PROBES: usize = 48;
/// Where the link is junk it differs every time. After this many, a stack is counted without one.
const MAX_LINKS: usize = 8;

// What the table that is not active is doing.
const EMPTY: usize = 0;
const MAYBE_WRITTEN: usize = 1;
const QUIET: usize = 2;

#[derive(Clone, Copy)]
struct Table<'a> {
    header: &'a BlockHeader,
    index: &'a [Word],
    entries: &'a [Word],
    block_words: usize,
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

    fn entry(&self, at: usize) -> Option<(&'a [Word; ENTRY_HEADER], Stored<'a>)> {
        let (totals, rest) = self.entries.get(at..self.end_of_block(at))?.split_first_chunk()?;
        Some((totals, Stored::parse(rest)?))
    }

    /// Counts `stack`, which may lose its link, in the first `limit` words of entries.
    fn add(&self, stack: Stored<'_>, count: usize, weight: usize, limit: usize) -> Option<()> {
        let link = stack.slot(Field::Link);
        let but_link = || {
            stack.words.iter().map(move |word| {
                (!link.is_some_and(|link| core::ptr::eq(link, word))).then(|| word.get())
            })
        };
        let hash = scramble(but_link().flatten().fold(0, fold));
        let mut probe = ((u64::from(hash) * self.index.len() as u64) >> 32) as usize;
        let (mut other_links, mut without_link) = (0, None);
        for _ in 0..MAX_PROBES {
            probe = self.usable(if probe < self.index.len() { probe } else { 0 });
            let slot = self.index.get(probe)?;
            probe += 1;
            if slot.get() == 0 {
                if other_links >= MAX_LINKS {
                    if let Some(totals) = without_link {
                        return add_to(totals, count, weight);
                    }
                    link?.set(0);
                }
                slot.set(self.append(stack, count, weight, limit)?);
                return Some(());
            }
            let (totals, known) = self.entry(slot.get())?;
            let alike = known.words.len() == stack.words.len()
                && but_link()
                    .zip(known.words)
                    .all(|(new, old)| new.is_none_or(|new| new == old.get()))
                && (totals[1].get() == 0) == (weight == 0)
                && totals[1].get().checked_add(weight).is_some();
            match known.field(Field::Link) {
                _ if !alike => {}
                known if known == link.map(Word::get) => return add_to(totals, count, weight),
                Some(0) => without_link = Some(totals),
                _ => other_links += 1,
            }
        }
        None
    }

    fn append(
        &self,
        stack: Stored<'_>,
        count: usize,
        weight: usize,
        limit: usize,
    ) -> Option<usize> {
        let words = ENTRY_HEADER + stack.words.len();
        let after_last = self.usable(self.header.fill.get());
        let fits = after_last.wrapping_add(words) <= self.end_of_block(after_last);
        let at = if fits { after_last } else { self.usable(self.end_of_block(after_last)) };
        let slots = self.entries.get(..limit)?.get(at..)?.get(..words)?;
        // A count of zero sends readers on to the next block.
        self.entries.get(after_last)?.set(0);
        let values = [count, weight].into_iter().chain(stack.words.iter().map(Word::get));
        slots.iter().zip(values).for_each(|(slot, value)| slot.set(value));
        self.header.fill.publish(at.wrapping_add(words));
        Some(at)
    }

    fn empty_out(&self) {
        self.header.fill.set(0);
        self.header.first.set(0);
        self.header.serial.publish(self.header.serial.get().wrapping_add(1));
        for (at, slot) in self.index.iter().enumerate() {
            if self.usable(at) == at {
                slot.set(0);
            }
        }
    }
}

fn add_to(totals: &[Word; ENTRY_HEADER], count: usize, weight: usize) -> Option<()> {
    totals[0].bump(count);
    totals[1].bump(weight);
    Some(())
}

/// Keeps the top five bits, so that allocations of nearly one size share an entry.
fn round_size(size: usize) -> usize {
    let step = (size.checked_next_power_of_two().unwrap_or(0) / 32).max(1);
    size.saturating_add(step / 2) & !(step - 1)
}

impl<'a> Lane<'a> {
    fn table(&self, which: usize) -> Option<Table<'a>> {
        let block_words = self.state.block_words.get();
        let (index, entries) = split(self.state.blocks.get());
        let first_block = 1 + (which & 1) * (index + entries);
        let words = self
            .memory
            .get(self.state.base.get()..)?
            .get(first_block.checked_mul(block_words)?..)?;
        let (index, rest) = words.split_at_checked(index.checked_mul(block_words)?)?;
        let entries = rest.get(..entries.checked_mul(block_words)?)?;
        Some(Table { header: BlockHeader::over(index)?, index, entries, block_words })
    }

    fn entry_words(&self) -> usize {
        split(self.state.window.get()).1.saturating_mul(self.state.block_words.get())
    }

    pub(super) fn table_use(&self) -> (usize, usize) {
        let active = self.table(self.state.active.get());
        (active.map_or(0, |table| table.header.fill.get()), self.entry_words())
    }

    #[inline(never)]
    pub(super) fn record_counted(
        &self,
        sample: &mut Sample,
        walker: Option<&mut dyn Walker>,
    ) -> Result<(), Loss> {
        let _writing = self.begin_writing()?;
        let count = sample.take(Field::Count).unwrap_or(1);
        let weight = sample.take(Field::Weight).unwrap_or(0);
        sample.present &= !(Field::Time.bit() | Field::TimeHigh.bit());
        if let Some(size) = sample.get(Field::Size) {
            sample.set(Field::Size, round_size(size));
        }
        let store = || {
            let (_, scratch) = self.block_at(self.state.base.get())?;
            record::write(scratch.get(..self.words_for(walker.as_deref()))?, sample, walker, true)?;
            let stack = Stored::parse(scratch)?;
            if let Some(link) = stack.slot(Field::Link) {
                link.set(plausible_link(link.get(), sample.pc));
            }
            let table = self.table(self.state.active.acquire())?;
            // A reader that sees a new entry sees that the table was emptied.
            fence(Release);
            table.add(stack, count, weight, self.entry_words())
        };
        store().ok_or(Loss::Full)?;
        self.state.stored.bump(count);
        Ok(())
    }

    pub(super) fn table_reader(&self, part: usize, reading: Reading) -> Option<TableReader<'a>> {
        let state = self.state;
        let which = match reading {
            // By number and not by role, so that a swap meanwhile cannot show one table twice.
            Reading::Keep => part,
            Reading::Take => {
                if part == 1 && state.retired.get() == EMPTY && self.table_use().0 > 0 {
                    state.retired.set(MAYBE_WRITTEN);
                    state.active.publish(state.active.get() ^ 1);
                }
                // Writing to `busy` orders this with the writer's lock: a writer that takes it
                // later sees the swap, and one that had it before is seen to have finished.
                let writer_is_out = || (state.busy.add(0) == 0).then_some(());
                match state.retired.get() {
                    EMPTY => return None,
                    MAYBE_WRITTEN => briefly(writer_is_out)?,
                    _ => {}
                }
                state.retired.set(QUIET);
                state.active.get() ^ 1
            }
        };
        let table = self.table(which)?;
        let epoch = table.header.serial.acquire();
        let (at, end) = (table.header.first.get(), table.header.fill.acquire());
        Some(TableReader { lane: *self, table, epoch, at, end, counted: 0 })
    }

    pub(super) fn discard_tables(&self) -> Result<usize, Error> {
        let mut discarded = 0_usize;
        for part in 0..2 {
            if let Some(mut reader) = self.table_reader(part, Reading::Take) {
                while let Some(entry) = reader.peek() {
                    reader.advance(&entry);
                }
                discarded = discarded.wrapping_add(reader.counted);
                reader.release();
            }
        }
        if self.state.retired.get() == EMPTY { Ok(discarded) } else { Err(Error::Busy) }
    }
}

pub(crate) struct TableReader<'a> {
    lane: Lane<'a>,
    table: Table<'a>,
    epoch: usize,
    at: usize,
    end: usize,
    /// Samples read since the last release.
    counted: usize,
}

impl<'a> TableReader<'a> {
    pub(super) fn peek(&mut self) -> Option<Entry<'a>> {
        while self.at < self.end.min(self.table.entries.len()) && self.is_intact() {
            self.at = self.table.usable(self.at);
            match self.table.entry(self.at) {
                Some(([count, weight], record)) if count.get() != 0 => {
                    return Some(Entry { record, count: count.get(), weight: weight.get() });
                }
                _ => self.at = self.table.end_of_block(self.at),
            }
        }
        None
    }

    pub(super) fn is_intact(&self) -> bool {
        fence(Acquire);
        self.table.header.serial.get() == self.epoch
    }

    pub(super) fn advance(&mut self, entry: &Entry<'_>) {
        self.at = self.at.wrapping_add(ENTRY_HEADER + entry.record.words.len());
        self.counted = self.counted.wrapping_add(entry.count);
    }

    pub(super) fn release(&mut self) {
        let state = self.lane.state;
        state
            .consumed
            .publish(state.consumed.get().wrapping_add(core::mem::take(&mut self.counted)));
        if self.at < self.end {
            self.table.header.first.set(self.at);
        } else if state.retired.swap(EMPTY) != EMPTY {
            self.table.empty_out();
        }
    }
}
