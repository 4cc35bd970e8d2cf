//! The settings that a profiler is initialized with.

use crate::Error;
use crate::format::{Clock, System, TakenBy};

/// What a full ring does with the next sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// Overwrites the oldest samples, a page of them at a time. A table of counted stacks has no
    /// oldest, and refuses instead.
    #[default]
    Overwrite,
    /// Refuses new samples until it has been drained.
    Refuse,
    /// Stops the profiler, on all CPUs.
    Stop,
}

/// How samples are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Store {
    /// Every sample, in order, with its time.
    #[default]
    Ring,
    /// Each distinct stack once, with a count and no times, so that long runs fit.
    Counted,
}

/// Settings for [`Profiler::init`](crate::Profiler::init). All are optional.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Config<'a> {
    pub(crate) cpus: usize,
    pub(crate) depth: usize,
    pub(crate) rate: u32,
    pub(crate) clock_hz: u64,
    pub(crate) when_full: WhenFull,
    pub(crate) store: Store,
    pub(crate) paused: bool,
    pub(crate) stop_after: Option<usize>,
    pub(crate) allocation_interval: u32,
    pub(crate) events_kib: Option<usize>,
    pub(crate) names_kib: Option<usize>,
    pub(crate) seed: u32,
    pub(crate) build_id: &'a [u8],
    pub(crate) taken_by: TakenBy,
    pub(crate) clock: Clock,
    pub(crate) system: System,
    pub(crate) process: u32,
}

impl<'a> Config<'a> {
    pub(crate) const MAX_CPUS: usize = 4096;
    pub(crate) const MAX_DEPTH: usize = 2048;
    pub(crate) const MAX_RATE: usize = 1_000_000;
    pub(crate) const MAX_BUILD_ID: usize = 32;
    const MAX_QUEUE_KIB: usize = 1 << 20;

    /// One CPU, stacks of up to 64 frames, a ring that overwrites, and no known rate or clock.
    #[inline]
    pub const fn new() -> Self {
        Self {
            cpus: 1,
            depth: 64,
            rate: 0,
            clock_hz: 0,
            when_full: WhenFull::Overwrite,
            store: Store::Ring,
            paused: false,
            stop_after: None,
            allocation_interval: 0,
            events_kib: None,
            names_kib: None,
            seed: 0,
            build_id: &[],
            taken_by: TakenBy::Handler,
            clock: Clock::Ticks,
            system: System::None,
            process: 0,
        }
    }

    /// How many CPUs record, from 1 to 4096. Each gets an equal part of the memory.
    #[inline]
    pub const fn cpus(self, cpus: usize) -> Self {
        Self { cpus, ..self }
    }

    /// The most frames kept of a stack, the PC included, from 1 to 2048.
    #[inline]
    pub const fn depth(self, depth: usize) -> Self {
        Self { depth, ..self }
    }

    /// Samples a second on each CPU. A [`Sampler`](crate::Sampler) samples at this rate, by default
    /// 1000; where you call `record` yourself, it lets reports turn samples into time.
    #[inline]
    pub const fn rate(self, rate: u32) -> Self {
        Self { rate, ..self }
    }

    /// The frequency of the clock that [`Sample::time`](crate::Sample::time) is read from.
    #[inline]
    pub const fn clock_hz(self, clock_hz: u64) -> Self {
        Self { clock_hz, ..self }
    }

    /// What happens when a CPU's memory is full.
    #[inline]
    pub const fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full, ..self }
    }

    /// How samples are kept.
    #[inline]
    pub const fn store(self, store: Store) -> Self {
        Self { store, ..self }
    }

    /// Starts with one pause in force, for [`resume`](crate::Profiler::resume) to lift.
    #[inline]
    pub const fn paused(self, paused: bool) -> Self {
        Self { paused, ..self }
    }

    /// Stops after this many samples, counted over all CPUs.
    #[inline]
    pub const fn stop_after(self, samples: usize) -> Self {
        Self { stop_after: Some(samples), ..self }
    }

    /// Samples allocations about once in this many bytes; 0, the default, turns that off.
    /// Allocations get half of the memory. See [`SampledAllocator`](crate::SampledAllocator).
    #[inline]
    pub const fn allocation_interval(self, bytes: u32) -> Self {
        Self { allocation_interval: bytes, ..self }
    }

    /// Memory for events, marks, frames and snapshots, rounded up to a power of two.
    /// The default is about a thirty-second of the whole.
    #[inline]
    pub const fn events_kib(self, kib: usize) -> Self {
        Self { events_kib: Some(kib), ..self }
    }

    /// Memory for names, modules and code records, like [`events_kib`](Self::events_kib).
    #[inline]
    pub const fn names_kib(self, kib: usize) -> Self {
        Self { names_kib: Some(kib), ..self }
    }

    /// Seeds jitter, allocation sampling and dump ids.
    #[inline]
    pub const fn seed(self, seed: u32) -> Self {
        Self { seed, ..self }
    }

    /// The build id of the image that holds the profiler, up to 32 bytes. The command matches an
    /// image without one by its layout and code.
    #[inline]
    pub const fn build_id(self, build_id: &'a [u8]) -> Self {
        Self { build_id, ..self }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<(), Error> {
        Error::check_range("cpus", self.cpus, 1, Self::MAX_CPUS)?;
        Error::check_range("depth", self.depth, 1, Self::MAX_DEPTH)?;
        Error::check_range("rate", self.rate as usize, 0, Self::MAX_RATE)?;
        Error::check_range("stop_after", self.stop_after.unwrap_or(1), 1, usize::MAX - 1)?;
        Error::check_range("events_kib", self.events_kib.unwrap_or(0), 0, Self::MAX_QUEUE_KIB)?;
        Error::check_range("names_kib", self.names_kib.unwrap_or(0), 0, Self::MAX_QUEUE_KIB)?;
        Error::check_range("the length of build_id", self.build_id.len(), 0, Self::MAX_BUILD_ID)
    }
}

impl Default for Config<'_> {
    fn default() -> Self {
        Self::new()
    }
}
