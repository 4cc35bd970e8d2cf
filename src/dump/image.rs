//! Making a dump out of an image of a machine's memory, for a kernel that never wrote one.
//!
//! The profiler's pages are found by their tags and put back in order. The result is a profiler
//! like any other, which then dumps itself.

#![allow(missing_docs, reason = "part of `format`, which is not a stable interface")]

use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::fmt;
use core::mem::offset_of;

use crate::Profiler;
use crate::store::{
    Header, PAGE, PAGED, Settings, TAG_WORDS, UNPAGED, link_counted_ops, tag, widen,
};
use crate::word::{Overlay, Word};

/// The longest that a page can be.
const PAGE_BYTES: usize = PAGE * 8;

/// Why a profiler that was found in an image cannot be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageError {
    /// Some of its pages are not in the image.
    Incomplete { found: usize, pages: Option<usize> },
    /// The image ends inside a microcontroller's profiler.
    Cut { missing_bytes: usize },
    /// It is of another version of this crate.
    OtherLayout,
    /// Its stacks are too deep for its pages to be tagged.
    TooDeep,
    /// Its header makes no sense.
    Corrupt,
}

impl fmt::Display for ImageError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Incomplete { found, pages: Some(pages) } => write!(
                f,
                "the image holds only {found} of the profiler's {pages} pages; save all of the guest's memory"
            ),
            Self::Incomplete { pages: None, .. } => {
                f.write_str("the image lacks the profiler's first page; save all of the guest's memory")
            }
            Self::Cut { missing_bytes } => write!(
                f,
                "the image ends {missing_bytes} bytes before the profiler does; save all of the chip's RAM"
            ),
            Self::OtherLayout => f.write_str(
                "the profiler in the image is of another tickprof version; read it with the command of that version",
            ),
            Self::TooDeep => f.write_str(
                "a profiler with a depth over 480 cannot be read from an image; lower the depth, or dump it",
            ),
            Self::Corrupt => f.write_str("the profiler's memory was overwritten; take the image earlier"),
        }
    }
}

impl core::error::Error for ImageError {}

/// Collects the pages of profilers from a little-endian memory image that is fed in pieces.
#[derive(Debug, Default)]
pub struct MemoryImage {
    /// The end of what has been fed, where a page may have begun.
    unscanned: Vec<u8>,
    /// Pages by word size and address of their profiler, then by index.
    profilers: BTreeMap<(usize, u32), BTreeMap<u32, Vec<u8>>>,
    /// Microcontrollers' profilers, which lie in one piece: each one's size, and its bytes so far.
    unpaged: Vec<(usize, Vec<u8>)>,
}

/// No chip has more RAM, or more profilers.
const MOST_UNPAGED_BYTES: usize = 64 << 20;
const MOST_UNPAGED: usize = 16;

/// The setting at this offset, of the profiler with 32 bits that `bytes` start with.
fn setting(bytes: &[u8], offset: usize) -> Option<usize> {
    let index = (offset_of!(Header, settings) + offset) / size_of::<Word>();
    Some(words(bytes, 4).nth(index)? as usize)
}

fn words(bytes: &[u8], word_bytes: usize) -> impl Iterator<Item = u64> {
    bytes
        .chunks_exact(word_bytes)
        .map(|word| word.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)))
}

impl MemoryImage {
    pub fn new() -> Self {
        Self::default()
    }

    /// Looks through the next piece. Only tagged pages are kept. They need only be aligned to four
    /// bytes in the file, so the image may be wrapped in an ELF core file.
    pub fn feed(&mut self, piece: &[u8]) {
        for (size, bytes) in &mut self.unpaged {
            bytes.extend(piece.iter().take(*size - bytes.len()));
        }
        let mut bytes = core::mem::take(&mut self.unscanned);
        bytes.extend_from_slice(piece);
        let scanned = self.scan(&bytes, bytes.len().saturating_sub(PAGE_BYTES));
        bytes.drain(..scanned);
        self.unscanned = bytes;
    }

    /// Whether even pieces that are all zero must be fed, to be counted.
    pub fn is_inside_profiler(&self) -> bool {
        self.unpaged.iter().any(|(size, bytes)| bytes.len() < *size)
    }

    /// Keeps the pages that start before `limit`, and returns where to go on.
    fn scan(&mut self, bytes: &[u8], limit: usize) -> usize {
        let magic = tag(0, 0)[TAG_WORDS - 1].to_le_bytes();
        let mut at = 0;
        while let Some(found) =
            bytes[at.min(limit)..limit].chunks_exact(4).position(|word| word == magic)
        {
            at += 4 * found;
            at += [8, 4]
                .into_iter()
                .find_map(|word_bytes| self.keep(&bytes[at..], word_bytes))
                .unwrap_or(4);
        }
        at.max(limit - limit % 4)
    }

    fn keep(&mut self, bytes: &[u8], word_bytes: usize) -> Option<usize> {
        let found: Vec<u64> = words(bytes.get(..TAG_WORDS * word_bytes)?, word_bytes).collect();
        let (address, index) = (found[1] as u32, found[2] as u32);
        if !found.into_iter().rev().eq(tag(address, index).map(u64::from)) {
            return None;
        }
        if (word_bytes, index) == (4, 0)
            && setting(bytes, offset_of!(Settings, layout_version)) == Some(UNPAGED)
        {
            let size = setting(bytes, offset_of!(Settings, pages))?.saturating_mul(4);
            if size <= MOST_UNPAGED_BYTES && self.unpaged.len() < MOST_UNPAGED {
                self.unpaged.push((size, bytes[..size.min(bytes.len())].to_vec()));
            }
            return None;
        }
        let page = bytes.get(..PAGE * word_bytes)?;
        let pages = self.profilers.entry((word_bytes, address)).or_default();
        pages.entry(index).or_insert_with(|| page.to_vec());
        Some(page.len())
    }

    /// A dump of each profiler in the image. There is none if the image holds no profiler.
    pub fn finish(mut self) -> Vec<Result<String, ImageError>> {
        let rest = core::mem::take(&mut self.unscanned);
        self.scan(&rest, rest.len());
        let paged = self.profilers.iter().map(|(&(bytes, _), pages)| dump_of_pages(pages, bytes));
        paged
            .chain(self.unpaged.iter().map(|(size, bytes)| dump_of_unpaged(*size, bytes)))
            .collect()
    }
}

fn dump_of_unpaged(size: usize, bytes: &[u8]) -> Result<String, ImageError> {
    if bytes.len() < size {
        return Err(ImageError::Cut { missing_bytes: size - bytes.len() });
    }
    let mut memory = Vec::from_iter(words(bytes, 4).map(|word| Word::new(word as usize)));
    widen(&mut memory).ok_or(ImageError::Corrupt)?;
    dump_if_sound(profiler_in(&memory)?, memory.len(), 4)
}

fn profiler_in(memory: &[Word]) -> Result<&Profiler, ImageError> {
    // The waker is a function of the machine that the image was taken from.
    let header = Header::over(memory).ok_or(ImageError::Corrupt)?;
    header.waker_entry.set(0);
    header.waker_argument.set(0);
    link_counted_ops();
    // SAFETY: there is a header, and its words for the waker are zero.
    Ok(unsafe { Profiler::from_words(memory) })
}

fn dump_of_pages(pages: &BTreeMap<u32, Vec<u8>>, word_bytes: usize) -> Result<String, ImageError> {
    let found = pages.keys().zip(0..).take_while(|&(&index, expected)| index == expected).count();
    if found == 0 {
        return Err(ImageError::Incomplete { found: pages.len(), pages: None });
    }
    let in_order = pages.values().take(found).flat_map(|page| words(page, word_bytes));
    let memory: Vec<Word> = in_order.map(|word| Word::new(word as usize)).collect();
    let profiler = profiler_in(&memory)?;
    let settings = &profiler.header().settings;
    if settings.layout_version.get() != PAGED {
        return Err(ImageError::OtherLayout);
    }
    if profiler
        .cpu_stores()
        .next()
        .is_some_and(|(.., cpu_store)| cpu_store.block_bytes() > PAGE * size_of::<usize>())
    {
        return Err(ImageError::TooDeep);
    }
    if found < settings.pages.get() {
        return Err(ImageError::Incomplete {
            found: pages.len(),
            pages: Some(settings.pages.get()),
        });
    }
    if profiler.cpu_stores().any(|(.., store)| store.block_bytes() != PAGE * size_of::<usize>()) {
        return Err(ImageError::Corrupt);
    }
    dump_if_sound(profiler, memory.len(), word_bytes)
}

fn dump_if_sound(
    profiler: &Profiler,
    words: usize,
    word_bytes: usize,
) -> Result<String, ImageError> {
    let settings = &profiler.header().settings;
    let stored = (profiler.cpu_stores())
        .try_fold(0_usize, |sum, (.., cpu_store)| sum.checked_add(cpu_store.words_in_image()?));
    let sound = settings.word_bytes.get() == word_bytes
        && profiler.cpu_stores().count() == settings.cpu_stores.get()
        && stored.is_some_and(|stored| stored <= words);
    let mut dump = String::new();
    if sound && profiler.dump(&mut dump).is_ok() { Ok(dump) } else { Err(ImageError::Corrupt) }
}
