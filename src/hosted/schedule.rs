//! What the profiler thread does on every system, around that system's choice of who is due.

use core::sync::atomic::Ordering::SeqCst;

use super::os;
use super::session::Session;
use crate::sampler::mailbox::Lost;
use crate::sampler::thread::{Targets, Tick};
use crate::{Loss, Nanos};

/// How often every mailbox is looked at. A thread that is due has its own looked at each tick.
const SWEEP_NANOS: u64 = 100_000_000;

pub(super) struct Schedule {
    session: &'static Session,
    chooser: os::Chooser,
    next_sweep: Nanos,
}

impl Schedule {
    pub(super) fn new(session: &'static Session) -> Self {
        Self { session, chooser: os::Chooser::new(session), next_sweep: Nanos(0) }
    }
}

impl Targets for Schedule {
    fn is_over(&self) -> bool {
        self.session.is_closing()
    }

    fn collect(&mut self, now: Nanos) {
        let session = self.session;
        if !session.profiler().is_running() {
            return self.rest();
        }
        if !session.is_awake() {
            session.cpu.begin_stretch(session);
            session.awake.store(true, SeqCst);
            self.chooser.wake(now);
        }
        if now >= self.next_sweep {
            self.next_sweep = Nanos(now.0 + SWEEP_NANOS);
            for (_, slot) in session.slots.live() {
                slot.collect(session, now);
            }
        }
    }

    fn ask(&mut self, tick: Tick) {
        if self.session.is_awake() {
            self.chooser.ask(tick);
        }
    }

    fn rest(&mut self) {
        let session = self.session;
        if session.awake.swap(false, SeqCst) {
            self.chooser.rest();
            for (_, slot) in session.slots.live() {
                session.lose(Lost(Loss::Unanswered, slot.withdraw()));
            }
            session.cpu.end_stretch(session);
        }
    }
}
