//! The hosted sample path: all that is done while a thread is stopped is to copy it.

use core::sync::atomic::Ordering::Relaxed;

use super::Clock;
use super::os::System;
use super::session::Session;
use super::slots::Slot;
use crate::format::Flags;
use crate::sample::Field;
use crate::{Frames, Loss, Name, Nanos, Phase, Registers, Sample, StackReader, ThreadId};

pub(super) type OwnWalker = fn(&Interrupted<'_>, &mut Frames<'_>) -> bool;

/// How much of a stack was copied, from the stack pointer up.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Copied {
    pub(super) bytes: usize,
    /// There is more stack than there was room for.
    pub(super) is_cut: bool,
}

/// A copy of a stack, read by the addresses of the original.
#[derive(Clone, Copy, Debug)]
pub(super) struct StackCopy<'a> {
    pub(super) start: usize,
    pub(super) bytes: &'a [u8],
}

impl StackReader for StackCopy<'_> {
    fn read(&self, address: usize) -> Option<usize> {
        let word = self.bytes.get(address.checked_sub(self.start)?..)?.first_chunk()?;
        Some(usize::from_ne_bytes(*word))
    }

    fn top(&self) -> Option<usize> {
        self.start.checked_add(self.bytes.len())
    }
}

/// A stopped thread, as a runtime's own [`walker`](super::Builder::walker) sees it.
#[derive(Debug)]
pub struct Interrupted<'a> {
    thread: ThreadId,
    registers: Registers,
    stack: StackCopy<'a>,
}

impl Interrupted<'_> {
    /// Which thread it is, as [`current_thread`](super::current_thread) gives it.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Its registers.
    pub fn registers(&self) -> Registers {
        self.registers
    }

    /// A reader of its stack that cannot fault.
    pub fn stack(&self) -> impl StackReader + Copy {
        self.stack
    }
}

/// One stopped thread, waiting to be unwound.
#[derive(Clone, Copy, Debug)]
pub(super) struct Capture {
    pub(super) time: Nanos,
    pub(super) thread: ThreadId,
    pub(super) registers: Registers,
    /// With its weight and its context. A count of zero is for a snapshot alone.
    pub(super) sample: Sample,
    pub(super) snapshot: bool,
    pub(super) copied: Copied,
    /// How many frames the runtime's own walker found, and what it said of them.
    pub(super) walked: Option<(usize, Flags)>,
    /// On the wall clock: this stack's number, and the microseconds that the one before had held for.
    pub(super) wall: Option<(u16, u64)>,
    /// The thread's name, where it is cheapest for the thread to give it.
    pub(super) name: Option<[u8; 16]>,
}

impl Capture {
    pub(super) const EMPTY: Self = Self::new(Nanos(0), ThreadId(0), registers(0, 0, 0, 0));

    pub(super) const fn new(time: Nanos, thread: ThreadId, registers: Registers) -> Self {
        Self {
            time,
            thread,
            registers,
            sample: Sample::new(registers.pc).time(time.0).with(Field::Thread, thread.0),
            snapshot: false,
            copied: Copied { bytes: 0, is_cut: false },
            walked: None,
            wall: None,
            name: None,
        }
    }

    /// Makes this stand for `count` samples and for `nanos` of its thread's time.
    pub(super) fn weigh(&mut self, count: usize, nanos: u64) {
        self.sample.set(Field::Weight, ((nanos + 500) / 1000).max(1) as usize);
        if count != 1 {
            self.sample.set(Field::Count, count);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.sample.get(Field::Count).unwrap_or(1)
    }

    /// Copies the thread in `slot`, with its label and phase, and posts it.
    #[cfg(target_os = "linux")]
    pub(super) fn post_for(
        &mut self,
        session: &Session,
        slot: &Slot,
        copy: impl FnOnce(&mut [u8]) -> Copied,
    ) {
        self.post_quietly_for(session, slot, copy);
        hurry_collector(session);
    }

    /// Wakes nobody, since that can take a lock which a suspended thread holds.
    pub(super) fn post_quietly_for(
        &mut self,
        session: &Session,
        slot: &Slot,
        copy: impl FnOnce(&mut [u8]) -> Copied,
    ) {
        let (label, phase) = (slot.label.load(Relaxed), slot.phase.load(Relaxed));
        self.sample = self.sample.label(Name::from_raw(label)).phase(Phase::from_raw(phase));
        let holds = session.settings.clock == Clock::Wall && self.count() > 0;
        if !self.post_quietly(session, copy, || holds.then(|| slot.wall.next_stack())) {
            slot.wall.forget_stack();
        }
    }

    /// Returns false, and counts the loss, if no buffer is free. `copy` fills one from the stack
    /// pointer up.
    pub(super) fn post(
        &mut self,
        session: &Session,
        copy: impl FnOnce(&mut [u8]) -> Copied,
        wall: impl FnOnce() -> Option<(u16, u64)>,
    ) -> bool {
        let posted = self.post_quietly(session, copy, wall);
        hurry_collector(session);
        posted
    }

    fn post_quietly(
        &mut self,
        session: &Session,
        copy: impl FnOnce(&mut [u8]) -> Copied,
        wall: impl FnOnce() -> Option<(u16, u64)>,
    ) -> bool {
        let Some(mut buffer) = session.pool.take() else {
            session.profiler().lose(self.sample.stream(), 0, Loss::NoBuffer, self.count());
            return false;
        };
        // After the time was read: a sample later than a change of libraries has its generation.
        session.profiler().add_context(&mut self.sample);
        let (capture, stack, slots) = buffer.parts();
        self.copied = copy(stack);
        self.wall = wall();
        if let Some(walker) = session.settings.walker {
            let stack = StackCopy {
                start: self.registers.sp,
                bytes: stack.get(..self.copied.bytes).unwrap_or_default(),
            };
            let mut frames = Frames::new(slots, false);
            let interrupted = Interrupted { thread: self.thread, registers: self.registers, stack };
            self.walked =
                walker(&interrupted, &mut frames).then(|| (frames.finish(), frames.flags));
        }
        *capture = *self;
        buffer.post();
        true
    }
}

/// Wakes the collector now and then while the pool is filling up.
pub(super) fn hurry_collector(session: &Session) {
    let (in_use, step) = (session.pool.in_use(), session.pool.capacity() / 8);
    if in_use >= 2 * step && in_use < session.pool.capacity() && in_use.is_multiple_of(step) {
        session.collector_bell.ring(&System);
    }
}

pub(super) const fn registers(pc: usize, sp: usize, fp: usize, link: usize) -> Registers {
    Registers { pc, sp, fp, link, flags: Flags::empty() }
}
