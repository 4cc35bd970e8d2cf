//! Comparing the code in a machine's memory with a binary, function by function.
//!
//! A kernel may patch or relocate its code, and its names still hold. They do not if a function
//! lies elsewhere than the binary says. Addresses here are the binary's own.

use std::ops::Range;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSymbol};
use tickprof_unwind::Memory;
use tickprof_unwind::code::{Control, Instruction, Target, Text};

use crate::symbols::binary::{Binary, Extent, File, code_address};

/// A patch changes this many bytes of a function, or one byte in `PATCHED_PART`.
const PATCH_BYTES: usize = 8;
const PATCHED_PART: usize = 4;
/// How many functions show whether symbols fit code, and how many calls must lead to a symbol.
const ENOUGH_FUNCTIONS: usize = 2000;
const FEWEST_CALLS: usize = 3;
/// A kernel is moved by whole pages.
const PAGE: u64 = 4096;

/// How a function in memory differs from the binary's.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    /// By a patch at most.
    Slight,
    Rewritten,
    /// It is another of the binary's functions, or calls one at another place: this is another build.
    Moved,
}

/// The parts of functions that `running`, which lies at `start`, should hold.
pub fn changes(binary: &Binary, start: u64, running: &[u8]) -> Vec<(Range<u64>, Change)> {
    let Some(text) = &binary.text else { return Vec::new() };
    let in_memory = Text { memory: vec![(start, running)], ..*text };
    let size = |function: &Range<u64>| function.end - function.start;
    let size_at = |at| binary.functions().find(|of| of.start == at).map(|of| size(&of));
    let judge = |function: Range<u64>| {
        let end = function.end.min(start.saturating_add(running.len() as u64));
        let part = Some(function.start.max(start)..end).filter(|part| !part.is_empty())?;
        let theirs = &running[(part.start - start) as usize..(part.end - start) as usize];
        let differing_from = |other: Range<u64>| {
            let mut own = vec![0; theirs.len()];
            text.memory.read(other.start.wrapping_add(part.start - function.start), &mut own);
            own.iter().zip(theirs).filter(|(own, theirs)| own != theirs).count()
        };
        let differing = differing_from(function.clone());
        let mut as_large = binary.functions().filter(|other| size(other) == size(&function));
        let is_twin = |other| theirs.len() > PATCH_BYTES && 2 * differing_from(other) < differing;
        // A patched call leads to another function's start, and seldom to one of the same size.
        let calls_elsewhere = |(at, own): (u64, Instruction)| {
            let targets = callee(own).zip(in_memory.decode(at).and_then(callee));
            targets.filter(|&(own, to)| own != to && text.holds(to)).is_some_and(|(own, to)| {
                size_at(own).is_some() && size_at(to).is_none_or(|size| Some(size) == size_at(own))
            })
        };
        let mut instructions = text.instructions(function.start..end);
        let change = match differing {
            0 => Change::Slight,
            _ if as_large.any(is_twin) || instructions.any(calls_elsewhere) => Change::Moved,
            _ if differing > PATCH_BYTES.max(theirs.len() / PATCHED_PART) => Change::Rewritten,
            _ => Change::Slight,
        };
        Some((part, change))
    };
    let end = start.saturating_add(running.len() as u64);
    binary.functions().take_while(|function| function.start < end).filter_map(judge).collect()
}

/// For a binary whose code was taken from memory: whether its direct calls lead to its symbols.
pub fn calls_fit_symbols(binary: &Binary) -> bool {
    let Some(text) = &binary.text else { return false };
    let starts = Vec::from_iter(binary.symbols().map(|(range, _)| range.start));
    let code = binary.symbols().take(ENOUGH_FUNCTIONS).flat_map(|(of, _)| text.instructions(of));
    // On i386, code learns its own address by calling the next instruction.
    let targets =
        code.filter_map(|(at, of)| callee(of).filter(|&to| to != at + u64::from(of.length)));
    let (right, wrong): (Vec<u64>, _) =
        targets.filter(|&to| text.holds(to)).partition(|to| starts.binary_search(to).is_ok());
    right.len() >= FEWEST_CALLS && wrong.len() * 50 <= right.len()
}

/// Where the symbols of a file without code start, by their offsets in a page.
pub struct FunctionStarts(HashMap<u64, Vec<u64>>);

impl FunctionStarts {
    pub fn of(file: &Rc<File>) -> Self {
        let (file, mut starts) = (file.with(Extent::Symbols), HashMap::default());
        let symbols = file.object.iter().flat_map(Object::symbols);
        let addresses = symbols.map(|of| code_address(file.architecture(), of.address()));
        let sections = file.code_sections();
        let addresses = addresses.filter(|at| sections.iter().any(|of| of.contains(at)));
        for address in HashSet::from_iter(addresses) {
            Vec::push(starts.entry(address % PAGE).or_default(), address);
        }
        Self(starts)
    }

    /// The bias at which most of the `targets` of some calls start at a symbol, if enough do.
    pub fn bias(&self, targets: &HashSet<u64>) -> Option<u64> {
        let mut votes: HashMap<u64, usize> = HashMap::default();
        for target in targets {
            for start in self.0.get(&(target % PAGE)).into_iter().flatten() {
                *votes.entry(target.wrapping_sub(*start)).or_default() += 1;
            }
        }
        let mut votes = Vec::from_iter(votes);
        votes.sort_unstable_by_key(|&(_, votes)| votes);
        let (bias, most) = votes.pop()?;
        // Among thousands of symbols, any bias gets a few votes.
        let by_chance = votes.pop().map_or(0, |(_, votes)| votes);
        (most >= FEWEST_CALLS && most >= 2 * by_chance).then_some(bias)
    }
}

fn callee(instruction: Instruction) -> Option<u64> {
    if let Control::Call(Target::Address(to)) = instruction.control { Some(to) } else { None }
}
