//! Beginning and ending a session, and the lives of its two threads.

use core::ffi::CStr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;
use std::boxed::Box;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use super::collector::Collector;
use super::output::{Destination, Lineage, Output};
use super::recording::Recording;
use super::settings::{Choices, Settings};
use super::stage::Stage;
use super::state::{CURRENT, Session, with};
use crate::hosted::capture::{Recorder, lock};
use crate::hosted::error::Error;
use crate::hosted::internals::State;
use crate::hosted::os::{HOOKS, Hooks, Native, PLATFORM, Process, System, unsampled};
use crate::hosted::platform::PROFILER_THREAD;
use crate::hosted::threads::Schedule;

/// How long a start waits. Under a loader's lock, the threads may not run until it has returned.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const END_TIMEOUT: Duration = Duration::from_secs(60);

/// Starts a session, and returns its serial number. A failure leaves no thread and no file.
pub fn begin(
    choices: &Choices,
    destination: Destination,
    lineage: Lineage,
) -> Result<usize, Error> {
    unsampled(|| {
        let recording = Recording::of(&destination, lineage);
        let settings = Settings::resolve(choices, lineage, recording)?;
        #[cfg(unix)]
        if recording.is_some() && lineage == Lineage::First {
            // The program's own profiler knows its labels and settings, and two would count twice.
            crate::hosted::os::end_preloaded_profiler();
        }
        let (destination, lineage) = recording.map_or((destination, lineage), Recording::output);
        let mut output = None;
        let session = CURRENT.publish(|| {
            let session = build(settings)?;
            // Last, so that no other failure leaves a file; and while the program may still have
            // one thread, since the kernel is then far quicker to make room for a high descriptor.
            output = Some(Output::open(destination, lineage)?);
            Ok::<_, Error>(session)
        });
        let session = session.ok_or(crate::Error::AlreadyInitialized)??;
        output.map_or(Ok(()), |output| start(&session, output)).inspect_err(|_| {
            session.lifecycle.wait_for(Stage::Written, START_TIMEOUT);
            CURRENT.withdraw(&session, PLATFORM);
        })?;
        Ok(session.serial)
    })
}

fn build(settings: Settings) -> Result<Arc<Session>, Error> {
    static SERIAL: AtomicUsize = AtomicUsize::new(0);
    let Settings { clock, memory_bytes, pool, walker, .. } = settings;
    let recorder = Recorder::new(PLATFORM, clock, memory_bytes, pool, walker)?;
    recorder.core().init(settings.core)?;
    recorder.core().on_change(&((|| _ = with(Session::wake_threads)) as fn()));
    HOOKS.get_or_init(|| Hooks { complete: complete_within, starter_ended, forked: forget });
    Native::install(settings.flush_on_signals)?;
    complete_on_aborting_panics();
    Ok(Arc::new(Session {
        serial: SERIAL.fetch_add(1, SeqCst),
        settings,
        recorder: Arc::new(recorder),
        generated: Mutex::default(),
        schedule: Default::default(),
        collector: Default::default(),
        snapshot: Mutex::default(),
        lifecycle: Default::default(),
        own_threads: Default::default(),
        failure_to_start: Default::default(),
        failure_to_sample: Default::default(),
        failure_to_write: Default::default(),
    }))
}

fn start(session: &Arc<Session>, mut output: Output) -> Result<(), Error> {
    let finder = Native::library_finder();
    let collect = move |session: &Session| {
        // The profiler thread may turn out to have no source.
        while !session.lifecycle.wait_for(Stage::Running, END_TIMEOUT) {}
        match session.failure_to_start.get() {
            None => {
                output.begin();
                Collector::new(session, finder, output).run();
            }
            // Nobody is waiting to be told.
            Some(failure) if session.settings.lineage == Lineage::Forked => {
                lock(failure).iter().for_each(|error| Native::say(format_args!("{error}")));
            }
            Some(_) => {}
        }
    };
    let started = spawn(session, 1, c"tickprof-write", Stage::Written, collect)
        .inspect_err(|_| session.lifecycle.advance(Stage::Written))
        .and_then(|()| spawn(session, 0, PROFILER_THREAD, Stage::Sampled, sample));
    if let Err(source) = started {
        fail_to_start(session, Error::System { operation: "start a thread", source });
    } else if session.settings.lineage == Lineage::Forked {
        // This is a hook of `fork`, which must not wait.
        return Ok(());
    }
    // So that the first samples are not missed, and a process that is killed at once leaves a profile.
    let jobs = &session.collector;
    let first_job = if session.settings.streams { &jobs.flush } else { &jobs.collect };
    let _ = session.ask_within(first_job, START_TIMEOUT);
    session.failure_to_start.get().and_then(|failure| lock(failure).take()).map_or(Ok(()), Err)
}

fn fail_to_start(session: &Session, error: Error) {
    session.failure_to_start.get_or_init(|| Mutex::new(Some(error)));
    session.close();
}

/// Runs the whole life of one of the two threads, at whose end the session has reached `stage`.
fn spawn(
    session: &Arc<Session>,
    role: usize,
    name: &'static CStr,
    stage: Stage,
    work: impl FnOnce(&Session) + Send + 'static,
) -> io::Result<()> {
    let session = session.clone();
    let live = move || {
        session.own_threads[role].store(PLATFORM.current_thread().0, SeqCst);
        if panic::catch_unwind(AssertUnwindSafe(|| unsampled(|| work(&session)))).is_err() {
            let source = io::Error::other("a fault of the profiler's own");
            session.failure_to_sample.get_or_init(|| Error::System { operation: "go on", source });
            session.core().stop();
        }
        if let (Stage::Written, Some(error)) = (stage, session.failure_to_sample.get()) {
            Native::say(format_args!("{error}; profiling has stopped"));
        }
        session.lifecycle.advance(stage);
        session.wake_threads();
    };
    Native::spawn(name, Box::new(live))
}

/// The profiler thread.
fn sample(session: &Session) {
    let source = match Native::open_source(session.recorder.clone(), session.settings.source) {
        Ok(source) => source,
        Err(error) => return fail_to_start(session, error),
    };
    // The collector must be known, to be left out.
    while session.own_threads[1].load(SeqCst) == 0 {
        thread::sleep(Duration::from_micros(20));
    }
    let own = session.own_threads();
    let (is_closing, is_new) =
        (|| session.is_closing(), session.settings.lineage == Lineage::Forked);
    let schedule =
        Schedule::new(&session.recorder, source, &session.schedule, &is_closing, own, is_new);
    session.lifecycle.advance(Stage::Running);
    if let Err(error) = schedule.run() {
        session.failure_to_sample.get_or_init(|| error);
    }
}

/// A panic that unwinds ends in an ordinary exit, or does not end the program at all.
fn complete_on_aborting_panics() {
    static IS_HOOKED: AtomicBool = AtomicBool::new(false);
    if cfg!(panic = "abort") && !thread::panicking() && !IS_HOOKED.swap(true, SeqCst) {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            previous(info);
            complete_within(Duration::from_secs(10), false);
        }));
    }
}

/// Completes the profile of a process that is about to end. Safe in a signal handler.
pub fn complete_within(timeout: Duration, is_interrupted: bool) {
    with(|session| {
        if session.can_be_waited_for() {
            if is_interrupted {
                session.core().stop_because(State::Interrupted);
            }
            session.close();
            session.lifecycle.wait_for(Stage::Written, timeout);
        }
    });
}

fn starter_ended() {
    with(|session| {
        session.schedule.is_orphaned.store(true, SeqCst);
        session.wake_threads();
    });
}

/// # Safety
/// This is a forked child that has one thread.
unsafe fn forget() {
    // SAFETY: the caller vouches for that.
    unsafe { CURRENT.forget() };
}

/// Ends the session if it has this serial number, or whichever is running.
pub fn end(serial: Option<usize>) -> Result<(), Error> {
    let is_meant = |session: &Arc<Session>| serial.is_none_or(|serial| serial == session.serial);
    let Some(session) = CURRENT.get().filter(is_meant) else {
        return if serial.is_some() { Ok(()) } else { Err(crate::Error::NotInitialized.into()) };
    };
    session.close();
    let result = if session.lifecycle.wait_for(Stage::Written, END_TIMEOUT) {
        session.written(true)
    } else {
        let source = io::ErrorKind::TimedOut.into();
        Err(Error::System { operation: "complete the profile", source })
    };
    unsampled(move || CURRENT.withdraw(&session, PLATFORM));
    result
}
