//! Which functions' shares differ between two profiles by more than sampling explains.

use std::f64::consts::TAU;
use std::rc::Rc;

use serde::Serialize;

use super::group::Group;
use super::pairing::Pairing;
use super::rows::Cost;
use crate::Map;
use crate::model::code::Code;
use crate::model::tally::{Share, Tally, Z_95};

#[derive(Serialize)]
pub struct Difference {
    pub name: Rc<str>,
    pub label: Rc<str>,
    pub module: Rc<str>,
    #[serde(rename = "self")]
    pub own: Change,
    pub total: Change,
}

/// In percent and percentage points.
#[derive(Serialize)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    pub change: f64,
    /// The largest change that sampling alone is likely to give any function.
    pub noise: f64,
    pub significant: bool,
}

impl Change {
    fn new(old: &Share, new: &Share, z: f64) -> Self {
        let change = new.percent - old.percent;
        let noise = z * old.error.hypot(new.error) / Z_95;
        Self {
            old: old.percent,
            new: new.percent,
            change,
            noise,
            significant: change.abs() > noise,
        }
    }

    fn rank(&self) -> f64 {
        if self.significant { self.change.abs() } else { 0.0 }
    }
}

impl Difference {
    pub fn is_significant(&self) -> bool {
        self.own.significant || self.total.significant
    }
}

/// Every function of either profile, the largest real change first.
pub fn compare(sides: [(&Code, &Group); 2], pairing: &Pairing) -> Vec<Difference> {
    let mut costs: Map<usize, [Cost; 2]> = Map::default();
    for (side, (code, group)) in sides.into_iter().enumerate() {
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            for (depth, function) in code.calls(stack).enumerate() {
                let paired = pairing.indices[side][function.0 as usize];
                costs.entry(paired).or_default()[side].add(number, depth == 0, tally);
            }
        }
    }
    let z = threshold(2 * costs.len());
    let change = |old: Tally, new: Tally| {
        Change::new(&old.share_of(&sides[0].1.total), &new.share_of(&sides[1].1.total), z)
    };
    let difference = |(index, [old, new]): (usize, [Cost; 2])| {
        let function = &pairing.functions[index];
        Difference {
            name: function.name.clone(),
            label: function.label.clone(),
            module: function.binary.name.clone(),
            own: change(old.own, new.own),
            total: change(old.total, new.total),
        }
    };
    let mut differences: Vec<Difference> = costs.into_iter().map(difference).collect();
    differences.sort_by(|a, b| {
        (b.own.rank().total_cmp(&a.own.rank()))
            .then(b.total.rank().total_cmp(&a.total.rank()))
            .then_with(|| a.label.cmp(&b.label))
    });
    differences
}

/// The standard errors past which, with 95% confidence, none of `comparisons` falls by chance.
///
/// Bonferroni's bound, with the normal tail inverted by its asymptotic form.
fn threshold(comparisons: usize) -> f64 {
    let squared = 2.0 * (2.0 * comparisons.max(1) as f64 / 0.05).ln();
    (squared - (TAU * squared).ln()).sqrt().max(Z_95)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_follows_the_normal_quantiles() {
        for (comparisons, quantile) in [(1, 1.960), (10, 2.807), (100, 3.481), (10_000, 4.565)] {
            assert!((threshold(comparisons) - quantile).abs() < 0.05, "{comparisons}");
        }
    }
}
