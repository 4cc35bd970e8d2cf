//! The functions that have code in a unit, and the calls inlined into each.

use std::cell::OnceCell;
use std::ops::{ControlFlow, Range};

use gimli::{DW_TAG_inlined_subroutine, DW_TAG_subprogram};

use super::units::{EntryId, Units, line, number, ranges, visit};
use crate::symbols::binary::code_address;
use crate::symbols::binary::intervals::Intervals;

pub struct Function {
    pub entry: EntryId,
    /// At least one.
    pub ranges: Vec<Range<u64>>,
    inlined: OnceCell<InlinedCalls>,
}

pub struct InlinedCall {
    /// The entry of the function that is called.
    pub callee: EntryId,
    /// The index of the inlined call that this one is made in.
    pub within: Option<usize>,
    pub file: Option<u64>,
    pub line: Option<u32>,
}

pub struct InlinedCalls {
    /// Each comes after the one that it is made in.
    pub calls: Vec<InlinedCall>,
    pub indices: Intervals<usize>,
}

impl InlinedCalls {
    /// The calls that `address` is in, the innermost first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &InlinedCall> {
        let innermost = self.indices.at(address).max().map(|&index| &self.calls[index]);
        std::iter::successors(innermost, |call| Some(&self.calls[call.within?]))
    }
}

impl Function {
    /// All in `unit`, also those that the linker discarded.
    pub fn all(units: &Units, unit: usize) -> Vec<Self> {
        let (whole, mut functions) = (units.whole(unit), Vec::new());
        visit(whole, None, &[DW_TAG_subprogram], |entry| {
            if entry.tag == DW_TAG_subprogram {
                // GNU's assembler leaves the Thumb bit in.
                let bare = |address: u64| code_address(units.architecture, address);
                let ranges: Vec<_> = ranges(whole.die_ranges(entry))
                    .map(|of| bare(of.start)..bare(of.end))
                    .collect();
                if !ranges.is_empty() {
                    let entry = EntryId { unit, offset: entry.offset };
                    functions.push(Self { entry, ranges, inlined: OnceCell::new() });
                }
            }
            ControlFlow::Continue(())
        });
        functions
    }

    pub fn inlined(&self, units: &Units) -> &InlinedCalls {
        self.inlined.get_or_init(|| self.read_inlined(units))
    }

    fn read_inlined(&self, units: &Units) -> InlinedCalls {
        let (unit, whole) = (self.entry.unit, units.whole(self.entry.unit));
        let (mut calls, mut indices) = (Vec::new(), Vec::new());
        // The depth and index of each call around the entry.
        let mut open: Vec<(isize, usize)> = Vec::new();
        // The depth of a function that is defined in this one, and has its own code.
        let mut nested = None;
        visit(whole, Some(self.entry.offset), &[DW_TAG_inlined_subroutine], |entry| {
            open.truncate(open.partition_point(|&(depth, _)| depth < entry.depth));
            nested = nested.filter(|&depth| depth < entry.depth);
            if entry.tag == DW_TAG_subprogram && entry.depth > 0 {
                nested.get_or_insert(entry.depth);
            } else if entry.tag == DW_TAG_inlined_subroutine && nested.is_none() {
                let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
                let callee = origin.and_then(|origin| units.follow(unit, origin));
                indices.extend(ranges(whole.die_ranges(entry)).map(|range| (range, calls.len())));
                calls.push(InlinedCall {
                    callee: callee.unwrap_or(EntryId { unit, offset: entry.offset }),
                    within: open.last().map(|&(_, index)| index),
                    file: number(entry, gimli::DW_AT_call_file),
                    line: line(entry, gimli::DW_AT_call_line),
                });
                open.push((entry.depth, calls.len() - 1));
            }
            ControlFlow::Continue(())
        });
        InlinedCalls { calls, indices: indices.into_iter().collect() }
    }
}
