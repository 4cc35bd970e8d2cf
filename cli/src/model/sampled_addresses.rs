//! Sampled addresses, kept for telling whether a binary is the one that ran.

use foldhash::HashMap;
use tickprof::format::{CodeCheck, ELIDED};

use super::stack::RawStack;

/// How many addresses of each kind are kept.
const ENOUGH: usize = 512;
/// Checks are few, and those of a long run's end count as much as those of its start.
const MOST_CHECKS: usize = 1 << 14;
/// After the first stacks, only one in so many is looked at.
const FIRST_STACKS: u64 = 4096;
const THINNING: u64 = 16;

/// A few of a program's addresses, each with a generation in which it was seen.
#[derive(Clone, Default)]
pub struct Evidence {
    stacks: u64,
    pub pcs: HashMap<u64, u64>,
    /// An address in a function, and the return address that the walk found next.
    pub returns: HashMap<(u64, u64), u64>,
    /// An address, and what a sample says of the code there.
    pub checks: HashMap<(u64, CodeCheck), u64>,
    /// How many samples had one.
    pub checked_samples: u64,
}

impl Evidence {
    pub fn add_check(&mut self, stack: &RawStack<'_>, check: CodeCheck) {
        self.checked_samples += 1;
        let address =
            [stack.pc, stack.link].iter().chain(stack.callers).copied().nth(check.frame());
        if let Some(address) = address.filter(|_| self.checks.len() < MOST_CHECKS) {
            self.checks.insert((address, check), stack.generation);
        }
    }

    pub fn add(&mut self, stack: &RawStack<'_>) {
        self.stacks += 1;
        if self.stacks > FIRST_STACKS && !self.stacks.is_multiple_of(THINNING) {
            return;
        }
        if self.pcs.len() < ENOUGH {
            self.pcs.insert(stack.pc, stack.generation);
        }
        if self.returns.len() < ENOUGH {
            let callers = stack.sure_callers();
            let callees = [stack.pc].into_iter().chain(callers.iter().map(|to| to.wrapping_sub(1)));
            let pairs = callees.zip(callers.iter().copied()).take_while(|&(_, to)| to != ELIDED);
            self.returns.extend(pairs.map(|pair| (pair, stack.generation)));
        }
    }
}
