//! Where a walker puts what it finds.

use crate::Sample;
use crate::format::{CodeCheck, ELIDED, Flags, USER_ENTRY};
use crate::word::Word;

/// About how far past the depth limit a walk goes in search of the stack's outermost frames.
const MAX_SKIPPED: u16 = 4096;

/// The callers of one sample, as a [`Walker`](crate::Walker) finds them.
#[derive(Debug)]
pub struct Frames<'a> {
    slots: &'a [Word],
    next: usize,
    /// How often the outer half may still be gone round, and whether it has been.
    wraps_left: u16,
    has_wrapped: bool,
    /// The sample's PC, or 0 if the stack that is being walked does not start there.
    pub(crate) pc: usize,
    /// Whether that stack is known to be a user's.
    pub(crate) is_user: bool,
    pub(crate) link: usize,
    pub(crate) flags: Flags,
    pub(super) is_counted: bool,
    pub(crate) check: CodeCheck,
}

impl<'a> Frames<'a> {
    /// A stack that `is_counted` keeps its outermost frames, however deep it is.
    #[inline]
    pub(crate) fn new(slots: &'a [Word], is_counted: bool) -> Self {
        let wraps_left = match (slots.len() / 2) as u16 {
            outer @ 2.. if is_counted => MAX_SKIPPED / outer,
            _ => 0,
        };
        Self {
            slots,
            next: 0,
            wraps_left,
            has_wrapped: false,
            pc: 0,
            is_user: false,
            link: 0,
            flags: Flags::empty(),
            is_counted,
            check: CodeCheck(0),
        }
    }

    #[inline]
    pub(crate) fn of(self, sample: &Sample) -> Self {
        Self { pc: sample.pc, is_user: sample.flags.contains(Flags::USER), ..self }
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
            if self.wraps_left == 0 {
                self.flags |= Flags::TRUNCATED;
                return false;
            }
            // The outer half is a circular buffer until `finish` puts it in order.
            (self.next, self.has_wrapped) = (self.outer_start(), true);
            self.wraps_left -= 1;
        }
    }

    /// The next `count` slots, or with `None` all that are left. [`advance`](Self::advance) keeps the
    /// first of them.
    #[inline]
    pub(super) fn free_slots(&self, count: Option<usize>) -> &'a [Word] {
        let end = count.map_or(self.slots.len(), |count| self.next.wrapping_add(count));
        self.slots.get(self.next..end).unwrap_or_default()
    }

    #[inline]
    pub(super) fn advance(&mut self, slots: usize) {
        self.next = self.next.wrapping_add(slots);
    }

    /// The innermost callers, which stay where they are.
    #[inline]
    pub(super) fn inner(&self) -> &'a [Word] {
        let end = if self.has_wrapped { self.outer_start() } else { self.next };
        self.slots.get(..end).unwrap_or_default()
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
        let (Some([entry, user_pc, user_link, ..]), false) = (room, self.has_wrapped) else {
            self.flags = self.flags.difference(failed | Flags::LOOSE_END) | Flags::TRUNCATED;
            return;
        };
        self.flags.remove(failed | Flags::LOOSE_END);
        // Going round the outer half would overwrite the entry.
        self.wraps_left = 0;
        if !is_whole {
            let _has_room = self.push(ELIDED as usize);
        }
        entry.set(USER_ENTRY as usize);
        user_pc.set(pc);
        self.next = self.next.wrapping_add(3);
        let kernel_link = core::mem::take(&mut self.link);
        (self.pc, self.is_user) = (0, true);
        walk(self);
        user_link.set(plausible_link(core::mem::replace(&mut self.link, kernel_link), pc));
    }

    /// How many slots hold a stack that is not counted, and so needs no [`finish`](Self::finish).
    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.next
    }

    /// Returns how many slots hold the stack.
    #[inline(always)]
    pub(crate) fn finish(&mut self) -> usize {
        if !self.has_wrapped {
            return self.next;
        }
        let outer = self.slots.get(self.outer_start()..).unwrap_or_default();
        unrotate(outer, self.next.wrapping_sub(self.outer_start()));
        self.slots.len()
    }

    #[inline]
    fn outer_start(&self) -> usize {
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
fn unrotate(outer: &[Word], oldest: usize) {
    if let Some((newer, older)) = outer.split_at_checked(oldest) {
        for part in [newer, older, outer] {
            for (front, back) in part.iter().zip(part.iter().rev()).take(part.len() / 2) {
                let value = front.get();
                front.set(back.get());
                back.set(value);
            }
        }
    }
    if let Some(marker) = outer.first() {
        marker.set(ELIDED as usize);
    }
}
