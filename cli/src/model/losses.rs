//! Samples taken, kept and lost.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tickprof::Loss;

/// `taken` is always `samples` plus `lost`.
#[derive(Default, Serialize)]
pub struct Counts {
    pub samples: u64,
    pub taken: u64,
    pub lost: u64,
    pub lost_by_reason: BTreeMap<Reason, u64>,
    /// Those of the lost that times and amounts include.
    pub made_up: u64,
}

/// Why a sample was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Full,
    InTransit,
    Nested,
    NoBuffer,
    Other,
    Overrun,
    Overwritten,
    Phase,
    ThreadGone,
    Unanswered,
    UnknownCpu,
}

/// Sums stop at the largest number: a dump can claim any count.
pub fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

impl Counts {
    /// What the target counted and the dump lacks was lost on the way.
    pub fn new(samples: u64, reported: &tickprof::format::Counts<'_>) -> Self {
        let mut counts = Self { samples, ..Self::default() };
        let known = Loss::ALL.iter().map(|&loss| reason_of(loss));
        counts.lost_by_reason = known.clone().map(|reason| (reason, 0)).collect();
        for (reason, &lost) in known.chain(std::iter::repeat(Reason::Other)).zip(&*reported.lost) {
            add(counts.lost_by_reason.entry(reason).or_default(), lost);
            add(&mut counts.lost, lost);
        }
        let in_transit = reported.taken.saturating_sub(counts.lost).saturating_sub(samples);
        counts.lost_by_reason.insert(Reason::InTransit, in_transit);
        add(&mut counts.lost, in_transit);
        counts.taken = samples.saturating_add(counts.lost);
        counts
    }

    pub fn lost_to(&self, reason: Reason) -> u64 {
        self.lost_by_reason.get(&reason).copied().unwrap_or(0)
    }

    /// Without those dropped in a phase, which are gone by the program's own choice.
    pub fn unwanted(&self) -> u64 {
        self.lost - self.lost_to(Reason::Phase)
    }

    /// The reason for most of those.
    pub fn main_loss(&self) -> Option<Reason> {
        let losses = self.lost_by_reason.iter().filter(|of| *of.0 != Reason::Phase && *of.1 > 0);
        losses.max_by_key(|&(_, lost)| lost).map(|(&reason, _)| reason)
    }

    /// Whether making up for lost samples shows in times or amounts.
    pub fn has_made_up(&self) -> bool {
        self.made_up > self.samples / 200
    }

    /// Those that were lost for want of memory.
    pub fn overflowed(&self) -> u64 {
        self.lost_to(Reason::Overwritten).saturating_add(self.lost_to(Reason::Full))
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.samples, other.samples);
        add(&mut self.taken, other.taken);
        add(&mut self.lost, other.lost);
        add(&mut self.made_up, other.made_up);
        for (&reason, &lost) in &other.lost_by_reason {
            add(self.lost_by_reason.entry(reason).or_default(), lost);
        }
    }
}

fn reason_of(loss: Loss) -> Reason {
    match loss {
        Loss::Overwritten => Reason::Overwritten,
        Loss::Full => Reason::Full,
        Loss::Nested => Reason::Nested,
        Loss::UnknownCpu => Reason::UnknownCpu,
        Loss::Unanswered => Reason::Unanswered,
        Loss::ThreadGone => Reason::ThreadGone,
        Loss::Overrun => Reason::Overrun,
        Loss::NoBuffer => Reason::NoBuffer,
        Loss::Phase => Reason::Phase,
        _ => Reason::Other,
    }
}
