//! The sample path.

use super::gate::{EXTRAS, STARTED};
use crate::format::{Flags, State};
use crate::sample::Field;
use crate::store::{Interest, Stream};
use crate::{Loss, Phase, Profiler, Sample, ThreadId, Walker, WhenFull};

impl Profiler {
    /// Records a sample without a stack. Does nothing unless the profiler is running.
    ///
    /// Call it from any interrupt handler, NMIs included, with the interrupted PC. It does not
    /// allocate, wait, panic or use floating point. A sample that cannot be kept is counted.
    #[inline(always)]
    pub fn record(&self, sample: Sample) {
        self.record_any(sample, None::<&[usize]>);
    }

    /// Like [`record`](Self::record), with the callers that `walker` finds.
    #[inline(always)]
    pub fn record_stack(&self, sample: Sample, walker: impl Walker) {
        self.record_any(sample, Some(walker));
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

    #[inline(always)]
    fn record_any(&self, sample: Sample, mut walker: Option<impl Walker>) {
        let gate = self.header().gate.acquire();
        if gate == STARTED && !sample.flags.contains(Flags::ALLOCATION) {
            let lane = self.lane(Stream::Time, sample.cpu).ok_or(Loss::UnknownCpu);
            if let Err(loss) = lane.and_then(|lane| lane.record_in_ring(&sample, walker.as_mut())) {
                self.lose(Stream::Time, sample.cpu, loss, sample.get(Field::Count).unwrap_or(1));
            }
        } else if gate & !EXTRAS == STARTED {
            // These copies are all that has its address taken, so the path above stays in registers.
            let (mut sample, mut walker) = (sample, walker);
            self.record_with_extras(
                &mut sample,
                walker.as_mut().map(|walker| walker as &mut dyn Walker),
            );
        }
    }

    #[cold]
    #[inline(never)]
    fn record_with_extras(&self, sample: &mut Sample, walker: Option<&mut dyn Walker>) {
        let header = self.header();
        if header.threads.interest(sample.get(Field::Thread).map(ThreadId)) == Interest::Everything
        {
            self.add_context(sample);
            self.store(sample, walker);
        }
    }

    /// Gives a sample what it would not know itself: the generation, the phase and a changed rate.
    pub(crate) fn add_context(&self, sample: &mut Sample) {
        let header = self.header();
        let rate = header.rate.get();
        let weight = if rate == header.settings.rate.get() { 0 } else { 1_000_000 / rate.max(1) };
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
    pub(crate) fn store(&self, sample: &mut Sample, walker: Option<&mut dyn Walker>) {
        let stream = if sample.flags.contains(Flags::ALLOCATION) {
            Stream::Allocations
        } else {
            Stream::Time
        };
        let mut count = sample.get(Field::Count).unwrap_or(1);
        let limited =
            |remaining: usize| (remaining > 0).then(|| remaining.saturating_sub(count).max(1));
        let remaining =
            if stream == Stream::Time { self.header().remaining.update(limited) } else { None };
        let is_last = match remaining.map(|remaining| remaining - 1) {
            Some(0) => return self.stop_because(State::StoppedAtLimit),
            Some(left) if left < count => {
                if let Some(weight) = sample.get(Field::Weight) {
                    sample.set(
                        Field::Weight,
                        weight.checked_div(count).unwrap_or(0).saturating_mul(left),
                    );
                }
                count = left;
                sample.set(Field::Count, left);
                true
            }
            left => left == Some(count),
        };
        let stored =
            if sample.get(Field::Phase).and_then(Phase::from_raw).is_some_and(Phase::is_dropped) {
                Err(Loss::Phase)
            } else {
                self.lane(stream, sample.cpu)
                    .ok_or(Loss::UnknownCpu)
                    .and_then(|lane| lane.record(sample, walker))
            };
        if let Err(loss) = stored {
            self.lose(stream, sample.cpu, loss, count);
        }
        if is_last {
            self.stop_because(State::StoppedAtLimit);
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn lose(&self, stream: Stream, cpu: usize, loss: Loss, count: usize) {
        let Some(lane) = self.lane(stream, cpu).or_else(|| self.lane(stream, 0)) else { return };
        lane.lost()[loss as usize].add(count);
        if loss == Loss::Full && lane.when_full_is(WhenFull::Stop) {
            self.stop_because(State::StoppedFull);
        }
    }
}
