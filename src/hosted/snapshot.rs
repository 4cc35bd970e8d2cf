//! One stack of every thread, now.

use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use super::capture::Capture;
use super::os::{self, System};
use super::session::{Session, call, lock};
use super::unwind::Stack;
use super::{Error, allocations};
use crate::sampler::mailbox::Request;
use crate::store::Interest;
use crate::{Nanos, Registers, Sys, ThreadId};

const PATIENCE_NANOS: u64 = 1_000_000_000;

/// Where one thread was.
#[derive(Clone, Debug)]
pub struct ThreadStack {
    thread: ThreadId,
    name: String,
    frames: Vec<usize>,
}

impl ThreadStack {
    pub(super) fn new(thread: ThreadId, name: String, stack: Option<&Stack>) -> Self {
        let frames = stack
            .iter()
            .flat_map(|stack| [stack.pc].into_iter().chain(stack.callers.iter().copied()));
        Self { thread, name, frames: frames.collect() }
    }

    /// Which thread it is.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Its name, which may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The PC, then the return addresses. Empty if the thread did not answer within a second.
    pub fn frames(&self) -> &[usize] {
        &self.frames
    }
}

/// Takes one stack of every thread that is not hidden, for "where is it stuck?", also while stopped
/// or paused. The stacks go into the profile too, where `tickprof snapshots` names their frames.
///
/// On Linux this interrupts each thread once, so a blocking call may return `EINTR`.
#[inline(never)]
pub fn snapshot() -> Result<Vec<ThreadStack>, Error> {
    let registers = Registers::here();
    call(|session| Ok::<_, Error>(allocations::unsampled(|| take(session, registers))))
}

fn take(session: &Session, registers: Registers) -> Vec<ThreadStack> {
    let mut collector = lock(&session.collector);
    collector.collect(session, true);
    collector.snapshots = Some(Vec::new());
    let caller = System.current_thread();
    let is_shown = |&(_, thread): &(usize, ThreadId)| {
        session.profiler().header().threads.interest(Some(thread)) != Interest::Nothing
    };
    let live = session.slots.live().filter_map(|(index, slot)| Some((index, slot.thread()?)));
    let threads: Vec<(usize, ThreadId)> = live.filter(is_shown).collect();
    // In batches, so that each finds a buffer.
    for batch in threads.chunks(session.pool.capacity() / 4) {
        let deadline = Nanos(System.now().0 + PATIENCE_NANOS);
        let mut waiting = batch.to_vec();
        while !waiting.is_empty() && System.now() < deadline {
            for &(index, thread) in &waiting {
                if thread == caller {
                    let mut capture = Capture::new(System.now(), thread, registers);
                    capture.snapshot = true;
                    capture.weigh(0, 0);
                    capture.post(session, |room| os::copy_own_stack(registers.sp, room), || None);
                } else if let Some(slot) =
                    session.slots.get(index).filter(|slot| !slot.collect(session, System.now()))
                {
                    slot.ask(session, index, System.now(), Request::SNAPSHOT);
                }
            }
            std::thread::sleep(Duration::from_millis(1));
            collector.collect(session, false);
            let answered = collector.snapshots.as_deref().unwrap_or_default();
            let is_alive = |index, thread| {
                session.slots.get(index).is_some_and(|slot| slot.thread() == Some(thread))
            };
            waiting.retain(|&(index, thread)| {
                is_alive(index, thread) && answered.iter().all(|stack| stack.thread != thread)
            });
        }
        for (_, thread) in waiting {
            let silent = ThreadStack::new(thread, collector.census.name_of(thread), None);
            collector.snapshots.get_or_insert_default().push(silent);
        }
    }
    if session.settings.streams {
        collector.drain(session);
        session.collector_bell.ring(&System);
    }
    let mut stacks = collector.snapshots.take().unwrap_or_default();
    stacks.sort_by_key(|stack| stack.thread);
    stacks.dedup_by_key(|stack| stack.thread);
    stacks
}
