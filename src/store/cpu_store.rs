//! The store of one CPU: its state, and its one writer at a time.

use core::sync::atomic::Ordering::Release;

use super::counted::{self, CountedOps};
use super::layout::TAG_WORDS;
use super::record::{self, MAX_FIXED_WORDS};
use super::threads::SPARED_WORDS;
use super::{Header, ReadMode};
use crate::footprint::IS_MICROCONTROLLER;
use crate::format::Flags;
use crate::jitter::Jitter;
use crate::random::{Random, fold, scramble};
use crate::sample::Field;
use crate::word::{LockGuard, Overlay, Word, fence};
use crate::{Config, Loss, Sample, Store, Walker, WhenFull};

/// CPU states are this far apart, so that no two CPUs share a cache line.
pub(super) const CPU_STATE_WORDS: usize = 32;
pub(super) const CPU_STATES_AT: usize = {
    let spared = if IS_MICROCONTROLLER { SPARED_WORDS } else { 0 };
    (Header::WORDS + spared).next_multiple_of(CPU_STATE_WORDS) - spared
};
pub(super) const BLOCK_HEADER: usize = BlockHeader::WORDS;

const _: () = assert!(CpuState::WORDS <= CPU_STATE_WORDS && CPU_STATES_AT <= super::LEAST_WORDS);
const _: () = assert!(
    cfg!(loom) || IS_MICROCONTROLLER || CPU_STATES_AT == 352,
    "memory images have the CPUs' states there"
);

#[repr(C)]
pub(super) struct CpuState {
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
    pub(super) usable_blocks: Word,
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
    /// What [`Header::gaps`] was at the last sample with a time.
    gaps_seen: Word,
}

// SAFETY: `repr(C)`, and nothing but words.
unsafe impl Overlay for CpuState {}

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

/// An index or a length of words. [`Layout`](super::Layout) keeps it within 32 bits, and no slice has
/// more words than an eighth of `usize::MAX`. Saying so spares the sample path the checks for overflow.
#[inline]
pub(super) fn bounded(value: usize) -> usize {
    value as u32 as usize & (usize::MAX / 8)
}

/// One of a store's counts.
#[derive(Clone, Copy)]
pub(crate) enum Counter {
    /// See [`CpuStore::pending`].
    Pending,
    /// What writers have lost to the [`Loss`] of this number. A consumer moves it from the stores to
    /// the header, where it holds still until it is reset.
    Lost(u8, ReadMode),
}

impl CpuState {
    #[inline(never)]
    fn counter(&self, counter: Counter) -> usize {
        let Counter::Lost(reason, mode) = counter else {
            let consumed = self.consumed.acquire();
            return self.stored.get().wrapping_sub(consumed);
        };
        match self.lost.get(usize::from(reason)) {
            Some(lost) if mode == ReadMode::Consume => lost.swap(0),
            lost => lost.map_or(0, Word::get),
        }
    }
}

/// The steps of [`CpuStore::record`]. Counted stacks build a record in their first block, as if that
/// were a ring's, and never commit it.
impl CpuState {
    #[inline(never)]
    fn make_room<'a>(
        &'a self,
        memory: &'a [Word],
        sample: &mut Sample,
        words: usize,
    ) -> Option<&'a [Word]> {
        let cpu_store = CpuStore { state: self, memory };
        let room = cpu_store.reserve(words)?;
        if let Some(counted_ops) = cpu_store.counted_ops() {
            (counted_ops.take_totals)(sample, room.block);
        }
        Some(room.slots)
    }

    #[inline(never)]
    fn write(
        &self,
        slots: &[Word],
        sample: &Sample,
        walker: Option<&mut (impl Walker + ?Sized)>,
    ) -> Option<usize> {
        record::write(slots, sample, walker, self.counted.get() != 0, Flags::empty)
    }

    #[inline(never)]
    fn keep(&self, memory: &[Word], sample: &mut Sample, len: usize) -> Option<()> {
        let cpu_store = CpuStore { state: self, memory };
        let room = cpu_store.room(len)?;
        if let Some(counted_ops) = cpu_store.counted_ops() {
            // The caller counts a loss by it.
            sample.set(Field::Count, room.block.first.get());
            return (counted_ops.count)(self, memory);
        }
        cpu_store.commit(room, len, sample.get(Field::Count).unwrap_or(1));
        Some(())
    }
}

#[derive(Clone, Copy)]
pub(crate) struct CpuStore<'a> {
    pub(super) state: &'a CpuState,
    pub(super) memory: &'a [Word],
}

impl<'a> CpuStore<'a> {
    #[inline]
    pub(crate) fn at(memory: &'a [Word], index: usize) -> Option<Self> {
        let start = bounded(index).wrapping_mul(CPU_STATE_WORDS).wrapping_add(CPU_STATES_AT);
        let words = memory.get(start..start.wrapping_add(CPU_STATE_WORDS))?;
        Some(Self { state: CpuState::over(words)?, memory })
    }

    #[inline]
    pub(super) fn place(
        &self,
        config: &Config<'_>,
        index: usize,
        base: usize,
        (block_words, blocks): (usize, usize),
        depth: usize,
    ) {
        let state = self.state;
        state.base.set(base);
        state.current.set(base);
        state.block_words.set(block_words);
        state.blocks.set(blocks);
        state.usable_blocks.set(blocks);
        state.max_callers.set(depth.saturating_sub(1));
        state.gaps_seen.set(Header::NO_GAPS_YET);
        state.when_full.set_if_nonzero(config.when_full as usize);
        state.counted.set_if_nonzero(usize::from(config.store == Store::Counted));
        // Without scrambling, each store would draw its neighbour's numbers one step later.
        state.random.set_if_nonzero(scramble(fold(config.seed, index)) as usize);
    }

    /// The code for counted stacks, if this store keeps those.
    #[inline]
    pub(super) fn counted_ops(&self) -> Option<&'static CountedOps> {
        if self.state.counted.get() == 0 { None } else { counted::COUNTED_OPS.get() }
    }

    #[inline]
    pub(crate) fn when_full_is(&self, policy: WhenFull) -> bool {
        self.state.when_full.get() == policy as usize
    }

    /// Becomes the store's one writer, unless this has interrupted another.
    #[inline]
    fn begin_writing(&self) -> Result<LockGuard<'a>, Loss> {
        let held = self.state.busy.try_lock().ok_or(Loss::Nested)?;
        // A reader that sees anything written from here on also sees which blocks were reused.
        fence(Release);
        Ok(held)
    }

    /// How many words the record of this sample may come to.
    #[inline]
    fn words_for(&self, walker: Option<&(impl Walker + ?Sized)>) -> usize {
        let most = bounded(self.state.max_callers.get());
        let callers = walker.map_or(0, |walker| walker.max_frames().min(most));
        MAX_FIXED_WORDS.wrapping_add(callers)
    }

    /// The flag for `sample`, if the time since the store's last says nothing about the timer.
    #[inline]
    pub(crate) fn take_gap(&self, header: &Header, sample: &Sample) -> Flags {
        if sample.get(Field::Time).is_some() {
            let gaps = header.gaps.get();
            if gaps != self.state.gaps_seen.get() {
                self.state.gaps_seen.set(gaps);
                return Flags::AFTER_GAP;
            }
        }
        Flags::empty()
    }

    /// Like [`Header::note_gap`], for this store alone.
    pub(crate) fn note_gap(&self) {
        self.state.gaps_seen.set(0);
    }

    /// Adds a sample to a store that is known to be a ring.
    #[inline(always)]
    pub(crate) fn record_in_ring(
        &self,
        header: &Header,
        sample: &Sample,
        walker: Option<&mut (impl Walker + ?Sized)>,
    ) -> Result<(), Loss> {
        let words = self.words_for(walker.as_deref());
        let _writing = self.begin_writing()?;
        let room = self.reserve(words).ok_or(Loss::Full)?;
        let len = record::write(
            room.slots,
            sample,
            walker,
            false,
            #[inline(always)]
            || self.take_gap(header, sample),
        );
        self.commit(room, len.ok_or(Loss::Full)?, sample.get(Field::Count).unwrap_or(1));
        Ok(())
    }

    /// Adds a sample to a store of either kind. Each step is a call, so their frames do not add up.
    #[inline(always)]
    pub(crate) fn record(
        &self,
        sample: &mut Sample,
        walker: Option<&mut (impl Walker + ?Sized)>,
    ) -> Result<(), Loss> {
        let _writing = self.begin_writing()?;
        // The store goes in pieces, since a whole one would take room in this frame.
        let Self { state, memory } = *self;
        let words = self.words_for(walker.as_deref());
        let slots = state.make_room(memory, sample, words).ok_or(Loss::Full)?;
        let len = state.write(slots, sample, walker).ok_or(Loss::Full)?;
        state.keep(memory, sample, len).ok_or(Loss::Full)
    }

    pub(crate) fn lost(&self) -> &'a [Word; Loss::COUNT] {
        &self.state.lost
    }

    /// Samples that have been stored and not consumed, overwritten ones included.
    pub(crate) fn pending(&self) -> usize {
        self.counter(Counter::Pending)
    }

    #[inline]
    pub(crate) fn counter(&self, counter: Counter) -> usize {
        self.state.counter(counter)
    }

    /// Runs `draw` on the store's random numbers. Two callers at once may get the same ones.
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
        let least = if self.counted_ops().is_some() { counted::MIN_BLOCKS } else { 2 };
        [self.state.usable_blocks.get(), least, self.state.blocks.get()]
    }

    pub(crate) fn set_capacity_in_blocks(&self, blocks: usize) {
        self.state.usable_blocks.set(blocks);
    }

    /// How near the store is to being full, in percent.
    pub(crate) fn fullness(&self) -> usize {
        let (used, size) = match self.counted_ops() {
            Some(counted_ops) => (counted_ops.usage)(self),
            None => self.ring_usage(),
        };
        used.checked_div(size / 100).unwrap_or(0).min(100)
    }

    /// Whether there is enough to fill a line, or to make swapping tables worth while.
    #[inline]
    pub(crate) fn is_worth_draining(&self) -> bool {
        const LINE_OF_SAMPLES: usize = 48;
        let state = self.state;
        match self.counted_ops() {
            Some(counted_ops) => (counted_ops.is_worth_taking)(self),
            None => self.pending() >= LINE_OF_SAMPLES || state.head.get() != state.tail.get(),
        }
    }

    /// Discards the samples, and returns whether it could discard all. The caller is the consumer.
    pub(crate) fn discard(&self, discarded: &Word) -> bool {
        let before = self.state.consumed.get();
        let all = match self.counted_ops() {
            Some(counted_ops) => (counted_ops.discard)(self),
            None => self.discard_ring(),
        };
        discarded.add_unshared(self.state.consumed.get().wrapping_sub(before));
        all
    }

    /// How many words a store from a memory image has, if it lies within that image.
    #[cfg(feature = "decode")]
    pub(crate) fn words_in_image(&self) -> Option<usize> {
        let (blocks, block_words) = (self.state.blocks.get(), self.state.block_words.get());
        let words = blocks.checked_mul(block_words)?;
        let is_sound = blocks >= 2
            && block_words > BLOCK_HEADER + MAX_FIXED_WORDS
            && (block_words.is_power_of_two() || self.state.counted.get() == 0)
            && words.checked_add(self.state.base.get())? <= self.memory.len();
        is_sound.then_some(words)
    }
}
