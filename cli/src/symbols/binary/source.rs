//! What every kind of debug information answers with.

use crate::model::function::Definition;

/// A function, and the place in it, that an address stands for.
#[derive(Default)]
pub struct Source {
    pub name: Option<String>,
    pub definition: Option<Definition>,
    pub file: Option<String>,
    pub line: Option<u32>,
}
