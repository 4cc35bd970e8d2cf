//! What a function's code says of how it is entered.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use tickprof_unwind::code::{Control, Effect, Target};

use super::demangle::{demangle, is_cold_part};
use super::{Binary, Text, is_named};

/// How many instructions a loop that does nothing can have.
const LONGEST_EMPTY_LOOP: usize = 4;
/// How far the counts of other branches are followed, to learn how often one was taken.
const DEEPEST: usize = 256;

/// A symbol's addresses and its name. A compiler may split a function into several.
type Part<'a> = (Range<u64>, &'a str);

/// The jumps and branches that have run within one function, and how often each instruction has.
struct Flow<'a> {
    text: &'a Text,
    counts: &'a BTreeMap<u64, u64>,
    /// By their targets.
    jumps: HashMap<u64, Vec<u64>>,
}

impl Binary {
    /// Where the functions are entered that the user calls `wanted`.
    pub fn entries_of(&self, wanted: &str) -> Vec<u64> {
        let word = wanted.split(['(', '<']).next().and_then(|path| path.rsplit("::").next());
        let is_it = |name: &str| {
            name.contains(word.unwrap_or_default())
                && !is_cold_part(name)
                && (name == wanted || is_named(&demangle(name), wanted))
        };
        let symbols = self.table.symbols().iter();
        let named = symbols.filter(|of| is_it(&of.name) || of.aliases.iter().any(|of| is_it(of)));
        named.map(|symbol| symbol.range.start).collect()
    }

    /// By the address of each entry: how often it was reached from outside its function. `counts` says
    /// how often each instruction has run.
    pub fn calls(&self, counts: &BTreeMap<u64, u64>) -> HashMap<u64, u64> {
        let mut functions: HashMap<(&str, u64), Vec<Part<'_>>> = HashMap::default();
        let has_run = |(range, _): &Part<'_>| counts.range(range.clone()).next().is_some();
        let symbols = Vec::from_iter(self.symbols().filter(has_run));
        for (range, name) in &symbols {
            let whole = [".part.", ".cold"].iter().filter_map(|mark| name.find(mark)).min();
            let whole = &name[..whole.unwrap_or(name.len())];
            // Static functions of one name are apart, and a part is of the nearest.
            let is_part = whole.len() < name.len();
            let namesakes = is_part.then_some(&symbols).into_iter().flatten();
            let starts = namesakes.filter(|of| of.1 == whole).map(|of| of.0.start);
            let start = starts.min_by_key(|start| start.abs_diff(range.start));
            functions
                .entry((whole, start.unwrap_or(range.start)))
                .or_default()
                .push((range.clone(), name));
        }
        let mut calls = HashMap::default();
        for parts in functions.values() {
            let Some(text) = &self.text else { break };
            let mut flow = Flow { text, counts, jumps: HashMap::default() };
            let is_other_part = |from: &Range<u64>, to: u64| {
                parts
                    .iter()
                    .any(|(part, name)| part != from && part.start == to && name.contains(".part."))
            };
            for (part, _) in parts {
                for (&address, _) in counts.range(part.clone()) {
                    let target = text.decode(address).and_then(|found| match found.control {
                        Control::Call(Target::Address(to)) => is_other_part(part, to).then_some(to),
                        control => control.jumps_to(),
                    });
                    target
                        .into_iter()
                        .for_each(|to| flow.jumps.entry(to).or_default().push(address));
                }
            }
            let entries = parts.iter().filter(|(_, name)| !is_cold_part(name));
            calls.extend(entries.map(|(part, _)| (part.start, flow.entries(part))));
        }
        calls
    }

    /// Whether `address` is in a loop that never ends, and does nothing but wait.
    pub fn is_in_empty_loop(&self, address: u64) -> bool {
        let next = |&at: &u64| {
            let found = self.text.as_ref()?.decode(at)?;
            match found.control {
                Control::Jump(Target::Address(to)) => Some(to),
                Control::Next if found.effects().next().is_some() => None,
                Control::Halt | Control::Padding | Control::Unmask | Control::Next => {
                    Some(at.wrapping_add(found.length.into()))
                }
                _ => None,
            }
        };
        let waits = |at: &u64| {
            let found = self.text.as_ref().and_then(|text| text.decode(*at));
            found.is_some_and(|found| found.control == Control::Halt)
        };
        let path = std::iter::successors(next(&address), next).take(LONGEST_EMPTY_LOOP);
        let path = Vec::from_iter(path);
        // The decoders do not know all that an instruction does.
        path.iter()
            .position(|&at| at == address)
            .is_some_and(|last| last == 0 || path[..=last].iter().any(waits))
    }
}

impl Flow<'_> {
    fn count(&self, address: u64) -> u64 {
        self.counts.get(&address).copied().unwrap_or(0)
    }

    /// A loop may begin at a function's first instruction, and that may fault and run again.
    fn entries(&self, function: &Range<u64>) -> u64 {
        let (start, mut count) = (function.start, self.count(function.start));
        if let Some(first) = self.text.decode(start).filter(|first| first.control.is_plain())
            && first.effects().any(|of| matches!(of, Effect::Load { .. } | Effect::Store { .. }))
            && function.contains(&(start + u64::from(first.length)))
        {
            count = count.min(self.not_by_jumps(start + u64::from(first.length), DEEPEST));
        }
        count.saturating_sub(self.by_jumps(start, DEEPEST))
    }

    fn not_by_jumps(&self, address: u64, depth: usize) -> u64 {
        self.count(address).saturating_sub(self.by_jumps(address, depth))
    }

    /// A branch was taken as often as it did not lead to the next instruction. Each has one target, so
    /// the branches that this asks about make a tree.
    fn by_jumps(&self, address: u64, depth: usize) -> u64 {
        let taken = |&jump: &u64| {
            let branch =
                self.text.decode(jump).filter(|of| matches!(of.control, Control::Branch(_)));
            let next = branch.filter(|_| depth > 0).map(|of| jump + u64::from(of.length));
            self.count(jump)
                .saturating_sub(next.map_or(0, |next| self.not_by_jumps(next, depth - 1)))
        };
        self.jumps.get(&address).into_iter().flatten().map(taken).sum()
    }
}
