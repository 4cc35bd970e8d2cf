//! Telling from sampled addresses whether a binary is the one that ran, when no build id can.

use tickprof::format::ELIDED;
use tickprof_unwind::Arch;
use tickprof_unwind::code::{Chain, Target};

use super::match_by_code::CodeChecks;
use crate::model::sampled_addresses::Evidence;
use crate::model::stack::RawStack;
use crate::symbols::binary::Binary;

/// How often an address in other code happens to follow a call.
pub const CHANCE_OF_CALL: f64 = 0.1;
/// A match that chance would give more often than this is not believed.
pub const MOST_CHANCE: f64 = 0.02;

#[derive(Clone, Copy, Default)]
struct Score {
    right: usize,
    wrong: usize,
}

impl Score {
    fn count(&mut self, is_right: bool) {
        *if is_right { &mut self.right } else { &mut self.wrong } += 1;
    }

    /// A few are let pass, for code that patches itself and stacks that were switched.
    fn refutes(self) -> bool {
        self.wrong >= 2 && self.wrong * 9 > self.right
    }
}

#[derive(Default)]
pub struct Verdict {
    pcs: Score,
    returns: Score,
    pub code: CodeChecks,
    /// PCs outside the binary's code.
    outside: usize,
    /// How often an address in other code happens to start an instruction.
    chance_of_start: f64,
}

impl Verdict {
    pub fn is_refuted(&self) -> bool {
        self.pcs.refutes() || self.returns.refutes() || self.code.refute()
    }

    pub fn is_flawless(&self) -> bool {
        self.returns.wrong + self.pcs.wrong == 0 && self.code.all_agree()
    }

    /// Whether there is proof enough to pick this binary from among others.
    pub fn is_confirmed(&self) -> bool {
        let chance = self.chance_of_start.powi(self.pcs.right as i32)
            * CHANCE_OF_CALL.powi(self.returns.right as i32);
        chance <= MOST_CHANCE && self.returns.wrong + self.pcs.wrong == 0
    }

    /// Whether most PCs lie outside the binary's code, which for a whole program refutes it.
    pub fn is_elsewhere(&self) -> bool {
        self.outside > self.pcs.right + self.pcs.wrong
    }

    pub fn has_samples(&self) -> bool {
        self.pcs.right + self.returns.right > 0
    }
}

/// In the right binary, PCs are at the starts of instructions and return addresses follow calls.
pub fn weigh(
    evidence: &Evidence,
    binary: &Binary,
    bias: u64,
    was_loaded: impl Fn(u64) -> bool,
) -> Verdict {
    let mut verdict = Verdict::default();
    let Some(text) = &binary.text else { return verdict };
    verdict.chance_of_start = chance_of_start(text.arch);
    for (&pc, _) in evidence.pcs.iter().filter(|(_, generation)| was_loaded(**generation)) {
        let pc = pc.wrapping_sub(bias);
        if let Some(start) = binary.facts(pc).instruction_start {
            verdict.pcs.count(start == pc);
        }
        verdict.outside += usize::from(!text.holds(pc));
    }
    for (&(callee, to), _) in evidence.returns.iter().filter(|(_, seen)| was_loaded(**seen)) {
        let (callee, to) = (binary.facts(callee.wrapping_sub(bias)), to.wrapping_sub(bias));
        if callee.has_record() && !callee.handles_traps && text.holds(to) {
            verdict.returns.count(text.call_before(to).is_some());
        }
    }
    verdict
}

/// How often an aligned address in ordinary code starts an instruction.
pub fn chance_of_start(arch: &Arch) -> f64 {
    match arch.alignment {
        1 => 0.35,
        2 => 0.7,
        _ => 1.0,
    }
}

/// What one stack says of a binary at its own addresses.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Refuted,
    Possible,
    /// A return address follows a call of the very function that was running.
    Proven,
}

pub fn fit(binary: &Binary, stack: &RawStack<'_>) -> Fit {
    if !binary.text.as_ref().is_some_and(|text| text.holds(stack.pc)) {
        return Fit::Refuted;
    }
    let mut callee = binary.facts(stack.pc);
    if callee.instruction_start.is_some_and(|start| start != stack.pc) {
        return Fit::Refuted;
    }
    let is_link_needed =
        callee.frame_state.is_some_and(|at| at.chain != Chain::Own && at.link_is_caller);
    let link = Some(stack.link).filter(|&link| is_link_needed && link != 0);
    let sure = stack.sure_callers().len() + usize::from(link.is_some());
    let mut fit = Fit::Possible;
    for (depth, to) in link.into_iter().chain(stack.callers.iter().copied()).enumerate() {
        let is_link = depth == 0 && link.is_some();
        if !(is_link || callee.has_record()) || to == ELIDED {
            break;
        }
        let caller = binary.facts(to - 1);
        match caller.ends_call {
            Some(Target::Address(target)) if Some(target) == callee.function_start => {
                fit = Fit::Proven
            }
            Some(_) => {}
            None if depth < sure && callee.has_caller => return Fit::Refuted,
            None => break,
        }
        callee = caller;
    }
    fit
}
