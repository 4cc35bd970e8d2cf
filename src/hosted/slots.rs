//! What is kept for each thread, where a signal handler can reach it.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::boxed::Box;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};
use std::vec::Vec;

use super::os::{self, System};
use super::session::{Session, lock};
use crate::sampler::mailbox::{Lost, Mailbox, Request};
use crate::{Loss, Nanos, ThreadId};

const CHUNK: usize = 64;
/// A slot's index fits in 16 bits.
pub(super) const MAX_THREADS: usize = 1 << 16;

pub(super) struct Slot {
    /// The system's id of the thread, or 0 while the slot is free.
    id: AtomicUsize,
    pub(super) mailbox: Mailbox,
    /// Raw values of a `Name` and a `Phase`, set by the thread itself.
    pub(super) label: AtomicUsize,
    pub(super) phase: AtomicUsize,
    /// The thread's CPU clock, as far as it has been charged to a sample or to `unsampled_nanos`.
    pub(super) cpu_seen: AtomicU64,
    pub(super) unsampled_nanos: AtomicU64,
    pub(super) wall: WallLedger,
    pub(super) os: os::ThreadState,
}

impl Slot {
    fn new() -> Self {
        Self {
            id: AtomicUsize::new(0),
            mailbox: Mailbox::new(),
            label: AtomicUsize::new(0),
            phase: AtomicUsize::new(0),
            cpu_seen: AtomicU64::new(0),
            unsampled_nanos: AtomicU64::new(0),
            wall: WallLedger::default(),
            os: os::ThreadState::default(),
        }
    }

    pub(super) fn thread(&self) -> Option<ThreadId> {
        Some(ThreadId(self.id.load(SeqCst))).filter(|thread| thread.0 != 0)
    }

    /// Moves `cpu_seen` up to `cpu`, and returns by how much.
    pub(super) fn see_cpu(&self, cpu: u64) -> u64 {
        cpu.saturating_sub(self.cpu_seen.fetch_max(cpu, Relaxed))
    }

    /// Signals the thread in slot `index`, which is this one. `System::signal` takes the index.
    pub(super) fn ask(&self, session: &Session, index: usize, now: Nanos, request: Request) {
        match self.mailbox.ask(&System, ThreadId(index), now, request) {
            // The time is not lost: the next sample weighs that much more.
            Ok(()) | Err(Lost(Loss::Nested, _)) => {}
            Err(lost) => session.lose(lost),
        }
    }

    /// Whether a request is open. One that has waited too long is counted as lost.
    pub(super) fn collect(&self, session: &Session, now: Nanos) -> bool {
        self.mailbox.collect(now).unwrap_or_else(|lost| {
            session.lose(lost);
            self.wall.take_owed();
            false
        })
    }

    /// Takes back the open request, and returns its ticks. Whoever wants a snapshot asks again.
    pub(super) fn withdraw(&self) -> usize {
        self.wall.take_owed();
        self.mailbox.withdraw()
    }
}

/// Which stack a thread's wall time belongs to: its last one, or its next.
#[derive(Default)]
pub(super) struct WallLedger {
    /// The number of the last stack, above the microseconds that it has held for.
    held: AtomicU64,
    owed_nanos: AtomicU64,
    has_stack: AtomicBool,
}

const STACK_NUMBER_SHIFT: u32 = 48;
const HELD_MICROS: u64 = (1 << STACK_NUMBER_SHIFT) - 1;

impl WallLedger {
    pub(super) fn has_stack(&self) -> bool {
        self.has_stack.load(Acquire)
    }

    pub(super) fn forget_stack(&self) {
        self.has_stack.store(false, Release);
    }

    /// The thread has not moved for `nanos`.
    pub(super) fn hold(&self, nanos: u64) {
        self.held.fetch_add((nanos + 500) / 1000, Relaxed);
    }

    /// `nanos` belong to the stack that is about to be taken.
    pub(super) fn owe(&self, nanos: u64) {
        self.owed_nanos.fetch_add(nanos, Relaxed);
    }

    pub(super) fn take_owed(&self) -> u64 {
        self.owed_nanos.swap(0, Relaxed)
    }

    /// A new stack has been taken. Returns its number, and how long the last one had held for.
    pub(super) fn next_stack(&self) -> (u16, u64) {
        let number = ((self.held.load(Relaxed) >> STACK_NUMBER_SHIFT) as u16).wrapping_add(1);
        let before = self.held.swap(u64::from(number) << STACK_NUMBER_SHIFT, Relaxed);
        self.has_stack.store(true, Release);
        (number, before & HELD_MICROS)
    }

    /// Takes the microseconds that stack `number` has held for, in multiples of `unit`.
    pub(super) fn take_held(&self, number: u16, unit: u64) -> u64 {
        let whole = |held: u64| (held & HELD_MICROS) / unit * unit;
        let take =
            |held: u64| (held >> STACK_NUMBER_SHIFT == number.into()).then(|| held - whole(held));
        self.held.fetch_update(Relaxed, Relaxed, take).map_or(0, whole)
    }
}

#[derive(Default)]
struct Directory {
    by_thread: HashMap<ThreadId, usize>,
    free: Vec<usize>,
}

/// Slots never move, and are read without a lock.
pub(super) struct Slots {
    chunks: Box<[OnceLock<Box<[Slot]>>]>,
    len: AtomicUsize,
    directory: Mutex<Directory>,
}

impl Slots {
    pub(super) fn new() -> Self {
        let chunks = (0..MAX_THREADS / CHUNK).map(|_| OnceLock::new()).collect();
        Self { chunks, len: AtomicUsize::new(0), directory: Mutex::default() }
    }

    #[inline]
    pub(super) fn get(&self, index: usize) -> Option<&Slot> {
        self.chunks.get(index / CHUNK)?.get()?.get(index % CHUNK)
    }

    /// No slot from here on has been used.
    pub(super) fn len(&self) -> usize {
        self.len.load(SeqCst)
    }

    pub(super) fn live(&self) -> impl Iterator<Item = (usize, &Slot)> {
        (0..self.len()).filter_map(|index| {
            Some((index, self.get(index).filter(|slot| slot.thread().is_some())?))
        })
    }

    /// The index of the thread's slot, which is made if need be. `None` if the thread has ended.
    /// With `born_while_sampling`, the CPU time that it has used so far counts as unsampled.
    pub(super) fn enroll(
        &self,
        session: &Session,
        thread: ThreadId,
        born_while_sampling: bool,
    ) -> Option<usize> {
        let mut directory = lock(&self.directory);
        if let Some(&index) = directory.by_thread.get(&thread) {
            return Some(index);
        }
        let index = directory.free.last().copied().unwrap_or(self.len());
        self.chunks.get(index / CHUNK)?.get_or_init(|| (0..CHUNK).map(|_| Slot::new()).collect());
        let slot = self.get(index)?;
        let cpu = slot.os.attach(session, index, thread)?;
        slot.cpu_seen.store(cpu, Relaxed);
        slot.unsampled_nanos.store(if born_while_sampling { cpu } else { 0 }, Relaxed);
        directory.free.pop();
        directory.by_thread.insert(thread, index);
        self.len.fetch_max(index + 1, SeqCst);
        slot.id.store(thread.0, SeqCst);
        slot.os.enrolled(session, thread);
        Some(index)
    }

    /// Frees the slot of a thread that has ended.
    pub(super) fn retire(&self, session: &Session, index: usize) {
        let mut directory = lock(&self.directory);
        let Some(slot) = self.get(index) else { return };
        directory.by_thread.remove(&ThreadId(slot.id.swap(0, SeqCst)));
        slot.os.detach();
        session.lose(Lost(Loss::ThreadGone, slot.withdraw()));
        slot.label.store(0, Relaxed);
        slot.phase.store(0, Relaxed);
        slot.wall.next_stack();
        slot.wall.forget_stack();
        directory.free.push(index);
    }
}
