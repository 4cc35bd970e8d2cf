//! What a program tells the profiler about itself. Without a profiler, events and labels do nothing.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use super::os::System;
use super::session::{self, Session, call, lock};
use super::{Error, allocations};
use crate::{Code, Name, Phase, Profiler, Stamp, Sys, ThreadId};

/// What this thread has said of itself.
#[derive(Clone, Copy)]
pub(super) struct Own {
    pub(super) label: Option<Name>,
    pub(super) phase: Option<Phase>,
    /// Its slot, and the serial number of the session that it is in.
    slot: Option<(u16, usize)>,
}

std::thread_local! {
    static OWN: Cell<Own> = const { Cell::new(Own { label: None, phase: None, slot: None }) };
}

pub(super) fn own() -> Own {
    OWN.get()
}

/// Changes what this thread says of itself, also where the sample path can see it.
pub(super) fn change_own<T>(change: impl FnOnce(&mut Own) -> T) -> T {
    let mut own = OWN.get();
    let result = change(&mut own);
    session::with(|session| {
        if own.slot.is_none_or(|(serial, _)| serial != session.serial) {
            let enrolled =
                allocations::unsampled(|| session.slots.enroll(session, current_thread(), false));
            own.slot = enrolled.map(|index| (session.serial, index));
            if !session.is_awake() {
                // It is asleep, and would not free the slots of threads that have ended.
                session.collector_bell.ring(&System);
            }
        }
        if let Some(slot) = own.slot.and_then(|(_, index)| session.slots.get(index)) {
            slot.label.store(own.label.map_or(0, Name::to_raw), Relaxed);
            slot.phase.store(own.phase.map_or(0, Phase::to_raw), Relaxed);
        }
    });
    OWN.set(own);
    result
}

/// The system's id of the calling thread, as the profile and the controls know it.
pub fn current_thread() -> ThreadId {
    System.current_thread()
}

/// Says which task or request the calling thread is working on, and returns what it said before.
pub fn set_label(label: Option<Name>) -> Option<Name> {
    change_own(|own| core::mem::replace(&mut own.label, label))
}

/// Sets the calling thread's phase, which overrides the program's, and returns the one before.
pub fn set_thread_phase(phase: Option<Phase>) -> Option<Phase> {
    change_own(|own| core::mem::replace(&mut own.phase, phase))
}

/// Sets the phase of all threads, and returns the one before.
pub fn set_phase(phase: Option<Phase>) -> Option<Phase> {
    session::with(|session| session.profiler().set_phase(phase)).flatten()
}

/// Notes an event with a code and bytes of your choice. It never blocks: one that finds the queue
/// full is counted in the profile, as are marks and frames.
pub fn event(code: u32, bytes: &[u8]) {
    note(|profiler, stamp| profiler.event(stamp, code, bytes));
}

/// Notes a named moment.
pub fn mark(text: &str) {
    note(|profiler, stamp| profiler.mark(stamp, text));
}

/// Notes that one frame ends and the next begins.
pub fn frame() {
    note(Profiler::frame);
}

fn note(push: impl FnOnce(&Profiler, Stamp) -> Result<(), crate::Error>) {
    session::with(|session| {
        let profiler = session.profiler();
        if profiler.is_running() {
            let was_filling = profiler.events().is_over_half_full();
            let _ = push(profiler, Stamp::new().time(System.now().0).thread(current_thread()));
            if !was_filling && profiler.events().is_over_half_full() {
                session.collector_bell.ring(&System);
            }
        }
    });
}

/// Names generated code. Call it before the code runs. It replaces any code that it overlaps.
pub fn register_code(code: Code<'_>) -> Result<(), Error> {
    define(|session| {
        lock(&session.generated).add(code.range.start, code.range.len());
        session.profiler().register_code(code)
    })
}

/// Says that the code which started at `from` now starts at `to`.
pub fn move_code(from: usize, to: usize) -> Result<(), Error> {
    define(|session| {
        let mut generated = lock(&session.generated);
        if let Some(size) = generated.remove(from) {
            generated.add(to, size);
        }
        session.profiler().move_code(from, to)
    })
}

/// Says that the code which starts at `start` is gone.
pub fn retire_code(start: usize) -> Result<(), Error> {
    define(|session| {
        lock(&session.generated).remove(start);
        session.profiler().retire_code(start)
    })
}

/// A lost definition would misname every sample after it, so this waits for room instead.
pub(super) fn define(push: impl FnOnce(&Session) -> Result<(), crate::Error>) -> Result<(), Error> {
    call(|session| {
        allocations::unsampled(|| {
            if session.settings.streams && session.profiler().names().is_over_half_full() {
                lock(&session.collector).make_room(session);
                session.collector_bell.ring(&System);
            }
            push(session)
        })
    })
}
