//! Finding each function of one profile in another, whose binaries may be rebuilt or renamed.

use std::iter::successors;
use std::rc::Rc;

use crate::model::function::{self, Binary, Function};
use crate::model::layout::file_name;
use crate::model::profile::Profile;
use crate::{Map, Set};

/// The functions of several profiles as one list.
pub struct Pairing {
    /// Each as the newest profile that has it does.
    pub functions: Vec<Function>,
    /// For each profile, the index in `functions` of each of its own.
    pub indices: Vec<Vec<usize>>,
    main_binary: Option<Binary>,
    /// For each profile, the newest file name for each of its binaries' own.
    names: Vec<Map<Rc<str>, Rc<str>>>,
}

impl Pairing {
    /// `profiles` are oldest first.
    pub fn new(profiles: &[&Profile]) -> Self {
        let main_binary = profiles.last().and_then(|newest| newest.main_binary.clone());
        let (functions, indices, names) = Default::default();
        let mut pairing = Self { functions, indices, main_binary, names };
        profiles.iter().rev().for_each(|profile| pairing.add_older(profile));
        pairing.indices.reverse();
        pairing.names.reverse();
        pairing.join_aliases(profiles);
        function::tell_apart(&mut pairing.functions);
        pairing
    }

    /// What the binary called `name` in the profile with this index is called in the newest.
    pub fn newest_name(&self, profile: usize, name: &Rc<str>) -> Rc<str> {
        self.names[profile].get(name).unwrap_or(name).clone()
    }

    /// Makes one of two functions where a profile lacks one, and has the same code as the other.
    fn join_aliases(&mut self, profiles: &[&Profile]) {
        let mut names = Vec::from_iter(self.functions.iter().map(|of| Set::from_iter([&of.name])));
        let mut is_in = vec![vec![false; profiles.len()]; names.len()];
        for (at, (profile, indices)) in profiles.iter().zip(&self.indices).enumerate() {
            indices.iter().for_each(|&function| is_in[function][at] = true);
            for (function, alias) in profile.catalog.aliases() {
                names[indices[function.0 as usize]].insert(alias);
            }
        }
        let mut bearers: Map<_, Vec<usize>> = Map::default();
        for (index, function) in self.functions.iter().enumerate() {
            names[index]
                .iter()
                .for_each(|&name| bearers.entry((&function.binary, name)).or_default().push(index));
        }
        let mut joined = Vec::from_iter(0..names.len());
        let end = |joined: &[usize], from: usize| {
            successors(Some(from), |&at| Some(joined[at]).filter(|&next| next != at))
                .last()
                .unwrap_or(from)
        };
        // The oldest come first, so that the newest name stays.
        for (index, function) in self.functions.iter().enumerate().rev() {
            let stands_in = |&&other: &&usize| {
                self.functions[other].name != function.name
                    && is_in[other].iter().zip(&is_in[index]).any(|(&other, &own)| other && !own)
            };
            let mut others =
                names[index].iter().flat_map(|&name| &bearers[&(&function.binary, name)]);
            if let Some(&other) = others.find(stands_in) {
                joined[index] = end(&joined, other);
            }
        }
        self.indices.iter_mut().flatten().for_each(|index| *index = end(&joined, *index));
    }

    fn add_older(&mut self, profile: &Profile) {
        let mut old: Vec<Function> = profile.catalog.functions().cloned().collect();
        let mains = [&profile.main_binary, &self.main_binary].map(Option::as_ref);
        let binaries = pair_binaries([&old, &self.functions], mains);
        let name = |binary: &Binary| Rc::from(file_name(&binary.name));
        self.names.push(binaries.iter().map(|(old, new)| (name(old), name(new))).collect());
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
        &|a, b, shared| is_file(a) && is_file(b) && shared > 0.0 && stem(a) == stem(b),
        &|a, b, shared| is_file(a) && is_file(b) && shared > 0.5,
        &|a, b, _| is_main(0, a) && is_main(1, b),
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
