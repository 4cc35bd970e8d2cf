//! The frames of a flame graph, before they have a place or a colour.

use std::rc::Rc;

use super::code_owner::{Owner, owners};
use super::diff::{Basis, Comparison};
use super::group::Group;
use crate::Map;
use crate::model::profile::Profile;
use crate::model::tally::Tally;

/// A frame with less of the width is under a tenth of a pixel, and counts as part of its caller.
const NARROWEST: f64 = 1e-4;

pub struct Flame<T> {
    /// Its caller's index, which is smaller than its own.
    pub parent: Option<usize>,
    pub label: Rc<str>,
    /// With all that it calls.
    pub weight: f64,
    pub about: T,
}

/// Each with whose code it is. A group is a root such as `[cpu 0]`.
pub fn of_profile(profile: &Profile, groups: &[Group]) -> Vec<Flame<Owner>> {
    let catalog = &profile.catalog;
    let labels = catalog.functions().map(|function| function.label.clone());
    let mut subjects = Vec::from_iter(labels.zip(owners(profile)));
    let mut roots: Map<&str, usize> = Map::default();
    let mut tree = Tree::<()>::default();
    for group in groups {
        let mut root = None;
        for name in &group.names {
            let subject = *roots.entry(name).or_insert_with(|| {
                subjects.push((format!("[{name}]").into(), Owner::Marker));
                subjects.len() - 1
            });
            root = tree.add(root, [subject], group.total.weight);
        }
        for (&stack, tally) in &group.stacks {
            tree.add(root, catalog.calls(stack).rev().map(|id| id.0 as usize), tally.weight);
        }
    }
    tree.flames(|subject, ()| subjects[subject].clone())
}

/// Those of the new runs. Each has the change of the stack that ends in it, on the comparison's
/// basis; or 0 if its function's own time, over all stacks, stayed within the noise.
pub fn of_comparison(comparison: &Comparison<'_>) -> Vec<Flame<f64>> {
    let mut tree = Tree::<f64>::default();
    let mut indices = comparison.pairing.indices.iter();
    for (runs, is_new) in comparison.sides().into_iter().zip([false, true]) {
        let part = 1.0 / runs.len() as f64;
        for (run, indices) in runs.iter().zip(&mut indices) {
            // Widths are in the unit of the side's first run.
            let unit = run.scale.zip(runs[0].scale).map_or(1.0, |(own, first)| own / first);
            let value = |tally: Tally| match run.amount(tally) {
                Some(amount) if comparison.basis != Basis::Shares => amount.value,
                _ => run.share(tally).value,
            };
            for (&stack, &tally) in &run.group.stacks {
                let calls = run.selection.profile.catalog.calls(stack).rev();
                let weight = if is_new { tally.weight * unit * part } else { 0.0 };
                if let Some(leaf) = tree.add(None, calls.map(|id| indices[id.0 as usize]), weight) {
                    tree.0[leaf].1 += value(tally) * if is_new { part } else { -part };
                }
            }
        }
    }
    let mut has_changed = vec![false; comparison.pairing.functions.len()];
    for row in &comparison.rows {
        has_changed[row.function] = row.on(comparison.basis)[0].significant;
    }
    tree.flames(|function, change| {
        let label = comparison.pairing.functions[function].label.clone();
        (label, if has_changed[function] { change } else { 0.0 })
    })
}

/// A weight and a `T` for each parent and subject.
#[derive(Default)]
struct Tree<T>(Map<(Option<usize>, usize), (f64, T)>);

impl<T: Copy + Default> Tree<T> {
    /// Adds `weight` along `path` from `node`, and returns where that ends.
    fn add(
        &mut self,
        mut node: Option<usize>,
        path: impl IntoIterator<Item = usize>,
        weight: f64,
    ) -> Option<usize> {
        for subject in path {
            let entry = self.0.entry((node, subject));
            node = Some(entry.index());
            entry.or_default().0 += weight;
        }
        node
    }

    fn flames<U>(&self, describe: impl Fn(usize, T) -> (Rc<str>, U)) -> Vec<Flame<U>> {
        let roots = self.0.iter().filter(|((parent, _), _)| parent.is_none());
        let least = NARROWEST * roots.map(|(_, (weight, _))| weight).sum::<f64>();
        let (mut flames, mut places) = (Vec::new(), Map::default());
        for (index, (&(parent, subject), &(weight, value))) in self.0.iter().enumerate() {
            // All roots stay, so that the whole is right.
            let parent = match parent.map(|parent| places.get(&parent)) {
                None if weight > 0.0 => None,
                Some(Some(&place)) if weight >= least => Some(place),
                _ => continue,
            };
            let (label, about) = describe(subject, value);
            places.insert(index, flames.len());
            flames.push(Flame { parent, label, weight, about });
        }
        flames
    }
}
