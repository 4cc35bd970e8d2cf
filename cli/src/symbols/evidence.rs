//! Telling from sampled addresses whether a binary is the one that ran, when no build id can.

use foldhash::HashMap;
use tickprof::format::{ELIDED, Flags, Sample};

use super::binary::Binary;
use super::code::Chain;

/// How many addresses of each kind are kept.
const ENOUGH: usize = 512;
/// After this many samples, only one in as many is looked at.
const THINNING: u64 = 256;

/// A few of a program's addresses, each with a generation in which it was seen.
#[derive(Clone, Default)]
pub struct Evidence {
    samples: u64,
    pcs: HashMap<u64, u64>,
    /// An address in a function, and the return address that the walk found next.
    returns: HashMap<(u64, u64), u64>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    right: usize,
    wrong: usize,
}

impl Tally {
    fn count(&mut self, is_right: bool) {
        *if is_right { &mut self.right } else { &mut self.wrong } += 1;
    }

    /// A few are let pass, for code that patches itself and stacks that were switched.
    fn refutes(self) -> bool {
        self.wrong >= 2 && self.wrong * 9 > self.right
    }
}

pub struct Verdict {
    pcs: Tally,
    returns: Tally,
}

impl Verdict {
    pub fn is_refuted(&self) -> bool {
        self.pcs.refutes() || self.returns.refutes()
    }

    /// Whether there is proof enough to pick this binary from among others.
    pub fn is_confirmed(&self) -> bool {
        self.returns.right >= 2 && self.returns.wrong + self.pcs.wrong == 0
    }

    pub fn has_samples(&self) -> bool {
        self.pcs.right + self.returns.right > 0
    }
}

impl Evidence {
    pub fn add(&mut self, sample: &Sample<'_>) {
        self.samples += 1;
        if self.samples > THINNING && !self.samples.is_multiple_of(THINNING) {
            return;
        }
        let head = &sample.head;
        if self.pcs.len() < ENOUGH {
            self.pcs.insert(head.pc, head.generation);
        }
        if self.returns.len() < ENOUGH && !head.flags.contains(Flags::GUESSED) {
            // The last of a chain is often junk.
            let callers = sample.callers.split_last().map_or(&[][..], |(_, rest)| rest);
            let callees = [head.pc].into_iter().chain(callers.iter().map(|to| to.wrapping_sub(1)));
            let pairs = callees.zip(callers.iter().copied()).take_while(|&(_, to)| to != ELIDED);
            self.returns.extend(pairs.map(|pair| (pair, head.generation)));
        }
    }

    /// In the right binary, PCs are at the starts of instructions and return addresses follow calls.
    pub fn weigh(&self, binary: &Binary, bias: u64, was_loaded: impl Fn(u64) -> bool) -> Verdict {
        let mut verdict = Verdict { pcs: Tally::default(), returns: Tally::default() };
        let Some(text) = &binary.text else { return verdict };
        for (&pc, _) in self.pcs.iter().filter(|(_, generation)| was_loaded(**generation)) {
            let pc = pc.wrapping_sub(bias);
            if let Some(start) = binary.facts(pc).instruction_start {
                verdict.pcs.count(start == pc);
            }
        }
        for (&(callee, to), _) in self.returns.iter().filter(|(_, seen)| was_loaded(**seen)) {
            let (callee, to) = (binary.facts(callee.wrapping_sub(bias)), to.wrapping_sub(bias));
            let has_record = callee.standing.is_some_and(|standing| standing.chain == Chain::Own);
            if has_record && !callee.handles_traps && text.holds(to) {
                verdict.returns.count(text.call_before(to).is_some());
            }
        }
        verdict
    }
}
