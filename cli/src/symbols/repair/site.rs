//! What the code says of one address of a stack.

use tickprof_unwind::code::{Facts, Target};

use crate::symbols::matching::{Image, Place};

/// What can be told about a run-time address.
#[derive(Clone, Copy, Default)]
pub enum Site {
    /// In a binary whose code can be read. Adding `bias` to its addresses gives run-time ones.
    Read { facts: Facts, bias: u64, calls_push: bool },
    /// In known code that cannot be read.
    Opaque,
    #[default]
    Foreign,
}

impl Site {
    pub fn at(place: Place<'_>, address: u64) -> Self {
        match place {
            Place::Region(_, Some(Image { binary, bias })) => match &binary.text {
                Some(text) => Self::Read {
                    facts: binary.facts(address.wrapping_sub(*bias)),
                    bias: *bias,
                    calls_push: !text.arch.has_link,
                },
                None => Self::Opaque,
            },
            Place::Region(_, None) | Place::Generated { .. } => Self::Opaque,
            Place::Foreign => Self::Foreign,
        }
    }

    pub fn facts(self) -> Facts {
        if let Self::Read { facts, .. } = self { facts } else { Facts::default() }
    }

    /// Whether a call may end here.
    pub fn ends_call(self) -> bool {
        matches!(self, Self::Opaque) || self.facts().ends_call.is_some()
    }

    /// Whether a call ends here that may have led to `callee`, if only through tail calls.
    pub fn may_lead_to(self, callee: Site) -> bool {
        matches!(self, Self::Opaque) || self.facts().may_lead_to(callee.facts().instruction_start)
    }

    /// How likely it is that the call that ends here went to `function`.
    pub fn calls(self, function: Site) -> Likelihood {
        let (Self::Read { bias, .. }, Some(Target::Address(target))) =
            (self, self.facts().ends_call)
        else {
            return if self.ends_call() { Likelihood::Maybe } else { Likelihood::No };
        };
        match function {
            Self::Read { facts, bias: other, .. } if bias == other => match facts.function_start {
                Some(start) if start == target => Likelihood::Yes,
                Some(_) => Likelihood::No,
                None => Likelihood::Maybe,
            },
            _ => Likelihood::No,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Likelihood {
    No,
    Maybe,
    Yes,
}
