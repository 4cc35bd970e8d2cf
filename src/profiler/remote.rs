//! The profiler thread, store and dump for a machine other than the one that they run on.
//!
//! Not a stable interface: it is public for the `tickprof` command alone.

use alloc::vec::Vec;

use crate::format::{Architecture, Clock, Flags, Record, SampleHead, State, TakenBy, USER_ENTRY};
use crate::sample::Field;
use crate::sampler::thread::{self, Targets, Tick, WakeSignal};
use crate::store::Stream;
use crate::walk::plausible_link;
use crate::word::Word;
use crate::{Config, Error, Frames, Loss, Nanos, Profiler, Sample, Sys, ThreadId, Walker};

/// A profiler whose one target is a whole machine.
#[derive(Clone, Copy, Debug)]
pub struct Remote<'a>(&'a Profiler);

impl<'a> Remote<'a> {
    /// Initializes `profiler`. Times are those of [`Sys::now`].
    pub fn new(profiler: &'a Profiler, mut config: Config<'_>) -> Result<Self, Error> {
        (config.taken_by, config.clock, config.clock_hz) =
            (TakenBy::ProfilerThread, Clock::Wall, 1_000_000_000);
        profiler.init(config)?;
        // The machine's code does not hold this profiler.
        let settings = &profiler.header().settings;
        settings.anchor.set(0);
        settings.landmark.set(0);
        Ok(Self(profiler))
    }

    /// Up to `N` callers that `walker` finds from `pc`, the link, and how the walk went.
    pub fn walk<const N: usize>(pc: u64, mut walker: impl Walker) -> (Vec<u64>, u64, Flags) {
        let slots = [0; N].map(Word::new);
        let mut frames = Frames::new(&slots, false);
        walker.walk(&mut frames);
        let callers = slots.iter().take(frames.finish()).map(|slot| slot.get() as u64);
        // Smaller numbers have other meanings in a dump.
        let callers = callers.take_while(|&address| address > USER_ENTRY).collect();
        (callers, plausible_link(frames.link, pc as usize) as u64, frames.flags)
    }

    /// Says what the machine is. Of several calls, the last counts.
    pub fn set_architecture(self, architecture: Architecture) {
        self.0.header().settings.architecture.set(architecture as usize);
    }

    /// Says that the samples' weights are instructions.
    pub fn count_instructions(self) {
        self.0.header().settings.clock.set(Clock::Instructions as usize);
    }

    /// Runs the profiler thread until the profiler is stopped. At each tick, [`Sys::signal`] is to
    /// stop the machine, [`post`](Self::post) for each CPU and resume it, or else to fail.
    pub fn run(self, sys: &impl Sys) {
        thread::run(sys, self.0, &WakeSignal::new(), &mut OneTarget { profiler: self.0, sys });
    }

    /// Stores one CPU's sample.
    pub fn post(self, head: &SampleHead, callers: &[u64]) {
        let mut sample = Sample::new(head.pc as usize).cpu(head.cpu as usize);
        sample.flags = head.flags;
        if let Some(thread) = head.thread {
            sample = sample.thread(ThreadId(thread as usize));
        }
        head.time.into_iter().for_each(|time| sample.set_time(time));
        sample.set(Field::Weight, head.weight as usize);
        sample.set(Field::Program, head.program as usize);
        sample.set(Field::Generation, head.generation as usize);
        let mut walker = |frames: &mut Frames<'_>| {
            frames.link = head.link as usize;
            let _all_fitted = callers.iter().all(|&address| frames.push(address as usize));
        };
        self.0.store(&mut sample, Some(&mut walker));
    }

    /// Adds a record that is not a sample.
    pub fn define(self, record: &Record<'_>) -> Result<(), Error> {
        self.0.names().push(&|out| record.write(out))
    }

    /// Stops, and has the dump say why. Only the first reason counts.
    pub fn stop_because(self, reason: State) {
        self.0.stop_because(reason);
    }
}

struct OneTarget<'a, S> {
    profiler: &'a Profiler,
    sys: &'a S,
}

impl<S: Sys> Targets for OneTarget<'_, S> {
    fn is_over(&self) -> bool {
        !self.profiler.is_running()
    }

    fn collect(&mut self, _: Nanos) {}

    fn ask(&mut self, tick: Tick) {
        let unanswered = usize::from(self.sys.signal(ThreadId(0)).is_err());
        for cpu in 0..self.profiler.header().settings.cpus.get() {
            self.profiler.lose(Stream::Time, cpu, Loss::Overrun, tick.missed() as usize);
            self.profiler.lose(Stream::Time, cpu, Loss::Unanswered, unanswered);
        }
    }

    fn rest(&mut self) {}
}
