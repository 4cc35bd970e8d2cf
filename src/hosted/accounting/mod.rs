//! What each sample weighs, and which time has none. These are pure functions of clock readings.
//!
//! A sample's weight is never the CPU time since the one before: the first sample after a sleep
//! would be light, and one that waited for a long system call would take the time before that call.
//! It is what the source gives on average for so much time. What the weights then leave of the
//! thread's CPU clock is its debt, and a debt that chance cannot explain is reported as unsampled.

#![allow(dead_code, unused_imports, reason = "each system weighs in only some of these ways")]

mod activity;
mod cpu;
mod events;
mod signals;
#[cfg(test)]
mod simulation;
mod stack_reuse;
mod stolen;
mod wall;

pub use activity::{CpuActivity, PcKind, RunState, ThreadStatus};
pub use cpu::{CpuAccount, ProcessAccount, TickedTime};
pub use events::{EventPeriods, Series};
pub use signals::SignalWeights;
pub use stack_reuse::StackReuse;
pub use wall::WallAccount;

/// How finely time is seen, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    pub period: u64,
    /// The kernel's tick, where timers fire or clocks advance only on that; else 0.
    pub step: u64,
}

impl Resolution {
    /// The longest that a running thread goes without a sample, on average.
    pub fn interval(self) -> u64 {
        self.period.max(self.step)
    }

    /// The mean CPU time between samples, where the part `ticked` of `all` is sampled only by the
    /// kernel's tick.
    pub fn spacing(self, ticked: u64, all: u64) -> u64 {
        let share = ticked.min(all) as f64 / all.max(1) as f64;
        (1.0 / (share / self.interval() as f64 + (1.0 - share) / self.period as f64)).round() as u64
    }
}

#[test]
fn time_that_only_the_kernel_s_tick_samples_is_due_fewer_samples() {
    let resolution = Resolution { period: 1000, step: 4000 };
    assert_eq!([0, 5, 10].map(|ticked| resolution.spacing(ticked, 10)), [1000, 1600, 4000]);
}
