//! What each sample weighs, and which time has none. These are pure functions of clock readings.
//!
//! A sample's weight is never the CPU time since the one before: the first sample after a sleep
//! would be light, and one that waited for a long system call would take the time before that call.
//! It is what the source gives on average for so much time. What the weights then leave of the
//! thread's CPU clock is its debt, and a debt that chance cannot explain is reported as unsampled.

mod cpu;
#[cfg(any(target_os = "linux", test))]
mod events;
#[cfg(any(not(target_os = "linux"), test))]
mod moved;
#[cfg(any(not(target_os = "linux"), test))]
mod running;
#[cfg(test)]
mod simulation;
#[cfg(any(target_os = "linux", test))]
mod steady;
mod wall;

pub use cpu::{CpuAccount, ProcessAccount};
#[cfg(any(not(target_os = "linux"), test))]
pub use running::{Place, RunState, ThreadStatus};
pub use wall::WallAccount;
#[cfg(target_os = "linux")]
pub use {cpu::Ticked, events::EventPeriods, steady::Steadiness};
#[cfg(any(not(target_os = "linux"), test))]
pub use {moved::Movement, running::Activity};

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
}
