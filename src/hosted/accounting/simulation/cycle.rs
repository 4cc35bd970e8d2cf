//! A simulated thread, and the truth about its time.

use super::DURATION;
use crate::hosted::accounting::PcKind::{self, Wait};

/// A thread that repeats these steps, each so many nanoseconds long.
#[derive(Clone, Copy)]
pub(super) struct Cycle<const N: usize>(pub(super) [(PcKind, u64); N]);

impl<const N: usize> Cycle<N> {
    fn length(self) -> u64 {
        self.0.iter().map(|step| step.1).sum()
    }

    /// The step at `time`, and when it ends.
    pub(super) fn step_at(self, time: u64) -> (usize, u64) {
        let mut end = time - time % self.length();
        let index = self.0.iter().position(|step| {
            end += step.1;
            end > time
        });
        (index.unwrap(), end)
    }

    pub(super) fn pc_kind_at(self, time: u64) -> PcKind {
        self.0[self.step_at(time).0].0
    }

    pub(super) fn spent(self, pc_kind: PcKind, time: u64) -> u64 {
        let within = |mut left: u64| -> u64 {
            let parts = self.0.map(|(other, nanos)| {
                let part = nanos.min(left);
                left -= part;
                if other == pc_kind { part } else { 0 }
            });
            parts.iter().sum()
        };
        time / self.length() * within(self.length()) + within(time % self.length())
    }

    pub(super) fn cpu_at(self, time: u64) -> u64 {
        time - self.spent(Wait, time)
    }

    /// The first time from `time` on at which the thread has used `cpu` more.
    pub(super) fn after_using(self, mut time: u64, mut cpu: u64) -> u64 {
        loop {
            let (index, end) = self.step_at(time);
            if self.0[index].0 != Wait {
                if cpu < end - time {
                    return time + cpu;
                }
                cpu -= end - time;
            }
            time = end;
        }
    }

    /// Each step's weight must be its true part of the CPU time, within `points`.
    #[track_caller]
    pub(super) fn assert_true(self, weights: [u64; N], points: f64) {
        let cpu = self.cpu_at(DURATION) as f64;
        let found = weights.map(|weight| 100.0 * weight as f64 / cpu);
        let cycles = DURATION as f64 / self.length() as f64;
        let truth =
            self.0.map(
                |(pc_kind, nanos)| {
                    if pc_kind == Wait { 0.0 } else { 100.0 * nanos as f64 * cycles / cpu }
                },
            );
        let is_near = found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() <= points);
        assert!(is_near, "{found:.2?} should be within {points} of {truth:.2?}");
    }
}
