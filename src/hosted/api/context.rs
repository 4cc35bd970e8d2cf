//! What a program tells the profiler about itself. Without a profiler, events and labels do nothing.

use core::cell::Cell;

use super::call;
use crate::hosted::capture::lock;
use crate::hosted::error::Error;
use crate::hosted::internals;
use crate::hosted::os::{PLATFORM, ThreadState, unsampled};
use crate::hosted::session::{self, Session};
use crate::{Code, Name, Phase, Profiler, Sample, Stamp, ThreadId};

/// What this thread has said of itself.
#[derive(Clone, Copy)]
pub(super) struct OwnContext {
    label: Option<Name>,
    phase: Option<Phase>,
    /// Its slot, and the serial number of the session that it is in.
    slot: Option<(usize, usize)>,
}

std::thread_local! {
    static OWN: Cell<OwnContext> = const { Cell::new(OwnContext { label: None, phase: None, slot: None }) };
}

/// Gives a sample the calling thread's label and phase, without allocating.
pub(super) fn with_own(sample: Sample) -> Sample {
    if ThreadState::get().has_context {
        sample.label(OWN.get().label).phase(OWN.get().phase)
    } else {
        sample
    }
}

/// Tells a new profiler what this thread has said before.
pub(super) fn restate() {
    if ThreadState::get().has_context {
        change_own(|_| ());
    }
}

/// Changes what this thread says of itself, also where the sample path can see it.
pub(super) fn change_own<T>(change: impl FnOnce(&mut OwnContext) -> T) -> T {
    let mut own = OWN.get();
    let result = change(&mut own);
    session::with(|session| {
        if own.slot.is_none_or(|(serial, _)| serial != session.serial) {
            let enrolled = unsampled(|| session.recorder.slots.enroll(current_thread()));
            own.slot = enrolled.map(|index| (session.serial, index));
            session.recorder.wake_profiler_thread();
        }
        if let Some(slot) = own.slot.and_then(|(_, index)| session.recorder.slots.get(index)) {
            slot.set_context(own.label, own.phase);
        }
    });
    OWN.set(own);
    ThreadState { has_context: true, ..ThreadState::get() }.set();
    result
}

/// The system's id of the calling thread, as the profile and the controls know it.
pub fn current_thread() -> ThreadId {
    PLATFORM.current_thread()
}

/// The [`Name`] of `text`, for a label or a phase. It can be asked for before `init`. Each distinct
/// text is kept for the life of the process.
pub fn name(text: &str) -> Name {
    let (name, is_new) = session::intern(text);
    if is_new {
        // Without a session, the next one defines it.
        let _ = define(|session| {
            session.core().define_name(name, text);
            Ok(())
        });
    }
    name
}

/// Says which task or request the calling thread is working on, and returns what it said before.
/// For async code there is [`labeled`](super::labeled()).
pub fn set_label(label: Option<Name>) -> Option<Name> {
    change_own(|own| core::mem::replace(&mut own.label, label))
}

/// Sets the calling thread's phase, which overrides the program's, and returns the one before.
pub fn set_thread_phase(phase: Option<Phase>) -> Option<Phase> {
    change_own(|own| core::mem::replace(&mut own.phase, phase))
}

/// Sets the phase of all threads, and returns the one before.
pub fn set_phase(phase: Option<Phase>) -> Option<Phase> {
    session::with(|session| session.core().set_phase(phase)).flatten()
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
        let core = session.core();
        if core.is_running() {
            let was_filling = core.are_events_filling_up();
            let _ = push(&core, Stamp::new().time(PLATFORM.now().0).thread(current_thread()));
            if !was_filling && core.are_events_filling_up() {
                session.recorder.wake_collector();
            }
        }
    });
}

/// Names generated code. Call it before the code runs. It replaces any code that it overlaps.
pub fn register_code(code: Code<'_>) -> Result<(), Error> {
    define(|session| {
        let range = internals::range_of(&code);
        lock(&session.generated).add(range.start, range.len());
        session.core().register_code(code)
    })
}

/// Says that the code which started at `from` now starts at `to`.
pub fn move_code(from: usize, to: usize) -> Result<(), Error> {
    define(|session| {
        let mut generated = lock(&session.generated);
        if let Some(size) = generated.remove(from) {
            generated.add(to, size);
        }
        session.core().move_code(from, to)
    })
}

/// Says that the code which starts at `start` is gone.
pub fn retire_code(start: usize) -> Result<(), Error> {
    define(|session| {
        lock(&session.generated).remove(start);
        session.core().retire_code(start)
    })
}

/// A lost definition would misname every sample after it, so this waits for room instead.
fn define(push: impl FnOnce(&Session) -> Result<(), crate::Error>) -> Result<(), Error> {
    call(|session| {
        if session.settings.streams && session.core().are_names_filling_up() {
            session.ask(&session.collector.collect)?;
        }
        unsampled(|| push(session)).map_err(Error::from)
    })
}
