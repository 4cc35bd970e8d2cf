//! One row for each function, line or module.

use std::hash::Hash;
use std::rc::Rc;

use clap::ValueEnum;

use super::{Cost, Row};
use crate::profile::code::{Code, Frame, Function};
use crate::profile::group::Group;
use crate::{Map, Set};

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum By {
    #[default]
    Function,
    Line,
    Module,
}

/// Which row each frame belongs to. One serves all the groups of a profile.
pub struct Flat<'a> {
    code: &'a Code,
    /// What a row is about, and the function that it is in.
    subjects: Set<(Function, Option<Rc<str>>)>,
    subject_of_frame: Vec<usize>,
}

impl<'a> Flat<'a> {
    pub fn new(code: &'a Code, by: By) -> Self {
        let line_of = |frame: &Frame| (frame.file.clone(), frame.line);
        Self::with(
            code,
            |frame| (by == By::Line).then(|| line_of(frame)),
            |frame, function| {
                let renamed = |name: Rc<str>| Function { name, module: function.module.clone() };
                match by {
                    By::Module if !function.is_marker() => (renamed(function.module.clone()), None),
                    By::Line if !function.is_marker() => {
                        (renamed(place(frame).into()), Some(function.name.clone()))
                    }
                    _ => (function.clone(), None),
                }
            },
        )
    }

    /// By function name alone, for comparing binaries whose file names differ.
    pub fn by_name(code: &'a Code) -> Self {
        let module = Rc::<str>::from("");
        Self::with(
            code,
            |_| (),
            |_, function| (Function { name: function.name.clone(), module: module.clone() }, None),
        )
    }

    /// Frames of one function with the same `part` have one subject, so it is named only once.
    fn with<Part: Eq + Hash>(
        code: &'a Code,
        part: impl Fn(&Frame) -> Part,
        subject: impl Fn(&Frame, &Function) -> (Function, Option<Rc<str>>),
    ) -> Self {
        let mut subjects = Set::default();
        let mut known = Map::default();
        let index = |frame: &Frame| {
            *known.entry((frame.function, part(frame))).or_insert_with(|| {
                subjects.insert_full(subject(frame, code.function(frame.function))).0
            })
        };
        let subject_of_frame = code.frames().map(index).collect();
        Self { code, subjects, subject_of_frame }
    }

    /// In no order.
    pub fn rows(&self, group: &Group) -> Vec<Row> {
        let mut costs = vec![Cost::default(); self.subjects.len()];
        for (number, (&stack, &tally)) in group.stacks.iter().enumerate() {
            for (depth, frame) in self.code.stack(stack).iter().enumerate() {
                costs[self.subject_of_frame[frame.0 as usize]].add(number, depth == 0, tally);
            }
        }
        let seen = self.subjects.iter().zip(&costs).filter(|(_, cost)| !cost.total.is_empty());
        seen.map(|((subject, function), cost)| Row {
            function: function.clone(),
            ..Row::new(subject, cost, &group.total)
        })
        .collect()
    }
}

/// `file:line`, as far as it is known.
pub fn place(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => format!("{file}:?"),
        (None, _) => "[no line]".to_owned(),
    }
}
