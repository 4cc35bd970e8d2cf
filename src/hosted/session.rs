//! One run of the profiler, and reaching it from any thread or signal handler.

use core::ptr;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicUsize};
use core::time::Duration;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Error;
use super::census::CpuLedger;
use super::collector::Collector;
use super::os::{self, System};
use super::pool::Pool;
use super::settings::Settings;
use super::slots::Slots;
use super::unwind::GeneratedCode;
use crate::random::fold;
use crate::sampler::mailbox::Lost;
use crate::sampler::thread::Bell;
use crate::store::Stream;
use crate::word::Word;
use crate::{Nanos, Profiler, Sys};

static ACTIVE: AtomicPtr<Session> = AtomicPtr::new(ptr::null_mut());
/// How many calls may be using what `ACTIVE` points to, or pointed to.
static USERS: [Users; 64] = [const { Users(AtomicUsize::new(0)) }; 64];

/// One part of that count, in a cache line of its own.
#[repr(align(64))]
struct Users(AtomicUsize);

impl Users {
    /// A part that other threads are unlikely to use, chosen by where the caller's stack is.
    #[inline]
    fn nearby() -> &'static AtomicUsize {
        let on_the_stack = 0_u8;
        let page = ptr::from_ref(&on_the_stack).addr() >> 12;
        &USERS[(fold(0, page) >> 26) as usize % USERS.len()].0
    }
}

/// Every lock of the profiler is in here, so a forked child is rid of them by forgetting it.
pub(super) struct Session {
    pub(super) serial: u16,
    pub(super) settings: Settings,
    pub(super) slots: Slots,
    pub(super) pool: Pool,
    pub(super) cpu: CpuLedger,
    pub(super) generated: Mutex<GeneratedCode>,
    pub(super) collector: Mutex<Collector>,
    #[cfg_attr(windows, allow(dead_code, reason = "Windows keeps nothing for a session"))]
    pub(super) os: os::SessionState,
    pub(super) profiler_bell: Bell,
    pub(super) collector_bell: Bell,
    /// The ids of the profiler thread and the collector thread, once they run.
    pub(super) own_threads: [AtomicUsize; 2],
    /// Whether the profiler thread has seen that sampling is on.
    pub(super) awake: AtomicBool,
    pub(super) closing: AtomicBool,
    /// Whether somebody is taking the session down.
    pub(super) ending: AtomicBool,
    /// The thread that started the profiler has ended, so ours could become the last.
    pub(super) orphaned: AtomicBool,
    /// How many of the two threads have done their last work.
    pub(super) threads_done: AtomicU32,
    /// 1 once the start of the profile has been written.
    pub(super) has_written: AtomicU32,
    pub(super) memory: os::Pages,
}

impl Session {
    pub(super) fn profiler(&self) -> &Profiler {
        let words = self.memory.len() / size_of::<Word>();
        // SAFETY: the pages are aligned, started out zero, are only ever used as words, and
        // `Settings` asks for more than one.
        unsafe {
            Profiler::from_words(core::slice::from_raw_parts(self.memory.start().cast(), words))
        }
    }

    pub(super) fn period_nanos(&self) -> u64 {
        1_000_000_000 / self.profiler().header().rate.get().max(1) as u64
    }

    pub(super) fn lose(&self, Lost(loss, count): Lost) {
        if count > 0 {
            self.profiler().lose(Stream::Time, 0, loss, count);
        }
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing.load(SeqCst)
    }

    pub(super) fn is_awake(&self) -> bool {
        self.awake.load(SeqCst)
    }

    /// Waits until `count` of the two threads are done. Safe in a signal handler.
    pub(super) fn wait_for_threads(&self, count: u32, patience: Duration) -> bool {
        let deadline = Nanos(System.now().0 + patience.as_nanos() as u64);
        loop {
            match self.threads_done.load(SeqCst) {
                done if done >= count => return true,
                _ if System.now() >= deadline => return false,
                done => System.wait(&self.threads_done, done, Some(deadline)),
            }
        }
    }
}

/// Nothing that these locks guard is left unusable by a panic.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Using(&'static AtomicUsize);

impl Drop for Using {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

/// Runs `work` on the session, if there is one. Safe in a signal handler.
#[inline]
pub(super) fn with<T>(work: impl FnOnce(&Session) -> T) -> Option<T> {
    if ACTIVE.load(Relaxed).is_null() {
        return None;
    }
    let users = Users::nearby();
    users.fetch_add(1, SeqCst);
    let _using = Using(users);
    // SAFETY: a session is freed only after `withdraw` has seen no users, and this one was counted
    // before it read the pointer.
    unsafe { ACTIVE.load(SeqCst).as_ref() }.map(work)
}

/// Like [`with`], for the public calls.
#[inline]
pub(super) fn call<T, E: Into<Error>>(
    work: impl FnOnce(&Session) -> Result<T, E>,
) -> Result<T, Error> {
    with(work).ok_or(crate::Error::NotInitialized)?.map_err(Into::into)
}

pub(super) fn publish(session: *mut Session) {
    ACTIVE.store(session, SeqCst);
}

/// Makes the session unreachable, and returns it if nobody is using it any more.
pub(super) fn withdraw() -> Option<*mut Session> {
    let session = ACTIVE.swap(ptr::null_mut(), SeqCst);
    let is_unused = |_| {
        USERS.iter().all(|users| users.0.load(SeqCst) == 0) || {
            std::thread::sleep(Duration::from_micros(200));
            false
        }
    };
    (0..1000).any(is_unused).then_some(session)
}

/// In a forked child, where the other users no longer exist. The session is never freed.
#[cfg(unix)]
pub(super) fn forget() {
    ACTIVE.store(ptr::null_mut(), SeqCst);
    USERS.iter().for_each(|users| users.0.store(0, SeqCst));
}
