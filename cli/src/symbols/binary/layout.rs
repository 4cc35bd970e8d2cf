//! Which memory a binary takes for granted.

use std::ops::Range;

use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

use super::File;

/// What linker scripts call the address that the first stack grows down from.
const STACK_TOPS: [&str; 6] =
    ["_stack_start", "_estack", "__StackTop", "__stack_top", "_stack_top", "__stack"];
/// What they call a Cortex-M's table of vectors, whose first word is that address.
const VECTORS: [&str; 3] = [".vector_table", ".isr_vector", ".vectors"];

impl File {
    /// The addresses of each segment, and whether it is written to.
    pub fn segments(&self) -> impl Iterator<Item = (Range<u64>, bool)> {
        self.object.iter().flat_map(Object::segments).map(|segment| {
            let start = segment.address();
            (start..start.saturating_add(segment.size()), segment.permissions().writable())
        })
    }

    /// A stack seldom lies in a segment.
    pub fn stack_tops(&self) -> Vec<u64> {
        let Some(object) = &self.object else { return Vec::new() };
        let first_word = |name| {
            Some(u32::from_le_bytes(*object.section_by_name(name)?.data().ok()?.first_chunk()?))
        };
        let in_vectors = VECTORS.into_iter().filter_map(first_word).map(u64::from);
        // Other CPUs have instructions there, and those of Arm code end in their condition.
        let is_arm = object.architecture() == object::Architecture::Arm;
        let named =
            STACK_TOPS.iter().filter_map(|name| Some(object.symbol_by_name(name)?.address()));
        named.chain(in_vectors.filter(|&word| is_arm && word < 0xe000_0000)).collect()
    }
}
