//! The store of one CPU: its state, its one writer at a time, and its readers.

use core::sync::atomic::Ordering::Release;

use super::Header;
use super::counted::TableReader;
use super::layout::TAG_WORDS;
use super::record::{self, MAX_FIXED_WORDS, Stored};
use super::ring::RingReader;
use crate::format::SampleHead;
use crate::jitter::Jitter;
use crate::random::{Random, fold};
use crate::sample::Field;
use crate::word::{Held, Overlay, Word, fence};
use crate::{Config, Error, Loss, Sample, Store, Walker, WhenFull};

/// Lane states are this far apart, so that no two CPUs share a cache line.
pub(super) const LANE_WORDS: usize = 32;
pub(super) const LANES_AT: usize = Header::WORDS.next_multiple_of(LANE_WORDS);
pub(super) const BLOCK_HEADER: usize = BlockHeader::WORDS;

const _: () = assert!(LaneState::WORDS <= LANE_WORDS && LANES_AT <= super::PAGE);

#[repr(C)]
pub(super) struct LaneState {
    /// In use where the state starts a page.
    tag: [Word; TAG_WORDS],
    pub(super) busy: Word,
    /// Where the block being written starts.
    pub(super) current: Word,
    pub(super) block_words: Word,
    max_callers: Word,
    /// Samples stored since `init`, and how many of them have been taken or discarded. Both wrap.
    pub(super) stored: Word,
    pub(super) consumed: Word,
    pub(super) base: Word,
    pub(super) blocks: Word,
    /// How many of the blocks may be used.
    pub(super) window: Word,
    pub(super) when_full: Word,
    counted: Word,
    /// Serial numbers of the ring's newest block, and of the oldest that has not been consumed.
    pub(super) head: Word,
    pub(super) tail: Word,
    /// Which table of counted stacks is written to, and what the other one is doing.
    pub(super) active: Word,
    pub(super) retired: Word,
    random: Word,
    jitter_offset: Word,
    lost: [Word; Loss::COUNT],
}

// SAFETY: `repr(C)`, and nothing but words.
unsafe impl Overlay for LaneState {}

/// The start of each block. No record spans two blocks.
#[repr(C)]
pub(super) struct BlockHeader {
    tag: [Word; TAG_WORDS],
    /// Changes before the block is reused, which tells readers that they were overtaken.
    pub(super) serial: Word,
    pub(super) first: Word,
    pub(super) fill: Word,
}

// SAFETY: `repr(C)`, and nothing but words.
unsafe impl Overlay for BlockHeader {}

#[derive(Clone, Copy)]
pub(crate) struct Lane<'a> {
    pub(super) state: &'a LaneState,
    pub(super) memory: &'a [Word],
}

impl<'a> Lane<'a> {
    #[inline(always)]
    pub(crate) fn at(memory: &'a [Word], index: usize) -> Option<Self> {
        let words = memory.get(index.wrapping_mul(LANE_WORDS).wrapping_add(LANES_AT)..)?;
        Some(Self { state: LaneState::over(words)?, memory })
    }

    pub(super) fn place(
        &self,
        config: &Config<'_>,
        index: usize,
        base: usize,
        block_words: usize,
        blocks: usize,
    ) {
        let state = self.state;
        state.base.set(base);
        state.current.set(base);
        state.block_words.set(block_words);
        state.blocks.set(blocks);
        state.window.set(blocks);
        state.max_callers.set(config.depth.saturating_sub(1));
        state.when_full.set(config.when_full as usize);
        state.counted.set(usize::from(config.store == Store::Counted));
        state.random.set(fold(config.seed, index) as usize);
    }

    pub(super) fn is_counted(&self) -> bool {
        self.state.counted.get() != 0
    }

    pub(crate) fn when_full_is(&self, policy: WhenFull) -> bool {
        self.state.when_full.get() == policy as usize
    }

    /// Becomes the lane's one writer, unless this has interrupted another.
    #[inline(always)]
    pub(super) fn begin_writing(&self) -> Result<Held<'a>, Loss> {
        let held = self.state.busy.try_lock().ok_or(Loss::Nested)?;
        // A reader that sees anything written from here on also sees which blocks were reused.
        fence(Release);
        Ok(held)
    }

    /// How many words the record of this sample may come to.
    #[inline(always)]
    pub(super) fn words_for(&self, walker: Option<&(impl Walker + ?Sized)>) -> usize {
        let callers =
            walker.map_or(0, |walker| walker.max_frames().min(self.state.max_callers.get()));
        MAX_FIXED_WORDS.wrapping_add(callers)
    }

    /// Stores a sample in a lane that is known to be a ring.
    #[inline(always)]
    pub(crate) fn record_in_ring(
        &self,
        sample: &Sample,
        walker: Option<&mut (impl Walker + ?Sized)>,
    ) -> Result<(), Loss> {
        let _writing = self.begin_writing()?;
        let count = sample.get(Field::Count).unwrap_or(1);
        let room = self.reserve(self.words_for(walker.as_deref())).ok_or(Loss::Full)?;
        let len = record::write(room.slots, sample, walker, false).ok_or(Loss::Full)?;
        self.commit(room, len, count);
        Ok(())
    }

    pub(crate) fn record(
        &self,
        sample: &mut Sample,
        walker: Option<&mut dyn Walker>,
    ) -> Result<(), Loss> {
        if self.is_counted() {
            self.record_counted(sample, walker)
        } else {
            self.record_in_ring(sample, walker)
        }
    }

    pub(crate) fn lost(&self) -> &'a [Word; Loss::COUNT] {
        &self.state.lost
    }

    /// Samples that have been stored and not consumed, overwritten ones included.
    pub(crate) fn pending(&self) -> usize {
        let consumed = self.state.consumed.acquire();
        self.state.stored.get().wrapping_sub(consumed)
    }

    /// Runs `draw` on the lane's random numbers. Two callers at once may get the same ones.
    #[inline]
    pub(crate) fn with_jitter<T>(&self, draw: impl FnOnce(&mut Jitter) -> T) -> T {
        let random = Random(self.state.random.get() as u32);
        let mut jitter = Jitter { random, offset: self.state.jitter_offset.get() as u32 };
        let drawn = draw(&mut jitter);
        self.state.random.set(jitter.random.0 as usize);
        self.state.jitter_offset.set(jitter.offset as usize);
        drawn
    }

    pub(crate) fn block_bytes(&self) -> usize {
        self.state.block_words.get().saturating_mul(size_of::<usize>())
    }

    /// The blocks that may be used now, and the least and most that can be asked for.
    pub(crate) fn capacity_in_blocks(&self) -> [usize; 3] {
        let least = if self.is_counted() { super::counted::MIN_BLOCKS } else { 2 };
        [self.state.window.get(), least, self.state.blocks.get()]
    }

    pub(crate) fn set_capacity_in_blocks(&self, blocks: usize) {
        self.state.window.set(blocks);
    }

    /// How near the lane is to being full, in percent.
    pub(crate) fn fullness(&self) -> usize {
        let (used, size) = if self.is_counted() { self.table_use() } else { self.ring_use() };
        used.checked_div(size.div_ceil(100)).unwrap_or(0).min(100)
    }

    /// Whether there is enough to fill a line, or to make swapping tables worth while.
    pub(crate) fn is_worth_draining(&self) -> bool {
        const LINE_OF_SAMPLES: usize = 48;
        if self.is_counted() {
            self.state.retired.get() != 0 || self.fullness() >= 50
        } else {
            self.pending() >= LINE_OF_SAMPLES || self.state.head.get() != self.state.tail.get()
        }
    }

    /// A reader of one of the lane's two parts, oldest first. A ring has only part 0.
    pub(crate) fn reader(&self, part: usize, reading: Reading) -> Option<Reader<'a>> {
        if self.is_counted() {
            self.table_reader(part, reading).map(Reader::Table)
        } else {
            (part == 0).then(|| Reader::Ring(self.ring_reader()))
        }
    }

    /// Discards every sample, and returns how many. The caller is the taker.
    pub(crate) fn discard(&self) -> Result<usize, Error> {
        if self.is_counted() { self.discard_tables() } else { Ok(self.discard_ring()) }
    }

    /// Whether a lane from a memory image lies within that image.
    #[cfg(feature = "decode")]
    pub(crate) fn fits_in_pages(&self) -> bool {
        let state = self.state;
        let end = state
            .blocks
            .get()
            .checked_mul(super::PAGE)
            .and_then(|words| words.checked_add(state.base.get()));
        state.block_words.get() == super::PAGE && end.is_some_and(|end| end <= self.memory.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reading {
    /// Leaves the data where it is. Any number of these can run at once.
    Keep,
    /// Will [`release`](Reader::release) what it has read. Only the taker does this.
    Take,
}

/// A stored stack and how much it counts for.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) record: Stored<'a>,
    pub(crate) count: usize,
    pub(super) weight: usize,
}

impl Entry<'_> {
    pub(crate) fn describe(&self, head: &mut SampleHead, cpu: usize) {
        let stored = &self.record;
        record::describe(head, stored.pc(), stored.flags(), cpu, &|field| stored.field(field));
        (head.count, head.weight) = (self.count as u64, self.weight as u64);
    }
}

/// Reads what a lane held when the reader was made, never holding up the writer: `peek`, copy,
/// check `is_intact`, then `advance`.
pub(crate) enum Reader<'a> {
    Ring(RingReader<'a>),
    Table(TableReader<'a>),
}

impl<'a> Reader<'a> {
    pub(crate) fn peek(&mut self) -> Option<Entry<'a>> {
        match self {
            Self::Ring(ring) => ring.peek(),
            Self::Table(table) => table.peek(),
        }
    }

    /// Whether all that was read since [`block`](Self::block) last changed is still there.
    pub(crate) fn is_intact(&self) -> bool {
        match self {
            Self::Ring(ring) => ring.is_intact(),
            Self::Table(table) => table.is_intact(),
        }
    }

    pub(crate) fn block(&self) -> usize {
        match self {
            Self::Ring(ring) => ring.serial,
            Self::Table(_) => 0,
        }
    }

    pub(crate) fn advance(&mut self, entry: &Entry<'_>) {
        match self {
            Self::Ring(ring) => ring.advance(entry),
            Self::Table(table) => table.advance(entry),
        }
    }

    /// How many samples were found overwritten since the last call.
    pub(crate) fn take_overwritten(&mut self) -> usize {
        match self {
            Self::Ring(ring) => core::mem::take(&mut ring.overwritten),
            Self::Table(_) => 0,
        }
    }

    /// Gives the room of all that has been read back to the writer.
    pub(crate) fn release(&mut self) {
        match self {
            Self::Ring(ring) => ring.release(),
            Self::Table(table) => table.release(),
        }
    }
}
