//! Turns what a frame-pointer walk found into the true chain of callers.
//!
//! The walk sees frame records only. It passes over the caller of a function that has no record at
//! that moment, and goes on into junk at the root. Each step is checked against the code here.

use tickprof::format::Flags;
use tickprof_unwind::code::{Chain, Facts, FrameState};

use super::site::{Likelihood, Site};
use super::{Outcome, Step};
use crate::model::stack::RawStack;

/// The steps of a stack walked by frame pointers. `is_called` tells whether anything calls the
/// function at an address directly.
pub fn repaired(
    stack: &RawStack<'_>,
    site_at: impl Fn(u64) -> Site,
    is_called: impl Fn(u64) -> bool,
    steps: &mut Vec<Step>,
) -> Outcome {
    let return_site = |address: u64| match address {
        0 => Site::Foreign,
        _ => site_at(address - 1),
    };
    let mut chain = RepairedStack { steps: std::mem::take(steps), ..RepairedStack::default() };
    let leaf = site_at(stack.pc);
    let link = return_site(stack.link);
    let first = stack.callers.first().map(|&address| (address, return_site(address)));
    let frame_state = leaf.facts().frame_state.unwrap_or_else(|| guess(stack, leaf, link, first));

    let mut callers = stack.callers;
    chain.push(Step::Pc(stack.pc), leaf);
    let needs_link = frame_state.chain != Chain::Own && frame_state.link_is_caller;
    if needs_link && stack.link != 0 && leaf.facts().has_caller && matches!(link, Site::Foreign) {
        // As it will be once it is in the function's record.
        chain.push(Step::Return(stack.link), link);
    } else if needs_link && link.may_lead_to(leaf) {
        chain.push(Step::Return(stack.link), link);
        chain.note_chain(link.facts().chain());
        let follows_link = |address| return_site(address).calls(link) != Likelihood::No;
        match (frame_state.chain, callers) {
            (Chain::Inherited, _) => {}
            (Chain::Unfinished, [_stale, next, ..]) if follows_link(*next) => {
                callers = &callers[1..]
            }
            // A stale frame pointer in the slot has made the walk step over the record.
            (Chain::Unfinished, [next, ..]) if follows_link(*next) => {}
            _ => chain.note_chain(Some(Chain::Junk)),
        }
    } else {
        chain.note_chain(Some(frame_state.chain));
    }

    for &address in callers {
        if chain.gap == Gap::Final {
            break;
        } else if address == 0 {
            chain.push(Step::Elided, Site::Opaque);
        } else if let Some((step, site)) = chain.judge(address, return_site(address), &site_at) {
            chain.push(step, site);
            chain.note_chain(site.facts().chain());
        } else {
            (chain.gap, chain.ends_in_junk) = (Gap::Open, true);
        }
    }
    let ending = chain.finish(stack.flags, is_called);
    *steps = chain.steps;
    Outcome { ending, frameless: chain.frameless }
}

/// The frame state of code that says nothing itself, from what its possible callers call.
fn guess(stack: &RawStack<'_>, leaf: Site, link: Site, first: Option<(u64, Site)>) -> FrameState {
    use Likelihood::{Maybe, No, Yes};
    let by_chain = first.map_or(No, |(_, site)| site.calls(leaf));
    let same = first.is_some_and(|(address, _)| address == stack.link);
    let by_link = if same { No } else { link.calls(leaf) };
    match (by_chain, by_link) {
        (Yes, _) | (Maybe, No) => FrameState::FRAMED,
        (Maybe, Maybe) if matches!(leaf, Site::Opaque) => FrameState::FRAMED,
        (No, Maybe) if first.is_none() && matches!(link, Site::Opaque) => FrameState::FRAMED,
        (_, Yes) | (No, Maybe) => FrameState::AT_ENTRY,
        (Maybe, Maybe) | (No, No) => FrameState::CALLER_UNKNOWN,
    }
}

/// Whether callers are missing after the last step.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Gap {
    #[default]
    None,
    /// Some are, and the chain may take up again.
    Open,
    /// All the rest are.
    Final,
}

#[derive(Default)]
struct RepairedStack {
    steps: Vec<Step>,
    /// How many steps stay if only foreign addresses follow.
    sure: usize,
    /// That of the last of those.
    sure_site: Site,
    ends_in_junk: bool,
    callee: Site,
    gap: Gap,
    frameless: Option<Step>,
}

impl RepairedStack {
    fn push(&mut self, step: Step, site: Site) {
        if self.gap == Gap::Open && step != Step::Elided {
            self.steps.push(Step::Unknown);
        }
        self.steps.push(step);
        if self.sure == 0 || !matches!(site, Site::Foreign) {
            (self.sure, self.sure_site) = (self.steps.len(), site);
        }
        (self.callee, self.gap, self.ends_in_junk) = (site, Gap::None, false);
    }

    /// Takes in what the walk finds from the step just pushed.
    fn note_chain(&mut self, chain: Option<Chain>) {
        self.gap = match chain {
            None | Some(Chain::Own) => return,
            Some(Chain::Inherited) => Gap::Open,
            Some(Chain::Unfinished | Chain::Junk) => Gap::Final,
        };
        if self.callee.facts().has_caller {
            self.frameless = self.frameless.or(self.steps.last().copied());
        }
    }

    /// The step that `address` stands for, or `None` if it is junk.
    fn judge(
        &self,
        address: u64,
        site: Site,
        site_at: impl Fn(u64) -> Site,
    ) -> Option<(Step, Site)> {
        if self.gap == Gap::Open {
            // Stale return addresses lie all over a stack. One that belongs to the chain leads on.
            let leads_on =
                matches!(site, Site::Opaque) || (site.ends_call() && site.facts().has_record());
            return leads_on.then_some((Step::Return(address), site));
        }
        if let Site::Read { facts: Facts { handles_traps: true, .. }, calls_push, .. } = self.callee
        {
            // A handler's record holds the interrupted PC, or else the link register of that time.
            let interrupted = site_at(address);
            let is_pc = interrupted.facts().instruction_start.is_some()
                && (calls_push || !site.ends_call());
            return is_pc.then_some((Step::Pc(address), interrupted));
        }
        (site.may_lead_to(self.callee) || matches!(site, Site::Foreign))
            .then_some((Step::Return(address), site))
    }

    /// Trims junk from the root, and returns why the stack did not reach it, if it did not.
    ///
    /// The target's `flags` cannot tell a stale frame pointer at a root from one that leads on, so
    /// the code has the last word: a function that returns, or that is called, has a caller.
    fn finish(&mut self, flags: Flags, is_called: impl Fn(u64) -> bool) -> Flags {
        if flags.contains(Flags::TRUNCATED) && self.gap != Gap::Final {
            return Flags::TRUNCATED;
        }
        let ends_in_foreign_code = self.sure < self.steps.len();
        self.steps.truncate(self.sure);
        let last = self.steps.last().copied();
        let said = flags & (Flags::OUT_OF_BOUNDS | Flags::BROKEN);
        if !ends_in_foreign_code && self.frameless.is_some() && self.frameless == last {
            return Flags::BROKEN;
        }
        let facts = match self.sure_site {
            Site::Read { facts, .. } => facts,
            Site::Opaque if !ends_in_foreign_code => return said,
            Site::Opaque | Site::Foreign => return Flags::empty(),
        };
        let returns = facts.has_caller;
        let is_called = || last.and_then(Step::instruction).is_some_and(&is_called);
        let has_record = facts.has_record() && !facts.handles_traps;
        let (is_cut, ending) = if ends_in_foreign_code || self.ends_in_junk {
            // Its record was read. Only a surely called function must have a caller there.
            (!said.is_empty() && has_record && returns && is_called(), Flags::BROKEN)
        } else if said == Flags::OUT_OF_BOUNDS {
            (has_record || facts.handles_traps || returns || is_called(), said)
        } else if !said.is_empty() {
            (returns || is_called(), said)
        } else {
            let is_loose = flags.contains(Flags::LOOSE_END);
            (is_loose && has_record && (returns || is_called()), Flags::OUT_OF_BOUNDS)
        };
        if is_cut { ending } else { Flags::empty() }
    }
}
