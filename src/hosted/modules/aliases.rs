//! Code that is mapped a second time, as V8 maps its built-in functions beside the code that it makes.

use std::vec::Vec;

use super::code_map::CodeMap;
use super::library::{Alias, LibraryFinder};
use crate::Nanos;
use crate::hosted::platform::has_spare_memory;

const LEAST_PAUSE_NANOS: u64 = 50_000_000;
const MOST_PAUSE_NANOS: u64 = 30_000_000_000;

#[derive(Default)]
pub(super) struct Aliases {
    known: Vec<Alias>,
    next_look: u64,
    /// It grows, since most code that is in no library is no alias either.
    pause: u64,
}

impl Aliases {
    /// The address in a library of the code at `address`, if it is there too.
    pub(super) fn original(
        &mut self,
        finder: &mut dyn LibraryFinder,
        code: &mut CodeMap,
        address: usize,
        now: Nanos,
    ) -> Option<usize> {
        let holds = |alias: &&Alias| alias.range.contains(&address);
        if !self.known.iter().any(|alias| holds(&alias))
            && now.0 >= self.next_look
            && has_spare_memory()
        {
            self.known = finder.aliases();
            self.known.retain(|alias| code.at(alias.original).is_some());
            self.pause = (2 * self.pause).clamp(LEAST_PAUSE_NANOS, MOST_PAUSE_NANOS);
            self.next_look = now.0 + self.pause;
        }
        let alias = self.known.iter().find(holds)?;
        let original = alias.original + (address - alias.range.start);
        // It may have been unmapped since, and its place taken.
        let bytes = |at: usize| code.text().memory.bytes::<32>(at - at % 32);
        (bytes(address)? == bytes(original)?).then_some(original)
    }
}
