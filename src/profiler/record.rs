//! The sample path.

use core::hint::black_box;

use super::run_state::{GENERAL, LIMITED, RUNNING};
use crate::footprint::{LinkedOnDemand, opaque};
use crate::format::State;
use crate::sample::Field;
use crate::store::{CpuStore, Stream, ThreadFilter};
use crate::walk::UsualWalk;
use crate::{
    Frames, Loss, PageTables, Profiler, Registers, Sample, ThreadId, Walker, WhenFull, arch,
};

const UNLIMITED: usize = usize::MAX;

/// The path through thread filters, phases, generations, allocations and counted stacks.
static GENERAL_PATH: LinkedOnDemand<GeneralPath> = LinkedOnDemand::new();
/// With this, a handler brings no second copy of the walk into its image, for a `dyn Walker`. It
/// stands apart so that the C library, which never reads it, does without it.
static GENERAL_USUAL_PATH: LinkedOnDemand<GeneralUsualPath> = LinkedOnDemand::new();

type GeneralPath = fn(&Profiler, &mut Sample, Option<&mut dyn Walker>);
type GeneralUsualPath = fn(&Profiler, &mut Sample, &mut UsualWalk);

enum NoWalker {}

impl Walker for NoWalker {
    fn walk(&mut self, _: &mut Frames<'_>) {}
}

struct Lent<'a, W>(&'a mut W);

impl<W: Walker> Walker for Lent<'_, W> {
    #[inline(always)]
    fn walk(&mut self, frames: &mut Frames<'_>) {
        self.0.walk(frames);
    }

    #[inline(always)]
    fn max_frames(&self) -> usize {
        self.0.max_frames()
    }
}

impl Profiler {
    /// Records a sample without a stack. Does nothing unless the profiler is running.
    ///
    /// Call it from any interrupt handler, NMIs included, with the interrupted PC. It does not
    /// allocate, wait, panic or use floating point. A sample that cannot be kept is counted.
    #[inline(always)]
    pub fn record(&self, mut sample: Sample) {
        if self.may_be_running() {
            sample.pc = opaque(sample.pc);
            self.record_any(sample, None::<NoWalker>, |_, _| {});
        }
    }

    /// Like [`record`](Self::record), with the callers that `walker` finds.
    #[inline(always)]
    pub fn record_stack(&self, mut sample: Sample, walker: impl Walker) {
        if self.may_be_running() {
            // The barriers keep the handler's loads, and the saving of its registers, inside the test.
            sample.pc = opaque(sample.pc);
            // RISC-V would otherwise load the profiler's address into a saved register before it.
            let this = if arch::NATIVE.is_riscv() { black_box(self) } else { self };
            match walker.as_usual_walk() {
                Some(walker) => this.record_any(sample, Some(walker), |sample, walker| {
                    if let Some(path) = GENERAL_USUAL_PATH.get() {
                        path(this, sample, walker);
                    }
                }),
                None => {
                    // Lent, since a second copy would take its room on the stack.
                    let walker = Lent(&mut black_box(walker));
                    this.record_any(sample, Some(walker), |sample, walker| {
                        if let Some(path) = GENERAL_PATH.get() {
                            path(this, sample, Some(walker.0));
                        }
                    });
                }
            }
            black_box(());
        }
    }

    /// Records what a trap has interrupted, with its stack. For a sample that says more, give
    /// [`Registers::sample`] and [`PageTables::walk`] to [`record_stack`](Self::record_stack).
    #[inline(always)]
    pub fn record_trap(&self, registers: Registers, tables: PageTables) {
        self.record_stack(registers.sample(), tables.walk(registers));
    }

    /// How long a one-shot timer should run before the next sample on `cpu`, in the unit of
    /// `period`: between a half and one and a half periods, and with no drift.
    ///
    /// A periodic timer can lock step with the scheduler's tick, and see one part of it forever.
    pub fn next_interval(&self, cpu: usize, period: u32) -> u32 {
        let interval = match self.cpu_store(Stream::Time, cpu) {
            Some(cpu_store) => cpu_store.with_jitter(|jitter| jitter.next_interval(period)),
            None => period.into(),
        };
        u32::try_from(interval).unwrap_or(u32::MAX)
    }

    #[inline]
    fn may_be_running(&self) -> bool {
        arch::peek(&self.header().run_state) & RUNNING != 0
    }

    #[inline(always)]
    fn record_any<W: Walker>(
        &self,
        sample: Sample,
        mut walker: Option<W>,
        walk_on_general_path: impl FnOnce(&mut Sample, &mut W),
    ) {
        let run_state = self.header().run_state.acquire();
        let count = sample.get(Field::Count).unwrap_or(1);
        let mut is_last = false;
        if run_state & (RUNNING | GENERAL | LIMITED) != RUNNING || sample.stream() != Stream::Time {
            if run_state & RUNNING == 0 {
                return;
            }
            if run_state & GENERAL != 0 || sample.stream() != Stream::Time {
                // Only these copies have their addresses taken, so the path below stays in registers.
                if let Some(walker) = walker {
                    walk_on_general_path(&mut { sample }, &mut { walker });
                } else if let Some(path) = GENERAL_PATH.get() {
                    path(self, &mut { sample }, None);
                }
                return;
            }
            match self.charge_limit(count) {
                0 => return,
                left => is_last = left <= count,
            }
        }
        // A profiler that runs has CPU 0, so a kernel with no other is spared the check.
        let cpu_store = if sample.cpu == 0 {
            CpuStore::at(&self.0, 0)
        } else {
            self.cpu_store(Stream::Time, sample.cpu)
        };
        let stored = match cpu_store {
            _ if sample.is_in_dropped_phase() => Err(Loss::Phase),
            Some(cpu_store) => cpu_store.record_in_ring(self.header(), &sample, walker.as_mut()),
            None => Err(Loss::UnknownCpu),
        };
        if stored.is_err() || is_last {
            self.count_loss_or_stop(sample.cpu, stored, count, is_last);
        }
    }

    /// Must come before the run state has [`GENERAL`], and before an allocation is chosen.
    #[inline(never)]
    pub(super) fn link_general_path() {
        // Each step is a call, so that their frames do not add up.
        const ANY: GeneralPath = |profiler, sample, walker| {
            if profiler.admit(sample) {
                profiler.store(sample, walker);
            }
        };
        const USUAL: GeneralUsualPath = |profiler, sample, walker| {
            if profiler.admit(sample) {
                profiler.store_in_line(sample, Some(walker));
            }
        };
        GENERAL_PATH.link(&ANY);
        GENERAL_USUAL_PATH.link(&USUAL);
    }

    /// Completes a sample, and returns whether its thread is wanted.
    #[inline(never)]
    fn admit(&self, sample: &mut Sample) -> bool {
        let thread = sample.get(Field::Thread).map(ThreadId);
        let is_wanted = self.header().threads.filter(thread) == ThreadFilter::Everything;
        self.add_context(sample);
        self.track_gaps(sample, is_wanted);
        is_wanted
    }

    /// Counted stacks keep no times, and a dropped phase's samples are counted as lost.
    fn track_gaps(&self, sample: &mut Sample, is_wanted: bool) {
        let header = self.header();
        let Some(cpu_store) = self.cpu_store(sample.stream(), sample.cpu) else { return };
        if !is_wanted {
            cpu_store.note_gap();
        } else if header.settings.counted.get() == 0 && !sample.is_in_dropped_phase() {
            sample.flags |= cpu_store.take_gap(header, sample);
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
            (Field::Generation, header.generation.get()),
            (Field::Phase, header.phase.get()),
            (Field::Weight, weight),
        ] {
            if value != 0 && sample.get(field).is_none() {
                sample.set(field, value);
            }
        }
    }

    /// Stores a sample that has been found to be wanted, whatever the run state says by now.
    #[inline(never)]
    pub(crate) fn store(&self, sample: &mut Sample, walker: Option<&mut dyn Walker>) {
        self.store_in_line(sample, walker);
    }

    /// One more frame would take the general path over its budget of stack.
    #[inline(always)]
    fn store_in_line(&self, sample: &mut Sample, walker: Option<&mut (impl Walker + ?Sized)>) {
        let Some(is_last) = self.fit_to_limit(sample) else { return };
        let stored = match self.cpu_store(sample.stream(), sample.cpu) {
            _ if sample.is_in_dropped_phase() => Err(Loss::Phase),
            Some(cpu_store) => cpu_store.record(sample, walker),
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
    #[inline(never)]
    fn fit_to_limit(&self, sample: &mut Sample) -> Option<bool> {
        let count = sample.get(Field::Count).unwrap_or(1);
        let left =
            if sample.stream() == Stream::Time { self.charge_limit(count) } else { UNLIMITED };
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
    #[inline]
    fn charge_limit(&self, count: usize) -> usize {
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
    fn count_loss_or_stop(
        &self,
        cpu: usize,
        stored: Result<(), Loss>,
        count: usize,
        is_last: bool,
    ) {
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
        let Some(cpu_store) = self.cpu_store(stream, known) else { return };
        cpu_store.lost()[loss as usize].add(count);
        if loss == Loss::Full && cpu_store.when_full_is(WhenFull::Stop) {
            self.stop_because(State::StoppedFull);
        }
    }
}
