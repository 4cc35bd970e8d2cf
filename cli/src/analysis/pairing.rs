//! Finding each function of one profile in another, whose binaries may be rebuilt or renamed.

use std::rc::Rc;

use crate::model::function::{self, Binary, Function};
use crate::model::profile::Profile;
use crate::{Map, Set};

/// The functions of two profiles as one list.
pub struct Pairing {
    /// As the new profile has them, where it does.
    pub functions: Vec<Function>,
    /// For the old profile and the new, the index in `functions` of each of its own.
    pub indices: [Vec<usize>; 2],
}

impl Pairing {
    pub fn new(old: &Profile, new: &Profile) -> Self {
        let binaries = pair_binaries(old, new);
        let in_new_binary = |function: &Function| {
            let binary = binaries.get(&function.binary).copied().unwrap_or(&function.binary);
            Function { binary: binary.clone(), ..function.clone() }
        };
        let old: Vec<Function> = old.code.functions().map(in_new_binary).collect();
        let mut functions: Vec<Function> = new.code.functions().cloned().collect();
        let new_indices = (0..functions.len()).collect();

        let partners = pair_functions(&old, &functions);
        let index = |(function, partner): (Function, Option<usize>)| {
            partner.unwrap_or_else(|| {
                functions.push(function);
                functions.len() - 1
            })
        };
        let old_indices = old.into_iter().zip(partners).map(index).collect();
        function::tell_apart(&mut functions);
        Self { functions, indices: [old_indices, new_indices] }
    }

    /// The label of each of one side's functions.
    pub fn labels(&self, side: usize) -> impl Iterator<Item = &str> {
        self.indices[side].iter().map(|&index| &*self.functions[index].label)
    }
}

/// For each of `old`, its index in `new`.
fn pair_functions(old: &[Function], new: &[Function]) -> Vec<Option<usize>> {
    let mut by_name: Map<_, [Vec<usize>; 2]> = Map::default();
    for (side, functions) in [old, new].into_iter().enumerate() {
        for (index, function) in functions.iter().enumerate() {
            by_name.entry((&function.binary, &function.name)).or_default()[side].push(index);
        }
    }
    let place = |of: &Function| of.definition.as_ref().map(|at| (at.file.clone(), at.rank));
    // It may have moved to another file, or one build may lack debug information.
    let needs_no_place = |a: &Function, b: &Function| {
        (a.has_unique_name && b.has_unique_name) || a.definition.is_none() || b.definition.is_none()
    };
    let mut partners = vec![None; old.len()];
    for [in_old, in_new] in by_name.into_values() {
        if let (&[a], &[b]) = (&in_old[..], &in_new[..])
            && needs_no_place(&old[a], &new[b])
        {
            partners[a] = Some(b);
            continue;
        }
        let mut by_place: Map<_, _> = in_new.iter().map(|&at| (place(&new[at]), at)).collect();
        for index in in_old {
            partners[index] = by_place.swap_remove(&place(&old[index]));
        }
    }
    partners
}

/// Whether an old binary is a new one, given the share of their sampled functions that both have.
type Rule<'a> = &'a dyn Fn(&Binary, &Binary, f64) -> bool;

/// The new binary for each old one that has one.
fn pair_binaries<'a>(old: &'a Profile, new: &'a Profile) -> Map<&'a Binary, &'a Binary> {
    let [mut old_left, mut new_left] = [old, new].map(|profile| {
        let mut names: Map<&Binary, Set<&Rc<str>>> = Map::default();
        for function in profile.code.functions() {
            names.entry(&function.binary).or_default().insert(&function.name);
        }
        names
    });
    let is_main = |profile: &Profile, binary: &Binary| {
        profile.main_binary.as_ref().is_some_and(|main| main.is(binary))
    };
    let is_file = |binary: &Binary| !binary.path.is_empty();
    let rules: [Rule<'_>; 5] = [
        &|a, b, _| a == b,
        &|a, b, _| a.name == b.name,
        &|a, b, _| is_main(old, a) && is_main(new, b),
        &|a, b, shared| is_file(a) && is_file(b) && shared > 0.0 && stem(a) == stem(b),
        &|a, b, shared| is_file(a) && is_file(b) && shared > 0.5,
    ];
    let mut pairs = Map::default();
    for rule in rules {
        old_left.retain(|&binary, names| {
            let shared = |others: &Set<&Rc<str>>| {
                let both = names.intersection(others).count();
                both as f64 / (names.len() + others.len() - both) as f64
            };
            let rated = new_left.iter().map(|(&other, names)| (other, shared(names)));
            let fitting = rated.filter(|&(other, shared)| rule(binary, other, shared));
            let Some((best, _)) = fitting.max_by(|a, b| a.1.total_cmp(&b.1)) else { return true };
            new_left.shift_remove(best);
            pairs.insert(binary, best);
            false
        });
    }
    pairs
}

/// Its name without a version, a hash or an ending.
fn stem(binary: &Binary) -> &str {
    let name = binary.name.rsplit(['/', '\\']).next().unwrap_or_default();
    name.split(['.', '-']).next().unwrap_or_default()
}
