//! The sample path.

use core::hint::black_box;

use super::gate::{EXTRAS, LIMITED, RUNNING};
use crate::footprint::Optional;
use crate::format::{Flags, State};
use crate::sample::Field;
use crate::store::{Interest, Stream};
use crate::{Frames, Loss, Profiler, Sample, ThreadId, Walker, WhenFull};

const UNLIMITED: usize = usize::MAX;

type Record = fn(&Profiler, &mut Sample, Option<&mut dyn Walker>);

/// The path through thread filters, phases, generations, allocations and counted stacks.
static RECORD_WITH_EXTRAS: Optional<Record> = Optional::new();

enum NoWalker {}

impl Walker for NoWalker {
    fn walk(&mut self, _: &mut Frames<'_>) {}
}

impl Profiler {
    /// Records a sample without a stack. Does nothing unless the profiler is running.
    ///
    /// Call it from any interrupt handler, NMIs included, with the interrupted PC. It does not
    /// allocate, wait, panic or use floating point. A sample that cannot be kept is counted.
    #[inline(always)]
    pub fn record(&self, sample: Sample) {
        self.record_any(sample, None::<NoWalker>);
    }

    /// Like [`record`](Self::record), with the callers that `walker` finds.
    #[inline(always)]
    pub fn record_stack(&self, mut sample: Sample, walker: impl Walker) {
        // The barriers let the compiler save and restore the handler's registers inside the test.
        if self.is_running() {
            sample.pc = black_box(sample.pc);
            self.record_any(sample, Some(black_box(walker)));
            black_box(());
        }
    }

    /// How long a one-shot timer should run before the next sample on `cpu`, in the unit of
    /// `period`: between a half and one and a half periods, and with no drift.
    ///
    /// A periodic timer can lock step with the scheduler's tick, and see one part of it forever.
    pub fn next_interval(&self, cpu: usize, period: u32) -> u32 {
        let interval = match self.lane(Stream::Time, cpu) {
            Some(lane) => lane.with_jitter(|jitter| jitter.next_interval(period)),
            None => period.into(),
        };
        u32::try_from(interval).unwrap_or(u32::MAX)
    }

    /// Nothing here is needed after a call, so the compiler saves no register before the first test.
    #[inline(always)]
    fn record_any(&self, sample: Sample, mut walker: Option<impl Walker>) {
        let gate = self.header().gate.acquire();
        if gate & RUNNING == 0 {
            return;
        }
        if gate & EXTRAS != 0 || sample.flags.contains(Flags::ALLOCATION) {
            // These copies are all that has its address taken, so the path below stays in registers.
            match (RECORD_WITH_EXTRAS.get(), walker) {
                (Some(record), Some(walker)) => {
                    record(self, &mut { sample }, Some(&mut { walker }))
                }
                (Some(record), None) => record(self, &mut { sample }, None),
                (None, _) => {}
            }
            return;
        }
        let count = sample.get(Field::Count).unwrap_or(1);
        let left = if gate & LIMITED == 0 { UNLIMITED } else { self.spend(count) };
        if left == 0 {
            return;
        }
        let stored = match self.lane(Stream::Time, sample.cpu) {
            _ if sample.is_in_dropped_phase() => Err(Loss::Phase),
            Some(lane) => lane.record_in_ring(self.header(), &sample, walker.as_mut()),
            None => Err(Loss::UnknownCpu),
        };
        if stored.is_err() || left <= count {
            self.settle(sample.cpu, stored, count, left <= count);
        }
    }

    /// Must come before the gate has [`EXTRAS`], and before an allocation is chosen.
    #[inline(never)]
    pub(super) fn link_extras() {
        RECORD_WITH_EXTRAS.link(&(Self::record_with_extras as Record));
    }

    fn record_with_extras(&self, sample: &mut Sample, walker: Option<&mut dyn Walker>) {
        let thread = sample.get(Field::Thread).map(ThreadId);
        let is_wanted = self.header().threads.interest(thread) == Interest::Everything;
        self.add_context(sample);
        self.track_gaps(sample, is_wanted);
        if is_wanted {
            self.store(sample, walker);
        }
    }

    /// Counted stacks keep no times, and a dropped phase's samples are counted as lost.
    #[inline(always)]
    fn track_gaps(&self, sample: &mut Sample, is_wanted: bool) {
        let header = self.header();
        let Some(lane) = self.lane(sample.stream(), sample.cpu) else { return };
        if !is_wanted {
            lane.note_gap();
        } else if header.settings.counted.get() == 0 && !sample.is_in_dropped_phase() {
            sample.flags |= lane.take_gap(header, sample);
        }
    }

    /// Gives a sample what it would not know itself: the generation, the phase and a changed rate.
    #[inline(never)]
    pub(crate) fn add_context(&self, sample: &mut Sample) {
        let header = self.header();
        let rate = header.rate.get();
        let interval = || (1_000_000 + rate / 2) / rate.max(1);
        let weight = if rate == header.settings.rate.get() { 0 } else { interval() };
        let weight = weight.saturating_mul(sample.get(Field::Count).unwrap_or(1));
        for (field, value) in [
            (Field::Generation, header.generation.acquire()),
            (Field::Phase, header.phase.get()),
            (Field::Weight, weight),
        ] {
            if value != 0 && sample.get(field).is_none() {
                sample.set(field, value);
            }
        }
    }

    /// Stores a sample that has been found to be wanted, whatever the gate says by now.
    #[inline(never)]
    pub(crate) fn store(&self, sample: &mut Sample, walker: Option<&mut dyn Walker>) {
        let Some(is_last) = self.fit_to_limit(sample) else { return };
        let stored = match self.lane(sample.stream(), sample.cpu) {
            _ if sample.is_in_dropped_phase() => Err(Loss::Phase),
            Some(lane) => lane.record(sample, walker),
            None => Err(Loss::UnknownCpu),
        };
        if let Err(loss) = stored {
            self.lose(sample.stream(), sample.cpu, loss, sample.get(Field::Count).unwrap_or(1));
        }
        if is_last {
            self.stop_because(State::StoppedAtLimit);
        }
    }

    /// Cuts a sample down to what the limit has left, if anything, and returns whether it is the last.
    #[inline(always)]
    fn fit_to_limit(&self, sample: &mut Sample) -> Option<bool> {
        let count = sample.get(Field::Count).unwrap_or(1);
        let left = if sample.stream() == Stream::Time { self.spend(count) } else { UNLIMITED };
        if left < count {
            if let Some(weight) = sample.get(Field::Weight) {
                sample
                    .set(Field::Weight, weight.checked_div(count).unwrap_or(0).wrapping_mul(left));
            }
            sample.set(Field::Count, left);
        }
        (left > 0).then_some(left <= count)
    }

    /// Takes `count` samples off the limit, and returns how many it had left before.
    #[inline(always)]
    fn spend(&self, count: usize) -> usize {
        let less =
            |remaining: usize| (remaining > 0).then(|| remaining.saturating_sub(count).max(1));
        self.header()
            .remaining
            .update(less)
            .map_or(UNLIMITED, |remaining| remaining.wrapping_sub(1))
    }

    /// Counts a sample of time that was not `stored`, and stops if it was the limit's last.
    #[cold]
    #[inline(never)]
    fn settle(&self, cpu: usize, stored: Result<(), Loss>, count: usize, is_last: bool) {
        if let Err(loss) = stored {
            self.lose(Stream::Time, cpu, loss, count);
        }
        if is_last {
            self.stop_because(State::StoppedAtLimit);
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn lose(&self, stream: Stream, cpu: usize, loss: Loss, count: usize) {
        let known = if cpu < self.header().settings.cpus.get() { cpu } else { 0 };
        let Some(lane) = self.lane(stream, known) else { return };
        lane.lost()[loss as usize].add(count);
        if loss == Loss::Full && lane.when_full_is(WhenFull::Stop) {
            self.stop_because(State::StoppedFull);
        }
    }
}
