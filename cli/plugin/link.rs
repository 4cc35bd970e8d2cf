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
use std::thread::sleep;
use std::time::Duration;

use crate::protocol::{Answer, Inbox, Message, Question, Request};

/// The number of the system call in which that thread then sleeps, as Linux writes it.
const FUTEX: Option<&[u8]> = match () {
    () if cfg!(target_arch = "x86_64") => Some(b"202 "),
    () if cfg!(any(target_arch = "aarch64", target_arch = "riscv64")) => Some(b"98 "),
    () => None,
};
const SHORT_PAUSE: Duration = Duration::from_micros(20);
const LONG_PAUSE: Duration = Duration::from_micros(500);
const SHORT_PAUSES: u32 = 100;
/// Where the host does not tell, a stop is taken to come within this many.
const PAUSES_OF_A_STOP: u32 = 10;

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
        for pauses in 0.. {
            self.receive(take);
            if self.answered.load(Relaxed) >= ticket || self.has_ended() {
                break;
            } else if self.is_stopping().unwrap_or(pauses >= PAUSES_OF_A_STOP) {
                return false;
            }
            sleep(if pauses < SHORT_PAUSES { SHORT_PAUSE } else { LONG_PAUSE });
        }
        true
    }

    pub fn receive(&self, take: &dyn Fn(Answer)) {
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

    fn is_stopping(&self) -> Option<bool> {
        let mut text = [0; 8];
        self.main_thread.as_ref()?.read_at(&mut text, 0).ok()?;
        Some(text.starts_with(FUTEX?))
    }
}
