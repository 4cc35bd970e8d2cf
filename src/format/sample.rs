//! What a dump says about one sample, apart from its callers.

use core::ops::{Index, IndexMut};

/// Stands among a sample's callers for frames that were left out.
pub const ELIDED: u64 = 0;

bitflags::bitflags! {
    /// What else is known about a sample.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u8 {
        const USER = 1;
        const IDLE = 1 << 1;
        const MASKED = 1 << 2;
        /// The stack goes on past its last frame.
        const TRUNCATED = 1 << 3;
        /// The walk ended at something that made no sense.
        const BROKEN = 1 << 4;
        const GUESSED = 1 << 5;
        /// Walked along frame pointers: the first caller may be missing, and in `link`.
        const FRAME_POINTERS = 1 << 6;
        const ALLOCATION = 1 << 7;
    }
}

/// A sample without its callers. Zero means "none" or "not given", unless said otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SampleHead {
    pub pc: u64,
    pub link: u64,
    pub flags: Flags,
    pub time: Option<u64>,
    pub thread: Option<u64>,
    pub cpu: u64,
    pub program: u64,
    /// The id of a [`Name`](super::Name).
    pub label: u64,
    /// The id of a [`Name`](super::Name).
    pub phase: u64,
    pub generation: u64,
    /// How many samples this stands for; at least 1.
    pub count: u64,
    /// Microseconds, or for allocations bytes, of all `count` samples. Zero: one interval each.
    pub weight: u64,
    /// The size of the allocation.
    pub size: u64,
}

pub(super) const HAS_TIME: u64 = 1 << 8;
const HAS_THREAD: u64 = 1 << 9;

/// The place of each of a sample's [`Numbers`]. Those before `Time` are the scalars, which are
/// written only when they change; those that change most often come first.
#[derive(Clone, Copy)]
pub(crate) enum Slot {
    Weight,
    Thread,
    /// [`Flags`], and whether there is a time and a thread.
    Flags,
    Cpu,
    Program,
    Label,
    Phase,
    Generation,
    /// The count, less one.
    More,
    Size,
    Time,
    Pc,
    Link,
}

/// A [`SampleHead`] as the format has it.
#[derive(Clone, Debug)]
pub(crate) struct Numbers(pub(super) [u64; Slot::Link as usize + 1]);

impl Index<Slot> for Numbers {
    type Output = u64;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &u64 {
        &self.0[slot as usize]
    }
}

impl IndexMut<Slot> for Numbers {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut u64 {
        &mut self.0[slot as usize]
    }
}

impl Numbers {
    pub(crate) const ZERO: Self = Self([0; Slot::Link as usize + 1]);

    #[inline(always)]
    pub(crate) fn set_flags(&mut self, flags: Flags, has_time: bool, has_thread: bool) {
        self[Slot::Flags] = u64::from(flags.bits())
            | (u64::from(has_time) * HAS_TIME)
            | (u64::from(has_thread) * HAS_THREAD);
    }

    #[inline]
    pub(crate) fn head(&self) -> SampleHead {
        let flags = self[Slot::Flags];
        SampleHead {
            pc: self[Slot::Pc],
            link: self[Slot::Link],
            flags: Flags::from_bits_retain(flags as u8),
            time: (flags & HAS_TIME != 0).then_some(self[Slot::Time]),
            thread: (flags & HAS_THREAD != 0).then_some(self[Slot::Thread]),
            cpu: self[Slot::Cpu],
            program: self[Slot::Program],
            label: self[Slot::Label],
            phase: self[Slot::Phase],
            generation: self[Slot::Generation],
            count: self[Slot::More].wrapping_add(1),
            weight: self[Slot::Weight],
            size: self[Slot::Size],
        }
    }
}

#[cfg(feature = "decode")]
impl SampleHead {
    pub(super) fn numbers(&self) -> Numbers {
        let Self { pc, link, cpu, program, label, phase, generation, weight, size, .. } = *self;
        let (time, thread) = (self.time.unwrap_or(0), self.thread.unwrap_or(0));
        let more = self.count.wrapping_sub(1);
        let mut numbers = Numbers([
            weight, thread, 0, cpu, program, label, phase, generation, more, size, time, pc, link,
        ]);
        numbers.set_flags(self.flags, self.time.is_some(), self.thread.is_some());
        numbers
    }
}
