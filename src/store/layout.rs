//! Dividing a profiler's memory.

use super::cpu_store::{BLOCK_HEADER, CPU_STATE_WORDS, CPU_STATES_AT, CpuStore};
use super::record::MAX_FIXED_WORDS;
use super::{Header, counted};
use crate::footprint::not_unrolled;
use crate::word::Word;
use crate::{Config, Error, Store};

/// Words in a page: 4 KiB or less, so that one never spans two physical pages. Under loom,
/// every word costs time.
pub(crate) const PAGE: usize = if cfg!(loom) { 128 } else { 512 };
pub(crate) const TAG_WORDS: usize = 4;
/// The command reads memory images, so words keep their places, and a new one means nothing new
/// while it is zero.
pub(crate) const LAYOUT_VERSION: usize = 1;

/// The start of page `index` of the profiler at `address`, last word first. Each word has 32 bits
/// on any machine.
#[inline]
pub(crate) fn tag(address: u32, index: u32) -> [u32; TAG_WORDS] {
    const MAGIC: u32 = 0x9f70_74c5;
    [crate::random::scramble(address ^ !index), index, address, MAGIC]
}

/// Where everything goes, in pages.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layout {
    cpu_stores: usize,
    control: usize,
    events: usize,
    names: usize,
    block: usize,
    blocks_per_store: usize,
}

impl Layout {
    /// With a constant configuration, nothing is left of it.
    #[inline]
    pub(crate) fn plan(config: &Config<'_>, words: usize) -> Result<Self, Error> {
        const PAGE_KIB: usize = (PAGE * size_of::<usize>()).div_ceil(1024);
        config.check()?;
        let pages = words.min(u32::MAX as usize) / PAGE;
        let cpu_stores = config.cpus * if config.allocation_interval > 0 { 2 } else { 1 };
        let control = (CPU_STATES_AT + cpu_stores * CPU_STATE_WORDS).div_ceil(PAGE);
        let longest = BLOCK_HEADER + counted::ENTRY_HEADER + MAX_FIXED_WORDS + config.depth;
        let block = longest.div_ceil(PAGE).next_power_of_two();
        let min_blocks = match config.store {
            Store::Ring => 2,
            Store::Counted => counted::MIN_BLOCKS,
        };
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
        Ok(Self { cpu_stores, control, events, names, block, blocks_per_store })
    }

    /// Writes the layout into memory that is all zero.
    #[inline]
    pub(crate) fn apply(&self, config: &Config<'_>, header: &Header, memory: &[Word]) {
        let first_store = self.control + self.events + self.names;
        let store_pages = self.blocks_per_store * self.block;
        header.settings.cpus.set(config.cpus);
        header.settings.cpu_stores.set(self.cpu_stores);
        header.settings.layout_version.set(LAYOUT_VERSION);
        header.settings.word_bytes.set(size_of::<usize>());
        header.settings.pages.set(first_store + self.cpu_stores * store_pages);
        header.gaps.set(Header::NO_GAPS_YET);
        header.events.place(self.control * PAGE, self.events * PAGE);
        header.names.place((self.control + self.events) * PAGE, self.names * PAGE);
        for index in not_unrolled(self.cpu_stores) {
            if let Some(cpu_store) = CpuStore::at(memory, index) {
                let base = (first_store + index * store_pages) * PAGE;
                cpu_store.place(config, index, base, self.block * PAGE, self.blocks_per_store);
            }
        }
        // A record that spans pages leaves no room for their tags. The first page always has one,
        // so that the command can say why it cannot read such an image.
        let tagged = if self.block == 1 { header.settings.pages.get() } else { 1 };
        let address = (memory.as_ptr().addr() / PAGE) as u32;
        for (index, page) in not_unrolled(tagged).zip(memory.chunks_exact(PAGE)) {
            // The order is turned round here, so that no copy on the stack passes for a page.
            for (word, value) in page.iter().take(TAG_WORDS).rev().zip(tag(address, index as u32)) {
                word.set(value as usize);
            }
        }
    }
}
