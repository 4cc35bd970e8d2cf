//! The ring: blocks that are filled in turn, by one writer that never waits for a reader.
//!
//! Samples are numbered, and each block says which number it starts at. So a reader that was
//! overtaken knows exactly how many it missed, and overwriting costs the writer nothing.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::lane::{BLOCK_HEADER, BlockHeader, Entry, Lane};
use super::record::Stored;
use crate::WhenFull;
use crate::sample::Field;
use crate::word::{Overlay, Word, fence, precedes};

/// Space for one record in the current block.
pub(super) struct Room<'a> {
    pub(super) slots: &'a [Word],
    block: &'a BlockHeader,
    fill: usize,
}

impl<'a> Lane<'a> {
    #[inline(always)]
    pub(super) fn block_at(&self, at: usize) -> Option<(&'a BlockHeader, &'a [Word])> {
        let block = self.memory.get(at..)?.get(..self.state.block_words.get())?;
        Some((BlockHeader::over(block)?, block.get(BLOCK_HEADER..)?))
    }

    fn start_of_block(&self, serial: usize) -> Option<usize> {
        let index = serial.checked_rem(self.state.blocks.get())?;
        Some(self.state.base.get().wrapping_add(index.wrapping_mul(self.state.block_words.get())))
    }

    #[inline(always)]
    fn room(&self, words: usize) -> Option<Room<'a>> {
        let (block, records) = self.block_at(self.state.current.get())?;
        let fill = block.fill.get();
        Some(Room { slots: records.get(fill..)?.get(..words)?, block, fill })
    }

    #[inline(always)]
    pub(super) fn reserve(&self, words: usize) -> Option<Room<'a>> {
        if let Some(room) = self.room(words) {
            return Some(room);
        }
        open_next_block(self.state, self.memory)?;
        self.room(words)
    }

    #[inline(always)]
    pub(super) fn commit(&self, room: Room<'_>, len: usize, count: usize) {
        self.state.stored.bump(count);
        room.block.fill.publish(room.fill.wrapping_add(len));
    }

    /// Words in use, and words that may be used.
    pub(super) fn ring_use(&self) -> (usize, usize) {
        let (state, block_words) = (self.state, self.state.block_words.get());
        let tail = state.tail.get();
        let closed = state.head.get().wrapping_sub(tail);
        let fill = self.block_at(state.current.get()).map_or(0, |(block, _)| block.fill.get());
        let used = if self.pending() == 0 {
            0
        } else {
            closed.saturating_mul(block_words).saturating_add(fill)
        };
        (used, state.window.get().saturating_mul(block_words))
    }

    pub(super) fn ring_reader(&self) -> RingReader<'a> {
        // In this order, a taker at work can only make `next` newer than the block.
        let serial = self.state.tail.acquire();
        let next = self.state.consumed.acquire();
        let end = self.state.stored.get();
        RingReader { lane: *self, serial, offset: 0, number: 0, next, end, overwritten: 0 }
    }

    pub(super) fn discard_ring(&self) -> usize {
        let head = self.state.head.acquire();
        let stored = self.state.stored.get();
        let discarded = stored.wrapping_sub(self.state.consumed.swap(stored));
        self.state.tail.publish(head);
        discarded
    }
}

/// Takes the lane in parts, so that the caller can keep it in registers.
#[cold]
#[inline(never)]
fn open_next_block(state: &super::lane::LaneState, memory: &[Word]) -> Option<()> {
    let lane = Lane { state, memory };
    let serial = state.head.get().wrapping_add(1);
    let unread = serial.wrapping_sub(state.tail.acquire());
    if unread >= state.window.get() && !lane.when_full_is(WhenFull::Overwrite) {
        return None;
    }
    let at = lane.start_of_block(serial)?;
    let (block, _) = lane.block_at(at)?;
    block.serial.publish(serial);
    // A reader that sees any of the block's new content sees its new serial number.
    fence(Release);
    block.first.set(state.stored.get());
    block.fill.set(0);
    state.current.set(at);
    state.head.publish(serial);
    Some(())
}

pub(crate) struct RingReader<'a> {
    lane: Lane<'a>,
    pub(super) serial: usize,
    /// A place in that block, and the number of the sample there.
    offset: usize,
    number: usize,
    /// The numbers of the first sample wanted, and of the first that is not.
    next: usize,
    end: usize,
    pub(super) overwritten: usize,
}

impl<'a> RingReader<'a> {
    fn block(&self) -> Option<(&'a BlockHeader, &'a [Word])> {
        self.lane.block_at(self.lane.start_of_block(self.serial)?)
    }

    fn go_to(&mut self, serial: usize) {
        (self.serial, self.offset) = (serial, 0);
    }

    pub(super) fn peek(&mut self) -> Option<Entry<'a>> {
        let state = self.lane.state;
        let overwrites = self.lane.when_full_is(WhenFull::Overwrite);
        let reach =
            state.blocks.get().min(if overwrites { state.window.get() } else { usize::MAX });
        while precedes(self.next, self.end) {
            let head = state.head.acquire();
            if precedes(head, self.serial) {
                return None;
            }
            if head.wrapping_sub(self.serial) >= reach {
                self.go_to(head.wrapping_sub(reach.checked_sub(1)?));
            }
            let (block, records) = self.block()?;
            let (fill, first) = (block.fill.acquire(), block.first.get());
            let entry =
                records.get(self.offset..fill).and_then(Stored::parse).map(|record| Entry {
                    record,
                    count: record.field(Field::Count).unwrap_or(1),
                    weight: record.field(Field::Weight).unwrap_or(0),
                });
            if !self.is_intact() {
                self.go_to(self.serial.wrapping_add(1));
                continue;
            }
            if self.offset == 0 {
                self.number = first;
            }
            if precedes(self.next, self.number) {
                self.overwritten =
                    self.overwritten.wrapping_add(self.number.wrapping_sub(self.next));
                self.next = self.number;
            }
            match entry {
                Some(entry) if self.number == self.next => return Some(entry),
                Some(entry) => self.step_over(&entry),
                None if self.serial == head => return None,
                None => self.go_to(self.serial.wrapping_add(1)),
            }
        }
        None
    }

    pub(super) fn is_intact(&self) -> bool {
        fence(Acquire);
        self.block().is_some_and(|(block, _)| block.serial.acquire() == self.serial)
    }

    fn step_over(&mut self, entry: &Entry<'_>) {
        self.offset = self.offset.wrapping_add(entry.record.words.len());
        self.number = self.number.wrapping_add(entry.count);
    }

    pub(super) fn advance(&mut self, entry: &Entry<'_>) {
        self.step_over(entry);
        self.next = self.number;
    }

    pub(super) fn release(&self) {
        self.lane.state.consumed.publish(self.next);
        self.lane.state.tail.publish(self.serial);
    }
}
