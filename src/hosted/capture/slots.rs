//! What is kept for each thread, where a signal handler can reach it.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;
use std::collections::HashMap;
use std::sync::Mutex;
use std::vec::Vec;

use spin::mutex::{SpinMutex, SpinMutexGuard};

use super::{Table, lock};
use crate::hosted::accounting::{CpuAccount, WallAccount};
use crate::hosted::internals::Mailbox;
use crate::{Name, Phase, Sample, ThreadId};

#[derive(Default)]
pub struct Accounts {
    pub cpu: CpuAccount,
    pub wall: WallAccount,
    /// Nanoseconds that are known to have no sample, and have not been reported yet.
    pub unsampled: u64,
}

#[derive(Default)]
pub struct Slot {
    /// The system's id of the thread, or 0 while the slot is free.
    id: AtomicUsize,
    pub mailbox: Mailbox,
    /// Cleared by whoever posts the snapshot.
    pub wants_snapshot: AtomicBool,
    /// Raw values of a `Name` and a `Phase`, set by the thread itself.
    label: AtomicUsize,
    phase: AtomicUsize,
    /// Held only for arithmetic.
    accounts: SpinMutex<Accounts>,
}

impl Slot {
    pub fn thread(&self) -> Option<ThreadId> {
        Some(ThreadId(self.id.load(SeqCst))).filter(|thread| thread.0 != 0)
    }

    pub fn set_context(&self, label: Option<Name>, phase: Option<Phase>) {
        self.label.store(label.map_or(0, Name::to_raw), Relaxed);
        self.phase.store(phase.map_or(0, Phase::to_raw), Relaxed);
    }

    /// Gives a sample the thread's label and phase.
    pub fn with_context(&self, sample: Sample) -> Sample {
        let (label, phase) = (self.label.load(Relaxed), self.phase.load(Relaxed));
        sample.label(Name::from_raw(label)).phase(Phase::from_raw(phase))
    }

    /// For the sample path, which never waits.
    pub fn try_accounts(&self) -> Option<SpinMutexGuard<'_, Accounts>> {
        self.accounts.try_lock()
    }

    /// For the profiler thread, which may have preempted the thread's signal handler.
    pub fn accounts(&self) -> SpinMutexGuard<'_, Accounts> {
        loop {
            match self.try_accounts() {
                Some(accounts) => return accounts,
                None => std::thread::sleep(Duration::from_micros(20)),
            }
        }
    }
}

#[derive(Default)]
struct Directory {
    by_thread: HashMap<ThreadId, usize>,
    /// It has room for every slot.
    free: Vec<usize>,
    /// Slots that the profiler thread has not taken on yet.
    new: Vec<usize>,
}

pub struct Slots {
    table: Table<Slot>,
    directory: Mutex<Directory>,
}

impl Slots {
    pub(super) fn new() -> Self {
        Self { table: Table::new(), directory: Mutex::default() }
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&Slot> {
        self.table.get(index)
    }

    /// The index of the thread's slot. `None` if there is no room.
    pub fn enroll(&self, thread: ThreadId) -> Option<usize> {
        let directory = &mut *lock(&self.directory);
        if let Some(&index) = directory.by_thread.get(&thread) {
            return Some(index);
        }
        let live = directory.by_thread.len();
        directory.by_thread.try_reserve(1).ok()?;
        directory.new.try_reserve(1).ok()?;
        directory.free.try_reserve(live + 1).ok()?;
        let index = directory.free.last().copied().unwrap_or(live);
        self.table.get_or_grow(index)?.id.store(thread.0, SeqCst);
        directory.free.pop();
        directory.by_thread.insert(thread, index);
        directory.new.push(index);
        Some(index)
    }

    /// A slot that has been enrolled since this last gave `None`.
    pub fn take_new(&self) -> Option<usize> {
        lock(&self.directory).new.pop()
    }

    /// Frees the slot of a thread that has ended.
    pub fn free(&self, index: usize) {
        let Some(slot) = self.get(index) else { return };
        let mut directory = lock(&self.directory);
        directory.by_thread.remove(&ThreadId(slot.id.swap(0, SeqCst)));
        slot.set_context(None, None);
        directory.free.push(index);
    }
}
