//! The collector thread: it unwinds, stores and writes. A round in which no thread or library is
//! new allocates nothing.

use core::sync::atomic::Ordering::SeqCst;
use core::time::Duration;
use std::boxed::Box;
use std::vec::Vec;

use super::keeping::KeepRequests;
use super::names;
use super::output::Output;
use super::stage::Stage;
use super::state::Session;
use super::thread_stacks::ThreadStacks;
use crate::hosted::capture::{Buffer, Note, lock};
use crate::hosted::internals::{Core, SourceRecord, Stack, State};
use crate::hosted::modules::{Libraries, LibraryFinder};
use crate::hosted::os::{Native, PLATFORM, Process};
use crate::hosted::platform::{PlatformSys, has_spare_memory};
use crate::{Nanos, ThreadId};

const ROUND_NANOS: u64 = 10_000_000;
/// While libraries come and go, looking more often leaves fewer samples in doubt. A Go program exits
/// past all hooks, and keeps only what has been written.
const SHORT_ROUND_NANOS: u64 = 2_000_000;
/// At a high rate, shorter rounds keep the buffers so few that they stay in the targets' caches.
const MOST_PERIODS_PER_ROUND: u64 = 40;
/// The most that a killed program loses.
const WRITE_NANOS: u64 = 250_000_000;
/// Less under `tickprof record`, where Ctrl-C is the usual way to end.
const RECORDING_WRITE_NANOS: u64 = 50_000_000;

pub(super) struct Collector<'a> {
    session: &'a Session,
    core: Core<'a>,
    libraries: Libraries,
    keep_requests: KeepRequests,
    threads: ThreadStacks,
    output: Output,
    source: SourceRecord,
    /// A dump has been ended before an `exec`, and none has been begun since.
    is_between_dumps: bool,
    /// How many stacks have been unwound.
    samples: u64,
    /// Kept from round to round for their memory.
    posted: Vec<Buffer<'a>>,
    notes: Vec<(Nanos, Note)>,
    stack: Stack,
}

impl<'a> Collector<'a> {
    pub(super) fn new(
        session: &'a Session,
        finder: Box<dyn LibraryFinder>,
        output: Output,
    ) -> Self {
        let (core, unwinding) = (session.core(), session.settings.unwinding);
        names::define_all(core);
        Self {
            session,
            core,
            libraries: Libraries::new(PLATFORM, finder, unwinding),
            keep_requests: KeepRequests::new(session.settings.recording),
            threads: ThreadStacks::default(),
            output,
            source: Default::default(),
            is_between_dumps: false,
            samples: 0,
            posted: Vec::with_capacity(session.recorder.pool.capacity()),
            notes: Vec::with_capacity(64),
            stack: Stack { callers: Vec::with_capacity(unwinding.most_frames), ..Stack::default() },
        }
    }

    pub(super) fn run(mut self) {
        let (session, wake_signal) = (self.session, &self.session.recorder.collector_wake_signal);
        let mut next_write = Nanos(0);
        // Whether sampling has been on since the last write, or in the stretch before that.
        let mut unwritten = [true; 2];
        loop {
            let (count, now) = (wake_signal.count(), PLATFORM.now());
            if session.is_closing() {
                return self.finish();
            }
            unwritten[0] |= self.core.is_running();
            let samples = self.samples;
            self.collect();
            self.serve();
            let ends_unannounced = self.libraries.has_go() && session.settings.streams;
            session.schedule.ends_unannounced.store(ends_unannounced, SeqCst);
            if ends_unannounced && self.samples != samples {
                self.drain();
            }
            if now >= next_write {
                let recording = session.settings.recording;
                next_write =
                    Nanos(now.0 + recording.map_or(WRITE_NANOS, |_| RECORDING_WRITE_NANOS));
                if let Some(recording) = recording.filter(|recording| recording.has_ended()) {
                    self.core.stop_because(match recording.has_reached_limit() {
                        true => State::StoppedAtLimit,
                        false => State::Interrupted,
                    });
                    session.close();
                    continue;
                }
                if session.settings.streams && unwritten != [false; 2] {
                    self.drain();
                }
                unwritten = [false, unwritten[0]];
            }
            self.write(Duration::ZERO);
            let round = match self.libraries.changed_lately(now) || ends_unannounced {
                true => SHORT_ROUND_NANOS,
                false => ROUND_NANOS.min(MOST_PERIODS_PER_ROUND * self.core.period_nanos()),
            };
            let round = round.max(session.recorder.doze.load(SeqCst));
            let has_work = unwritten != [false; 2] || self.core.is_running();
            wake_signal.wait(
                &PlatformSys::new(PLATFORM),
                count,
                has_work.then_some(Nanos(now.0 + round)),
            );
        }
    }

    fn serve(&mut self) {
        let (session, jobs) = (self.session, &self.session.collector);
        jobs.collect.serve(PLATFORM, || self.collect());
        jobs.flush.serve(PLATFORM, || {
            self.collect();
            self.drain();
            self.write(Duration::ZERO);
        });
        jobs.clear.serve(PLATFORM, || {
            self.collect();
            // Nobody else takes data or stores samples, so it is not busy.
            let _ = self.core.clear();
            self.output.start_over();
            self.define_all();
        });
        jobs.finish_snapshot.serve(PLATFORM, || {
            self.collect();
            *lock(&session.snapshot) = Some(self.threads.take_snapshot());
            if session.settings.streams {
                self.drain();
            }
        });
        jobs.end_dump.serve(PLATFORM, || self.end_dump());
    }

    /// Stores all that has been posted, and all notes, in the order of their times.
    fn collect(&mut self) {
        let recorder = &*self.session.recorder;
        let (mut posted, mut notes) =
            (core::mem::take(&mut self.posted), core::mem::take(&mut self.notes));
        // In this order, no note is about a stack that has not been posted yet, and the libraries
        // are looked at after every stack was captured.
        let now = PLATFORM.now();
        recorder.pool.take_posted(&mut posted);
        recorder.notes.take_until(now, &mut notes);
        if !posted.is_empty() || recorder.doze.load(SeqCst) == 0 {
            self.libraries.refresh(self.core, |library| self.keep_requests.ask(library));
        }
        let mut buffers = posted.drain(..).peekable();
        for (time, note) in notes.drain(..) {
            while let Some(buffer) = buffers.next_if(|buffer| buffer.capture().time < time) {
                self.unwind(buffer);
            }
            self.apply(time, note);
        }
        buffers.for_each(|buffer| self.unwind(buffer));
        self.make_room();
        (self.posted, self.notes) = (posted, notes);
    }

    fn unwind(&mut self, mut buffer: Buffer<'_>) {
        let (capture, copy, walked) = buffer.parts();
        self.samples += 1;
        self.libraries.unwind(
            self.core,
            &self.session.generated,
            (capture, copy, walked),
            &mut self.stack,
        );
        if let Some(name) = &capture.name {
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            self.threads.set_name(self.core, capture.thread, name);
        }
        if capture.is_held {
            self.threads.hold(capture.thread, capture.sample, &self.stack);
        }
        if capture.is_snapshot {
            self.threads.add_to_snapshot(
                self.core,
                capture.thread,
                Some((capture.sample, &self.stack)),
            );
        }
        if capture.is_sample {
            self.core.store(capture.sample, &self.stack);
        }
        drop(buffer);
        self.make_room();
    }

    fn apply(&mut self, time: Nanos, note: Note) {
        match note {
            Note::Source(source, fallback) => {
                #[cfg(unix)]
                let parent = std::os::unix::process::parent_id().into();
                #[cfg(not(unix))]
                let parent = 0;
                let (began, exits_unseen) = (time.0, self.libraries.has_go().into());
                self.source =
                    SourceRecord { source, fallback, continues: 0, began, parent, exits_unseen };
                self.core.define_source(&self.source, self.output.continues());
            }
            Note::Name(thread, name) => self.threads.set_name(self.core, thread, name.as_bytes()),
            Note::Waited(thread, nanos) => self.threads.store_wait(self.core, thread, nanos, time),
            Note::Unsampled(thread, nanos) => self.core.note_unsampled(thread, nanos),
            Note::Unsettled(nanos) if self.session.settings.streams => {
                self.core.note_unsettled(nanos)
            }
            // What is kept in memory is not read after an abrupt end.
            Note::Unsettled(_) => {}
            Note::Silent(thread) => self.threads.add_to_snapshot(self.core, thread, None),
            Note::Ended(thread) => self.threads.forget(thread),
        }
        self.make_room();
    }

    /// Drains early if the ring or a queue is filling up. Names stay in theirs until it is half full.
    fn make_room(&mut self) {
        let core = self.core;
        if self.session.settings.streams
            && (core.are_samples_filling_up()
                || core.are_events_filling_up()
                || core.are_names_filling_up())
        {
            self.drain();
        }
    }

    /// Whether there is a dump to write to. None is begun that would have no samples.
    fn has_dump(&mut self) -> bool {
        if self.is_between_dumps && self.core.status().taken() > 0 && has_spare_memory() {
            self.is_between_dumps = false;
            self.define_all();
        }
        !self.is_between_dumps
    }

    fn drain(&mut self) {
        if self.has_dump() {
            // Nobody else takes data, and the output keeps its own failure.
            let _ = self.core.drain(&mut self.output);
        }
    }

    /// For a dump that begins now, after the first definitions have been drained.
    fn define_all(&mut self) {
        if self.session.settings.streams {
            self.core.define_source(&self.source, self.output.continues());
            self.libraries.define_all(self.core);
            self.threads.define_all(self.core);
            names::define_all(self.core);
        }
    }

    /// Writes what has been drained. The first failure ends the profiling, with a message.
    fn write(&mut self, timeout: Duration) {
        if let Some(failure) = self.output.write_out(timeout) {
            Native::say(format_args!("{failure}; profiling has stopped"));
            self.session.failure_to_write.get_or_init(|| failure);
            self.core.stop();
            self.session.close();
        }
    }

    fn end_dump(&mut self) {
        const READER_TIMEOUT: Duration = Duration::from_millis(500);
        self.collect();
        if self.has_dump() {
            while self.session.settings.streams && self.libraries.name_generated_code(self.core) {
                self.drain();
            }
            // As in `drain`.
            let _ = self.core.finish(&mut self.output);
            self.write(READER_TIMEOUT);
            self.output.continue_in_another_dump();
            self.is_between_dumps = true;
            if self.samples > 0 {
                self.keep_requests.wait();
            }
        }
    }

    fn finish(&mut self) {
        let session = self.session;
        // Meanwhile the profiler thread may need buffers.
        for _ in (0..200)
            .take_while(|_| !session.lifecycle.wait_for(Stage::Sampled, Duration::from_millis(10)))
        {
            self.collect();
        }
        self.collect();
        self.core.stop_because(State::Ended);
        self.end_dump();
        self.output.close();
        if session.schedule.has_program_ended.load(SeqCst) {
            // The last thread to end runs the program's exit hooks, and needs its descriptors for that.
            let profiler_thread = ThreadId(session.own_threads[0].load(SeqCst));
            for _ in (0..1000).take_while(|_| PLATFORM.own_cpu_time(profiler_thread).is_some()) {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
    }
}
