//! One stack of every thread, now.

use core::sync::atomic::Ordering::SeqCst;
use std::vec::Vec;

use super::call;
use crate::Registers;
use crate::hosted::capture::Capture;
use crate::hosted::error::Error;
use crate::hosted::os::{Native, PLATFORM, Process, System};
use crate::hosted::session::{Session, ThreadStack};

/// Takes one stack of every thread that is not hidden, for "where is it stuck?", also while stopped
/// or paused. The stacks go into the profile too, where `tickprof snapshots` names their frames.
///
/// It neither allocates nor waits for a lock, but dropping its result frees memory: in a signal
/// handler, leak that.
#[inline(never)]
pub fn snapshot() -> Result<Vec<ThreadStack>, Error> {
    let registers = Registers::here();
    call(|session| {
        // Of two callers that are served at once, one gets the stacks and the other asks again.
        loop {
            // SAFETY: the registers are this function's.
            unsafe { take(session, registers) }?;
            if let Some(stacks) = session.snapshot.try_lock().ok().and_then(|mut last| last.take())
            {
                return Ok(stacks);
            } else if session.is_closing() {
                return Err(Error::from(crate::Error::NotInitialized));
            }
        }
    })
}

/// Puts the stacks into the profile. Safe in a signal handler.
///
/// # Safety
/// `registers` are those of a function that the calling thread is in.
pub(super) unsafe fn take(session: &Session, registers: Registers) -> Result<(), Error> {
    let caller = PLATFORM.current_thread();
    if !session.core().is_hidden(caller) {
        let mut capture = Capture::new(PLATFORM.now(), caller, registers.into());
        capture.is_snapshot = true;
        // SAFETY: the caller vouches for the registers.
        let copy = |room: &mut [u8]| Some(unsafe { Native::copy_own_stack(registers.sp(), room) });
        Native::keeping_errno(|| session.recorder.post(&capture, copy));
    }
    session.schedule.snapshot_caller.store(caller.0, SeqCst);
    session.ask(&session.schedule.snapshot)?;
    session.ask(&session.collector.finish_snapshot)
}
