//! All that the hosted profiler uses of the core beyond its public interface.

use core::ops::{Deref, Range};
use std::vec::Vec;

pub(crate) use crate::format::{
    Fallback, Flags, Module, Source as SourceRecord, SourceKind, State, System as SystemKind, list,
};
pub(crate) use crate::jitter::Jitter;
pub(crate) use crate::random::{Random, fold};
pub(crate) use crate::sampler::mailbox::{Lost, Mailbox, Request};
pub(crate) use crate::sampler::thread::{Targets, Tick, WakeSignal};
pub(crate) use crate::word::Word;

use crate::format::{self, Body};
use crate::sample::Field;
use crate::sampler::Job;
use crate::store::{Stream, ThreadFilter};
use crate::{Config, Frames, Loss, Name, Profiler, Sample, Sys, Task};
use crate::{Recorded, ThreadId, Walker};

pub const MAX_DEPTH: usize = Config::MAX_DEPTH;

/// Completes a configuration with what only a hosted dump says, and checks it.
pub fn hosted_config(
    mut config: Config<'static>,
    system: SystemKind,
    is_wall_clock: bool,
    seed: u32,
) -> Result<Config<'static>, crate::Error> {
    config.check()?;
    (config.taken_by, config.system) = (format::TakenBy::ProfilerThread, system);
    config.clock = if is_wall_clock { format::Clock::Wall } else { format::Clock::Cpu };
    (config.clock_hz, config.process, config.seed) = (1_000_000_000, std::process::id(), seed);
    Ok(config)
}

/// Runs a walker into `slots`. Returns how many frames it found, and what it said of them.
pub fn walk_into(
    slots: &[Word],
    walk: impl FnOnce(&mut Frames<'_>) -> bool,
) -> Option<(usize, Flags)> {
    let mut frames = Frames::new(slots, false);
    walk(&mut frames).then(|| (frames.finish(), frames.flags))
}

/// Makes `sample` stand for `count` samples and for `nanos` of its thread's time.
pub fn weighed(sample: Sample, count: usize, nanos: u64) -> Sample {
    let mut sample = sample.with(Field::Weight, ((nanos + 500) / 1000).max(1) as usize);
    sample.take(Field::Count);
    if count == 1 { sample } else { sample.with(Field::Count, count) }
}

/// Notes the CPU without choosing a ring: a hosted profiler has one.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "a suspended thread is on none"))]
pub fn on_cpu(sample: Sample, cpu: usize) -> Sample {
    sample.with(Field::Cpu, cpu)
}

#[cfg(target_os = "linux")]
pub fn of_system_time(mut sample: Sample, is_so: bool) -> Sample {
    sample.flags.set(Flags::SYSTEM, is_so);
    sample
}

pub fn range_of(code: &crate::Code<'_>) -> Range<usize> {
    code.range.clone()
}

/// A sample that has been read, and no longer borrows from the profiler.
pub struct RecordedCopy(format::SampleHead, Vec<usize>);

impl RecordedCopy {
    pub fn new(sample: &Recorded<'_>) -> Self {
        Self(*sample.head, sample.callers.to_vec())
    }

    pub fn as_recorded(&self) -> Recorded<'_> {
        Recorded { head: &self.0, callers: &self.1 }
    }
}

/// A stack that has been unwound.
#[derive(Clone, Debug, Default)]
pub struct Stack {
    /// Zero if it is in doubt.
    pub pc: usize,
    pub callers: Vec<usize>,
    pub flags: Flags,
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

/// A profiler, with the calls that only an adapter makes. A queue that is full counts what it
/// refuses, so most of these have no result.
#[derive(Clone, Copy)]
pub struct Core<'a>(&'a Profiler);

impl Deref for Core<'_> {
    type Target = Profiler;

    fn deref(&self) -> &Profiler {
        self.0
    }
}

impl<'a> Core<'a> {
    /// # Safety
    /// `words` has more than a page, started out zero, and is changed through no other type.
    pub unsafe fn in_words(words: &'a [Word]) -> Self {
        // SAFETY: the caller vouches for the words.
        Self(unsafe { Profiler::from_words(words) })
    }

    /// Has `waker` called whenever sampling starts, stops or changes its rate.
    pub fn on_change(self, waker: &'static fn()) {
        struct Call;
        impl Job<fn()> for Call {
            fn run(waker: &'static fn()) {
                waker();
            }
        }
        self.set_waker(Task::new::<_, Call>(waker));
    }

    pub fn run_profiler_thread(
        self,
        sys: &impl Sys,
        wake_signal: &WakeSignal,
        targets: &mut impl Targets,
    ) {
        crate::sampler::thread::run(sys, self.0, wake_signal, targets);
    }

    pub fn period_nanos(self) -> u64 {
        1_000_000_000 / self.header().rate.get().max(1) as u64
    }

    /// How often sampling has been restarted, resumed or changed in rate.
    #[cfg_attr(
        target_os = "linux",
        allow(dead_code, reason = "only suspension weighs by the clock")
    )]
    pub fn interruptions(self) -> usize {
        self.header().interruptions.get()
    }

    /// Counts time for which sampling was on without the profiler thread's ticks.
    pub fn add_active_time(self, micros: u64) {
        self.header().active_micros.add(micros);
    }

    pub fn is_hidden(self, thread: ThreadId) -> bool {
        self.header().threads.filter(Some(thread)) == ThreadFilter::Nothing
    }

    pub fn lose(self, Lost(loss, count): Lost) {
        if count > 0 {
            self.0.lose(Stream::Time, 0, loss, count);
        }
    }

    pub fn lose_for_want_of_a_buffer(self, sample: &Sample) {
        self.0.lose(sample.stream(), 0, Loss::NoBuffer, 1);
    }

    pub fn store(self, mut sample: Sample, stack: &Stack) {
        sample.pc = stack.pc;
        self.0.store(&mut sample, Some(&mut &*stack));
    }

    /// `slots` has room for the callers.
    pub fn store_snapshot(self, mut sample: Sample, stack: &Stack, slots: &[Word]) {
        sample.pc = stack.pc;
        let _ = self.snapshot_in(slots, weighed(sample, 0, 0), &mut &*stack);
    }

    pub fn are_samples_filling_up(self) -> bool {
        self.cpu_stores().any(|(.., store)| store.fullness() >= 50)
    }

    pub fn are_events_filling_up(self) -> bool {
        self.events().is_over_half_full()
    }

    pub fn are_names_filling_up(self) -> bool {
        self.names().is_over_half_full()
    }

    /// It goes with the events, so that `clear` discards it too.
    pub fn note_unsampled(self, thread: Option<ThreadId>, nanos: u64) {
        let thread = thread.map(|thread| thread.0 as u64);
        let record = format::Unsampled { thread, micros: nanos / 1000 };
        let _ = self.events().push(&|out| record.write(out));
    }

    pub fn note_unsettled(self, nanos: u64) {
        let _ = self.events().push(&|out| format::Unsettled { micros: nanos / 1000 }.write(out));
    }

    pub fn define_source(self, source: &SourceRecord, continues: bool) {
        let _ = self.define(&SourceRecord { continues: continues.into(), ..*source });
    }

    pub fn define_name(self, name: Name, text: &str) {
        let _ =
            self.define(&format::Name { id: name.to_raw() as u64, text: list(text.as_bytes()) });
    }

    pub fn define_module(self, module: &Module<'_>) {
        let _ = self.define(module);
    }

    /// Names generated code in the samples of generation `since` and later.
    pub fn define_code(self, name: &[u8], range: Range<usize>, since: usize) {
        let _ = self.define(&format::Code {
            generation: since as u64,
            start: range.start as u64,
            size: range.len() as u64,
            name: list(name),
            file: list(&[]),
            lines: list(&[]),
        });
    }

    pub fn define_unload(self, start: usize, generation: usize) {
        let (generation, start) = (generation as u64, start as u64);
        let _ = self.define(&format::Unload { generation, program: 0, start });
    }
}
