//! Controlling the profiler that is running. Without one, each call gives `NotInitialized`.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::io::{self, Write};
use std::string::String;
use std::vec;
use std::vec::Vec;

use super::collector::Collector;
use super::os::System;
use super::session::{self, Session, call, lock};
use super::settings::check_rate;
use super::{Error, allocations, lifecycle};
use crate::{Config, Recorded, Status, ThreadId};

/// Runs `work` once every sample that has been taken so far is stored.
fn settled<T>(work: impl FnOnce(&Session, &mut Collector) -> Result<T, Error>) -> Result<T, Error> {
    call(|session| {
        allocations::unsampled(|| {
            let mut collector = lock(&session.collector);
            collector.collect(session, false);
            collector.store_held_stacks(session, false);
            work(session, &mut collector)
        })
    })
}

fn in_memory<T>(work: impl FnOnce(&Session) -> Result<T, crate::Error>) -> Result<T, Error> {
    settled(
        |session, _| {
            if session.settings.streams { Err(Error::NotInMemory) } else { Ok(work(session)?) }
        },
    )
}

/// Whether samples are being taken.
pub fn is_running() -> bool {
    session::with(|session| session.profiler().is_running()).unwrap_or(false)
}

/// Stops sampling until [`start`]. The profile stays open, and the profiler's threads go to sleep.
pub fn stop() -> Result<(), Error> {
    call(|session| {
        session.profiler().stop();
        Ok::<_, Error>(())
    })
}

/// Starts sampling again.
pub fn start() -> Result<(), Error> {
    call(|session| {
        if session.is_closing() {
            Err(crate::Error::NotInitialized)
        } else {
            session.profiler().start()
        }
    })
}

/// Drops samples and events until a matching [`resume`]. Pauses nest.
pub fn pause() -> Result<(), Error> {
    call(|session| {
        session.profiler().pause();
        Ok::<_, Error>(())
    })
}

/// Lifts one pause.
pub fn resume() -> Result<(), Error> {
    call(|session| session.profiler().resume())
}

/// How the profiler stands, with every sample that has been taken so far.
pub fn status() -> Result<Status, Error> {
    settled(|session, _| Ok(session.profiler().status()))
}

/// Changes the rate: from 1 to 10,000 samples a second.
pub fn set_rate(rate: u32) -> Result<(), Error> {
    let rate = check_rate("rate", rate)?;
    call(|session| session.profiler().set_rate(rate))
}

/// Uses only this much of [`Builder::in_memory_kib`](super::Builder::in_memory_kib).
pub fn set_capacity_kib(kib: usize) -> Result<(), Error> {
    in_memory(|session| session.profiler().set_capacity_kib(kib))
}

/// Stops after this many more samples; `None` takes the limit away.
pub fn stop_after(samples: Option<usize>) -> Result<(), Error> {
    settled(|session, _| Ok(session.profiler().stop_after(samples)?))
}

/// Discards the samples and events so far, from the file too.
pub fn clear() -> Result<(), Error> {
    settled(|session, collector| collector.clear(session))
}

/// Writes all that has been collected to the profile now, and frees its memory.
pub fn flush() -> Result<(), Error> {
    let writes = settled(|session, collector| {
        collector.drain(session);
        Ok(collector.writes)
    })?;
    // The collector thread writes, since a write can raise a signal that would end the program.
    call(|session| {
        loop {
            session.collector_bell.ring(&System);
            std::thread::sleep(Duration::from_micros(200));
            let collector = lock(&session.collector);
            if collector.writes != writes || session.threads_done.load(SeqCst) == 2 {
                return collector.written();
            }
        }
    })
}

/// Writes what is in memory as a whole dump of its own, and keeps it.
pub fn dump(mut out: impl Write) -> Result<(), Error> {
    let mut text = String::new();
    in_memory(|session| session.profiler().dump(&mut text))?;
    let failed = |source: io::Error| Error::Output { path: None, source };
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(failed)
}

/// Visits the samples that are in memory, oldest first, and keeps them.
pub fn read(mut visit: impl FnMut(Recorded<'_>)) -> Result<(), Error> {
    // Copied out first, so that `visit` can call the profiler and take its time.
    let mut copies = Vec::new();
    in_memory(|session| {
        let copy = |sample: Recorded<'_>| copies.push((*sample.head, sample.callers.to_vec()));
        session.profiler().read(&mut vec![0; Config::MAX_DEPTH], copy)
    })?;
    copies.iter().for_each(|(head, callers)| visit(Recorded { head, callers }));
    Ok(())
}

/// Completes the profile now and ends the profiler's threads. Another profiler can then be started.
pub fn finish() -> Result<(), Error> {
    lifecycle::end(None)
}

/// Drops one thread's samples and events until a matching [`resume_thread`]. It still marks frames.
/// Up to 128 threads can be paused, hidden or chosen at a time.
pub fn pause_thread(thread: ThreadId) -> Result<(), Error> {
    change_threads(|session| session.profiler().pause_thread(thread))
}

/// Lifts one pause of a thread.
pub fn resume_thread(thread: ThreadId) -> Result<(), Error> {
    change_threads(|session| session.profiler().resume_thread(thread))
}

/// Leaves a thread out altogether; or lets it in again.
pub fn hide_thread(thread: ThreadId, hidden: bool) -> Result<(), Error> {
    change_threads(|session| session.profiler().hide_thread(thread, hidden))
}

/// While any thread is chosen, all others are hidden. One that ends stays chosen until this undoes it.
pub fn choose_thread(thread: ThreadId, chosen: bool) -> Result<(), Error> {
    change_threads(|session| session.profiler().choose_thread(thread, chosen))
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
