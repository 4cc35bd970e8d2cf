//! Linux's three sources, sampling a simulated thread.

use std::vec::Vec;

use super::cycle::Cycle;
use super::{DURATION, LINUX, MICRO, ticks};
use crate::hosted::accounting::PcKind::{Program, SystemCall, Wait};
use crate::hosted::accounting::cpu::TickedTime;
use crate::hosted::accounting::events::EventPeriods;
use crate::hosted::accounting::signals::SignalWeights;
use crate::hosted::accounting::stolen::StolenTime;
use crate::hosted::accounting::{CpuAccount, Resolution};

impl<const N: usize> Cycle<N> {
    /// The kernel's ticks. One inside a system call is signalled at the call's end. `is_skipped`
    /// says at which times another source has the thread, and `others` are that one's times and weights.
    fn timer(
        self,
        weights: &mut [u64; N],
        system_only: bool,
        resolution: Resolution,
        others: &[(u64, u64)],
        is_skipped: impl Fn(u64) -> bool,
    ) {
        let (mut account, mut ticked) = (CpuAccount::default(), TickedTime::default());
        account.start_ticks(ticked, resolution, 1);
        let mut others = others.iter().peekable();
        for now in (0..DURATION).step_by(resolution.step as usize) {
            let (index, end) = self.step_at(now);
            let pc_kind = self.0[index].0;
            ticked.all += if pc_kind == Wait { 0 } else { resolution.step };
            ticked.system += if pc_kind == SystemCall { resolution.step } else { 0 };
            if pc_kind == Program || (pc_kind == SystemCall && now + resolution.step >= end) {
                while let Some((_, weight)) = others.next_if(|other| other.0 <= now) {
                    account.charge(*weight);
                }
                ticked.clock = self.cpu_at(if pc_kind == SystemCall { end } else { now });
                match is_skipped(now) {
                    true => account.skip_ticks(ticked),
                    false => {
                        weights[index] += account.weigh_ticks(now, ticked, system_only, resolution)
                    }
                }
            }
        }
    }

    pub(super) fn timers(self, resolution: Resolution) -> [u64; N] {
        let mut weights = [0; N];
        self.timer(&mut weights, false, resolution, &[], |_| false);
        weights
    }

    /// The weights, and how many samples the event gave.
    pub(super) fn events(self, resolution: Resolution) -> ([u64; N], u64) {
        let (mut weights, mut periods, mut now, mut all) = ([0; N], EventPeriods::new(1), 0, 0);
        let (mut taken, mut stolen) = (Vec::new(), StolenTime::default());
        while now < DURATION {
            let series = periods.next_series(resolution.period);
            let deadline = self.cpu_at(now) + series.first_deadline();
            let (began, mut samples) = (now, 0);
            now = self.after_using(now, series.first);
            while self.pc_kind_at(now) != Program {
                now = self.after_using(now, series.first);
            }
            let mut counts = self.cpu_at(now) < deadline;
            // The profiler thread ends a series at one of its rounds, which know nothing of the event.
            let (mut ends_at, mut weight) = (u64::MAX, series.first_weight);
            while now < ends_at.min(DURATION) {
                if counts {
                    let weight = stolen.deduct_from(weight);
                    stolen.compare_with(self.cpu_at(now), resolution.period);
                    weights[self.step_at(now).0] += weight;
                    taken.push((now, weight));
                    samples += 1;
                }
                if EventPeriods::is_series_over(samples, now - began) {
                    ends_at = ends_at.min((now + 1).next_multiple_of(10_007 * MICRO));
                }
                now = self.after_using(now, series.period);
                (counts, weight) = (self.pc_kind_at(now) == Program, series.period);
            }
            (now, all) = (now.min(ends_at), all + u64::from(samples));
        }
        self.timer(&mut weights, true, resolution, &taken, |_| false);
        (weights, all)
    }

    /// The weights, and how many signals were sent.
    pub(super) fn signals(self) -> ([u64; N], usize) {
        let (mut weights, mut signal_weights, mut then, mut sent) =
            ([0; N], SignalWeights::default(), 0, 0);
        let (mut steady_from_then_on, mut taken) = (std::vec![(0, false)], Vec::new());
        for now in ticks(LINUX.period) {
            let ran = self.cpu_at(now) - self.cpu_at(then);
            let weight = signal_weights
                .weigh(now - then, ran, LINUX.period, || self.pc_kind_at(now) != Wait);
            weights[self.step_at(now).0] += weight;
            taken.push((now, weight));
            (then, sent) = (now, sent + usize::from(weight > 0));
            steady_from_then_on.push((now, signal_weights.is_steady()));
        }
        let is_steady = |now| {
            steady_from_then_on[steady_from_then_on.partition_point(|tick| tick.0 <= now) - 1].1
        };
        self.timer(&mut weights, false, LINUX, &taken, is_steady);
        (weights, sent)
    }
}
