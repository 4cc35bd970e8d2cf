//! Reading a store of either kind, without ever holding up its writer.

use core::sync::atomic::Ordering::Acquire;

use super::cpu_store::CpuStore;
use super::record;
use crate::format::{Numbers, Slot};
use crate::word::{Word, fence};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadMode {
    /// Leaves the data where it is. Any number of these can run at once.
    Keep,
    /// Will [`release`](CpuStore::release) what it has read. Only the consumer does this.
    Consume,
}

/// A place among the samples that a store held when it was [`open`](CpuStore::open)ed. The steps are
/// [`peek`](CpuStore::peek), copy, check [`is_intact`](CpuStore::is_intact), and [`advance`](Self::advance).
///
/// It borrows nothing, so that a dump can keep it off the stack.
pub(crate) struct Cursor {
    /// The sample that was last peeked at.
    pub(crate) sample: Numbers,
    /// How many samples were found overwritten. The reader may reset it.
    pub(crate) overwritten: usize,
    pub(super) cpu: usize,
    /// Where the block or table starts in memory, and its serial number while it is not reused.
    pub(super) block: usize,
    pub(super) serial: usize,
    /// Where the sample is in that block, and how many words it has.
    pub(super) offset: usize,
    pub(super) len: usize,
    /// The number of the sample there, and of the first that is wanted.
    pub(super) number: usize,
    pub(super) next: usize,
    /// In a ring, the number of the first sample that is not wanted; in a table, its offset.
    pub(super) end: usize,
    pub(super) table: usize,
}

impl Cursor {
    pub(crate) const fn new() -> Self {
        Self {
            sample: Numbers::ZERO,
            overwritten: 0,
            cpu: 0,
            block: 0,
            serial: 0,
            offset: 0,
            len: 0,
            number: 0,
            next: 0,
            end: 0,
            table: 0,
        }
    }

    /// How many samples the one that was last peeked at stands for.
    #[inline]
    pub(crate) fn count(&self) -> usize {
        (self.sample[Slot::More] as usize).wrapping_add(1)
    }

    #[inline]
    pub(crate) fn advance(&mut self) {
        self.step_over();
        self.next = self.number;
    }

    #[inline]
    pub(super) fn step_over(&mut self) {
        self.offset = self.offset.wrapping_add(self.len);
        self.number = self.number.wrapping_add(self.count());
    }

    /// Reads the record at the start of `words`, if there is a whole one, and returns its callers.
    #[inline(never)]
    pub(super) fn unpack<'a>(&mut self, words: &'a [Word]) -> Option<&'a [Word]> {
        let (len, callers) = record::unpack(words, self.cpu, &mut self.sample)?;
        self.len = len;
        Some(callers)
    }
}

impl<'a> CpuStore<'a> {
    /// A store is read in this many parts, oldest first.
    pub(crate) const PARTS: usize = 2;

    /// Sets `cursor` at the start of a part, and returns whether there is one; or `None` for a
    /// table that cannot be taken, since a writer may be in it.
    #[inline]
    pub(crate) fn open(
        &self,
        cursor: &mut Cursor,
        cpu: usize,
        part: usize,
        mode: ReadMode,
    ) -> Option<bool> {
        (cursor.cpu, cursor.overwritten) = (cpu, 0);
        match self.counted_ops() {
            Some(counted_ops) => (counted_ops.open)(self, cursor, part, mode),
            None => Some(part == 0 && self.open_ring(cursor)),
        }
    }

    /// Copies the next sample into the cursor, and returns where its callers are.
    #[inline(never)]
    pub(crate) fn peek(&self, cursor: &mut Cursor) -> Option<&'a [Word]> {
        match self.counted_ops() {
            Some(counted_ops) => (counted_ops.peek)(self, cursor),
            None => self.peek_ring(cursor),
        }
    }

    /// Whether the sample that was last peeked at, and its callers, are still there.
    #[inline]
    pub(crate) fn is_intact(&self, cursor: &Cursor) -> bool {
        fence(Acquire);
        // With a new serial number, a ring's reader sees the head that came before it.
        self.header_at(cursor.block).is_some_and(|block| block.serial.acquire() == cursor.serial)
    }

    /// Gives the room of all that has been read back to the writer. The caller is the consumer.
    #[inline]
    pub(crate) fn release(&self, cursor: &Cursor) {
        self.state.consumed.publish(cursor.next);
        match self.counted_ops() {
            Some(counted_ops) => (counted_ops.release)(self, cursor),
            None => self.state.tail.publish(cursor.serial),
        }
    }
}
