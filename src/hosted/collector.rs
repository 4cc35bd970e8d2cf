//! The collector thread: all the work that need not happen while a thread is stopped.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::string::String;
use std::vec::Vec;

use super::census::Census;
use super::error::say;
use super::libraries::Libraries;
use super::os::{self, System};
use super::output::Output;
use super::pool::Buffer;
use super::session::{Session, lock};
use super::snapshot::ThreadStack;
use super::unwind::Stack;
use super::{Error, lifecycle};
use crate::format::Flags;
use crate::sample::Field;
use crate::store::Stream;
use crate::word::Word;
use crate::{Frames, Nanos, Sample, Sys, ThreadId, Walker};

const ROUND_NANOS: u64 = 10_000_000;
/// While libraries come and go, looking more often leaves fewer samples in doubt.
const HURRIED_ROUND_NANOS: u64 = 2_000_000;
/// At a high rate, shorter rounds keep the buffers so few that they stay in the targets' caches.
const MOST_PERIODS_PER_ROUND: u64 = 20;
/// The most that a killed program loses.
const WRITE_NANOS: u64 = 250_000_000;

pub(super) struct Collector {
    pub(super) census: Census,
    libraries: Libraries,
    output: Output,
    /// Lines that have been drained and not yet written.
    text: String,
    pub(super) writes: u64,
    stack: Stack,
    /// Set while somebody is waiting for a snapshot.
    pub(super) snapshots: Option<Vec<ThreadStack>>,
    is_finished: bool,
}

pub(super) fn run(session: &'static Session) {
    let mut next_write = System.now();
    // Whether sampling has been on since the last write, or in the stretch before that.
    let mut unwritten = [true; 2];
    loop {
        let rings = session.collector_bell.rings();
        if session.is_closing() {
            session.wait_for_threads(1, Duration::from_secs(2));
            let mut collector = lock(&session.collector);
            collector.finish(session);
            if collector.census.program_has_ended() {
                outlive_profiler_thread(session);
            }
            return;
        }
        let now = System.now();
        unwritten[0] |= session.profiler().is_running();
        let mut collector = lock(&session.collector);
        collector.collect(session, false);
        if now >= next_write {
            next_write = Nanos(now.0 + WRITE_NANOS);
            os::without_interference(|| collector.store_held_stacks(session, false));
            if session.settings.streams && unwritten != [false; 2] {
                collector.drain(session);
            }
            unwritten = [false, unwritten[0]];
        }
        collector.write(session);
        let round = match collector.libraries.changed_lately(now) {
            true => HURRIED_ROUND_NANOS,
            false => ROUND_NANOS.min(MOST_PERIODS_PER_ROUND * session.period_nanos()),
        };
        if collector.census.program_has_ended() {
            lifecycle::request_close(session);
        }
        drop(collector);
        if session.has_written.swap(1, SeqCst) == 0 {
            System.wake(&session.has_written);
        }
        let has_work = unwritten != [false; 2]
            || session.profiler().is_running()
            || session.orphaned.load(SeqCst);
        // From the end of the round, or slow rounds would never let another thread have the lock.
        let deadline = has_work.then(|| Nanos(System.now().0 + round));
        session.collector_bell.wait(&System, rings, deadline);
    }
}

/// The last thread to end runs the program's exit hooks, and needs the program's descriptors for that.
fn outlive_profiler_thread(session: &Session) {
    let profiler_thread = ThreadId(session.own_threads[0].load(SeqCst));
    for _ in (0..1000).take_while(|_| os::own_cpu_time(profiler_thread).is_some()) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

impl Collector {
    /// The output is opened last, so that no other failure leaves a file.
    pub(super) fn new(open: impl FnOnce() -> Result<Output, Error>) -> Result<Self, Error> {
        Ok(Self {
            census: Census::new()?,
            libraries: Libraries::new(),
            output: open()?,
            text: String::new(),
            writes: 0,
            stack: Stack::default(),
            snapshots: None,
            is_finished: false,
        })
    }

    /// Finds the threads and libraries that are there already.
    pub(super) fn begin(&mut self, session: &Session) {
        // The profiler's threads must be known, to be left out.
        while session.own_threads.iter().any(|thread| thread.load(SeqCst) == 0) {
            std::thread::sleep(Duration::from_micros(50));
        }
        self.collect(session, true);
    }

    /// After a failed start: there is to be no profile.
    pub(super) fn abandon(&mut self) {
        self.output.abandon();
        self.is_finished = true;
    }

    /// Stores all that has been posted. With `thorough`, lists the threads whatever that costs.
    pub(super) fn collect(&mut self, session: &Session, thorough: bool) {
        if self.is_finished {
            return;
        }
        os::without_interference(|| {
            // In this order, the libraries are looked at after every one of these was captured.
            let posted = session.pool.take_posted();
            self.libraries.refresh(session);
            for buffer in posted {
                self.unwind(session, buffer);
            }
            self.census.refresh(session, thorough);
            while let Some((sample, stack)) = self.census.take_ended_wait() {
                self.store(session, sample, &stack);
            }
            self.make_room(session);
        });
        os::check_health(session);
    }

    fn unwind(&mut self, session: &Session, mut buffer: Buffer<'_>) {
        let (capture, copy, walked) = buffer.parts();
        let mut stack = core::mem::take(&mut self.stack);
        self.libraries.unwind(session, capture, copy, walked, &mut stack);
        let capture = *capture;
        drop(buffer);
        let mut sample = capture.sample;
        sample.pc = stack.pc;
        if let Some((held, held_stack)) = self.census.saw(session, &capture, &mut sample, &stack) {
            self.store(session, held, &held_stack);
        }
        if capture.snapshot {
            let slots: Vec<Word> = stack.callers.iter().map(|_| Word::new(0)).collect();
            // A full queue counts the refusal.
            let _ = session.profiler().snapshot_in(&slots, sample, &mut &stack);
            if let Some(snapshots) = &mut self.snapshots {
                snapshots.push(ThreadStack::new(
                    capture.thread,
                    self.census.name_of(capture.thread),
                    Some(&stack),
                ));
            }
        }
        if capture.count() > 0 {
            if sample.stream() == Stream::Time {
                session.cpu.account(sample.get(Field::Weight).unwrap_or(0) as u64 * 1000);
            }
            self.store(session, sample, &stack);
        }
        self.stack = stack;
    }

    fn store(&mut self, session: &Session, mut sample: Sample, stack: &Stack) {
        session.profiler().store(&mut sample, Some(&mut &*stack));
        if session.settings.streams
            && session.profiler().lanes().any(|(.., lane)| lane.fullness() >= 50)
        {
            self.drain(session);
        }
    }

    /// Stores the time that blocked threads have spent where they were last seen.
    pub(super) fn store_held_stacks(&mut self, session: &Session, to_the_end: bool) {
        for (sample, stack) in self.census.held_stacks(session, to_the_end) {
            self.store(session, sample, &stack);
        }
    }

    /// Drains early if a queue is filling up. Names stay in theirs until it is half full.
    pub(super) fn make_room(&mut self, session: &Session) {
        let profiler = session.profiler();
        if session.settings.streams
            && (profiler.events().is_over_half_full() || profiler.names().is_over_half_full())
        {
            self.drain(session);
        }
    }

    pub(super) fn drain(&mut self, session: &Session) {
        if !self.is_finished {
            // Takers all hold this collector, and a string accepts everything.
            let _ = os::without_interference(|| session.profiler().drain(&mut self.text));
        }
    }

    /// Writes what has been drained. The first failure ends the profiling, with a message.
    fn write(&mut self, session: &Session) {
        self.writes += 1;
        if let Some(error) = self.output.write(self.text.as_bytes()) {
            say(format_args!("{error}; profiling has stopped"));
            session.profiler().stop();
            lifecycle::request_close(session);
        }
        self.text.clear();
    }

    pub(super) fn clear(&mut self, session: &Session) -> Result<(), Error> {
        self.store_held_stacks(session, true);
        session.profiler().clear()?;
        self.text.clear();
        self.output.start_over();
        self.libraries.define_all(session);
        self.census.clear(session);
        if session.settings.streams {
            super::names::define_all(session);
        }
        Ok(())
    }

    /// The first failure to write, if there has been one.
    pub(super) fn written(&self) -> Result<(), Error> {
        self.output.failure().map_or(Ok(()), Err)
    }

    /// Completes the profile. The profiler thread has ended.
    pub(super) fn finish(&mut self, session: &Session) {
        self.collect(session, true);
        if self.is_finished {
            return;
        }
        os::without_interference(|| {
            self.store_held_stacks(session, true);
            self.census.finish(session);
            session.profiler().stop();
            // As in `drain`.
            let _ = session.profiler().finish(&mut self.text);
        });
        self.is_finished = true;
        self.write(session);
        self.output.close();
    }
}

impl Walker for &Stack {
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.callers.as_slice().walk(frames);
        frames.flags |= self.flags & (Flags::TRUNCATED | Flags::BROKEN | Flags::GUESSED);
    }

    fn max_frames(&self) -> usize {
        self.callers.len()
    }
}
