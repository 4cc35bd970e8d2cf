//! The weights of a simulated thread's samples, under each source. Nothing here reads a clock.

mod cpu_time;
mod cycle;
mod linux;
mod suspension;
mod wall_time;

use super::Resolution;
use crate::hosted::internals::Random;

const MICRO: u64 = 1000;
const MILLI: u64 = 1_000_000;
const DURATION: u64 = 200_000 * MILLI;
const LINUX: Resolution = Resolution { period: MILLI, step: 4 * MILLI };
const EXACT: Resolution = Resolution { period: MILLI, step: 0 };
const COARSE: Resolution = Resolution { period: MILLI, step: 16 * MILLI };

/// The profiler thread's ticks: one at a random point of each period.
fn ticks(period: u64) -> impl Iterator<Item = u64> {
    let mut random = Random(1);
    (0..DURATION / period).map(move |tick| tick * period + u64::from(random.below(period as u32)))
}
