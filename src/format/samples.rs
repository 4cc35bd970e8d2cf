//! Samples, each encoded against the one before it on its line.

use super::digits::{Digits, zigzag};
use super::records::{SAMPLES_KIND, write_record};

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

const HAS_TIME: u64 = 1 << 8;
const HAS_THREAD: u64 = 1 << 9;

const CALLERS_CHANGED: u64 = 1;
const LINK_CHANGED: u64 = 1 << 1;
const FIRST_SCALAR_BIT: usize = 2;
const SCALARS: usize = 10;

/// Address codes below this name a recent address; this one says that an absolute address follows.
const RECENT: usize = 15;
const FIRST_DIFFERENCE: u64 = RECENT as u64 + 1;

impl SampleHead {
    pub(crate) const EMPTY: Self = Self {
        pc: 0,
        link: 0,
        flags: Flags::empty(),
        time: None,
        thread: None,
        cpu: 0,
        program: 0,
        label: 0,
        phase: 0,
        generation: 0,
        count: 0,
        weight: 0,
        size: 0,
    };

    /// The values that are written only when they change, those that change most often first.
    fn scalars(&self) -> [u64; SCALARS] {
        let has = |value: Option<u64>, bit: u64| if value.is_some() { bit } else { 0 };
        let flags =
            u64::from(self.flags.bits()) | has(self.time, HAS_TIME) | has(self.thread, HAS_THREAD);
        [
            self.weight,
            self.thread.unwrap_or(0),
            flags,
            self.cpu,
            self.program,
            self.label,
            self.phase,
            self.generation,
            self.count.wrapping_sub(1),
            self.size,
        ]
    }
}

/// How many low bits of each time to leave out: worth under 1/64 of an interval and under 31 µs.
pub(crate) fn time_shift(clock_hz: u64, rate: u32) -> u8 {
    let clock_bits = u64::BITS - clock_hz.leading_zeros();
    let rate_bits = u32::BITS - rate.leading_zeros();
    clock_bits.saturating_sub((rate_bits + 7).max(16)) as u8
}

/// What the samples so far on a line have left for the next to refer to.
#[derive(Clone, Debug)]
struct Context {
    scalars: [u64; SCALARS],
    time: u64,
    pc: u64,
    link: u64,
    recent: [u64; RECENT],
    next_recent: usize,
    time_shift: u8,
}

impl Context {
    const EMPTY: Self = Self {
        scalars: [0; SCALARS],
        time: 0,
        pc: 0,
        link: 0,
        recent: [0; RECENT],
        next_recent: 0,
        time_shift: 0,
    };

    fn remember(&mut self, address: u64) {
        if let Some(slot) = self.recent.get_mut(self.next_recent) {
            *slot = address;
        }
        self.next_recent = if self.next_recent + 1 < RECENT { self.next_recent + 1 } else { 0 };
    }
}

#[derive(Debug)]
pub(crate) struct SampleEncoder(Context);

impl SampleEncoder {
    pub(crate) const fn new() -> Self {
        Self(Context::EMPTY)
    }

    /// Opens a record of samples, which runs to the end of the line.
    pub(crate) fn begin_record(&mut self, out: &mut dyn Digits, time_shift: u8) {
        out.number(SAMPLES_KIND.into());
        out.number(0);
        self.begin_body(out, time_shift);
    }

    /// Writes a record of `kind` that holds one sample, with its exact time.
    pub(crate) fn write_alone<A>(
        out: &mut dyn Digits,
        kind: u8,
        head: &SampleHead,
        callers: &[A],
        address: fn(&A) -> u64,
    ) {
        write_record(out, kind, &|out| {
            let mut encoder = Self::new();
            encoder.begin_body(out, 0);
            encoder.write(out, head, callers, None, address);
        });
    }

    fn begin_body(&mut self, out: &mut dyn Digits, time_shift: u8) {
        self.0 = Context::EMPTY;
        self.0.time_shift = time_shift;
        out.number(time_shift.into());
    }

    /// Writes a sample. `previous` is the callers of the one before, or `None` if they are no
    /// longer at hand; `address` reads an element of either.
    pub(crate) fn write<A>(
        &mut self,
        out: &mut dyn Digits,
        head: &SampleHead,
        callers: &[A],
        previous: Option<&[A]>,
        address: impl Fn(&A) -> u64,
    ) {
        let from_root = callers.iter().rev().zip(previous.unwrap_or_default().iter().rev());
        let shared = from_root.take_while(|(new, old)| address(new) == address(old)).count();
        let same_callers =
            previous.is_some_and(|old| old.len() == shared) && callers.len() == shared;
        self.write_head(out, head, same_callers);
        let mut reference = head.pc;
        if !same_callers {
            out.number(shared as u64);
            out.number((callers.len() - shared) as u64);
            for caller in callers.iter().take(callers.len() - shared) {
                let caller = address(caller);
                self.write_address(out, caller, reference);
                reference = caller;
            }
        }
        if head.link != self.0.link {
            self.0.link = head.link;
            self.write_address(out, head.link, head.pc);
        }
    }

    #[inline(never)]
    fn write_head(&mut self, out: &mut dyn Digits, head: &SampleHead, same_callers: bool) {
        let context = &mut self.0;
        let scalars = head.scalars();
        let mut changed = if same_callers { 0 } else { CALLERS_CHANGED };
        if head.link != context.link {
            changed |= LINK_CHANGED;
        }
        for (index, (new, old)) in scalars.iter().zip(&context.scalars).enumerate() {
            changed |= u64::from(new != old) << (FIRST_SCALAR_BIT + index);
        }
        out.number(changed);
        for (&new, old) in scalars.iter().zip(&mut context.scalars) {
            if new != *old {
                out.difference(new, core::mem::replace(old, new));
            }
        }
        if let Some(time) = head.time {
            let time = time.wrapping_shr(context.time_shift.into());
            out.difference(time, core::mem::replace(&mut context.time, time));
        }
        out.difference(head.pc, core::mem::replace(&mut context.pc, head.pc));
    }

    #[inline(never)]
    fn write_address(&mut self, out: &mut dyn Digits, address: u64, reference: u64) {
        if let Some(slot) = self.0.recent.iter().position(|&recent| recent == address) {
            return out.number(slot as u64);
        }
        match zigzag(address, reference).checked_add(FIRST_DIFFERENCE) {
            Some(code) if code >> 5 <= address => out.number(code),
            _ => {
                out.number(RECENT as u64);
                out.number(address);
            }
        }
        self.0.remember(address);
    }
}

#[cfg(feature = "decode")]
pub(super) use decoding::read_samples;
#[cfg(feature = "decode")]
pub use decoding::{MAX_FRAMES, Sample};

#[cfg(feature = "decode")]
mod decoding {
    use alloc::vec::Vec;

    use super::*;
    use crate::format::digits::{Input, Malformed, unzigzag};

    /// The most callers that a sample may have.
    pub const MAX_FRAMES: usize = 4096;
    const FLAGS_SCALAR: usize = 2;

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Sample<'a> {
        pub head: SampleHead,
        /// Return addresses, innermost first.
        pub callers: &'a [u64],
    }

    pub(in crate::format) fn read_samples(
        mut input: Input<'_>,
        mut visit: impl FnMut(Sample<'_>),
    ) -> Result<(), Malformed> {
        let time_shift = u8::try_from(input.number()?).ok().filter(|&shift| shift < 64);
        let mut context = Context { time_shift: time_shift.ok_or(Malformed)?, ..Context::EMPTY };
        let (mut callers, mut fresh) = (Vec::new(), Vec::new());
        while !input.is_empty() {
            let changed = input.number()?;
            context.read_head(&mut input, changed)?;
            if changed & CALLERS_CHANGED != 0 {
                let shared = usize::try_from(input.number()?).map_err(|_| Malformed)?;
                let dropped = callers.len().checked_sub(shared).ok_or(Malformed)?;
                let count = input.count()?;
                if shared + count > MAX_FRAMES {
                    return Err(Malformed);
                }
                for _ in 0..count {
                    let reference = fresh.last().copied().unwrap_or(context.pc);
                    fresh.push(context.read_address(&mut input, reference)?);
                }
                callers.splice(..dropped, fresh.drain(..));
            }
            if changed & LINK_CHANGED != 0 {
                context.link = context.read_address(&mut input, context.pc)?;
            }
            visit(Sample { head: context.head()?, callers: &callers });
        }
        Ok(())
    }

    impl Context {
        fn read_head(&mut self, input: &mut Input<'_>, changed: u64) -> Result<(), Malformed> {
            let mut scalars = changed >> FIRST_SCALAR_BIT;
            while scalars != 0 {
                let code = input.number()?;
                // One that a later version added is skipped.
                if let Some(scalar) = self.scalars.get_mut(scalars.trailing_zeros() as usize) {
                    *scalar = unzigzag(code, *scalar);
                }
                scalars &= scalars - 1;
            }
            if self.scalars[FLAGS_SCALAR] & HAS_TIME != 0 {
                self.time = input.difference(self.time)?;
            }
            self.pc = input.difference(self.pc)?;
            Ok(())
        }

        fn read_address(
            &mut self,
            input: &mut Input<'_>,
            reference: u64,
        ) -> Result<u64, Malformed> {
            let address = match input.number()? {
                slot if slot < RECENT as u64 => return Ok(self.recent[slot as usize]),
                code if code < FIRST_DIFFERENCE => input.number()?,
                code => unzigzag(code - FIRST_DIFFERENCE, reference),
            };
            self.remember(address);
            Ok(address)
        }

        fn head(&self) -> Result<SampleHead, Malformed> {
            let [weight, thread, flags, cpu, program, label, phase, generation, more, size] =
                self.scalars;
            Ok(SampleHead {
                pc: self.pc,
                link: self.link,
                flags: Flags::from_bits_retain(flags as u8),
                time: (flags & HAS_TIME != 0).then_some(self.time << self.time_shift),
                thread: (flags & HAS_THREAD != 0).then_some(thread),
                cpu,
                program,
                label,
                phase,
                generation,
                count: more.checked_add(1).ok_or(Malformed)?,
                weight,
                size,
            })
        }
    }
}
