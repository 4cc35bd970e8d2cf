//! Finding each function of one profile in another, whose binaries may be rebuilt or renamed.

use std::rc::Rc;

use crate::model::function::{self, Binary, Function};
use crate::model::profile::Profile;
use crate::{Map, Set};

/// The functions of several profiles as one list.
pub struct Pairing {
    /// Each as the newest profile that has it does.
    pub functions: Vec<Function>,
    /// For each profile, the index in `functions` of each of its own.
    pub indices: Vec<Vec<usize>>,
    main_binary: Option<Binary>,
}

impl Pairing {
    /// `profiles` are oldest first.
    pub fn new(profiles: &[&Profile]) -> Self {
        let main_binary = profiles.last().and_then(|newest| newest.main_binary.clone());
        let mut pairing = Self { functions: Vec::new(), indices: Vec::new(), main_binary };
        profiles.iter().rev().for_each(|profile| pairing.add_older(profile));
        pairing.indices.reverse();
        function::tell_apart(&mut pairing.functions);
        pairing
    }

    fn add_older(&mut self, profile: &Profile) {
        let mut old: Vec<Function> = profile.catalog.functions().cloned().collect();
        let mains = [&profile.main_binary, &self.main_binary].map(Option::as_ref);
        let binaries = pair_binaries([&old, &self.functions], mains);
        for function in &mut old {
            function.binary = binaries.get(&function.binary).unwrap_or(&function.binary).clone();
        }
        let partners = pair_functions(&old, &self.functions);
        let index = |(function, partner): (Function, Option<usize>)| {
            partner.unwrap_or_else(|| {
                self.functions.push(function);
                self.functions.len() - 1
            })
        };
        self.indices.push(old.into_iter().zip(partners).map(index).collect());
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
fn pair_binaries(sides: [&[Function]; 2], mains: [Option<&Binary>; 2]) -> Map<Binary, Binary> {
    let [mut old_left, mut new_left] = sides.map(|functions| {
        let mut names: Map<&Binary, Set<&Rc<str>>> = Map::default();
        for function in functions {
            names.entry(&function.binary).or_default().insert(&function.name);
        }
        names
    });
    let is_main = |side: usize, binary: &Binary| mains[side].is_some_and(|main| main.is(binary));
    let is_file = |binary: &Binary| !binary.path.is_empty();
    let rules: [Rule<'_>; 5] = [
        &|a, b, _| a == b,
        &|a, b, _| a.name == b.name,
        &|a, b, _| is_main(0, a) && is_main(1, b),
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
            pairs.insert(binary.clone(), best.clone());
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
