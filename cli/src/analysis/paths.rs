//! Many stacks as one tree of spots, of a size that a page can hold.

use super::spots::{self, Role, Spot};
use crate::Set;
use crate::model::catalog::{Catalog, StackId};

/// Stands for the callers that a tree has no room for.
const RARE: &str = "[rare callers]";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    /// Indices into the lists of these.
    Spot(u32),
    Marker(u32),
}

#[derive(Default)]
pub struct Paths {
    /// Each with the index of its parent, which comes before it.
    pub nodes: Set<(Option<u32>, Step)>,
    pub spots: Set<Spot>,
    /// The first is [`RARE`], and the others are the roots of groups.
    pub markers: Set<String>,
    /// The node at which each stack ends.
    pub leaves: Vec<u32>,
    /// That of the stacks which lost callers.
    pub rare_weight: f64,
}

/// A stack with the names of its group, and its weight.
pub type Weighed<'a> = (&'a [String], StackId, f64);

impl Paths {
    /// With more than `most_nodes`, the lightest stacks keep only the calls that they share with
    /// heavier ones, and their leaves.
    pub fn new(catalog: &Catalog, stacks: &[Weighed<'_>], most_nodes: usize) -> Self {
        let mut all = Self { markers: Set::from_iter([RARE.to_owned()]), ..Self::default() };
        for &(roots, stack, _) in stacks {
            let roots = roots.iter().map(|name| all.markers.insert_full(format!("[{name}]")).0);
            let mut steps = Vec::from_iter(roots.map(|index| Step::Marker(index as u32)));
            let first_spot = steps.len();
            let spots = spots::of_stack(catalog, stack).map(|spot| all.spots.insert_full(spot).0);
            steps.extend(spots.map(|index| Step::Spot(index as u32)));
            steps[first_spot..].reverse();
            all.add(steps);
        }
        if all.nodes.len() <= most_nodes {
            return all;
        }
        let mut weights = vec![0.0; all.nodes.len()];
        for (&leaf, &(.., weight)) in all.leaves.iter().zip(stacks) {
            all.way_up(leaf).for_each(|node| weights[node] += weight);
        }
        let mut sorted = weights.clone();
        sorted.sort_by(|a, b| b.total_cmp(a));
        // Each node that is kept may bring a marker, and any number of leaves.
        let mut kept = most_nodes / 2;
        loop {
            let fewer = all.without(stacks, |node| weights[node] <= sorted[kept]);
            if fewer.nodes.len() <= most_nodes || kept == 0 {
                return Self { spots: all.spots, markers: all.markers, ..fewer };
            }
            kept /= 4;
        }
    }

    fn add(&mut self, steps: impl IntoIterator<Item = Step>) {
        let child = |parent, step| Some(self.nodes.insert_full((parent, step)).0 as u32);
        let leaf = steps.into_iter().fold(None, child);
        self.leaves.push(leaf.expect("a stack has a frame"));
    }

    fn way_up(&self, leaf: u32) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(leaf as usize), |&node| Some(self.nodes[node].0? as usize))
    }

    /// Its nodes and leaves, with a marker in place of the callers that are rare.
    fn without(&self, stacks: &[Weighed<'_>], is_rare: impl Fn(usize) -> bool) -> Self {
        let mut fewer = Self::default();
        for (&leaf, &(.., weight)) in self.leaves.iter().zip(stacks) {
            let mut steps =
                Vec::from_iter(self.way_up(leaf).map(|node| match self.nodes[node].1 {
                    Step::Spot(spot)
                        if self.spots[spot as usize].1 == Role::Caller && is_rare(node) =>
                    {
                        Step::Marker(0)
                    }
                    step => step,
                }));
            steps.dedup_by(|a, b| (*a, *b) == (Step::Marker(0), Step::Marker(0)));
            fewer.rare_weight += if steps.contains(&Step::Marker(0)) { weight } else { 0.0 };
            fewer.add(steps.into_iter().rev());
        }
        fewer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rare_stacks_keep_their_leaves_and_what_they_share_with_heavy_ones() {
        let mut catalog = Catalog::default();
        let stacks = [("a b c d", 100.0), ("a b e f g h i j k", 1.0), ("a l m n o p q d", 2.0)];
        let stacks = stacks.map(|(names, weight)| {
            let frames = Vec::from_iter(names.rsplit(' ').map(|name| catalog.add_marker(name)));
            (&[][..], catalog.add_stack(&frames), weight)
        });
        let paths = Paths::new(&catalog, &stacks, 8);
        let name = |node: usize| match paths.nodes[node].1 {
            Step::Spot(spot) => {
                &*catalog.function(catalog.frame(paths.spots[spot as usize].0).function).name
            }
            Step::Marker(marker) => &paths.markers[marker as usize],
        };
        let shown =
            paths.leaves.iter().map(|&leaf| Vec::from_iter(paths.way_up(leaf).map(name)).join(" "));
        assert_eq!(
            Vec::from_iter(shown),
            ["d c b a", "k [rare callers] b a", "d [rare callers] a"]
        );
        assert_eq!(paths.rare_weight, 3.0);
        assert_eq!(Paths::new(&catalog, &stacks, 18).rare_weight, 0.0);
    }
}
