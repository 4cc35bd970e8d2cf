//! Sums of weighted samples, and how far a share of them can be trusted.

use std::fmt;
use std::iter::Sum;
use std::ops::AddAssign;

use serde::Serialize;

use super::units::percent;

/// Standard errors on each side of a 95% interval.
pub const Z_95: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub samples: u64,
    pub weight: f64,
    /// What the samples add to the variance of `weight`: their squared weights, for time.
    pub variance: f64,
    /// Estimated, for allocation samples only.
    pub bytes: f64,
    pub allocations: f64,
    /// Where instructions are counted: how often these have entered their function.
    pub calls: u64,
}

/// A part of a profile, with the half width of its 95% interval in percentage points.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Share {
    pub percent: f64,
    pub error: f64,
    pub samples: u64,
    pub weight: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocations: Option<u64>,
    /// It was counted, and has no error.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub exact: bool,
}

impl Tally {
    /// `samples` equal samples that weigh `weight` together.
    pub fn of_time(samples: u64, weight: f64) -> Self {
        let variance = weight * weight / samples.max(1) as f64;
        Self { samples, weight, variance, ..Self::default() }
    }

    /// Time that a clock measured and no sample stands for. It adds no noise.
    pub fn unsampled(weight: f64) -> Self {
        Self { weight, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.samples == 0 && self.weight == 0.0
    }

    /// `samples` allocations of `size` each, which stand for `bytes` together.
    pub fn of_bytes(samples: u64, bytes: f64, size: f64) -> Self {
        let size = size.max(1.0);
        // An allocation so large that it is always sampled stands for itself and adds no noise.
        let variance = bytes * (bytes / samples.max(1) as f64 - size).max(0.0);
        Self { samples, weight: bytes, variance, bytes, allocations: bytes / size, calls: 0 }
    }

    /// The same samples in another unit.
    pub fn scaled(self, factor: f64) -> Self {
        Self { weight: self.weight * factor, variance: self.variance * factor * factor, ..self }
    }

    /// How many equal samples would be as precise as these.
    pub fn effective_samples(&self) -> f64 {
        self.weight * self.weight / self.variance
    }

    /// The standard error of this part's share of `whole`, in percentage points.
    ///
    /// It is the variance of a ratio of weighted sums, after adding two samples of typical weight
    /// to each side. Without those, a share of 0% or 100% would claim to be exact.
    pub fn standard_error(&self, whole: &Self) -> f64 {
        if whole.weight <= 0.0 {
            return 0.0;
        }
        let typical = whole.variance / whole.weight;
        let total = whole.weight + 4.0 * typical;
        let share = (self.weight + 2.0 * typical) / total;
        let added = 2.0 * typical * typical;
        let inside = (1.0 - share).powi(2) * (self.variance + added);
        let outside = share.powi(2) * ((whole.variance - self.variance).max(0.0) + added);
        percent((inside + outside).sqrt(), total)
    }

    pub fn share_of(&self, whole: &Self) -> Share {
        let allocated = |amount: f64| (whole.bytes > 0.0).then_some(amount.round() as u64);
        Share {
            percent: percent(self.weight, whole.weight),
            error: Z_95 * self.standard_error(whole),
            samples: self.samples,
            weight: self.weight.round() as u64,
            bytes: allocated(self.bytes),
            allocations: allocated(self.allocations),
            exact: false,
        }
    }
}

impl Share {
    pub fn exact_if(self, exact: bool) -> Self {
        Self { exact, error: if exact { 0.0 } else { self.error }, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.samples == 0 && self.weight == 0
    }

    /// Rounded up to a tenth: an error must not look smaller than it is, or like none.
    pub fn shown_error(&self) -> f64 {
        (self.error * 10.0).ceil() / 10.0
    }
}

impl fmt::Display for Share {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:.1}%", self.percent)?;
        if self.exact { Ok(()) } else { write!(out, " ±{:.1}", self.shown_error()) }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.weight += other.weight;
        self.variance += other.variance;
        self.bytes += other.bytes;
        self.allocations += other.allocations;
        self.calls = self.calls.saturating_add(other.calls);
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_samples_have_the_binomial_error() {
        let share = Tally::of_time(5000, 5000.0).share_of(&Tally::of_time(10_000, 10_000.0));
        assert_eq!(share.percent, 50.0);
        assert!((share.error - 0.98).abs() < 0.001, "{share:?}");
    }

    #[test]
    fn all_of_a_few_samples_is_not_certainty() {
        let few = Tally::of_time(5, 5.0);
        assert!(few.share_of(&few).error > 20.0);
    }

    #[test]
    fn allocations_that_are_always_sampled_are_exact() {
        let one = Tally::of_bytes(1, 1e9, 1e9);
        assert_eq!(one.share_of(&[one, one].into_iter().sum()).error, 0.0);
    }

    /// One sample in twenty weighs fifty times the rest, as when a thread's timer fires late.
    #[test]
    fn intervals_of_weighted_samples_hold_the_truth_19_times_in_20() {
        let mut random = fastrand::Rng::with_seed(1);
        let covered = (0..1000).filter(|_| {
            let (mut part, mut whole) = (Tally::default(), Tally::default());
            for _ in 0..1000 {
                let sample = Tally::of_time(1, if random.u8(..20) == 0 { 50.0 } else { 1.0 });
                whole += sample;
                if random.u8(..10) < 3 {
                    part += sample;
                }
            }
            let share = part.share_of(&whole);
            (share.percent - 30.0).abs() <= share.error
        });
        let covered = covered.count();
        assert!((925..=980).contains(&covered), "{covered} of 1000");
    }
}
