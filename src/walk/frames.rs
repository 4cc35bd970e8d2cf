//! Where a walker puts what it finds.

use crate::format::{ELIDED, Flags, USER_ENTRY};
use crate::word::Word;

/// About how far past the depth limit a walk goes in search of the stack's cold end.
const MAX_SKIPPED: u16 = 4096;

/// The callers of one sample, as a [`Walker`](crate::Walker) finds them.
#[derive(Debug)]
pub struct Frames<'a> {
    slots: &'a [Word],
    next: usize,
    /// How often the cold half may still be gone round, and whether it has been.
    laps_left: u16,
    has_lapped: bool,
    pub(crate) link: usize,
    pub(crate) flags: Flags,
}

impl<'a> Frames<'a> {
    #[inline]
    pub(crate) fn new(slots: &'a [Word], keep_cold_end: bool) -> Self {
        let laps_left = match (slots.len() / 2) as u16 {
            cold @ 2.. if keep_cold_end => MAX_SKIPPED / cold,
            _ => 0,
        };
        Self { slots, next: 0, laps_left, has_lapped: false, link: 0, flags: Flags::empty() }
    }

    /// Adds the next caller. Returns false when no more are wanted, and flags the stack as cut.
    #[inline(always)]
    #[must_use = "the walk must end when this returns false"]
    pub fn push(&mut self, return_address: usize) -> bool {
        loop {
            let next = self.next;
            if let Some(slot) = self.slots.get(next) {
                slot.set(return_address);
                self.next = next + 1;
                return true;
            }
            if self.laps_left == 0 {
                self.flags |= Flags::TRUNCATED;
                return false;
            }
            // The cold half is a circular buffer until `finish` straightens it.
            (self.next, self.has_lapped) = (self.cold_start(), true);
            self.laps_left -= 1;
        }
    }

    /// The next `N` slots, if there are that many. [`advance`](Self::advance) keeps the first of them.
    #[inline]
    pub(super) fn free_slots<const N: usize>(&self) -> Option<&'a [Word; N]> {
        self.slots.get(self.next..self.next.wrapping_add(N))?.first_chunk()
    }

    #[inline]
    pub(super) fn advance(&mut self) {
        self.next = self.next.wrapping_add(1);
    }

    /// Says that the walk ended at something that makes no sense, before the stack's root.
    #[inline]
    pub fn mark_broken(&mut self) {
        self.flags |= Flags::BROKEN;
    }

    /// Says that some of the addresses may not be callers.
    #[inline]
    pub fn mark_guessed(&mut self) {
        self.flags |= Flags::GUESSED;
    }

    /// Ends the kernel's stack, and adds that of the user program which entered it at `pc`.
    #[inline]
    pub(super) fn add_user_stack(&mut self, pc: usize, walk: impl FnOnce(&mut Self)) {
        let failed = Flags::OUT_OF_BOUNDS | Flags::BROKEN;
        let is_whole = !self.flags.intersects(failed);
        let room = self.slots.get(self.next.wrapping_add(usize::from(!is_whole))..);
        let (Some([entry, user_pc, user_link, ..]), false) = (room, self.has_lapped) else {
            self.flags = self.flags.difference(failed | Flags::LOOSE_END) | Flags::TRUNCATED;
            return;
        };
        self.flags.remove(failed | Flags::LOOSE_END);
        // Going round the cold half would overwrite the entry.
        self.laps_left = 0;
        if !is_whole {
            let _has_room = self.push(ELIDED as usize);
        }
        entry.set(USER_ENTRY as usize);
        user_pc.set(pc);
        self.next = self.next.wrapping_add(3);
        let kernel_link = core::mem::take(&mut self.link);
        walk(self);
        user_link.set(plausible_link(core::mem::replace(&mut self.link, kernel_link), pc));
    }

    /// Returns how many slots hold the stack.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> usize {
        if !self.has_lapped {
            return self.next;
        }
        let cold = self.slots.get(self.cold_start()..).unwrap_or_default();
        straighten(cold, self.next.wrapping_sub(self.cold_start()));
        self.slots.len()
    }

    #[inline]
    fn cold_start(&self) -> usize {
        self.slots.len() - self.slots.len() / 2
    }
}

/// `link` if it is near enough to `pc` to be a return address, else 0. On x86 it is often data.
#[inline]
pub(crate) fn plausible_link(link: usize, pc: usize) -> usize {
    if link.abs_diff(pc) as u64 >> 31 == 0 { link } else { 0 }
}

/// Puts a circular buffer in order, and the marker in place of its `oldest` entry.
#[cold]
fn straighten(cold: &[Word], oldest: usize) {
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
