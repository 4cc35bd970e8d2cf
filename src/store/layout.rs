//! Dividing a profiler's memory.

use super::cpu_store::{BLOCK_HEADER, CPU_STATE_WORDS, CPU_STATES_AT, CpuStore};
use super::record::MAX_FIXED_WORDS;
use super::{Header, counted};
use crate::footprint::{IS_MICROCONTROLLER, not_unrolled};
use crate::word::Word;
use crate::{Config, Error, Store};

/// Words in a page: 4 KiB or less, so that one never spans two physical pages. Under loom,
/// every word costs time.
pub(crate) const PAGE: usize = if cfg!(loom) { 128 } else { 512 };
pub(crate) const TAG_WORDS: usize = 4;
/// The command reads memory images, so words keep their places, and a new one means nothing new
/// while it is zero. These are the versions of the layout.
pub(crate) const PAGED: usize = 1;
pub(crate) const UNPAGED: usize = 2;

/// What a layout is counted in, in words.
const UNIT: usize = if IS_MICROCONTROLLER { 1 } else { PAGE };
const WORDS_PER_KIB: usize = 1024 / size_of::<usize>();
/// With fewer, there is no room for the header.
pub(crate) const LEAST_WORDS: usize = if IS_MICROCONTROLLER { WORDS_PER_KIB } else { PAGE };
/// What a block needs beside the frames of its longest record.
const BLOCK_OVERHEAD: usize = BLOCK_HEADER + counted::ENTRY_HEADER + MAX_FIXED_WORDS;

/// The start of page `index` of the profiler at `address`, last word first. Each word has 32 bits
/// on any machine.
#[inline]
pub(crate) fn tag(address: u32, index: u32) -> [u32; TAG_WORDS] {
    const MAGIC: u32 = 0x9f70_74c5;
    [crate::random::scramble(address ^ !index), index, address, MAGIC]
}

/// The order is turned round here, so that no copy on the stack passes for a page.
#[inline(always)]
fn write_tag(page: &[Word], tag: [u32; TAG_WORDS]) {
    if let [first, second, third, fourth, ..] = page {
        fourth.set(tag[0] as usize);
        third.set(tag[1] as usize);
        second.set(tag[2] as usize);
        first.set(tag[3] as usize);
    }
}

/// Where everything goes, in pages, or on a microcontroller in words.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    cpu_stores: usize,
    control: usize,
    events: usize,
    names: usize,
    block: usize,
    blocks_per_store: usize,
    depth: usize,
}

impl Layout {
    /// With a constant configuration, nothing is left of it.
    #[inline]
    pub(crate) fn plan(config: &Config<'_>, words: usize) -> Result<Self, Error> {
        const PAGE_KIB: usize = (PAGE * size_of::<usize>()).div_ceil(1024);
        config.check()?;
        let pages = words.min(u32::MAX as usize) / PAGE;
        let cpu_stores = config.cpus * if config.allocation_interval > 0 { 2 } else { 1 };
        let control = (CPU_STATES_AT + cpu_stores * CPU_STATE_WORDS).div_ceil(UNIT);
        let min_blocks = match config.store {
            Store::Ring => 2,
            Store::Counted => counted::MIN_BLOCKS,
        };
        if IS_MICROCONTROLLER {
            return Self::plan_unpaged(config, words, [cpu_stores, control, min_blocks]);
        }
        let block = (BLOCK_OVERHEAD + config.depth).div_ceil(PAGE).next_power_of_two();
        let least = control + cpu_stores * min_blocks * block;
        let queue = |kib: Option<usize>| match kib {
            Some(kib) => kib.div_ceil(PAGE_KIB).next_power_of_two(),
            None => (pages.saturating_sub(least) / 64 + 1).next_power_of_two(),
        };
        let (events, names) = (queue(config.events_kib), queue(config.names_kib));
        if pages < least + events + names {
            return Err(Error::TooLittleMemory { needed_kib: (least + events + names) * PAGE_KIB });
        }
        let blocks_per_store =
            (pages - control - events - names).checked_div(cpu_stores * block).unwrap_or(0);
        Ok(Self {
            cpu_stores,
            control,
            events,
            names,
            block,
            blocks_per_store,
            depth: config.depth,
        })
    }

    /// Where memory is short, the queues shrink to nothing, and the depth as far as 32.
    #[inline(always)]
    fn plan_unpaged(
        config: &Config<'_>,
        words: usize,
        [cpu_stores, control, min_blocks]: [usize; 3],
    ) -> Result<Self, Error> {
        let power_within = |words: usize| words.checked_ilog2().map_or(0, |bits| 1 << bits);
        let is_counted = config.store == Store::Counted;
        let least_block = BLOCK_OVERHEAD + config.depth.min(32);
        let least_block = if is_counted { least_block.next_power_of_two() } else { least_block };
        let least = control + cpu_stores * min_blocks * least_block;
        let queue = |kib: Option<usize>, share: usize| match kib {
            Some(0) => 0,
            Some(kib) => (kib * WORDS_PER_KIB).next_power_of_two(),
            None => power_within(words.saturating_sub(least) / share),
        };
        let (events, names) = (queue(config.events_kib, 16), queue(config.names_kib, 4));
        if words < least + events + names {
            let needed_kib = (least + events + names).div_ceil(WORDS_PER_KIB);
            return Err(Error::TooLittleMemory { needed_kib });
        }
        let store = (words - control - events - names).checked_div(cpu_stores).unwrap_or(0);
        let longest = BLOCK_OVERHEAD + config.depth;
        let block = match is_counted {
            true => longest.next_power_of_two().min(power_within(store / counted::MIN_BLOCKS)),
            // A block ends where the longest record no longer fits, so large ones waste less.
            false => store / store.checked_div(4 * longest).unwrap_or(0).max(2),
        };
        let blocks_per_store = store.checked_div(block).unwrap_or(0);
        let depth = config.depth.min(block.saturating_sub(BLOCK_OVERHEAD));
        Ok(Self { cpu_stores, control, events, names, block, blocks_per_store, depth })
    }

    /// Writes the layout into memory that is all zero.
    #[inline]
    pub(crate) fn apply(&self, config: &Config<'_>, header: &Header, memory: &[Word]) {
        let first_store = self.control + self.events + self.names;
        let store_pages = self.blocks_per_store * self.block;
        header.settings.cpus.set(config.cpus);
        header.settings.cpu_stores.set(self.cpu_stores);
        header.settings.layout_version.set(if IS_MICROCONTROLLER { UNPAGED } else { PAGED });
        header.settings.depth.set(self.depth);
        header.settings.word_bytes.set(size_of::<usize>());
        header.settings.pages.set(first_store + self.cpu_stores * store_pages);
        header.gaps.set(Header::NO_GAPS_YET);
        header.events.place(self.control * UNIT, self.events * UNIT);
        header.names.place((self.control + self.events) * UNIT, self.names * UNIT);
        for index in not_unrolled(self.cpu_stores) {
            if let Some(cpu_store) = CpuStore::at(memory, index) {
                let base = (first_store + index * store_pages) * UNIT;
                cpu_store.place(
                    config,
                    index,
                    base,
                    (self.block * UNIT, self.blocks_per_store),
                    self.depth,
                );
            }
        }
        // A record that spans pages leaves no room for their tags. The first page always has one,
        // so that the command can say why it cannot read such an image.
        let tagged = if self.block == 1 { header.settings.pages.get() } else { 1 };
        if IS_MICROCONTROLLER {
            return write_tag(memory, tag(0, 0));
        }
        let address = (memory.as_ptr().addr() / PAGE) as u32;
        for (index, page) in not_unrolled(tagged).zip(memory.chunks_exact(PAGE)) {
            write_tag(page, tag(address, index as u32));
        }
    }
}

/// Gives the memory of a microcontroller's profiler the longer header that this machine's have.
#[cfg(feature = "decode")]
pub(crate) fn widen(memory: &mut alloc::vec::Vec<Word>) -> Option<()> {
    use super::threads::SPARED_WORDS;
    use crate::word::Overlay;
    let after_threads = core::mem::offset_of!(Header, ticks) / size_of::<Word>() - SPARED_WORDS;
    memory.get(after_threads)?;
    memory.splice(after_threads..after_threads, (0..SPARED_WORDS).map(|_| Word::new(0)));
    let header = Header::over(memory)?;
    header.events.shift(SPARED_WORDS);
    header.names.shift(SPARED_WORDS);
    for index in 0..header.settings.cpu_stores.get() {
        let state = CpuStore::at(memory, index)?.state;
        state.base.add_unshared(SPARED_WORDS);
        state.current.add_unshared(SPARED_WORDS);
    }
    Some(())
}
