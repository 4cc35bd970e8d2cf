//! Sampling a blocked thread without waking it: procfs says where it is, and its stack is copied
//! from outside. The copy counts only if the thread's CPU clock has stood still throughout.

use super::clocks::cpu_time;
use super::memory::ProcessMemory;
use super::procfs::{TaskState, Tasks};
use crate::ThreadId;
use crate::hosted::capture::{Capture, Note, Recorder, Slot};
use crate::hosted::platform::ThreadRegisters;

/// A thread that has been found, with a reading of its CPU clock.
#[derive(Clone, Copy)]
pub struct ThreadReading<'a> {
    pub recorder: &'a Recorder,
    pub slot: &'a Slot,
    pub thread: ThreadId,
    pub clock: u64,
}

impl ThreadReading<'_> {
    /// Posts the stack with this weight, and holds it; without one, for a snapshot alone.
    pub fn post(self, memory: &mut ProcessMemory, at: ThreadRegisters, nanos: Option<u64>) -> bool {
        let mut capture = Capture::new(self.recorder.platform.now(), self.thread, at);
        if let Some(nanos) = nanos {
            capture.weigh(nanos);
            capture.is_held = true;
        }
        let has_stood_still = || cpu_time(self.thread) == Some(self.clock);
        let copy = |room: &mut [u8]| memory.copy_stack(at.sp(), room).filter(|_| has_stood_still());
        let is_posted = self.recorder.post_for(self.slot, &mut capture, copy);
        self.recorder.wake_collector_if_filling();
        is_posted
    }

    /// On the wall clock: gives the time since the last tick to where the thread waits. The CPU time
    /// that it `ran` has samples of its own. Returns whether it has not moved.
    pub fn follow(self, tasks: &mut Tasks, memory: &mut ProcessMemory, now: u64, ran: u64) -> bool {
        let (recorder, slot) = (self.recorder, self.slot);
        let period = recorder.core().period_nanos();
        let mut accounts = slot.accounts();
        let tick = accounts.wall.advance_beside(now, ran, period);
        if !recorder.wants(self.thread) {
            accounts.wall.discard();
            let waited = accounts.wall.leave(0, period);
            drop(accounts);
            recorder.note(Note::Waited(self.thread, waited));
            return ran == 0;
        }
        if ran == 0 && accounts.wall.stay() {
            return true;
        }
        drop(accounts);
        let is_on_a_cpu = ran > 0 && cpu_time(self.thread).is_some_and(|later| later > self.clock);
        let state = if is_on_a_cpu { TaskState::Runnable } else { tasks.task_state(self.thread) };
        let waited = slot.accounts().wall.leave(tick, period);
        recorder.note(Note::Waited(self.thread, waited));
        match state {
            TaskState::Runnable => slot.accounts().wall.found_runnable(ran > 0, period),
            TaskState::Blocked { pc, sp } => {
                let at = ThreadRegisters::at(pc, sp);
                let pending = slot.accounts().wall.found_blocked(period);
                match recorder.has_buffers_to_spare().then(|| self.post(memory, at, Some(pending)))
                {
                    Some(true) => slot.accounts().wall.hold(),
                    Some(false) => slot.accounts().wall.pass(),
                    None => {}
                }
            }
            TaskState::BlockedSomewhere => {
                let mut accounts = slot.accounts();
                accounts.unsampled += accounts.wall.take_pending();
                return ran == 0;
            }
        }
        false
    }
}
