//! Counting what has been kept and lost.

use crate::footprint::not_unrolled;
use crate::format::State;
use crate::store::{Counter, CpuStore, Cursor, ReadMode, Stream};
use crate::{Loss, Profiler};

/// A profiler's state and counts. They are about samples of time, and exact once sampling has stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    state: State,
    rate: u32,
    samples: u64,
    drained: u64,
    lost: [u64; Loss::COUNT],
    percent_full: u8,
    capacity_kib: usize,
    max_capacity_kib: usize,
}

impl Status {
    /// Whether samples are being taken: started, and not paused.
    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Whether it is started, but a pause is in force.
    pub fn is_paused(&self) -> bool {
        self.state == State::Paused
    }

    /// Whether it stopped by itself under [`WhenFull::Stop`](crate::WhenFull::Stop).
    pub fn stopped_when_full(&self) -> bool {
        self.state == State::StoppedFull
    }

    /// Whether it stopped by itself after the number of samples that it was set to take.
    pub fn stopped_at_limit(&self) -> bool {
        self.state == State::StoppedAtLimit
    }

    /// Samples a second, or 0 if that is not known.
    pub fn rate(&self) -> u32 {
        self.rate
    }

    /// The samples that are in memory.
    pub fn samples(&self) -> u64 {
        self.samples
    }

    /// The samples that have been drained into the current dump.
    pub fn drained(&self) -> u64 {
        self.drained
    }

    /// The samples that were lost, for any reason.
    pub fn lost(&self) -> u64 {
        self.lost.iter().fold(0, |sum, &lost| sum.wrapping_add(lost))
    }

    /// The samples that were lost for one reason.
    pub fn lost_to(&self, reason: Loss) -> u64 {
        self.lost[reason as usize]
    }

    /// All samples: in memory, drained and lost.
    pub fn taken(&self) -> u64 {
        self.samples.wrapping_add(self.drained).wrapping_add(self.lost())
    }

    /// How full the fullest CPU's memory is, from 0 to 100.
    pub fn percent_full(&self) -> u8 {
        self.percent_full
    }

    /// The memory that each CPU uses for samples.
    pub fn capacity_kib(&self) -> usize {
        self.capacity_kib
    }

    /// The most that [`Profiler::set_capacity_kib`] accepts.
    pub fn max_capacity_kib(&self) -> usize {
        self.max_capacity_kib
    }
}

impl Profiler {
    /// The state and the counts. Before `init`, it is stopped and everything is zero.
    pub fn status(&self) -> Status {
        let mut status = Status {
            state: self.state(),
            rate: 0,
            samples: 0,
            drained: 0,
            lost: [0; Loss::COUNT],
            percent_full: 0,
            capacity_kib: 0,
            max_capacity_kib: 0,
        };
        let Ok(header) = self.ready() else { return status };
        status.rate = header.rate.get() as u32;
        status.drained = header.drain.kept[Stream::Time as usize].get() as u64;
        for reason in not_unrolled(Loss::COUNT) {
            status.lost[reason] =
                self.sum_counter(Stream::Time, Counter::Lost(reason as u8, ReadMode::Keep)) as u64;
        }
        let mut overwritten = header.drain.overwritten[Stream::Time as usize].get() as u64;
        for (_, _, cpu_store) in self.cpu_stores().take(header.settings.cpus.get()) {
            let mut cursor = Cursor::new();
            if cpu_store.open(&mut cursor, 0, 0, ReadMode::Keep) == Some(true) {
                cpu_store.peek(&mut cursor);
            }
            let gone = cursor.overwritten;
            overwritten += gone as u64;
            status.samples += cpu_store.pending().saturating_sub(gone) as u64;
            status.percent_full = status.percent_full.max(cpu_store.fullness() as u8);
            let [now, _, most] = cpu_store
                .capacity_in_blocks()
                .map(|blocks| blocks * (cpu_store.block_bytes() / 4) / 256);
            (status.capacity_kib, status.max_capacity_kib) = (now, most);
        }
        status.lost[Loss::Overwritten as usize] = overwritten;
        status
    }

    /// Adds up one count over the stores of `stream`.
    #[inline(never)]
    pub(crate) fn sum_counter(&self, stream: Stream, counter: Counter) -> usize {
        let header = self.header();
        let cpus = header.settings.cpus.get();
        let first = stream as usize * cpus;
        let cpu_stores =
            not_unrolled(cpus.min(header.settings.cpu_stores.get().wrapping_sub(first)));
        let cpu_stores = cpu_stores.map_while(|cpu| CpuStore::at(&self.0, first.wrapping_add(cpu)));
        let mut sum =
            cpu_stores.fold(0_usize, |sum, cpu_store| sum.wrapping_add(cpu_store.counter(counter)));
        if let Counter::Lost(reason, mode) = counter
            && let Some(consumed_losses) =
                header.consumed_losses[stream as usize].get(usize::from(reason))
        {
            sum = sum.wrapping_add(consumed_losses.get());
            if mode == ReadMode::Consume {
                consumed_losses.set(sum);
            }
        }
        sum
    }

    /// Ends the drain's dump, and starts counting afresh. The caller is the consumer.
    pub(crate) fn reset_counts(&self) {
        let header = self.header();
        header.drain.reset();
        header.consumed_losses.as_flattened().iter().for_each(|count| count.set(0));
        header.ticks.set(0);
        header.events.refused.set(0);
        header.active_micros.set(0);
    }
}
