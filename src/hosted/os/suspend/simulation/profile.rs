//! Running the profiler thread on a simulated system, and adding up what it hands the collector.

use core::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::vec::Vec;

use super::MICRO;
use super::program::Script;
use super::system::{Finder, Model, OWN_THREADS, SimulatedSystem};
use crate::hosted::capture::{Note, PoolSize, Recorder};
use crate::hosted::internals::{self, Stack, SystemKind};
use crate::hosted::os::suspend::source::Suspension;
use crate::hosted::platform::{Clock, Platform};
use crate::hosted::threads::{Schedule, ScheduleControl};
use crate::{Config, Nanos, Recorded};

/// Times are in nanoseconds.
#[derive(Debug, Default)]
pub struct Profile {
    /// By PC.
    pub samples: BTreeMap<usize, u64>,
    pub time: BTreeMap<usize, u64>,
    /// By id: the weight of its samples, and on the wall clock its further time at their stacks.
    pub thread_time: BTreeMap<usize, u64>,
    pub unsampled: u64,
    pub lost: u64,
    /// As the system counted them.
    pub suspensions: u64,
}

impl Profile {
    /// Samples `scripts` until `end`. `rate` gives the rate that is asked for at each time.
    pub fn of(
        model: impl Model,
        clock: Clock,
        scripts: Vec<Script>,
        end: u64,
        rate: impl Fn(u64) -> u32,
    ) -> Self {
        let system = SimulatedSystem::new(scripts);
        let pool = PoolSize { rate: 1000, stack_kib: 4, frames: 0 };
        let recorder = Arc::new(Recorder::new(system, clock, 8 << 20, pool, None).unwrap());
        let (core, config) = (recorder.core(), Config::new().rate(rate(0)));
        let config = internals::hosted_config(config, SystemKind::Windows, clock == Clock::Wall, 1);
        core.init(config.unwrap()).unwrap();

        let profile = RefCell::new(Self::default());
        // The loop asks this each time that it wakes, which is the other threads' turn.
        let is_closing = || {
            let now = system.now().0;
            profile.borrow_mut().collect(&recorder);
            if core.status().rate() != rate(now) {
                core.set_rate(rate(now)).unwrap();
            }
            now >= end
        };
        let source = Suspension::new(recorder.clone(), Finder(system, model));
        let control = ScheduleControl::default();
        Schedule::new(&recorder, source, &control, &is_closing, OWN_THREADS, true).run().unwrap();

        let mut profile = profile.into_inner();
        profile.collect(&recorder);
        core.read(&mut [0; 1], |sample| profile.add(&sample)).unwrap();
        Self { lost: core.status().lost(), suspensions: system.suspensions(), ..profile }
    }

    fn collect(&mut self, recorder: &Recorder) {
        let (mut posted, mut notes) = (Vec::new(), Vec::new());
        recorder.pool.take_posted(&mut posted);
        for capture in posted.iter().map(|buffer| buffer.capture()) {
            let stack = Stack { pc: capture.registers.pc(), ..Stack::default() };
            recorder.core().store(capture.sample, &stack);
        }
        recorder.notes.take_until(Nanos(u64::MAX), &mut notes);
        for (_, note) in notes {
            match note {
                Note::Waited(id, nanos) => *self.thread_time.entry(id.0).or_default() += nanos,
                Note::Unsampled(_, nanos) => self.unsampled += nanos,
                _ => {}
            }
        }
    }

    fn add(&mut self, sample: &Recorded<'_>) {
        let nanos = sample.weight().unwrap() * MICRO;
        *self.samples.entry(sample.pc()).or_default() += sample.count();
        *self.time.entry(sample.pc()).or_default() += nanos;
        *self.thread_time.entry(sample.thread().unwrap().0).or_default() += nanos;
    }
}
