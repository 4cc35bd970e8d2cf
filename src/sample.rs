//! What is known about the interrupted code, apart from its stack.

use core::mem::MaybeUninit;

use crate::format::Flags;
use crate::store::Stream;
use crate::{Allocation, Name, Phase, ThreadId};

/// The values that a sample may have. Only those that it has take up memory.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    Time,
    Thread,
    /// The upper half of the time, where words have 32 bits.
    TimeHigh,
    Program,
    Label,
    Phase,
    Generation,
    Weight,
    Size,
    /// Stored only where a store is shared between CPUs.
    Cpu,
    Count,
    Link,
}

impl Field {
    pub(crate) const COUNT: usize = Self::Link as usize + 1;

    #[inline]
    pub(crate) const fn bit(self) -> u16 {
        1 << self as u16
    }
}

/// One observation of a CPU or thread. Only the PC is required.
///
/// ```
/// # let (pc, cpu, now, task) = (0x1000, 0, 0, 7);
/// let sample = tickprof::Sample::new(pc).cpu(cpu).time(now).thread(task);
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Sample {
    pub(crate) pc: usize,
    pub(crate) cpu: usize,
    pub(crate) flags: Flags,
    /// Which of the values have been set. The sample path has no time to zero the others.
    present: u16,
    values: [MaybeUninit<usize>; Field::COUNT],
}

impl Sample {
    /// A sample of the instruction at `pc`, on CPU 0.
    #[inline]
    pub const fn new(pc: usize) -> Self {
        Self {
            pc,
            cpu: 0,
            flags: Flags::empty(),
            present: 0,
            values: [const { MaybeUninit::uninit() }; Field::COUNT],
        }
    }

    /// The CPU that is recording, numbered from 0. It chooses the ring.
    #[inline]
    pub const fn cpu(self, cpu: usize) -> Self {
        Self { cpu, ..self }
    }

    /// The time, on the clock that [`Config::clock_hz`](crate::Config::clock_hz) describes.
    #[inline]
    pub const fn time(mut self, time: u64) -> Self {
        self.set_time(time);
        self
    }

    /// The thread that was interrupted.
    #[inline]
    pub fn thread(self, thread: impl Into<ThreadId>) -> Self {
        self.with(Field::Thread, thread.into().0)
    }

    /// The CPU was in user mode, running `program`: a number from
    /// [`Profiler::program`](crate::Profiler::program), or one of your choice, above 0, that
    /// [`Module::program`](crate::Module::program) ties to a file.
    #[inline]
    pub const fn user(self, program: usize) -> Self {
        self.program(program).flag(Flags::USER, true)
    }

    /// Like [`user`](Self::user), but says nothing of the CPU's mode. In a sample of the kernel, it
    /// is the program whose stack [`WithUserStack`](crate::WithUserStack) adds.
    #[inline]
    pub const fn program(self, program: usize) -> Self {
        self.with(Field::Program, program)
    }

    /// Whether the CPU had nothing to do. Reports give idle time apart.
    #[inline]
    pub const fn idle(self, idle: bool) -> Self {
        self.flag(Flags::IDLE, idle)
    }

    /// Whether the interrupted code had interrupts off, which only an NMI or FIQ can see.
    #[inline]
    pub const fn masked(self, masked: bool) -> Self {
        self.flag(Flags::MASKED, masked)
    }

    /// The task or request that the thread was working on.
    #[inline]
    pub const fn label(self, label: Option<Name>) -> Self {
        match label {
            Some(label) => self.with(Field::Label, label.to_raw()),
            None => self,
        }
    }

    /// The thread's own phase, which overrides [`Profiler::set_phase`](crate::Profiler::set_phase).
    #[inline]
    pub const fn phase(self, phase: Option<Phase>) -> Self {
        match phase {
            Some(phase) => self.with(Field::Phase, phase.to_raw()),
            None => self,
        }
    }

    /// The microseconds that this sample stands for, where that is not one interval.
    #[inline]
    pub const fn weight(self, micros: u32) -> Self {
        self.with(Field::Weight, micros as usize)
    }

    /// Makes this a sample of an allocation, not of time.
    #[inline]
    pub const fn allocation(self, allocation: Allocation) -> Self {
        self.with(Field::Size, allocation.size)
            .with(Field::Weight, allocation.stands_for)
            .flag(Flags::ALLOCATION, true)
    }

    #[inline]
    pub(crate) const fn flag(mut self, flag: Flags, on: bool) -> Self {
        self.flags = if on { self.flags.union(flag) } else { self.flags.difference(flag) };
        self
    }

    #[inline]
    pub(crate) const fn with(mut self, field: Field, value: usize) -> Self {
        self.set(field, value);
        self
    }

    #[inline]
    pub(crate) fn get(&self, field: Field) -> Option<usize> {
        self.get_numbered(field as usize)
    }

    #[inline]
    pub(crate) fn get_numbered(&self, field: usize) -> Option<usize> {
        let value = self.values.get(field).filter(|_| self.present >> field & 1 != 0)?;
        // SAFETY: only `set` adds to `present`, and it writes the value too.
        Some(unsafe { value.assume_init() })
    }

    #[inline]
    pub(crate) fn stream(&self) -> Stream {
        if self.flags.contains(Flags::ALLOCATION) { Stream::Allocations } else { Stream::Time }
    }

    #[inline]
    pub(crate) fn is_in_dropped_phase(&self) -> bool {
        self.get(Field::Phase).and_then(Phase::from_raw).is_some_and(Phase::is_dropped)
    }

    /// The [`bit`](Field::bit) of each field that it has.
    #[inline]
    pub(crate) fn present(&self) -> u16 {
        self.present
    }

    #[inline]
    pub(crate) const fn set_time(&mut self, time: u64) {
        self.set(Field::Time, time as usize);
        if usize::BITS < 64 {
            self.set(Field::TimeHigh, (time >> 32) as usize);
        }
    }

    #[inline]
    pub(crate) const fn set(&mut self, field: Field, value: usize) {
        self.present |= field.bit();
        self.values[field as usize] = MaybeUninit::new(value);
    }

    #[inline]
    pub(crate) fn take(&mut self, field: Field) -> Option<usize> {
        let value = self.get(field);
        self.present &= !field.bit();
        value
    }
}

impl core::fmt::Debug for Sample {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        let mut numbers = crate::format::Numbers::ZERO;
        crate::store::describe(self, &mut numbers);
        f.debug_tuple("Sample").field(&numbers.head()).finish()
    }
}
