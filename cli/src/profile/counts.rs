//! Samples taken, kept and lost.

use std::collections::BTreeMap;

use serde::Serialize;
use tickprof::Loss;

/// `taken` is always `samples` plus `lost`.
#[derive(Default, Serialize)]
pub struct Counts {
    pub samples: u64,
    pub taken: u64,
    pub lost: u64,
    pub lost_by_reason: BTreeMap<&'static str, u64>,
}

/// Sums stop at the largest number: a dump can claim any count.
pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl Counts {
    /// What the target counted and the dump lacks was lost on the way.
    pub fn new(samples: u64, reported: &tickprof::format::Counts<'_>) -> Self {
        let mut counts = Self { samples, ..Self::default() };
        let known = Loss::ALL.iter().map(|&reason| name_of(reason));
        counts.lost_by_reason = known.clone().map(|name| (name, 0)).collect();
        for (name, &lost) in known.chain(std::iter::repeat("other")).zip(&*reported.lost) {
            add(counts.lost_by_reason.entry(name).or_default(), lost);
            add(&mut counts.lost, lost);
        }
        let in_transit = reported.taken.saturating_sub(counts.lost).saturating_sub(samples);
        counts.lost_by_reason.insert("in_transit", in_transit);
        add(&mut counts.lost, in_transit);
        counts.taken = samples.saturating_add(counts.lost);
        counts
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.samples, other.samples);
        add(&mut self.taken, other.taken);
        add(&mut self.lost, other.lost);
        for (name, &lost) in &other.lost_by_reason {
            add(self.lost_by_reason.entry(name).or_default(), lost);
        }
    }
}

fn name_of(reason: Loss) -> &'static str {
    match reason {
        Loss::Overwritten => "overwritten",
        Loss::Full => "full",
        Loss::Nested => "nested",
        Loss::UnknownCpu => "unknown_cpu",
        Loss::Unanswered => "unanswered",
        Loss::ThreadGone => "thread_gone",
        Loss::Overrun => "overrun",
        Loss::NoBuffer => "no_buffer",
        Loss::Phase => "phase",
        _ => "other",
    }
}
