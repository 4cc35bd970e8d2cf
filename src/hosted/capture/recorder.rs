//! Where samples go: all that a source, the profiler thread and the collector share.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use super::notes::{Note, Notes};
use super::pool::{Pool, PoolSize};
use super::slots::{Slot, Slots};
use super::stopped::{Capture, Interrupted, OwnWalker, StackCopy};
use crate::hosted::error::Error;
use crate::hosted::internals::{self, Core, Lost, Request, WakeSignal, Word};
use crate::hosted::platform::{Clock, Copied, Pages, Platform, PlatformSys};
use crate::{Loss, Nanos, SysError, ThreadId};

pub struct Recorder {
    pub platform: &'static dyn Platform,
    pub clock: Clock,
    pub pool: Pool,
    pub slots: Slots,
    pub notes: Notes,
    pub profiler_wake_signal: WakeSignal,
    pub collector_wake_signal: WakeSignal,
    /// While the program is idle: for how many nanoseconds the profiler's threads sleep at a time.
    pub doze: AtomicU64,
    walker: Option<OwnWalker>,
    /// CPU time that is in a sample, is known to have none, or was not wanted.
    accounted: AtomicU64,
    memory: Pages,
}

impl Recorder {
    pub fn new(
        platform: &'static dyn Platform,
        clock: Clock,
        memory_bytes: usize,
        pool: PoolSize,
        walker: Option<OwnWalker>,
    ) -> Result<Self, Error> {
        Ok(Self {
            platform,
            clock,
            pool: Pool::new(pool)?,
            slots: Slots::new(),
            notes: Notes::default(),
            profiler_wake_signal: WakeSignal::new(),
            collector_wake_signal: WakeSignal::new(),
            doze: AtomicU64::new(0),
            walker,
            accounted: AtomicU64::new(0),
            memory: Pages::new(memory_bytes.max(64 * 1024))?,
        })
    }

    #[inline]
    pub fn core(&self) -> Core<'_> {
        let words = self.memory.bytes().len() / size_of::<Word>();
        // SAFETY: there are several pages, which started out zero and are only ever used here.
        unsafe { Core::in_words(core::slice::from_raw_parts(self.memory.bytes().cast(), words)) }
    }

    /// Whether a sample of the thread would be kept now.
    pub fn wants(&self, thread: ThreadId) -> bool {
        self.core().is_running() && self.core().wants_samples_of(thread)
    }

    pub fn wake_profiler_thread(&self) {
        self.profiler_wake_signal.notify(&PlatformSys::new(self.platform));
    }

    pub fn wake_collector(&self) {
        self.collector_wake_signal.notify(&PlatformSys::new(self.platform));
    }

    /// The program is no longer idle.
    #[cfg(target_os = "linux")]
    #[inline]
    pub fn rouse(&self) {
        if self.doze.load(Relaxed) > 0 && self.doze.swap(0, Relaxed) > 0 {
            self.wake_profiler_thread();
            self.wake_collector();
        }
    }

    /// Copies a stopped thread into the pool. It wakes nobody, since that can take a lock which a
    /// suspended thread holds. False if `copy` failed, or if no buffer is free, which is counted.
    #[inline]
    pub fn post(&self, capture: &Capture, copy: impl FnOnce(&mut [u8]) -> Option<Copied>) -> bool {
        let Some(mut buffer) = self.pool.take() else {
            if capture.is_sample {
                self.core().lose_for_want_of_a_buffer(&capture.sample);
            }
            return false;
        };
        let (kept, room, frames) = buffer.parts();
        *kept = *capture;
        // After the time was read: a sample later than a change of libraries has its generation.
        self.core().add_context(&mut kept.sample);
        let Some(copied) = copy(room) else { return false };
        kept.copied = copied;
        if let Some(walker) = self.walker {
            let interrupted = Interrupted {
                thread: kept.thread,
                registers: (&kept.registers).into(),
                stack: StackCopy::new(copied, room),
            };
            kept.walked = internals::walk_into(frames, |frames| walker.walk(&interrupted, frames));
        }
        buffer.post();
        true
    }

    /// Posts for the thread in `slot`, with its label and phase: a sample if `capture` has been
    /// weighed, and a snapshot if one is wanted.
    #[inline]
    pub fn post_for(
        &self,
        slot: &Slot,
        capture: &mut Capture,
        copy: impl FnOnce(&mut [u8]) -> Option<Copied>,
    ) -> bool {
        capture.sample = slot.with_context(capture.sample);
        capture.is_snapshot = slot.wants_snapshot.load(Relaxed);
        let is_posted = (capture.is_sample || capture.is_snapshot) && self.post(capture, copy);
        if is_posted && capture.is_snapshot {
            slot.wants_snapshot.store(false, Relaxed);
        }
        is_posted
    }

    /// Wakes the collector now and then while the pool is filling up.
    pub fn wake_collector_if_filling(&self) {
        let (in_use, step) = (self.pool.in_use(), self.pool.capacity() / 8);
        if in_use >= 2 * step && in_use < self.pool.capacity() && in_use.is_multiple_of(step) {
            self.wake_collector();
        }
    }

    /// Whether a thread can be copied that could as well be later, so that a thousand threads seen
    /// at once do not empty the pool.
    pub fn has_buffers_to_spare(&self) -> bool {
        self.pool.in_use() < self.pool.capacity() / 2
    }

    /// Opens a request in the thread's mailbox and calls `signal`, or adds to the one that is open.
    pub fn ask(
        &self,
        slot: &Slot,
        request: Request,
        signal: &(dyn Fn() -> Result<(), SysError> + Sync),
    ) {
        let (now, sys) = (self.platform.now(), PlatformSys::signalling(self.platform, signal));
        self.collect(slot, now);
        match slot.mailbox.ask(&sys, slot.thread().unwrap_or(ThreadId(0)), now, request) {
            // The time is not lost: the next sample weighs that much more.
            Ok(()) | Err(Lost(Loss::Nested, _)) => {}
            Err(lost) => self.core().lose(lost),
        }
    }

    /// Empties a mailbox that has been answered. A request that has waited too long is lost.
    pub fn collect(&self, slot: &Slot, now: Nanos) {
        if let Err(lost) = slot.mailbox.collect(now) {
            self.core().lose(lost);
            slot.accounts().cpu.take_request();
        }
    }

    /// Not for the sample path: it allocates.
    pub fn note(&self, note: Note) {
        if !matches!(note, Note::Waited(_, 0) | Note::Unsampled(_, 0..1000)) {
            self.notes.push(self.platform.now(), note);
        }
    }

    pub fn account_for(&self, cpu_nanos: u64) {
        self.accounted.fetch_add(cpu_nanos, Relaxed);
    }

    pub fn accounted(&self) -> u64 {
        self.accounted.load(Relaxed)
    }

    pub fn take_accounted(&self) -> u64 {
        self.accounted.swap(0, Relaxed)
    }

    /// Settles a thread's CPU time up to `clock` as unsampled, unless the thread is paused or
    /// hidden. Returns what was unsampled.
    pub fn write_off(&self, slot: &Slot, clock: u64) -> u64 {
        let mut accounts = slot.accounts();
        let nanos = accounts.cpu.write_off(clock);
        self.account_for(nanos);
        let is_wanted = slot.thread().is_some_and(|thread| self.core().wants_samples_of(thread));
        accounts.unsampled += if is_wanted { nanos } else { 0 };
        if is_wanted { nanos } else { 0 }
    }
}
