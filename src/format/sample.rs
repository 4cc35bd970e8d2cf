//! What a dump says about one sample, apart from its callers.

use core::ops::{Index, IndexMut};

use super::CodeCheck;

/// Stands among a sample's callers for frames that were left out.
pub const ELIDED: u64 = 0;

/// Stands among a sample's callers where the kernel's end. The user's PC, link and callers follow.
pub const USER_ENTRY: u64 = 1;

bitflags::bitflags! {
    /// What else is known about a sample.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u16 {
        const USER = 1;
        const IDLE = 1 << 1;
        const MASKED = 1 << 2;
        /// A limit on its size cut the stack.
        const TRUNCATED = 1 << 3;
        /// The last frame pointer led off the stack, as a sound chain's often does. Only the code
        /// can tell whether that was the root.
        const LOOSE_END = 1 << 4;
        const GUESSED = 1 << 5;
        /// Walked along frame pointers: the first caller may be missing, and in `link`.
        const FRAME_POINTERS = 1 << 6;
        const ALLOCATION = 1 << 7;
        /// The chain went on up the stack, past the bound that its reader was given.
        const OUT_OF_BOUNDS = 1 << 10;
        /// The walk failed before the root.
        const BROKEN = 1 << 11;
        /// Since its CPU's sample before, the profiler has left out ticks or changed its rate.
        const AFTER_GAP = 1 << 12;
        /// In firmware or a boot loader, which only a recording from outside can see.
        const FIRMWARE = 1 << 13;
        /// Its kernel's callers are words of the stack, which are still to be unwound.
        const STACK_WORDS = 1 << 14;
        /// A program's system time.
        const SYSTEM = 1 << 15;
    }
}

/// Stands among the callers of a sample from outside. After a trap's comes the interrupted address.
#[cfg(feature = "decode")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    SystemCall,
    FirmwareCall,
    Fault,
    Interrupt,
    /// One whose kind is not known.
    Trap,
    /// The last function has come from another stack.
    StackSwitch,
}

#[cfg(feature = "decode")]
impl Marker {
    pub const ALL: [Self; 6] = [
        Self::SystemCall,
        Self::FirmwareCall,
        Self::Fault,
        Self::Interrupt,
        Self::Trap,
        Self::StackSwitch,
    ];

    /// No call returns to these. Small numbers would not do, since programs start at 0.
    pub fn as_caller(self) -> u64 {
        u64::MAX - 0xff + self as u64
    }

    pub fn of(caller: u64) -> Option<Self> {
        let index = usize::try_from(caller.checked_sub(Self::SystemCall.as_caller())?).ok()?;
        Self::ALL.get(index).copied()
    }
}

/// The stack of the user program that a sample of the kernel was working for.
#[cfg(feature = "decode")]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UserStack<'a> {
    pub pc: u64,
    /// 0 if there is none.
    pub link: u64,
    pub callers: &'a [u64],
}

/// Splits a sample's callers into the kernel's and, if it has one, the user's stack.
#[cfg(feature = "decode")]
pub fn split_at_user(callers: &[u64]) -> (&[u64], Option<UserStack<'_>>) {
    let entry = callers.iter().position(|&caller| caller == USER_ENTRY);
    match entry.map(|entry| callers.split_at(entry)) {
        Some((kernel, &[_, pc, link, ref callers @ ..])) => {
            (kernel, Some(UserStack { pc, link, callers }))
        }
        _ => (callers, None),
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
    pub check: CodeCheck,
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
    Check,
    Time,
    Pc,
    Link,
}

/// A [`SampleHead`] as the format has it.
#[derive(Clone, Debug)]
pub(crate) struct Numbers(pub(super) [u64; Slot::Link as usize + 1]);

impl Index<Slot> for Numbers {
    type Output = u64;

    #[inline]
    fn index(&self, slot: Slot) -> &u64 {
        &self.0[slot as usize]
    }
}

impl IndexMut<Slot> for Numbers {
    #[inline]
    fn index_mut(&mut self, slot: Slot) -> &mut u64 {
        &mut self.0[slot as usize]
    }
}

impl Numbers {
    pub(crate) const ZERO: Self = Self([0; Slot::Link as usize + 1]);

    #[inline]
    pub(crate) fn set_flags(&mut self, flags: Flags, has_time: bool, has_thread: bool) {
        self[Slot::Flags] = u64::from(flags.bits())
            | (u64::from(has_time) * HAS_TIME)
            | (u64::from(has_thread) * HAS_THREAD);
    }

    #[inline]
    pub(crate) fn head(&self) -> SampleHead {
        let bits = self[Slot::Flags];
        let mut flags = Flags::from_bits_truncate(bits as u16);
        // The first writers had one bit for both, and only a chain of frame pointers ends loosely.
        if flags & (Flags::LOOSE_END | Flags::FRAME_POINTERS) == Flags::LOOSE_END {
            flags.toggle(Flags::LOOSE_END);
            flags.insert(Flags::BROKEN);
        }
        SampleHead {
            pc: self[Slot::Pc],
            link: self[Slot::Link],
            flags,
            time: (bits & HAS_TIME != 0).then_some(self[Slot::Time]),
            thread: (bits & HAS_THREAD != 0).then_some(self[Slot::Thread]),
            cpu: self[Slot::Cpu],
            program: self[Slot::Program],
            label: self[Slot::Label],
            phase: self[Slot::Phase],
            generation: self[Slot::Generation],
            count: self[Slot::More].wrapping_add(1),
            weight: self[Slot::Weight],
            size: self[Slot::Size],
            check: CodeCheck(self[Slot::Check] as u16),
        }
    }
}

#[cfg(feature = "decode")]
impl SampleHead {
    pub(super) fn numbers(&self) -> Numbers {
        let Self { pc, link, cpu, program, label, phase, generation, weight, size, .. } = *self;
        let (time, thread) = (self.time.unwrap_or(0), self.thread.unwrap_or(0));
        let (more, check) = (self.count.wrapping_sub(1), self.check.0.into());
        let mut numbers = Numbers([
            weight, thread, 0, cpu, program, label, phase, generation, more, size, check, time, pc,
            link,
        ]);
        numbers.set_flags(self.flags, self.time.is_some(), self.thread.is_some());
        numbers
    }
}
