//! Counting what has been kept and lost.

use crate::footprint::rolled;
use crate::format::State;
use crate::store::{Cursor, Lane, Reading, Stream, Tally};
use crate::{Loss, Profiler};

/// How a profiler stands. It is about samples of time, and exact once sampling has stopped.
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
    /// How the profiler stands. Before `init`, it is stopped and everything is zero.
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
        for reason in rolled(Loss::COUNT) {
            status.lost[reason] =
                self.tally(Stream::Time, Tally::Lost(reason as u8, Reading::Keep)) as u64;
        }
        let mut overwritten = header.drain.overwritten[Stream::Time as usize].get() as u64;
        for (_, _, lane) in self.lanes().take(header.settings.cpus.get()) {
            let mut cursor = Cursor::new();
            if lane.open(&mut cursor, 0, 0, Reading::Keep) == Some(true) {
                lane.peek(&mut cursor);
            }
            let gone = cursor.overwritten;
            overwritten += gone as u64;
            status.samples += lane.pending().saturating_sub(gone) as u64;
            status.percent_full = status.percent_full.max(lane.fullness() as u8);
            let [now, _, most] =
                lane.capacity_in_blocks().map(|blocks| blocks * (lane.block_bytes() / 1024));
            (status.capacity_kib, status.max_capacity_kib) = (now, most);
        }
        status.lost[Loss::Overwritten as usize] = overwritten;
        status
    }

    /// Adds up one count over the lanes of `stream`.
    #[inline(never)]
    pub(crate) fn tally(&self, stream: Stream, tally: Tally) -> usize {
        let header = self.header();
        let cpus = header.settings.cpus.get();
        let first = stream as usize * cpus;
        let lanes = rolled(cpus.min(header.settings.lanes.get().wrapping_sub(first)));
        let lanes = lanes.map_while(|cpu| Lane::at(&self.0, first.wrapping_add(cpu)));
        let mut sum = lanes.fold(0_usize, |sum, lane| sum.wrapping_add(lane.tally(tally)));
        if let Tally::Lost(reason, reading) = tally
            && let Some(gathered) = header.gathered[stream as usize].get(usize::from(reason))
        {
            sum = sum.wrapping_add(gathered.get());
            if reading == Reading::Take {
                gathered.set(sum);
            }
        }
        sum
    }

    /// Ends the drain's dump, and starts counting afresh. The caller is the taker.
    pub(crate) fn reset_counts(&self) {
        let header = self.header();
        header.drain.reset();
        header.gathered.as_flattened().iter().for_each(|count| count.set(0));
        header.ticks.set(0);
        header.events.refused.set(0);
        header.active_micros.set(0);
    }
}
