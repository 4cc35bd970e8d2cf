//! One line for each stack: its frames from the root, joined by `;`, then its weight.

use std::io::{self, Write};

use super::root;
use crate::analysis::group::Group;
use crate::model::catalog::{Catalog, FunctionId, StackId};
use crate::render::text::escape;
use crate::{Map, Set};

/// `name` without the characters that a reader would take as syntax.
fn frame(name: &str) -> String {
    let mut name = escape(name).replace(';', ":");
    // A last word that is a number reads as a second weight, and `# ` starts a comment.
    let is_number = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    let before_number = name.rfind(' ').filter(|&at| is_number(&name[at + 1..]));
    for at in [before_number, name.starts_with("# ").then_some(1)].into_iter().flatten() {
        name.replace_range(at..=at, "_");
    }
    if name.trim().is_empty() { "[unnamed]".to_owned() } else { name }
}

/// Writes the lines in order, without holding their text.
pub fn write(out: &mut dyn Write, catalog: &Catalog, groups: &[Group]) -> io::Result<()> {
    let names: Vec<String> = catalog.labels().map(frame).collect();
    let places = places(catalog, &names, groups);
    let roots =
        |group: &Group| String::from_iter(group.names.iter().map(|name| frame(&root(name)) + ";"));
    let mut groups = Vec::from_iter(groups.iter().map(|group| (roots(group), group)));
    groups.sort_by(|a, b| a.0.cmp(&b.0));
    for alike in groups.chunk_by(|a, b| a.0 == b.0) {
        let stacks = alike.iter().flat_map(|(_, group)| &group.stacks);
        let mut stacks = Vec::from_iter(stacks.map(|(id, tally)| (places[id], *id, tally.weight)));
        stacks.sort_by_key(|&(place, ..)| place);
        for same in stacks.chunk_by(|a, b| a.0 == b.0) {
            let calls = catalog.calls(same[0].1).rev().map(|function| &*names[function.0 as usize]);
            let weight = same.iter().map(|&(.., weight)| weight).sum::<f64>().round() as u64;
            if weight > 0 {
                writeln!(out, "{}{} {weight}", alike[0].0, Vec::from_iter(calls).join(";"))?;
            }
        }
    }
    Ok(())
}

/// The place of each stack's line among all, by its text. Stacks that read alike share one.
fn places(catalog: &Catalog, names: &[String], groups: &[Group]) -> Map<StackId, usize> {
    // A line is callers that end in `;` and then a leaf, so it sorts as those words do.
    let words = Vec::from_iter(names.iter().flat_map(|name| [name.clone(), format!("{name};")]));
    let mut sorted = Vec::from_iter(&words);
    sorted.sort();
    let ranks =
        Vec::from_iter(words.iter().map(|word| sorted.partition_point(|&of| of < word) as u32));

    let mut lines: Set<Vec<u32>> = Set::default();
    let mut places = Map::default();
    for &stack in groups.iter().flat_map(|group| group.stacks.keys()) {
        places.entry(stack).or_insert_with(|| {
            let rank = |(depth, id): (usize, FunctionId)| ranks[2 * id.0 as usize + depth.min(1)];
            let mut line = Vec::from_iter(catalog.calls(stack).enumerate().map(rank));
            line.reverse();
            lines.insert_full(line).0
        });
    }
    let mut in_order = Vec::from_iter(0..lines.len());
    in_order.sort_by_key(|&index| &lines[index]);
    let mut place_of_line = vec![0; lines.len()];
    in_order.into_iter().enumerate().for_each(|(place, index)| place_of_line[index] = place);
    places.values_mut().for_each(|line| *line = place_of_line[*line]);
    places
}
