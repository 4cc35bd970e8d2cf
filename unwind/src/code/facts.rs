//! What is known of one instruction, for telling a true caller from a false one.

use super::Target;
use crate::{Arch, Rule};

/// What a frame-pointer walk that starts at some instruction finds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Chain {
    /// The function's own frame record, so its caller comes first.
    Own,
    /// An older record: the function's caller is passed over.
    Inherited,
    /// The function's own record, before the return address has been stored in it.
    Unfinished,
    /// Nothing to trust: the frame pointer holds other data.
    Junk,
}

/// Where the caller of a function is to be found, at one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FrameState {
    pub chain: Chain,
    /// Whether a sample's link is the return address.
    pub link_is_caller: bool,
}

impl FrameState {
    pub const FRAMED: Self = Self { chain: Chain::Own, link_is_caller: false };
    pub const AT_ENTRY: Self = Self { chain: Chain::Inherited, link_is_caller: true };
    pub const CALLER_UNKNOWN: Self = Self { chain: Chain::Inherited, link_is_caller: false };

    /// Where a rule of the unwind tables settles it.
    pub fn by_rule(arch: &Arch, rule: Rule) -> Option<Self> {
        let Rule::Offsets(offsets) = rule else { return None };
        let is_saved = |register: u8| offsets.slot_of(arch, register).is_some();
        let words = i64::from(offsets.distance) / arch.word as i64;
        match (arch.has_link, is_saved(arch.fp)) {
            _ if offsets.base == arch.fp => Some(Self::FRAMED),
            _ if offsets.base != arch.sp => None,
            (false, _) if words == 1 => Some(Self::AT_ENTRY),
            (false, true) if words == 2 => Some(Self::AT_ENTRY),
            (false, true) => Some(Self { chain: Chain::Junk, link_is_caller: false }),
            // Whether a saved frame pointer has been set since, the tables do not say.
            (true, true) => None,
            (true, false) if !is_saved(arch.return_address) => Some(Self::AT_ENTRY),
            (_, false) => Some(Self::CALLER_UNKNOWN),
        }
    }
}

/// What a binary says about the instruction that an address lies in, in its own addresses.
#[derive(Clone, Copy, Default)]
pub struct Facts {
    pub frame_state: Option<FrameState>,
    pub instruction_start: Option<u64>,
    pub function_start: Option<u64>,
    /// The call that returns to the next address.
    pub ends_call: Option<Target>,
    /// The only addresses that this call can lead to without another.
    pub call_confines: Option<(u64, u64)>,
    /// A whole function that returns, so it surely has a caller.
    pub has_caller: bool,
    pub handles_traps: bool,
    /// The function has gone over to another stack, and no frame pointer leads back.
    pub has_switched: bool,
    /// It returns with another stack pointer than it was called with, as shared epilogues do.
    pub shifts_stack: bool,
}

impl Facts {
    pub fn chain(&self) -> Option<Chain> {
        self.frame_state.map(|frame_state| frame_state.chain)
    }

    /// Whether the frame pointer surely points at the function's own record.
    pub fn has_record(&self) -> bool {
        self.chain() == Some(Chain::Own)
    }

    /// Whether a call ends here that may have led to `callee`, if only through tail calls.
    pub fn may_lead_to(&self, callee: Option<u64>) -> bool {
        let confined = self.call_confines.zip(callee);
        self.ends_call.is_some()
            && confined.is_none_or(|((start, end), at)| (start..end).contains(&at))
    }
}
