//! The queues for events and for names: many writers, none of which waits, and one consumer.
//!
//! An entry is a word with its length, then a record already encoded for the dump. A writer claims
//! room by moving `head`, and publishes the length last. Free words are zero. Positions count
//! words, wrap with the machine word, and step over page tags.

use core::sync::atomic::Ordering::{Acquire, Release};

use super::layout::{PAGE, TAG_WORDS};
use crate::Error;
use crate::format::{Digits, Length};
use crate::word::{Word, fence, precedes};

#[repr(C)]
#[derive(Default)]
pub(crate) struct QueueState {
    base: Word,
    /// A power of two.
    words: Word,
    head: Word,
    /// Entries before `taken` are no longer to be read; those before `freed` are zero again.
    taken: Word,
    freed: Word,
    pub(crate) refused: Word,
}

impl QueueState {
    #[inline]
    pub(super) fn place(&self, base: usize, words: usize) {
        self.base.set(base);
        self.words.set(words);
        self.move_to(TAG_WORDS);
    }

    #[cfg(feature = "decode")]
    pub(super) fn shift(&self, words: usize) {
        self.base.add_unshared(words);
    }

    /// Has an empty queue go on from `position`.
    #[inline]
    pub(super) fn move_to(&self, position: usize) {
        self.head.set(position);
        self.taken.set(position);
        self.freed.set(position);
    }

    /// The position of the oldest entry.
    pub(crate) fn start(&self) -> usize {
        self.taken.acquire()
    }

    /// The position after the newest entry.
    pub(crate) fn end(&self) -> usize {
        self.head.acquire()
    }
}

/// The position `words` after `position`.
#[inline(never)]
fn after(position: usize, words: usize) -> usize {
    const USABLE: usize = PAGE - TAG_WORDS;
    let offset = (position % PAGE).saturating_sub(TAG_WORDS).wrapping_add(words);
    let page = (position / PAGE).wrapping_add(offset / USABLE);
    page.wrapping_mul(PAGE) + TAG_WORDS + offset % USABLE
}

#[derive(Clone, Copy)]
pub(crate) struct Queue<'a> {
    state: &'a QueueState,
    words: &'a [Word],
    /// One digit goes in each byte. A memory image may have fewer bytes to a word than we do.
    word_bytes: usize,
}

impl<'a> Queue<'a> {
    pub(crate) fn new(state: &'a QueueState, memory: &'a [Word], word_bytes: usize) -> Self {
        let words = memory.get(state.base.get()..).and_then(|rest| rest.get(..state.words.get()));
        Self { state, words: words.unwrap_or_default(), word_bytes }
    }

    fn word(&self, position: usize) -> Option<&'a Word> {
        self.words.get(position & self.words.len().wrapping_sub(1))
    }

    #[inline(never)]
    fn end_of_entry(&self, position: usize, digits: usize) -> usize {
        after(
            position,
            1 + if self.word_bytes == 4 { digits.div_ceil(4) } else { digits.div_ceil(8) },
        )
    }

    /// Adds the record that `write` writes, or counts a refusal.
    #[inline(never)]
    pub(crate) fn push(&self, write: &dyn Fn(&mut dyn Digits)) -> Result<(), Error> {
        let digits = Length::of(write);
        let start = self.state.head.claim(|head| {
            let end = self.end_of_entry(head, digits);
            let used = end.wrapping_sub(self.state.freed.acquire());
            // A stale head can lie before `freed`; the exchange then fails and tries again.
            (used as isize <= self.words.len() as isize).then_some(end)
        });
        let Some(start) = start else {
            self.state.refused.add(1);
            return Err(Error::QueueFull);
        };
        // A reader that sees these words sees that what they replace was taken.
        fence(Release);
        write(&mut Packer { queue: self, position: start, used: self.word_bytes });
        if let Some(length) = self.word(start) {
            length.publish(digits);
        }
        Ok(())
    }

    pub(crate) fn is_over_half_full(&self) -> bool {
        self.state.end().wrapping_sub(self.state.start()) > self.words.len() / 2
    }

    /// Reads the entries from position `at` up to `end`.
    pub(crate) fn reader(&self, at: usize, end: usize) -> QueueReader<'a> {
        QueueReader { queue: *self, at, end, digits: 0 }
    }

    /// Frees the entries before `position`. The caller is the consumer.
    #[inline]
    pub(crate) fn release(&self, position: usize) {
        let mut at = self.state.start();
        if !precedes(at, position) {
            return;
        }
        self.state.taken.publish(position);
        fence(Release);
        while let Some(word) = self.word(at).filter(|_| precedes(at, position)) {
            word.set(0);
            at = after(at, 1);
        }
        self.state.freed.publish(position);
    }

    /// Frees every finished entry. The caller is the consumer.
    pub(crate) fn discard(&self) {
        let mut reader = self.reader(self.state.start(), self.state.end());
        while reader.peek().is_some() {
            reader.advance();
        }
        self.release(reader.at);
    }
}

/// Packs digits into claimed words, which are zero.
struct Packer<'q, 'a> {
    queue: &'q Queue<'a>,
    position: usize,
    used: usize,
}

impl Digits for Packer<'_, '_> {
    fn push(&mut self, digit: u8) {
        if self.used >= self.queue.word_bytes {
            (self.position, self.used) = (after(self.position, 1), 0);
        }
        if let Some(word) = self.queue.word(self.position) {
            word.add_unshared(usize::from(digit & 63).wrapping_shl(8 * self.used as u32));
        }
        self.used += 1;
    }
}

/// Reads entries without holding up anyone: `peek`, `copy`, then `advance`.
pub(crate) struct QueueReader<'a> {
    pub(crate) queue: Queue<'a>,
    pub(crate) at: usize,
    end: usize,
    digits: usize,
}

impl QueueReader<'_> {
    fn is_intact(&self) -> bool {
        fence(Acquire);
        !precedes(self.at, self.queue.state.taken.get())
    }

    /// The kind of the next record. `None` at the end, and at one that is still being written.
    #[inline(never)]
    pub(crate) fn peek(&mut self) -> Option<u8> {
        let size = self.queue.words.len();
        while precedes(self.at, self.end) {
            self.digits = self.queue.word(self.at)?.acquire();
            let kind = self.queue.word(after(self.at, 1))?.get() as u8;
            if self.is_intact() {
                let left = self.end.wrapping_sub(self.at);
                let whole = left <= size
                    && (1..=left.saturating_mul(self.queue.word_bytes)).contains(&self.digits);
                return whole.then_some(kind);
            }
            self.at = self.queue.state.start();
        }
        None
    }

    /// Copies the record, and returns whether the copy is good.
    pub(crate) fn copy(&self, out: &mut impl Digits) -> bool {
        let (mut position, mut word, mut left_in_word) = (self.at, 0, 0);
        for _ in 0..self.digits {
            if left_in_word == 0 {
                out.between_pieces();
                position = after(position, 1);
                (word, left_in_word) =
                    (self.queue.word(position).map_or(0, Word::get), self.queue.word_bytes);
            }
            out.push(word as u8);
            (word, left_in_word) = (word >> 8, left_in_word.wrapping_sub(1));
        }
        self.is_intact()
    }

    pub(crate) fn advance(&mut self) {
        self.at = self.queue.end_of_entry(self.at, self.digits);
    }
}
