//! The call tree, from the roots down or from the hot functions up.

use super::group::Group;
use super::rows::{Cost, Row, Sibling};
use crate::Map;
use crate::model::catalog::{Catalog, FunctionId};
use crate::model::function::{Binary, Function};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject<'a> {
    Function(FunctionId),
    Root(&'a str),
}

/// The tree's rows, parents first, without branches under `min_percent`; and how many it has in all.
/// `parts` make up `group`, and those with a name get a root.
pub fn rows(
    catalog: &Catalog,
    group: &Group,
    parts: &[Group],
    inverted: bool,
    min_percent: f64,
) -> (Vec<Row>, usize) {
    let mut nodes: Map<(Option<usize>, Subject<'_>), Cost> = Map::default();
    let mut path = Vec::new();
    let parts = if parts.is_empty() { std::slice::from_ref(group) } else { parts };
    let stacks = parts.iter().flat_map(|part| part.stacks.iter().map(move |stack| (part, stack)));
    for (number, (part, (&stack, &tally))) in stacks.enumerate() {
        let root = part.names.first().filter(|_| parts.len() > 1).map(|name| Subject::Root(name));
        path.clear();
        path.extend(catalog.calls(stack).map(Subject::Function).chain(root).enumerate());
        if !inverted {
            path.reverse();
        }
        let mut parent = None;
        for &(depth, subject) in &path {
            let node = nodes.entry((parent, subject));
            parent = Some(node.index());
            node.or_default().add(number, depth == 0, tally);
        }
    }

    let mut children: Map<Option<usize>, Vec<(usize, Row)>> = Map::default();
    for (index, (&(parent, subject), cost)) in nodes.iter().enumerate() {
        if 100.0 * cost.total.weight >= min_percent * group.total.weight {
            let row = match subject {
                Subject::Function(function) => Row::new(catalog.function(function), cost, group),
                Subject::Root(name) => {
                    let root = Function::named(format!("[{name}]").into(), Binary::default());
                    Row::new(&root, cost, group)
                }
            };
            children.entry(parent).or_default().push((index, row));
        }
    }

    // A stack can be too deep for recursion.
    let mut rows = Vec::new();
    let mut pending = Vec::new();
    let (mut parent, mut depth) = (None, 0);
    loop {
        let mut siblings = children.swap_remove(&parent).unwrap_or_default();
        siblings.sort_by(|(_, a), (_, b)| a.by_total(b));
        let count = siblings.len();
        for (place, (index, row)) in siblings.into_iter().enumerate().rev() {
            let sibling = match count {
                1 => Sibling::Only,
                _ if place + 1 == count => Sibling::Last,
                _ => Sibling::Earlier,
            };
            pending.push((index, Row { depth: Some(depth), sibling, ..row }, depth + 1));
        }
        let Some((index, row, next_depth)) = pending.pop() else {
            return (rows, nodes.len());
        };
        rows.push(row);
        (parent, depth) = (Some(index), next_depth);
    }
}
