//! The places that stacks pass through. Each figure beside a line of code is a sum over some.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::group::Group;
use crate::model::catalog::{Catalog, FrameId, FunctionId, StackId};
use crate::model::tally::Tally;
use crate::{Map, Set};

/// How a frame stands to its sample's program counter.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Leaf,
    /// The leaf was inlined into it.
    AroundLeaf,
    Caller,
}

pub type Spot = (FrameId, Role);

/// Leaf first.
pub fn of_stack(catalog: &Catalog, stack: StackId) -> impl Iterator<Item = Spot> {
    catalog.stack(stack).iter().scan(Role::Leaf, |role, &frame| {
        let is_around = *role != Role::Caller && catalog.frame(frame).inlined;
        let next = if is_around { Role::AroundLeaf } else { Role::Caller };
        Some((frame, std::mem::replace(role, next)))
    })
}

/// A spot is known by its index in `all`.
pub struct Spots {
    pub all: Set<Spot>,
    of_function: Map<FunctionId, Vec<u32>>,
    /// By the path of their binary, and their address.
    leaves: BTreeMap<(Rc<str>, u64), Vec<u32>>,
}

impl Spots {
    pub fn new(catalog: &Catalog, all: Set<Spot>) -> Self {
        let mut spots = Self { all, of_function: Map::default(), leaves: BTreeMap::new() };
        for (&(frame, role), index) in spots.all.iter().zip(0..) {
            let frame = catalog.frame(frame);
            spots.of_function.entry(frame.function).or_default().push(index);
            if role == Role::Leaf {
                let binary = catalog.function(frame.function).binary.path.clone();
                spots.leaves.entry((binary, frame.address)).or_default().push(index);
            }
        }
        spots
    }

    pub fn of_function(&self, function: FunctionId) -> impl Iterator<Item = (u32, Spot)> {
        let indices = self.of_function.get(&function).into_iter().flatten();
        indices.map(|&index| (index, self.all[index as usize]))
    }

    /// The leaves at these addresses, of whatever function.
    pub fn leaves_in(
        &self,
        binary: &Rc<str>,
        at: Range<u64>,
    ) -> impl Iterator<Item = u32> + use<'_> {
        let range = self.leaves.range((binary.clone(), at.start)..(binary.clone(), at.end));
        range.flat_map(|(_, spots)| spots).copied()
    }
}

/// What a group's samples come to at one function's spots, and at every leaf.
pub struct Sums<'a> {
    pub spots: Spots,
    group: &'a Group,
    /// For each spot, the indices of the group's stacks that have it.
    stacks: Vec<Vec<u32>>,
}

impl<'a> Sums<'a> {
    pub fn new(catalog: &Catalog, group: &'a Group, function: FunctionId) -> Self {
        let is_needed =
            |&(frame, role): &Spot| role == Role::Leaf || catalog.frame(frame).function == function;
        let mut stacks: Map<Spot, Vec<u32>> = Map::default();
        for (&stack, number) in group.stacks.keys().zip(0..) {
            for spot in of_stack(catalog, stack).filter(is_needed) {
                stacks.entry(spot).or_default().push(number);
            }
        }
        let (spots, stacks) = stacks.into_iter().unzip();
        Self { spots: Spots::new(catalog, spots), group, stacks }
    }

    /// A stack counts once, however many of `spots` it has.
    pub fn over(&self, spots: &[u32]) -> Tally {
        let mut stacks = Vec::from_iter(spots.iter().flat_map(|&of| &self.stacks[of as usize]));
        stacks.sort();
        stacks.dedup();
        stacks.into_iter().map(|&stack| self.group.stacks[stack as usize]).sum()
    }
}
