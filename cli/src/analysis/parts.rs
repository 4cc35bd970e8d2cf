//! The parts of what was profiled: its crates, folders or files, its programs and its libraries.

use std::rc::Rc;

use super::code_owner::{self, Owner};
use super::group::Group;
use crate::Map;
use crate::model::function::Function;
use crate::model::name_parts::Name;
use crate::model::profile::Profile;

/// Colours that people tell apart.
const MOST_PARTS: usize = 12;
/// A part with more of the graph is divided, where it can be.
const LARGEST: f64 = 0.4;

pub struct Part {
    pub name: String,
    pub is_library: bool,
}

/// Functions whose places begin alike.
struct Branch {
    functions: Vec<usize>,
    /// The first word of their places that tells them from the other branches.
    depth: usize,
    area: f64,
}

/// The parts, largest first, and that of each function. A marker has none.
pub fn of(profile: &Profile, group: &Group) -> (Vec<Part>, Vec<Option<usize>>) {
    let (catalog, owners) = (&profile.catalog, code_owner::owners(profile));
    let about = catalog.functions().zip(code_owner::files(profile)).zip(&owners);
    let places = Vec::from_iter(about.map(|((of, file), &owner)| place(of, file, owner)));
    let mut areas = vec![0.0; places.len()];
    for (&stack, tally) in &group.stacks {
        catalog.calls(stack).for_each(|function| areas[function.0 as usize] += tally.weight);
    }
    let divide = |functions: &[usize], depth: usize| {
        let mut branches: Map<Option<&Rc<str>>, Branch> = Map::default();
        for &function in functions {
            let new = || Branch { functions: Vec::new(), depth, area: 0.0 };
            let branch = branches.entry(places[function].get(depth)).or_insert_with(new);
            branch.functions.push(function);
            branch.area += areas[function];
        }
        Vec::from_iter(branches.into_values())
    };
    let common = |branch: &Branch| {
        let first = &places[branch.functions[0]];
        let alike = |&of: &usize| places[of].iter().zip(first).take_while(|(a, b)| a == b).count();
        &first[..branch.functions.iter().map(alike).min().unwrap_or(0)]
    };

    let is_drawn = |&function: &usize| areas[function] > 0.0 && owners[function] != Owner::Marker;
    let mut branches = divide(&Vec::from_iter((0..places.len()).filter(is_drawn)), 0);
    let whole: f64 = branches.iter().map(|branch| branch.area).sum();
    loop {
        branches.sort_by(|a, b| b.area.total_cmp(&a.area));
        let is_too_large = |branch: &Branch| {
            let is_kernel = branch.depth == 0 && owners[branch.functions[0]] == Owner::Kernel;
            let depth = common(branch).len();
            (is_kernel || branch.area > LARGEST * whole)
                && branch.functions.iter().any(|&function| places[function].len() > depth)
        };
        let Some(index) = branches.iter().position(is_too_large) else { break };
        let branch = branches.swap_remove(index);
        branches.extend(divide(&branch.functions, common(&branch).len()));
    }

    let name = |branch: &Branch, more: usize| {
        let words = common(branch);
        let is_telling = |at: &usize| &*words[*at] != "src";
        let telling = Vec::from_iter((0..words.len()).filter(is_telling));
        let own = telling.iter().filter(|&&at| at >= branch.depth).count().clamp(1, 2);
        let shown = match branch.depth {
            0 => &telling[..telling.len().min(1)],
            _ => &telling[telling.len().saturating_sub(own + more)..],
        };
        Vec::from_iter(shown.iter().map(|&at| &*words[at])).join("/")
    };
    let named = if branches.len() > MOST_PARTS { MOST_PARTS - 1 } else { branches.len() };
    let mut parts = Vec::from_iter(branches[..named].iter().map(|branch| {
        let namesakes = branches[..named].iter().filter(|of| name(of, 0) == name(branch, 0));
        let is_library = owners[branch.functions[0]] == Owner::Library;
        Part { name: name(branch, usize::from(namesakes.count() > 1)), is_library }
    }));
    parts
        .extend((named < branches.len()).then(|| Part { name: "others".into(), is_library: true }));
    let mut of_function = vec![None; places.len()];
    for (index, branch) in branches.iter().enumerate() {
        branch.functions.iter().for_each(|&of| of_function[of] = Some(index.min(named)));
    }
    (parts, of_function)
}

/// A library's name. Otherwise the binary, and then the path of the source or else of the name.
fn place(function: &Function, file: Option<&str>, owner: Owner) -> Vec<Rc<str>> {
    let name = Name::parse(&function.name).filter(|name| name.parts.len() > 1);
    let binary = function.binary.name.clone();
    match (owner, file, name) {
        (Owner::Library, _, Some(name)) if !code_owner::is_shared_library(&binary) => {
            vec![code_owner::namespace(&name).trim_start_matches(['&', '*']).into()]
        }
        (Owner::Library, ..) if code_owner::is_shared_library(&binary) => vec![binary],
        (Owner::Library, ..) => vec!["libraries".into()],
        (_, Some(file), _) => {
            let words = file.split(['/', '\\']).filter(|word| !matches!(*word, "" | "." | ".."));
            [binary].into_iter().chain(words.map(Rc::from)).collect()
        }
        (_, None, Some(name)) => {
            let path = name.path();
            let modules = path.rsplit_once("::").map_or("", |(modules, _)| modules).split("::");
            [binary].into_iter().chain(modules.map(Rc::from)).collect()
        }
        (_, None, None) => vec![binary],
    }
}
