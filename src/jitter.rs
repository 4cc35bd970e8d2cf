//! Sampling intervals that cannot lock step with the program, and a kernel's own tick beside them.

use crate::random::Random;
use crate::word::{Word, const_fn};

/// Places one sample in every period, at an offset that wanders.
///
/// The offset takes a random step of up to half a period and is reflected at the period's ends.
/// So it is uniform over the period in the long run, samples are between a half and one and a half
/// periods apart, and the n-th sample lies in the n-th period however long the run.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Jitter {
    pub(crate) random: Random,
    pub(crate) offset: u32,
}

impl Jitter {
    /// The time from this sample to the next, in the unit of `period`.
    pub(crate) fn next_interval(&mut self, period: u32) -> u64 {
        if period < 2 {
            return u64::from(period);
        }
        let (length, reach) = (i64::from(period), period / 2);
        let from = i64::from(self.offset).min(length - 1);
        let stepped = from + i64::from(self.random.below(reach * 2 + 1)) - i64::from(reach);
        let to = match stepped {
            ..0 => -stepped - 1,
            _ if stepped >= length => 2 * length - 1 - stepped,
            _ => stepped,
        };
        self.offset = to as u32;
        (length + to - from) as u64
    }
}

/// Keeps a kernel's own tick at its old rate while the timer runs faster for the profiler.
///
/// Use one per CPU, from that CPU's timer handler.
///
/// ```
/// // The timer now fires at 1000 Hz; the scheduler still wants 100 Hz.
/// static SCHEDULER_TICK: tickprof::Divider = tickprof::Divider::new(10);
///
/// let ticks = (0..1000).filter(|_| SCHEDULER_TICK.tick()).count();
/// assert_eq!(ticks, 100);
/// ```
#[derive(Debug)]
pub struct Divider {
    period: u32,
    elapsed: Word,
}

impl Divider {
    const_fn! {
        /// A divider that is due once in `period` timer interrupts, or units of
        /// [`advance`](Self::advance).
        pub fn new(period: u32) -> Self {
            Self { period, elapsed: Word::new(0) }
        }
    }

    /// Counts one interrupt of a periodic timer. True when the kernel's own tick is due.
    pub fn tick(&self) -> bool {
        self.advance(1) > 0
    }

    /// Counts an interval of a one-shot timer, or a period that does not divide the kernel's.
    /// Returns how many of the kernel's ticks are due; the remainder is carried, so none drift.
    pub fn advance(&self, interval: u32) -> u32 {
        let period = self.period.max(1);
        let carried = self.elapsed.get() as u32;
        let (whole, part) = (interval / period, interval % period);
        let missing = period.wrapping_sub(carried);
        let wraps = part >= missing;
        self.elapsed.set(if wraps { part - missing } else { carried + part } as usize);
        whole + u32::from(wraps)
    }
}
