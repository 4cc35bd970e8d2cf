//! Controlling the profiler that is running. Without one, each call gives `NotInitialized`.

use std::io::{self, Write};
use std::string::String;
use std::vec;
use std::vec::Vec;

use super::call;
use crate::hosted::error::Error;
use crate::hosted::internals::{MAX_DEPTH, RecordedCopy};
use crate::hosted::os::unsampled;
use crate::hosted::platform::Clock;
use crate::hosted::session::{self, Session, check_rate};
use crate::hosted::threads::Job;
use crate::{Recorded, Status, ThreadId};

/// Has the collector do `job`, once it has been told all the time that has gone by.
fn settle(session: &Session, job: &Job) -> Result<(), Error> {
    if session.settings.clock == Clock::Wall {
        session.ask(&session.schedule.report)?;
    }
    session.ask(job)
}

/// Runs `work` once every sample that has been taken so far is stored.
fn settled<T>(work: impl FnOnce(&Session) -> Result<T, Error>) -> Result<T, Error> {
    call(|session| {
        settle(session, &session.collector.collect)?;
        unsampled(|| work(session))
    })
}

fn in_memory<T>(work: impl FnOnce(&Session) -> Result<T, crate::Error>) -> Result<T, Error> {
    settled(
        |session| {
            if session.settings.streams { Err(Error::NotInMemory) } else { Ok(work(session)?) }
        },
    )
}

/// Whether samples are being taken.
pub fn is_running() -> bool {
    session::with(|session| session.core().is_running()).unwrap_or(false)
}

/// Stops sampling until [`start`]. The profile stays open, and the profiler's threads go to sleep.
pub fn stop() -> Result<(), Error> {
    call(|session| {
        session.core().stop();
        Ok::<_, Error>(())
    })
}

/// Starts sampling again.
pub fn start() -> Result<(), Error> {
    call(|session| {
        if session.is_closing() {
            Err(crate::Error::NotInitialized)
        } else {
            session.core().start()
        }
    })
}

/// Drops samples and events until a matching [`resume`]. Pauses nest.
pub fn pause() -> Result<(), Error> {
    call(|session| {
        session.core().pause();
        Ok::<_, Error>(())
    })
}

/// Lifts one pause.
pub fn resume() -> Result<(), Error> {
    call(|session| session.core().resume())
}

/// How the profiler stands, with every sample that has been taken so far.
pub fn status() -> Result<Status, Error> {
    settled(|session| Ok(session.core().status()))
}

/// Changes the rate: from 1 to 10,000 samples a second.
pub fn set_rate(rate: u32) -> Result<(), Error> {
    let rate = check_rate(rate)?;
    call(|session| session.core().set_rate(rate))
}

/// Uses only this much of [`Builder::in_memory_kib`](super::Builder::in_memory_kib).
pub fn set_capacity_kib(kib: usize) -> Result<(), Error> {
    in_memory(|session| session.core().set_capacity_kib(kib))
}

/// Stops after this many more samples; `None` takes the limit away.
pub fn stop_after(samples: Option<usize>) -> Result<(), Error> {
    settled(|session| Ok(session.core().stop_after(samples)?))
}

/// Discards the samples and events so far, from the file too.
pub fn clear() -> Result<(), Error> {
    call(|session| {
        session.ask(&session.schedule.close_accounts)?;
        session.ask(&session.collector.clear)
    })
}

/// Writes all that has been collected to the profile now, and frees its memory.
pub fn flush() -> Result<(), Error> {
    call(|session| settle(session, &session.collector.flush).and_then(|()| session.written(false)))
}

/// Writes what is in memory as a whole dump of its own, and keeps it.
pub fn dump(mut out: impl Write) -> Result<(), Error> {
    let mut text = String::new();
    in_memory(|session| session.core().dump(&mut text))?;
    let failed = |source: io::Error| Error::Output { path: None, source };
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(failed)
}

/// Visits the samples that are in memory, oldest first, and keeps them.
pub fn read(mut visit: impl FnMut(Recorded<'_>)) -> Result<(), Error> {
    // Copied out first, so that `visit` can call the profiler and take its time.
    let mut copies = Vec::new();
    in_memory(|session| {
        let copy = |sample: Recorded<'_>| copies.push(RecordedCopy::new(&sample));
        session.core().read(&mut vec![0; MAX_DEPTH], copy)
    })?;
    copies.iter().for_each(|copy| visit(copy.as_recorded()));
    Ok(())
}

/// Completes the profile now and ends the profiler's threads. Another profiler can then be started.
pub fn finish() -> Result<(), Error> {
    session::end(None)
}

/// Drops one thread's samples and events until a matching [`resume_thread`]. It still marks frames.
/// Up to 128 threads can be paused, hidden or chosen at a time.
pub fn pause_thread(thread: ThreadId) -> Result<(), Error> {
    change_threads(|session| session.core().pause_thread(thread))
}

/// Lifts one pause of a thread.
pub fn resume_thread(thread: ThreadId) -> Result<(), Error> {
    change_threads(|session| session.core().resume_thread(thread))
}

/// Leaves a thread out altogether; or lets it in again.
pub fn hide_thread(thread: ThreadId, hidden: bool) -> Result<(), Error> {
    change_threads(|session| session.core().hide_thread(thread, hidden))
}

/// While any thread is chosen, all others are hidden. One that ends stays chosen until this undoes it.
pub fn choose_thread(thread: ThreadId, chosen: bool) -> Result<(), Error> {
    change_threads(|session| session.core().choose_thread(thread, chosen))
}

/// The core never waits for another caller. Here that one is a thread, and will finish.
fn change_threads(change: impl Fn(&Session) -> Result<(), crate::Error>) -> Result<(), Error> {
    call(|session| {
        loop {
            match change(session) {
                Err(crate::Error::Busy) => std::thread::yield_now(),
                changed => return changed,
            }
        }
    })
}
