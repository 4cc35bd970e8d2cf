//! The ring: blocks that are filled in turn, by one writer that never waits for a reader.
//!
//! Samples are numbered, and each block says which number it starts at. So a reader that was
//! overtaken knows exactly how many it missed, and overwriting costs the writer nothing.

use core::sync::atomic::Ordering::Release;

use super::Cursor;
use super::cpu_store::{BLOCK_HEADER, BlockHeader, CpuStore, bounded};
use crate::WhenFull;
use crate::word::{Overlay, Word, fence, precedes};

/// Space for one record in the current block.
pub(super) struct Reservation<'a> {
    pub(super) slots: &'a [Word],
    pub(super) block: &'a BlockHeader,
    fill: usize,
}

impl<'a> CpuStore<'a> {
    #[inline]
    pub(super) fn block_at(&self, at: usize) -> Option<(&'a BlockHeader, &'a [Word])> {
        let block = self.memory.get(at..)?.get(..self.state.block_words.get())?;
        Some((BlockHeader::over(block)?, block.get(BLOCK_HEADER..)?))
    }

    #[inline]
    pub(super) fn header_at(&self, at: usize) -> Option<&'a BlockHeader> {
        BlockHeader::over(self.memory.get(bounded(at)..bounded(at).wrapping_add(BLOCK_HEADER))?)
    }

    #[inline]
    fn start_of_block(&self, serial: usize) -> Option<usize> {
        let index = (serial as u32).checked_rem(self.state.blocks.get() as u32)? as usize;
        Some(self.state.base.get().wrapping_add(index.wrapping_mul(self.state.block_words.get())))
    }

    #[inline(always)]
    pub(super) fn room(&self, words: usize) -> Option<Reservation<'a>> {
        let at = bounded(self.state.current.get());
        let records = at.wrapping_add(BLOCK_HEADER);
        let block = self.header_at(at)?;
        let fill = bounded(block.fill.get());
        if BLOCK_HEADER.wrapping_add(fill).wrapping_add(words) > self.state.block_words.get() {
            return None;
        }
        let start = records.wrapping_add(fill);
        Some(Reservation { slots: self.memory.get(start..start.wrapping_add(words))?, block, fill })
    }

    #[inline(always)]
    pub(super) fn reserve(&self, words: usize) -> Option<Reservation<'a>> {
        // The i386 pads a loop's start with one-byte `nop`s. The others are shorter with one `room`.
        if cfg!(target_arch = "x86") {
            if let room @ Some(_) = self.room(words) {
                return room;
            }
            self.open_next_block()?;
            return self.room(words);
        }
        loop {
            if let room @ Some(_) = self.room(words) {
                return room;
            }
            self.open_next_block()?;
        }
    }

    /// Inlined, since a call would make the sample path save its registers.
    #[inline(always)]
    fn open_next_block(&self) -> Option<()> {
        let state = self.state;
        // If a record does not fit in an empty block, the next one will not help.
        self.header_at(state.current.get()).filter(|block| block.fill.get() > 0)?;
        let serial = state.head.get().wrapping_add(1);
        // The consumer's reads of a block come before its reuse. Loom cannot order a load after a
        // later store, so no model shows the need for this.
        let unread = serial.wrapping_sub(state.tail.acquire());
        if unread >= state.usable_blocks.get() && !self.when_full_is(WhenFull::Overwrite) {
            return None;
        }
        let at = self.start_of_block(serial)?;
        let block = self.header_at(at)?;
        block.serial.set(serial);
        // A reader that sees any of the block's new content sees its new serial number.
        fence(Release);
        block.first.set(state.stored.get());
        block.fill.set(0);
        state.current.set(at);
        state.head.publish(serial);
        Some(())
    }

    #[inline]
    pub(super) fn commit(&self, room: Reservation<'_>, len: usize, count: usize) {
        self.state.stored.add_unshared(count);
        room.block.fill.publish(room.fill.wrapping_add(len));
    }

    /// Words in use, and words that may be used.
    pub(super) fn ring_usage(&self) -> (usize, usize) {
        let (state, block_words) = (self.state, self.state.block_words.get());
        let tail = state.tail.get();
        let closed = state.head.get().wrapping_sub(tail);
        let fill = self.block_at(state.current.get()).map_or(0, |(block, _)| block.fill.get());
        let used = if self.pending() == 0 {
            0
        } else {
            closed.saturating_mul(block_words).saturating_add(fill)
        };
        (used, state.usable_blocks.get().saturating_mul(block_words))
    }

    #[inline]
    pub(super) fn open_ring(&self, cursor: &mut Cursor) -> bool {
        // In this order, a consumer at work can only make `next` newer than the block.
        go_to(cursor, self.state.tail.acquire());
        cursor.next = self.state.consumed.acquire();
        cursor.end = self.state.stored.get();
        true
    }

    #[inline]
    pub(super) fn peek_ring(&self, cursor: &mut Cursor) -> Option<&'a [Word]> {
        let state = self.state;
        while cursor.next != cursor.end {
            let head = state.head.acquire();
            if precedes(head, cursor.serial) {
                return None;
            }
            let overwrites = self.when_full_is(WhenFull::Overwrite);
            let reach =
                state.blocks.get().min(if overwrites { state.usable_blocks.get() } else { !0 });
            if head.wrapping_sub(cursor.serial) >= reach {
                go_to(cursor, head.wrapping_sub(reach.checked_sub(1)?));
            }
            cursor.block = self.start_of_block(cursor.serial)?;
            let (block, records) = self.block_at(cursor.block)?;
            let fill = block.fill.acquire();
            if cursor.offset == 0 {
                cursor.number = block.first.get();
            }
            let callers = cursor.unpack(records.get(cursor.offset..fill).unwrap_or_default());
            if !self.is_intact(cursor) {
                go_to(cursor, cursor.serial.wrapping_add(1));
                continue;
            }
            // Counted back from the end, since `next` may be more than half the range behind.
            let wanted = cursor.end.wrapping_sub(cursor.next);
            let left = (cursor.end.wrapping_sub(cursor.number) as isize).max(0) as usize;
            if left < wanted {
                cursor.overwritten = cursor.overwritten.wrapping_add(wanted - left);
                cursor.next = cursor.end.wrapping_sub(left);
                continue;
            }
            match callers {
                Some(_) if left == wanted => return callers,
                Some(_) => cursor.step_over(),
                None if cursor.serial == head => return None,
                None => go_to(cursor, cursor.serial.wrapping_add(1)),
            }
        }
        None
    }

    pub(super) fn discard_ring(&self) -> bool {
        let head = self.state.head.acquire();
        self.state.consumed.publish(self.state.stored.get());
        self.state.tail.publish(head);
        true
    }
}

#[inline]
fn go_to(cursor: &mut Cursor, serial: usize) {
    (cursor.serial, cursor.offset) = (serial, 0);
}
