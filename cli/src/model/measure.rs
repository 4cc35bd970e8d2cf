//! What samples measure, and in which unit.

use serde::Serialize;

/// What shares are shares of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    #[default]
    Time,
    Bytes,
    Allocations,
}

/// What a weight of 1 is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Samples,
    Microseconds,
    Instructions,
    Bytes,
    Allocations,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Microseconds => "µs",
            Self::Instructions => "instructions",
            Self::Bytes => "bytes",
            Self::Allocations => "allocations",
        }
    }
}
