//! Beginning and ending a session, and the lives of its two threads.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicU16, AtomicU32, AtomicUsize};
use core::time::Duration;
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Mutex;
use std::{io, thread};

use super::collector::{self, Collector};
use super::error::say;
use super::os::{self, System};
use super::output::{Destination, Output};
use super::pool::Pool;
use super::schedule::Schedule;
use super::session::{self, Session, lock};
use super::settings::Settings;
use super::slots::Slots;
use super::{Error, allocations, context, names};
use crate::sampler::Job;
use crate::sampler::thread::{self as profiler_thread, Bell};
use crate::{Nanos, Sys, SysError, Task};

/// How long an ending program waits for its profile, should the writer be stuck.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) const PROFILER_THREAD: &core::ffi::CStr = c"tickprof";

/// Whether a session is beginning, running or ending.
static OCCUPIED: AtomicBool = AtomicBool::new(false);
static SERIAL: AtomicU16 = AtomicU16::new(0);
static EXIT_HOOKED: AtomicBool = AtomicBool::new(false);

/// Starts a session, and returns its serial number. A failure leaves no thread and no file.
pub(super) fn begin(
    settings: Settings,
    destination: Destination,
    descendant: bool,
) -> Result<u16, Error> {
    if OCCUPIED.swap(true, SeqCst) {
        return Err(crate::Error::AlreadyInitialized.into());
    }
    allocations::unsampled(|| build(settings, destination, descendant).and_then(start))
        .inspect_err(|_| OCCUPIED.store(false, SeqCst))
}

fn build(
    mut settings: Settings,
    destination: Destination,
    descendant: bool,
) -> Result<Box<Session>, Error> {
    let serial = SERIAL.fetch_add(1, SeqCst).wrapping_add(1);
    settings.core.seed = crate::random::fold(settings.core.process, System.now().0 as usize);
    let (memory, pool) = (os::Pages::new(settings.memory_bytes)?, Pool::new(&settings)?);
    let os = os::SessionState::new()?;
    let collector = Collector::new(|| Output::open(destination, descendant))?;
    Ok(Box::new(Session {
        serial,
        settings,
        slots: Slots::new(),
        pool,
        cpu: Default::default(),
        generated: Mutex::default(),
        collector: Mutex::new(collector),
        os,
        profiler_bell: Bell::new(),
        collector_bell: Bell::new(),
        own_threads: [AtomicUsize::new(0), AtomicUsize::new(0)],
        awake: AtomicBool::new(false),
        closing: AtomicBool::new(false),
        ending: AtomicBool::new(false),
        orphaned: AtomicBool::new(false),
        threads_done: AtomicU32::new(0),
        has_written: AtomicU32::new(0),
        memory,
    }))
}

fn start(session: Box<Session>) -> Result<u16, Error> {
    let pointer = Box::into_raw(session);
    // SAFETY: it is freed only when its threads are done with it and it has no other users.
    let session: &'static Session = unsafe { &*pointer };
    // The threads need the collector first, so they do nothing until all is set up.
    let mut collector = lock(&session.collector);
    let mut threads = 0;
    let started = (|| {
        session.profiler().init(session.settings.core.paused(true))?;
        session.profiler().set_waker(Task::new::<_, Wake>(session));
        os::install(&session.settings)?;
        hook_exit()?;
        for task in
            [Task::new::<_, ProfilerThread>(session), Task::new::<_, CollectorThread>(session)]
        {
            System.spawn(task).map_err(|error| system_error("start a thread", error))?;
            threads += 1;
        }
        Ok(())
    })();
    if let Err(error) = started {
        collector.abandon();
        drop(collector);
        request_close(session);
        if session.wait_for_threads(threads, PATIENCE) && threads == 0 {
            // SAFETY: no thread was started, and it was never published.
            drop(unsafe { Box::from_raw(pointer) });
        }
        return Err(error);
    }
    collector.begin(session);
    let serial = session.serial;
    // Lifting the first pause is no interruption: nothing came before it.
    if !session.settings.core.paused && session.profiler().resume().is_ok() {
        session.profiler().header().interruptions.set(0);
    }
    allocations::set_interval(session.settings.core.allocation_interval);
    session::publish(pointer);
    // The collector thread cannot finish before this lock is released, so the session lives.
    names::define_all(session);
    context::change_own(|_| ());
    drop(collector);
    // So that a process which is killed or replaced at once leaves a profile, not an empty file.
    let deadline = Nanos(System.now().0 + 200_000_000);
    session::with(|session| System.wait(&session.has_written, 0, Some(deadline)));
    Ok(serial)
}

fn system_error(operation: &'static str, error: SysError) -> Error {
    let code = if let SysError::Other(code) = error { code } else { 0 };
    Error::System { operation, source: io::Error::from_raw_os_error(code) }
}

fn hook_exit() -> Result<(), Error> {
    if EXIT_HOOKED.load(SeqCst) {
        return Ok(());
    }
    System
        .at_exit(Task::new::<_, Exit>(&()))
        .map_err(|error| system_error("set an exit hook", error))?;
    EXIT_HOOKED.store(true, SeqCst);
    // A panic that unwinds ends in an ordinary exit, or does not end the program at all.
    if cfg!(panic = "abort") && !thread::panicking() {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            previous(info);
            complete_within(PATIENCE);
        }));
    }
    Ok(())
}

/// Stops sampling for good, and has the collector thread complete the profile. Safe in a signal handler.
pub(super) fn request_close(session: &Session) {
    session.closing.store(true, SeqCst);
    Wake::ring(session);
}

/// Completes the profile of a process that is about to end. Safe in a signal handler.
pub(super) fn complete_within(patience: Duration) {
    session::with(|session| {
        // A child that was made without `fork`, and so without its hooks, has none of the threads.
        let is_ours = session.settings.core.process == std::process::id();
        let caller = System.current_thread().0;
        if is_ours && session.own_threads.iter().all(|thread| thread.load(SeqCst) != caller) {
            request_close(session);
            session.wait_for_threads(2, patience);
        }
    });
}

/// Ends the session if it has this serial number, or whichever is running.
pub(super) fn end(serial: Option<u16>) -> Result<(), Error> {
    let ended = session::with(|session| {
        if serial.is_some_and(|serial| serial != session.serial)
            || session.ending.swap(true, SeqCst)
        {
            return None;
        }
        request_close(session);
        Some(if session.wait_for_threads(2, PATIENCE * 6) {
            (true, lock(&session.collector).written())
        } else {
            (
                false,
                Err(Error::System {
                    operation: "complete the profile",
                    source: io::ErrorKind::TimedOut.into(),
                }),
            )
        })
    });
    let Some((threads_are_done, result)) = ended.flatten() else {
        return if serial.is_some() { Ok(()) } else { Err(crate::Error::NotInitialized.into()) };
    };
    allocations::set_interval(0);
    if let Some(session) = session::withdraw().filter(|_| threads_are_done) {
        // SAFETY: it came from a box, and `withdraw` has seen it unused. That includes its two
        // threads, which announce that they are done from inside `session::with`.
        drop(unsafe { Box::from_raw(session) });
    }
    OCCUPIED.store(false, SeqCst);
    result
}

/// In a forked child: the parent's session is not this process's, and a new one can begin.
#[cfg(unix)]
pub(super) fn forget_in_child() {
    allocations::set_interval(0);
    session::forget();
    OCCUPIED.store(false, SeqCst);
}

/// Runs the whole life of one of the two threads.
fn live(
    session: &'static Session,
    role: usize,
    name: &core::ffi::CStr,
    work: fn(&'static Session),
) {
    session.own_threads[role].store(System.current_thread().0, SeqCst);
    os::name_own_thread(name);
    drop(lock(&session.collector));
    if panic::catch_unwind(AssertUnwindSafe(|| allocations::unsampled(|| work(session)))).is_err() {
        say(format_args!("profiling has stopped after a fault of the profiler's own"));
        session.profiler().stop();
        request_close(session);
    }
    let announce = |session: &Session| {
        session.threads_done.fetch_add(1, SeqCst);
        System.wake(&session.threads_done);
    };
    // As a user, so that the session cannot be freed between the two steps. One that is not
    // published is never freed.
    if session::with(|_| announce(session)).is_none() {
        announce(session);
    }
}

struct ProfilerThread;
struct CollectorThread;
struct Wake;
struct Exit;

impl Job<Session> for ProfilerThread {
    fn run(session: &'static Session) {
        live(session, 0, PROFILER_THREAD, |session| {
            profiler_thread::run(
                &System,
                session.profiler(),
                &session.profiler_bell,
                &mut Schedule::new(session),
            );
        });
    }
}

impl Job<Session> for CollectorThread {
    fn run(session: &'static Session) {
        live(session, 1, c"tickprof-write", collector::run);
    }
}

impl Wake {
    fn ring(session: &Session) {
        session.profiler_bell.ring(&System);
        session.collector_bell.ring(&System);
    }
}

impl Job<Session> for Wake {
    fn run(session: &'static Session) {
        Self::ring(session);
    }
}

impl Job<()> for Exit {
    fn run(_: &'static ()) {
        complete_within(PATIENCE);
    }
}
