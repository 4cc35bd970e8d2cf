//! Code that is mapped a second time, as a trampoline or a higher-half kernel's low copy is.
//!
//! A page of addresses outside every binary is taken for a page of the kernel when its samples fit
//! that page alone, and too well for chance.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::str::FromStr;

use object::{Object, ObjectSymbol};
use tickprof_unwind::code::{Control, Target};

use super::match_by_samples::{CHANCE_OF_CALL, MOST_CHANCE, chance_of_start};
use crate::symbols::binary::{Binary, Text};

const PAGE: u64 = 4096;
/// Second mappings of a whole kernel are mostly made of pages this large.
const LARGE_PAGE: u64 = 2 << 20;
/// Each is compared with every page of the kernel. Those with the most addresses go first.
const MOST_PAGES: usize = 64;

/// The user's word that the code at `of`, a symbol or an address, is also at `address`.
#[derive(Clone, Debug)]
pub struct Alias {
    pub address: u64,
    pub of: String,
}

/// Run-time addresses, and what is taken off them to give the binary's.
pub struct Mapping {
    pub addresses: Range<u64>,
    pub bias: u64,
}

impl FromStr for Alias {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(address, of): (&str, &str)| {
            let address = hex(address.strip_prefix("0x").unwrap_or(address))?;
            (!of.is_empty()).then(|| Self { address, of: of.into() })
        };
        let alias = text.split_once('=').and_then(parse);
        alias.ok_or("give a hex address and what is mapped there, as in 0x3ffffff000=trampoline")
    }
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(&digits.replace('_', ""), 16).ok()
}

impl Alias {
    /// From there to the end of the binary's code, if it has what the alias is of.
    pub fn in_binary(&self, binary: &Binary) -> Option<Mapping> {
        let by_address = || hex(self.of.strip_prefix("0x")?);
        // Of several symbols at one address, a binary keeps one. The file has them all.
        let by_symbol = || Some(binary.file.object.as_ref()?.symbol_by_name(&self.of)?.address());
        let by_name = || {
            let mut functions = binary.functions_named(self.of.rsplit("::").next()?);
            functions.find(|(_, name)| *name == self.of).map(|(address, _)| address)
        };
        let start = by_address().or_else(by_name).or_else(by_symbol)?;
        let length = binary.extent().end.checked_sub(start).filter(|&length| length > 0)?;
        let addresses = self.address..self.address.saturating_add(length);
        Some(Mapping { addresses, bias: self.address.wrapping_sub(start) })
    }
}

/// Sampled addresses outside every binary, by page.
#[derive(Default)]
pub struct ForeignAddresses(BTreeMap<u64, Offsets>);

#[derive(Default)]
struct Offsets {
    pcs: BTreeSet<u64>,
    /// Each of the last byte of a call.
    calls: BTreeSet<u64>,
}

/// A page of the binary, and how often a PC or a return address of other code would fit it.
#[derive(Clone, Copy)]
struct Candidate {
    page: u64,
    chance_of_start: f64,
    chance_of_call: f64,
}

impl ForeignAddresses {
    pub fn add_pc(&mut self, pc: u64) {
        self.0.entry(pc / PAGE * PAGE).or_default().pcs.insert(pc % PAGE);
    }

    pub fn add_call(&mut self, last_byte: u64) {
        self.0.entry(last_byte / PAGE * PAGE).or_default().calls.insert(last_byte % PAGE);
    }

    /// The pages that are second mappings of `binary`'s.
    pub fn mappings(&self, binary: &Binary) -> Vec<Mapping> {
        let Some(text) = binary.text.as_ref().filter(|_| !self.0.is_empty()) else { return vec![] };
        let ordinary = |page| Candidate {
            page,
            chance_of_start: chance_of_start(text.arch),
            chance_of_call: CHANCE_OF_CALL,
        };
        let pages = text.memory.iter().flat_map(|&(start, bytes)| {
            (start / PAGE * PAGE..start.saturating_add(bytes.len() as u64)).step_by(PAGE as usize)
        });
        let all = Vec::from_iter(BTreeSet::from_iter(pages).into_iter().map(ordinary));
        let starts = binary.symbols().map(|(range, _)| range.start);
        let on_their_own = starts.filter(|start| start.is_multiple_of(PAGE));
        let on_their_own = Vec::from_iter(on_their_own.filter_map(|page| on_its_own(text, page)));

        let mut foreign = Vec::from_iter(&self.0);
        foreign.sort_by_key(|(_, of)| std::cmp::Reverse(of.pcs.len() + 2 * of.calls.len()));
        let mut mappings: Vec<Mapping> = Vec::new();
        for (index, (&page, offsets)) in foreign.into_iter().enumerate() {
            let known = mappings.iter().map(|mapping| page.wrapping_sub(mapping.bias));
            let mut found = known.into_iter().find(|&known| offsets.fit(binary, known));
            if found.is_none() && index < MOST_PAGES {
                let is_congruent = |of: &&Candidate| of.page % LARGE_PAGE == page % LARGE_PAGE;
                let congruent = Vec::from_iter(all.iter().filter(is_congruent).copied());
                let likeliest_first = [&on_their_own, &congruent, &all];
                found = likeliest_first.iter().find_map(|among| offsets.only_fit(binary, among));
            }
            let addresses = page..page.saturating_add(PAGE);
            mappings.extend(found.map(|of| Mapping { addresses, bias: page.wrapping_sub(of) }));
        }
        mappings
    }
}

impl Offsets {
    fn fit(&self, binary: &Binary, page: u64) -> bool {
        // A few may be in code that cannot be followed, such as a function's cold part.
        let mut unread = 0;
        let mut may_start = |address| match binary.facts(address).instruction_start {
            Some(start) => start == address,
            None => {
                unread += 1;
                unread <= self.pcs.len() / 8
            }
        };
        self.calls.iter().all(|offset| binary.facts(page | offset).ends_call.is_some())
            && self.pcs.iter().all(|offset| may_start(page | offset))
    }

    fn only_fit(&self, binary: &Binary, candidates: &[Candidate]) -> Option<u64> {
        let chance = |of: &Candidate| {
            of.chance_of_start.powi(self.pcs.len() as i32)
                * of.chance_of_call.powi(self.calls.len() as i32)
        };
        if candidates.iter().map(chance).sum::<f64>() > MOST_CHANCE {
            return None;
        }
        let mut fitting = candidates.iter().filter(|of| self.fit(binary, of.page));
        fitting.next().filter(|_| fitting.next().is_none()).map(|candidate| candidate.page)
    }
}

/// The page, if its code was made to run anywhere: nothing in it jumps or calls out of it.
fn on_its_own(text: &Text, page: u64) -> Option<Candidate> {
    let addresses = page..page.saturating_add(PAGE);
    let (mut starts, mut calls) = (0u32, 1u32);
    for (at, instruction) in text.instructions(addresses.clone()) {
        let target = match instruction.control {
            // Assemblers jump over long padding.
            Control::Jump(Target::Address(to)) if to == addresses.end => break,
            Control::Call(Target::Address(to)) => Some(to),
            control => control.jumps_to(),
        };
        if target.is_some_and(|to| !addresses.contains(&to)) {
            return None;
        }
        calls += u32::from(matches!(instruction.control, Control::Call(_)));
        starts += u32::from(!text.is_filler(at, &instruction));
    }
    let places = (PAGE / text.arch.alignment) as f64;
    let (chance_of_start, chance_of_call) = (f64::from(starts) / places, f64::from(calls) / places);
    Some(Candidate { page, chance_of_start, chance_of_call })
}
