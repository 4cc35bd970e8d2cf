//! One row for each function, line or module.

use std::rc::Rc;

use super::group::Group;
use super::rows::{Cost, Counted, Row};
use crate::model::catalog::{Catalog, FunctionId, StackFrame};
use crate::model::function::Function;
use crate::{Map, Set};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RowKey {
    #[default]
    Function,
    Line,
    Module,
}

/// Which row each frame belongs to. One serves all the groups of a profile.
pub struct Flat<'a> {
    catalog: &'a Catalog,
    /// What a row is about, and the function that it is in.
    subjects: Set<(Function, Option<Rc<str>>)>,
    subject_of_frame: Vec<usize>,
    /// By subject, where those are functions.
    functions: Map<usize, FunctionId>,
}

impl<'a> Flat<'a> {
    pub fn new(catalog: &'a Catalog, by: RowKey) -> Self {
        let subject = |frame: &StackFrame| {
            let function = catalog.function(frame.function);
            let renamed = |name: Rc<str>| Function::named(name, function.binary.clone());
            match by {
                RowKey::Module if !function.is_marker() => {
                    (renamed(function.binary.name.clone()), None)
                }
                RowKey::Line if !function.is_marker() => {
                    (renamed(place(frame).into()), Some(function.label.clone()))
                }
                _ => (function.clone(), None),
            }
        };
        let mut subjects = Set::default();
        // So that a subject is named once, and not for each of its frames.
        let mut known = Map::default();
        let index = |frame: &StackFrame| {
            let line = (by == RowKey::Line).then(|| (frame.file.clone(), frame.line));
            *known
                .entry((frame.function, line))
                .or_insert_with(|| subjects.insert_full(subject(frame)).0)
        };
        let subject_of_frame = catalog.frames().map(index).collect();
        let functions =
            known.into_iter().filter(|_| by == RowKey::Function).map(|((id, _), at)| (at, id));
        Self { catalog, subjects, subject_of_frame, functions: functions.collect() }
    }

    /// In no order.
    pub fn rows(&self, group: &Group) -> Vec<Row> {
        let mut costs = vec![Cost::default(); self.subjects.len()];
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            for (depth, frame) in self.catalog.stack(stack).iter().enumerate() {
                costs[self.subject_of_frame[frame.0 as usize]].add(number, depth == 0, tally);
            }
        }
        let counted = Counted::of(self.catalog, group);
        let seen =
            self.subjects.iter().zip(&costs).enumerate().filter(|(_, of)| !of.1.total.is_empty());
        seen.map(|(index, ((subject, function), cost))| Row {
            function: function.clone(),
            ..counted.row(subject, self.functions.get(&index).copied(), cost, group)
        })
        .collect()
    }
}

/// `file:line`, as far as it is known.
pub fn place(frame: &StackFrame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => format!("{file}:?"),
        (None, _) => "[no line]".to_owned(),
    }
}
