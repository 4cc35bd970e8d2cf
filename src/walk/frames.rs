//! Where a walker puts what it finds.

use crate::format::{ELIDED, Flags};
use crate::word::Word;

/// How far past the depth limit a walk goes in search of the stack's cold end.
const MAX_SKIPPED: usize = 4096;

/// The callers of one sample, as a [`Walker`](crate::Walker) finds them.
#[derive(Debug)]
pub struct Frames<'a> {
    slots: &'a [Word],
    len: usize,
    keep_cold_end: bool,
    skipped: usize,
    pub(crate) link: usize,
    pub(crate) flags: Flags,
}

impl<'a> Frames<'a> {
    #[inline(always)]
    pub(crate) fn new(slots: &'a [Word], keep_cold_end: bool) -> Self {
        Self { slots, len: 0, keep_cold_end, skipped: 0, link: 0, flags: Flags::empty() }
    }

    /// Adds the next caller. Returns false when no more are wanted, and flags the stack as cut.
    #[inline(always)]
    #[must_use = "the walk must end when this returns false"]
    pub fn push(&mut self, return_address: usize) -> bool {
        if let Some(slot) = self.slots.get(self.len) {
            slot.set(return_address);
            self.len += 1;
            return true;
        }
        // The cold half is a circular buffer until `finish` straightens it and puts the marker first.
        let cold = cold_half(self.slots);
        if self.keep_cold_end && self.skipped < MAX_SKIPPED && cold.len() > 1 {
            cold[self.skipped % cold.len()].set(return_address);
            self.skipped += 1;
            return true;
        }
        self.flags |= Flags::TRUNCATED;
        false
    }

    /// Says that the walk ended at something that makes no sense, before the stack's root.
    #[inline(always)]
    pub fn mark_broken(&mut self) {
        self.flags |= Flags::BROKEN;
    }

    /// Says that some of the addresses may not be callers.
    #[inline(always)]
    pub fn mark_guessed(&mut self) {
        self.flags |= Flags::GUESSED;
    }

    /// Returns how many slots hold the stack.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> usize {
        if self.skipped > 0 {
            straighten(cold_half(self.slots), self.skipped);
        }
        self.len
    }
}

#[inline(always)]
fn cold_half(slots: &[Word]) -> &[Word] {
    slots.get(slots.len().div_ceil(2)..).unwrap_or_default()
}

/// Puts a circular buffer that has been written `writes` times in order, behind the marker.
#[cold]
fn straighten(cold: &[Word], writes: usize) {
    let oldest = writes.checked_rem(cold.len()).unwrap_or(0);
    if let Some((newer, older)) = cold.split_at_checked(oldest) {
        for part in [newer, older, cold] {
            for (front, back) in part.iter().zip(part.iter().rev()).take(part.len() / 2) {
                let value = front.get();
                front.set(back.get());
                back.set(value);
            }
        }
    }
    if let Some(marker) = cold.first() {
        marker.set(ELIDED as usize);
    }
}
