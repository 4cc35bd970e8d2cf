//! Stacks that differ only in where the leaf function was, which most do, have the same callers
//! once repaired. Those are worked out once.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use tickprof::format::Flags;
use tickprof_unwind::code::Facts;

use super::frame::LocationId;
use crate::model::stack::RawStack;
use crate::symbols::matching::Space;
use crate::symbols::repair::{Outcome, Site};

/// More are not kept, for a profile in which few are alike.
const MOST: usize = 1 << 16;

#[derive(Default)]
pub struct CallerCache {
    hasher: RandomState,
    known: HashMap<u64, Callers>,
}

pub struct Callers {
    /// The first is the leaf's.
    pub locations: Box<[LocationId]>,
    pub outcome: Outcome,
    /// That of the stack that they were worked out for.
    pub pc: u64,
}

impl CallerCache {
    /// A hash of all that the callers depend on. `None` if that may be the very PC.
    pub fn key(
        &self,
        stack: &RawStack<'_>,
        space: Space,
        leaf: impl FnOnce() -> Site,
    ) -> Option<u64> {
        let RawStack { pc, callers, link, generation, flags, .. } = *stack;
        if pc == 0 || callers.is_empty() || flags.contains(Flags::STACK_WORDS) {
            return None;
        }
        let function = match flags.contains(Flags::FRAME_POINTERS).then(leaf) {
            None => None,
            Some(Site::Read { facts, bias, .. }) => {
                let Facts { frame_state, has_caller, handles_traps, .. } = facts;
                let (start, is_read) = (facts.function_start?, facts.instruction_start.is_some());
                Some((start, bias, frame_state, has_caller, handles_traps, is_read, link))
            }
            Some(Site::Opaque | Site::Foreign) => return None,
        };
        Some(self.hasher.hash_one((space, generation, flags, function, callers)))
    }

    pub fn get(&self, key: u64) -> Option<&Callers> {
        self.known.get(&key)
    }

    pub fn add(&mut self, key: u64, callers: Callers) {
        if self.known.len() == MOST {
            self.known.clear();
        }
        self.known.insert(key, callers);
    }
}
