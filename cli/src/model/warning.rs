//! Something that a reader of a profile should know.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Warning {
    pub kind: &'static str,
    pub message: String,
}

impl Warning {
    pub fn new(kind: &'static str, message: String) -> Self {
        Self { kind, message }
    }
}
