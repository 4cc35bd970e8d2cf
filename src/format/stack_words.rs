//! The words of a stack that unwind rules can need, which a sample holds in place of its callers.
//!
//! No entry says where the stack lay or how deep it was, so stacks that begin alike share their
//! outer entries as they would their callers. None is 0 or 1, which mean other things among callers.

const KIND_BITS: u32 = 3;
const GAP_BITS: u32 = 5;

/// The most dropped words that one entry can pass over.
pub(crate) const MAX_GAP: usize = (1 << GAP_BITS) - 1;
/// How far a word of code may lie from the code's start.
pub(crate) const MAX_CODE_BYTES: usize = usize::MAX >> (KIND_BITS + GAP_BITS);
/// The link register and the frame pointer count as the words below the stack pointer.
pub(crate) const REGISTER_SLOTS: usize = 2;

/// What an entry's value means.
#[derive(Clone, Copy)]
pub(crate) enum WordKind {
    /// No word: a register lies so many bytes below the first. Less than a word is the stack
    /// pointer of an x86 leaf, and more the frame pointer in a Cortex-M0's epilogue.
    Below,
    /// On a Cortex-M's main stack: one more than the words above the process stack pointer.
    ProcessPointer,
    /// Bytes from the code's start.
    Code,
    /// Words up the stack from its own place.
    Stack,
    /// No word, but so many that were dropped.
    Dropped,
    /// The low byte of a Cortex-M's `EXC_RETURN`.
    ExceptionReturn,
    /// The low ten bits of its stacked `xPSR`.
    Status,
    /// No word: those that follow are of its process stack.
    #[allow(dead_code, reason = "only a Cortex-M writes it")]
    ProcessStack,
}

impl WordKind {
    /// The entry for a word that follows `gap` dropped ones.
    #[inline(always)]
    pub(crate) fn entry(self, gap: usize, value: usize) -> usize {
        (value << GAP_BITS | gap) << KIND_BITS | self as usize
    }
}

/// The last entry, for code that starts at a multiple of four.
#[inline(always)]
pub(crate) fn code_start_entry(start: usize) -> usize {
    start | 2
}

#[cfg(feature = "decode")]
pub use decoding::KeptWords;

#[cfg(feature = "decode")]
mod decoding {
    use alloc::vec::Vec;

    use super::*;

    /// The words of a sample, laid out at addresses that are made up.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct KeptWords {
        /// Addresses and values, in order of address.
        pub words: Vec<(u64, u64)>,
        /// The address of the last word that points into the code, or 0.
        pub last_code: u64,
        /// How far the stack pointer lies below [`SP`](Self::SP).
        pub misalignment: u64,
        pub link: Option<u64>,
        pub fp: Option<u64>,
        pub process_sp: Option<u64>,
    }

    impl KeptWords {
        pub const SP: u64 = 0xa000_0000;
        const PROCESS_SP: u64 = 0xb000_0000;

        /// It stops at an entry that it does not know.
        pub fn unpack(entries: &[u64], word_bytes: u64) -> Self {
            const BELOW: u64 = WordKind::Below as u64;
            const PROCESS_POINTER: u64 = WordKind::ProcessPointer as u64;
            const CODE: u64 = WordKind::Code as u64;
            const STACK: u64 = WordKind::Stack as u64;
            const DROPPED: u64 = WordKind::Dropped as u64;
            const EXCEPTION_RETURN: u64 = WordKind::ExceptionReturn as u64;
            const STATUS: u64 = WordKind::Status as u64;
            const PROCESS_STACK: u64 = WordKind::ProcessStack as u64;
            let mut kept = Self::default();
            let Some((start, entries)) = entries.split_last() else { return kept };
            let link_at = Self::SP - REGISTER_SLOTS as u64 * word_bytes;
            let after = |at: u64, words: u64| at.saturating_add(words.saturating_mul(word_bytes));
            let mut at = link_at;
            for entry in entries {
                let value = entry >> (KIND_BITS + GAP_BITS);
                at = after(at, entry >> KIND_BITS & MAX_GAP as u64);
                let word = match entry % (1 << KIND_BITS) {
                    CODE => {
                        kept.last_code = at;
                        (start & !3).wrapping_add(value)
                    }
                    STACK => after(at, value),
                    PROCESS_POINTER => after(Self::PROCESS_SP - word_bytes, value),
                    EXCEPTION_RETURN => 0xffff_ff00 | value,
                    STATUS => 1 << 24 | value,
                    BELOW if value < word_bytes => {
                        kept.misalignment = value;
                        continue;
                    }
                    BELOW => {
                        kept.fp = Self::SP.checked_sub(value);
                        continue;
                    }
                    DROPPED => {
                        at = after(at, value);
                        continue;
                    }
                    PROCESS_STACK if at < Self::PROCESS_SP => {
                        (at, kept.process_sp) = (Self::PROCESS_SP, Some(Self::PROCESS_SP));
                        continue;
                    }
                    _ => break,
                };
                match at {
                    Self::SP.. => kept.words.push((at, word)),
                    _ if at == link_at => kept.link = Some(word),
                    _ => kept.fp = Some(word),
                }
                at = after(at, 1);
            }
            kept
        }
    }
}
