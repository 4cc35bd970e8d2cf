//! Asking the recorder, and waiting for its stop.
//!
//! A plugin cannot stop the machine. QEMU's main thread does, at the recorder's word: it tells each CPU
//! to leave before its next block, and sleeps until all have. So a CPU that waits here until that
//! thread sleeps is stopped right after the block that it is in, however slow the host is.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use crate::protocol::{Answer, Inbox, Message, Question, Request};

/// The number of the system call in which that thread then sleeps, as Linux writes it.
const FUTEX: Option<&str> = match () {
    () if cfg!(target_arch = "x86_64") => Some("202"),
    () if cfg!(any(target_arch = "aarch64", target_arch = "riscv64")) => Some("98"),
    () => None,
};
/// How that call's operation ends when glibc waits for a condition, and not for a lock.
const FOR_CONDITION: &str = if cfg!(target_env = "gnu") { "89" } else { "" };
const SHORT_PAUSE: Duration = Duration::from_micros(20);
const LONG_PAUSE: Duration = Duration::from_micros(200);
const SHORT_PAUSES: u32 = 20;
/// Where the host does not tell, a stop is taken to come within this many.
const PAUSES_OF_A_STOP: u32 = 10;
/// A lock that is not to be had within this many may be the waiting CPU's own.
const PAUSES_OF_A_LOCK: u32 = 1000;

/// For `poll`: a descriptor, what is waited for, and what has come.
#[cfg(target_os = "linux")]
#[repr(C)]
pub struct Polled(pub std::ffi::c_int, pub i16, pub i16);
#[cfg(target_os = "linux")]
pub const READABLE: i16 = 1;

pub struct Link {
    socket: UnixStream,
    inbox: Mutex<Inbox>,
    /// The recorder answers in the order that it was asked in.
    asked: Mutex<u64>,
    answered: AtomicU64,
    has_ended: AtomicBool,
    main_thread: Option<File>,
}

/// The plugin aborts on a panic, so no lock is ever poisoned.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("it is not poisoned")
}

impl Link {
    /// `socket` does not block.
    pub fn new(socket: UnixStream) -> Self {
        let path = format!("/proc/self/task/{}/syscall", std::process::id());
        let main_thread = FUTEX.and_then(|_| File::open(path).ok());
        let (inbox, asked, answered, has_ended) = Default::default();
        Self { socket, inbox, asked, answered, has_ended, main_thread }
    }

    /// `before` is given the ticket before any answer can come.
    pub fn ask(&self, question: Question, before: impl FnOnce(u64)) -> u64 {
        let mut ticket = lock(&self.asked);
        *ticket += 1;
        before(*ticket);
        if (Request { ticket: *ticket, question }).send(&self.socket).is_err() {
            self.has_ended.store(true, Relaxed);
        }
        *ticket
    }

    /// Without its recorder, the machine runs on undisturbed.
    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// True if `ticket` has been answered, and false if the machine is being stopped, by anyone.
    pub fn wait(&self, ticket: u64, take: &dyn Fn(Answer)) -> bool {
        let mut pauses = 0;
        while self.answered.load(Relaxed) < ticket && !self.has_ended() {
            if self.pause(if pauses < SHORT_PAUSES { SHORT_PAUSE } else { LONG_PAUSE }) {
                self.receive(take);
            }
            let is_open = self.answered.load(Relaxed) < ticket;
            if is_open && self.is_stopping(pauses).unwrap_or(pauses >= PAUSES_OF_A_STOP) {
                return false;
            }
            pauses += 1;
        }
        true
    }

    /// False if no answer has come.
    #[cfg(target_os = "linux")]
    fn pause(&self, length: Duration) -> bool {
        use std::ffi::{c_int, c_long};
        use std::os::fd::AsRawFd;
        unsafe extern "C" {
            fn ppoll(file: &mut Polled, count: usize, time: &[c_long; 2], signals: usize) -> c_int;
            fn prctl(option: c_int, ...) -> c_int;
        }
        const SET_TIMER_SLACK: c_int = 29;
        fn be_prompt() -> c_int {
            // SAFETY: it takes a number. Otherwise each pause would be 50 µs longer.
            unsafe { prctl(SET_TIMER_SLACK, 1_usize) }
        }
        thread_local!(static IS_PROMPT: c_int = be_prompt());
        IS_PROMPT.with(|_| {});
        let mut file = Polled(self.socket.as_raw_fd(), READABLE, 0);
        // SAFETY: it is given one file, and no signals.
        unsafe { ppoll(&mut file, 1, &[0, length.as_nanos() as c_long], 0) > 0 }
    }

    #[cfg(not(target_os = "linux"))]
    fn pause(&self, length: Duration) -> bool {
        std::thread::sleep(length);
        true
    }

    fn receive(&self, take: &dyn Fn(Answer)) {
        let mut inbox = lock(&self.inbox);
        loop {
            match inbox.next::<Answer>(&self.socket) {
                Ok(Some(answer)) => {
                    let ticket = answer.ticket;
                    take(answer);
                    self.answered.store(ticket, Relaxed);
                }
                Ok(None) => return,
                Err(_) => return self.has_ended.store(true, Relaxed),
            }
        }
    }

    fn is_stopping(&self, pauses: u32) -> Option<bool> {
        let mut text: [u8; 32] = [0; 32];
        self.main_thread.as_ref()?.read_at(&mut text, 0).ok()?;
        let mut words = str::from_utf8(&text).ok()?.split(' ');
        let waits_for_cpus = |of: &str| of.ends_with(FOR_CONDITION) || pauses >= PAUSES_OF_A_LOCK;
        Some(words.next() == FUTEX && words.nth(1).is_some_and(waits_for_cpus))
    }
}
