//! The namespaces, types and functions around a function.
//!
//! GCC gives no linkage name to a C++ function that only its own file can see, such as a lambda.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::rc::Rc;

use foldhash::HashMap;
use gimli::{DW_TAG_namespace, DW_TAG_subprogram, DwTag, UnitOffset};

use super::declaration::Declaration;
use super::units::{EntryId, Units, visit};
use crate::symbols::binary::demangle::demangle;

const SCOPES: [DwTag; 5] = [
    DW_TAG_namespace,
    DW_TAG_subprogram,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
];
/// Only damage nests them deeper, or in a loop.
const DEEPEST: usize = 32;

pub struct Scopes {
    unit: usize,
    parents: HashMap<UnitOffset, (UnitOffset, DwTag)>,
    /// The functions with a name and no linkage name.
    by_name: HashMap<&'static [u8], Vec<UnitOffset>>,
}

/// A function's name with its path, and where it is written.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Qualified {
    pub name: String,
    pub file: Option<Rc<str>>,
    pub line: Option<u32>,
}

impl Scopes {
    pub fn read(units: &Units, unit: usize) -> Self {
        let mut scopes = Self { unit, parents: HashMap::default(), by_name: HashMap::default() };
        let (whole, mut open) = (units.whole(unit), Vec::new());
        visit(whole, None, &[DW_TAG_subprogram], |entry| {
            open.truncate(open.partition_point(|&(depth, _)| depth < entry.depth));
            if SCOPES.contains(&entry.tag) {
                scopes.parents.extend(open.last().map(|&(_, parent)| (entry.offset, parent)));
                open.push((entry.depth, (entry.offset, entry.tag)));
            }
            if let Some(name) = entry.attr_value(gimli::DW_AT_name)
                && !entry.has_attr(gimli::DW_AT_linkage_name)
                && let Ok(name) = whole.attr_string(name)
            {
                scopes.by_name.entry(name.slice()).or_default().push(entry.offset);
            }
            ControlFlow::Continue(())
        });
        scopes
    }

    /// `function` has its root in this unit.
    pub fn qualify(&self, units: &Units, function: &Declaration) -> Qualified {
        let mut path = Vec::from_iter(function.name.as_deref().map(String::from));
        let (mut file, mut line) = (function.file.clone(), function.line);
        let mut inner = function.root;
        while let Some(&(offset, tag)) = self.parents.get(&inner.offset)
            && inner.unit == self.unit
            && path.len() < DEEPEST
        {
            let scope = Declaration::of(units, EntryId { unit: self.unit, offset });
            // A lambda's place is that of its type.
            (file, line) = (file.or(scope.file), line.or(scope.line));
            if let Some(whole) = scope.linkage_name.filter(|_| tag == DW_TAG_subprogram) {
                path.push(demangle(&whole));
                break;
            }
            path.push(match scope.name {
                Some(name) => name.into(),
                None if tag == DW_TAG_namespace => "(anonymous namespace)".into(),
                None if path.last().is_some_and(|name| name.starts_with("operator()")) => {
                    "{lambda}".into()
                }
                None => "{unnamed type}".into(),
            });
            inner = scope.root;
        }
        path.reverse();
        Qualified { name: path.join("::"), file, line }
    }

    /// How many overloads or lambdas of the same name and path come before `function`.
    pub fn rank(&self, units: &Units, function: &Declaration) -> u32 {
        let name = function.name.as_deref().unwrap_or_default().as_bytes();
        let Some(namesakes @ [_, _, ..]) = self.by_name.get(name).map(Vec::as_slice) else {
            return 0;
        };
        let qualify = |offset| {
            self.qualify(units, &Declaration::of(units, EntryId { unit: self.unit, offset }))
        };
        // Siblings are in the same scope, or in unnamed types in the same function.
        let ancestor = |offset| match self.parents.get(offset) {
            Some((parent, _)) => self.parents.get(parent).map(|&(ancestor, _)| ancestor),
            None => None,
        };
        let own = qualify(function.root.offset);
        let near =
            namesakes.iter().filter(|&other| ancestor(other) == ancestor(&function.root.offset));
        let others = near.map(|&offset| qualify(offset));
        let before = others.filter(|other| other.name == own.name && *other < own);
        before.collect::<BTreeSet<_>>().len() as u32
    }
}
