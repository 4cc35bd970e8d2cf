//! What counting instructions needs to know of them, in a form that needs no decoder.

/// A mask and a value for the first four bytes after any prefixes, as a little-endian number. The
/// third is the length that the instruction must have, or 0 for any.
pub type Pattern = [u32; 3];

pub struct Opcodes {
    pub prefixes: &'static [u8],
    /// Those that neither access memory nor trap. To leave one out costs only time.
    pub harmless: &'static [Pattern],
    /// Those that wait for an interrupt, as a jump to itself does too.
    pub naps: &'static [Pattern],
    /// Those that such a prefix repeats. The third number is how often a turn accesses memory.
    pub repeat_prefixes: &'static [u8],
    pub repeatable: &'static [Pattern],
}

impl Opcodes {
    /// For an architecture without prefixes.
    pub const fn plain(harmless: &'static [Pattern], naps: &'static [Pattern]) -> Self {
        Self { prefixes: &[], harmless, naps, repeat_prefixes: &[], repeatable: &[] }
    }
}
