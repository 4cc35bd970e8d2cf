//! Windows, Wine and macOS, sampling a simulated thread.

use super::cycle::Cycle;
use super::{COARSE, EXACT, MICRO, MILLI, ticks};
use crate::hosted::accounting::PcKind::{SystemCall, Wait};
use crate::hosted::accounting::activity::CpuActivity;
use crate::hosted::accounting::{CpuAccount, Resolution, RunState, ThreadStatus};

impl<const N: usize> Cycle<N> {
    /// The weights, and how often the thread was suspended. `status` reads it at a time, and is
    /// told when it was last suspended.
    fn suspension(
        self,
        resolution: Resolution,
        status: impl Fn(u64, u64) -> ThreadStatus,
    ) -> ([u64; N], usize) {
        /// From a reading to the stop.
        const DELAY: u64 = 40 * MICRO;
        let (mut activity, mut account) = (CpuActivity::default(), CpuAccount::default());
        let (mut weights, mut stops, mut stopped_at) = ([0; N], 0, 0);
        for now in ticks(resolution.period) {
            if activity.is_due(now, status(now, stopped_at), resolution) {
                (stops, stopped_at) = (stops + 1, now);
                let (index, clock) = (self.step_at(now + DELAY).0, activity.clock());
                let weigh =
                    |ran_throughout| account.weigh_repaying(clock, ran_throughout, resolution);
                weights[index] +=
                    activity.weigh_if_running(now, self.0[index].0, resolution, weigh).unwrap_or(0);
            }
        }
        (weights, stops)
    }

    fn state_at(self, time: u64) -> RunState {
        if self.pc_kind_at(time) == Wait { RunState::Blocked } else { RunState::Runnable }
    }

    pub(super) fn windows(self) -> ([u64; N], usize) {
        self.suspension(EXACT, |now, _| ThreadStatus {
            cpu_nanos: self.cpu_at(now),
            state: self.state_at(now),
        })
    }

    /// Clocks advance in steps, and states are unknown.
    pub(super) fn wine(self) -> ([u64; N], usize) {
        let coarse = |nanos: u64| nanos - nanos % COARSE.step;
        self.suspension(COARSE, |now, _| ThreadStatus {
            cpu_nanos: coarse(self.cpu_at(now)),
            state: RunState::Unknown { kernel_nanos: coarse(self.spent(SystemCall, now)) },
        })
    }

    /// A clock is brought up to date only when its thread blocks, is suspended or ends a quantum.
    pub(super) fn macos(self, resolution: Resolution) -> ([u64; N], usize) {
        const QUANTUM: u64 = 10 * MILLI;
        self.suspension(resolution, |now, stopped_at| {
            let mut since_start = (1..=N).map(|back| (self.step_at(now).0 + N - back) % N);
            let blocked = since_start.any(|index| self.0[index].0 == Wait);
            let (index, end) = self.step_at(now);
            let woke = (end - self.0[index].1)
                .saturating_sub(self.0[..index].iter().map(|step| step.1).sum());
            let updated = if self.pc_kind_at(now) == Wait {
                now
            } else {
                stopped_at.max(now - now % QUANTUM).max(if blocked { woke } else { 0 })
            };
            ThreadStatus { cpu_nanos: self.cpu_at(updated), state: self.state_at(now) }
        })
    }
}
