//! Whether two sets of runs differ by more than chance.

use std::f64::consts::{E, TAU};

use serde::Serialize;

use crate::model::tally::Z_95;
use crate::model::units::percent;

/// What one run says of a quantity.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub value: f64,
    /// From sampling alone.
    pub variance: f64,
}

/// The means of a quantity over the old runs and the new.
#[derive(Clone, Copy, Serialize)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    pub change: f64,
    /// The largest change that chance alone is likely to give.
    pub noise: f64,
    pub significant: bool,
}

impl Change {
    /// `z` is from [`threshold`]. Each side has at least one run.
    ///
    /// Runs of one side scatter by their sampling error, which is known, and by what else differs
    /// between runs. That rest is estimated from few runs, so Student's t widens it.
    pub fn between([old, new]: [&[Estimate]; 2], z: f64) -> Self {
        let (old, new) = (RunStatistics::of(old), RunStatistics::of(new));
        let mut variance = old.sampling / old.runs + new.sampling / new.runs;
        let freedom = old.runs + new.runs - 2.0;
        if freedom > 0.0 {
            let rest = (old.unexplained() + new.unexplained()).max(0.0) / freedom;
            let widening = student_95(freedom) / Z_95;
            variance += widening.powi(2) * rest * (1.0 / old.runs + 1.0 / new.runs);
        }
        let (change, noise) = (new.mean - old.mean, z * variance.sqrt());
        Self { old: old.mean, new: new.mean, change, noise, significant: change.abs() > noise }
    }

    /// The change as a percentage of the old value.
    pub fn percent(&self) -> f64 {
        percent(self.change, self.old)
    }

    pub fn noise_percent(&self) -> f64 {
        percent(self.noise, self.old)
    }

    /// The size of the change, or 0 within the noise.
    pub fn real_size(&self) -> f64 {
        if self.significant { self.change.abs() } else { 0.0 }
    }
}

struct RunStatistics {
    runs: f64,
    mean: f64,
    /// The mean of the runs' own variances.
    sampling: f64,
    /// The sum of their squared distances from the mean.
    squares: f64,
}

impl RunStatistics {
    fn of(estimates: &[Estimate]) -> Self {
        let runs = estimates.len() as f64;
        let mean = estimates.iter().map(|of| of.value).sum::<f64>() / runs;
        let sampling = estimates.iter().map(|of| of.variance).sum::<f64>() / runs;
        let squares = estimates.iter().map(|of| (of.value - mean).powi(2)).sum();
        Self { runs, mean, sampling, squares }
    }

    fn unexplained(&self) -> f64 {
        self.squares - (self.runs - 1.0) * self.sampling
    }
}

/// Whether runs of the same side agree far better than independent samples would let them, as under
/// a timer that instructions drive. Chance does so less than once in a hundred.
pub fn are_steady(sides: [&[Estimate]; 2]) -> bool {
    let [old, new] = sides.map(RunStatistics::of);
    let (freedom, sampling) = (old.runs + new.runs - 2.0, old.sampling.min(new.sampling));
    // Below this, by the first term of the series of chi-squared, and Stirling's bound.
    let unlikely = 0.01_f64.powf(2.0 / freedom) * freedom / E;
    old.runs >= 2.0 && new.runs >= 2.0 && old.squares + new.squares < unlikely * sampling
}

/// The standard errors past which, with 95% confidence, none of `comparisons` falls by chance.
///
/// Bonferroni's bound, with the normal tail inverted by its asymptotic form.
pub fn threshold(comparisons: usize) -> f64 {
    let squared = 2.0 * (2.0 * comparisons.max(1) as f64 / 0.05).ln();
    (squared - (TAU * squared).ln()).sqrt().max(Z_95)
}

/// The half width of a 95% interval of Student's t, by its series in 1 / `freedom`.
fn student_95(freedom: f64) -> f64 {
    if freedom < 2.0 {
        return 12.706;
    }
    [1.592, 2.556, 2.823, 2.372, Z_95].into_iter().fold(0.0, |sum, term| sum / freedom + term)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_thresholds_follow_the_quantiles() {
        for (comparisons, quantile) in [(1, 1.960), (10, 2.807), (100, 3.481), (10_000, 4.565)] {
            assert!((threshold(comparisons) - quantile).abs() < 0.05, "{comparisons}");
        }
        for (freedom, quantile) in [(1.0, 12.706), (2.0, 4.303), (4.0, 2.776), (30.0, 2.042)] {
            assert!((student_95(freedom) - quantile).abs() < 0.04, "{freedom}");
        }
    }

    /// In 10,000 comparisons, how often growth beyond the noise and 5% is seen. Each run has
    /// `samples` on average, and its length varies by `spread` besides.
    fn alarms(runs: usize, samples: f64, spread: f64, slowdown: f64) -> usize {
        let mut random = fastrand::Rng::with_seed(1);
        let mut normal = || (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
        let mut side = |mean: f64| {
            let run = |_| mean * (1.0 + spread * normal()) + mean.sqrt() * normal();
            Vec::from_iter((0..runs).map(run).map(|value| Estimate { value, variance: value }))
        };
        let mut compare = || Change::between([&side(samples), &side(samples * slowdown)], Z_95);
        let is_alarm = |change: &Change| change.significant && change.percent() > 5.0;
        let alarms = (0..10_000).map(|_| compare()).filter(is_alarm).count();
        println!("{runs} runs, {samples} samples, spread {spread}, times {slowdown}: {alarms}");
        alarms
    }

    #[test]
    fn equal_runs_raise_a_false_alarm_at_most_once_in_40() {
        for (runs, samples, spread) in
            [(1, 1e3, 0.0), (1, 1e4, 0.0), (3, 1e4, 0.05), (5, 1e4, 0.05), (5, 1e4, 0.02)]
        {
            let alarms = alarms(runs, samples, spread, 1.0);
            // 250, and three standard errors of that count.
            assert!(alarms < 300, "{runs} {samples} {spread}: {alarms}");
        }
    }

    #[test]
    fn only_runs_that_agree_far_better_than_chance_are_steady() {
        let mut random = fastrand::Rng::with_seed(1);
        for runs in [1, 2, 3, 5] {
            let mut are_steady_at = |deviation: f64| {
                let mut value =
                    || 1e4 + deviation * ((0..12).map(|_| random.f64()).sum::<f64>() - 6.0);
                let all = Vec::from_iter(
                    (0..2 * runs).map(|_| Estimate { value: value(), variance: 1e4 }),
                );
                are_steady(all.split_at(runs).into())
            };
            assert!((0..10_000).filter(|_| are_steady_at(100.0)).count() < 100, "{runs}");
            assert_eq!(are_steady_at(1.0), runs > 1);
        }
    }

    #[test]
    fn one_run_a_side_cannot_know_how_runs_vary() {
        assert!(alarms(1, 1e4, 0.05, 1.0) > 2000);
    }

    #[test]
    fn a_slowdown_of_a_tenth_is_caught() {
        assert!(alarms(1, 1e4, 0.0, 1.1) > 9900);
        assert!(alarms(5, 1e4, 0.02, 1.1) > 9900);
    }
}
