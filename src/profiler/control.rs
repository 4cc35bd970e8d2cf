//! Changing what is sampled while sampling runs.

use crate::footprint::not_unrolled;
use crate::store::{Counter, ReadMode, Stream, ThreadChange, ThreadFilter};
use crate::word::retry_briefly;
use crate::{Config, Error, Loss, Phase, Profiler, ThreadId};

impl Profiler {
    /// Changes the rate. A [`Sampler`](crate::Sampler) follows at once; where you call `record`
    /// yourself, change the timer too. Samples are weighted so that shares stay true.
    pub fn set_rate(&self, rate: u32) -> Result<(), Error> {
        let header = self.ready()?;
        Error::check_range("rate", rate as usize, 1, Config::MAX_RATE)?;
        header.settings.rate.update(|first| (first == 0).then_some(rate as usize));
        if header.rate.swap(rate as usize) != rate as usize {
            self.use_general_path();
            header.interruptions.add(1);
            header.note_gap();
            self.wake_profiler_thread();
        }
        Ok(())
    }

    /// Uses only this much of each CPU's memory for samples, rounded up to whole pages. It can be
    /// raised again, as far as [`Status::max_capacity_kib`](crate::Status::max_capacity_kib).
    /// What no longer fits an overwriting ring counts as overwritten.
    pub fn set_capacity_kib(&self, kib: usize) -> Result<(), Error> {
        self.ready()?;
        for (_, _, cpu_store) in self.cpu_stores() {
            // In fours of bytes, which cannot overflow.
            let block = (cpu_store.block_bytes() / 4).max(1);
            let [_, least, most] = cpu_store.capacity_in_blocks();
            Error::check_range("capacity in KiB", kib, least * block / 256, most * block / 256)?;
            cpu_store.set_capacity_in_blocks((kib * 256).div_ceil(block).max(least));
        }
        Ok(())
    }

    /// Stops after this many more samples, over all CPUs; `None` takes the limit away.
    pub fn stop_after(&self, samples: Option<usize>) -> Result<(), Error> {
        self.ready()?;
        Error::check_range("stop_after", samples.unwrap_or(1), 1, usize::MAX - 1)?;
        self.set_limit(samples);
        Ok(())
    }

    pub(super) fn set_limit(&self, samples: Option<usize>) {
        let limit = samples.map_or(0, |samples| samples.saturating_add(1));
        self.header().limit.set(limit);
        self.header().remaining.set(limit);
        self.use_limit();
    }

    /// Discards the samples, events and counts, and keeps names, modules and code. A drain after
    /// this begins a new dump. Returns how many samples, kept or lost, were forgotten.
    ///
    /// If it has interrupted a sample on its way into a table of counted stacks, it may discard
    /// only some, which count as overwritten, and return [`Error::Busy`].
    pub fn clear(&self) -> Result<usize, Error> {
        let header = self.ready()?;
        let _consuming = retry_briefly(|| header.consumer_lock.try_lock()).ok_or(Error::Busy)?;
        // They stay on the books until all are gone, in case a table has a writer in it.
        let overwritten = &header.drain.overwritten;
        if !self
            .cpu_stores()
            .all(|(stream, _, cpu_store)| cpu_store.discard(&overwritten[stream as usize]))
        {
            return Err(Error::Busy);
        }
        self.events().discard();
        let mut forgotten = overwritten[0].get().wrapping_add(overwritten[1].get());
        for stream in [Stream::Time, Stream::Allocations] {
            for reason in not_unrolled(Loss::COUNT) {
                forgotten = forgotten.wrapping_add(
                    self.sum_counter(stream, Counter::Lost(reason as u8, ReadMode::Consume)),
                );
            }
        }
        self.reset_counts();
        Ok(forgotten)
    }

    /// Sets the phase of the whole program, and returns the one before, to be set again after.
    pub fn set_phase(&self, phase: Option<Phase>) -> Option<Phase> {
        self.use_general_path();
        Phase::from_raw(self.header().phase.swap(phase.map_or(0, Phase::to_raw)))
    }

    /// Drops one thread's samples and events until a matching [`resume_thread`](Self::resume_thread).
    /// It still marks frames. Up to 128 threads can be paused, hidden or chosen at a time, and
    /// 8 on a microcontroller.
    pub fn pause_thread(&self, thread: ThreadId) -> Result<(), Error> {
        self.change_thread(thread, ThreadChange::Pause)
    }

    /// Lifts one pause of a thread.
    pub fn resume_thread(&self, thread: ThreadId) -> Result<(), Error> {
        self.change_thread(thread, ThreadChange::Resume)
    }

    /// Leaves a thread out altogether, with its frames and snapshots; or lets it in again.
    pub fn hide_thread(&self, thread: ThreadId, hidden: bool) -> Result<(), Error> {
        self.change_thread(thread, ThreadChange::Hide(hidden))
    }

    /// While any thread is chosen, all others are hidden.
    pub fn choose_thread(&self, thread: ThreadId, chosen: bool) -> Result<(), Error> {
        self.change_thread(thread, ThreadChange::Choose(chosen))
    }

    /// Undoes all of these for a thread that has ended, so that its id can be used again.
    pub fn forget_thread(&self, thread: ThreadId) -> Result<(), Error> {
        // This alone leaves nothing to check samples against.
        self.header().threads.change(thread, ThreadChange::Forget)
    }

    fn change_thread(&self, thread: ThreadId, change: ThreadChange) -> Result<(), Error> {
        self.use_general_path();
        self.header().threads.change(thread, change)
    }

    pub(crate) fn wants_samples_of(&self, thread: ThreadId) -> bool {
        self.header().threads.filter(Some(thread)) == ThreadFilter::Everything
    }
}
