//! The dump format, specified in `docs/format.md`. Each file has an encoder and, with the feature
//! `decode`, its decoder.
//!
//! The format is stable. This module is not: it is public for the `tickprof` command alone, which
//! depends on an exact version of this crate.

#![allow(missing_docs)]

mod code_check;
mod digits;
mod line;
mod records;
mod sample;
mod samples;
mod stack_words;

pub use code_check::CodeCheck;
pub(crate) use digits::{Digits, Length, write_bytes};
pub(crate) use line::{Appended, LINE_BYTES, LineBuffer, LineWriter, Output};
pub use records::*;
pub use sample::{ELIDED, Flags, SampleHead, USER_ENTRY};
pub(crate) use sample::{Numbers, Slot};
pub(crate) use samples::{SampleEncoder, time_shift, write_alone};
pub(crate) use stack_words::{MAX_CODE_BYTES, MAX_GAP, REGISTER_SLOTS, WordKind, code_start_entry};

#[cfg(feature = "decode")]
mod decode;
#[cfg(feature = "decode")]
mod recording;
#[cfg(feature = "decode")]
pub use {
    crate::dump::image::{ImageError, MemoryImage},
    decode::{Part, Record, Writer},
    digits::Malformed,
    line::{Damage, Line, Lines, MARKER, lines},
    recording::*,
    sample::{Marker, UserStack, split_at_user},
    samples::{MAX_FRAMES, Sample, Samples},
    stack_words::KeptWords,
};

/// The version that this crate writes, and the newest that it reads.
#[cfg(feature = "decode")]
pub const VERSION: u32 = 1;

/// Stands once in the image that holds the profiler. A dump gives its run-time address, so the
/// command learns where the image was loaded, even from a stripped file.
pub static ANCHOR: [u8; 16] = *b"\xc7tickprof\x9d\x1e\xa4\x63\xf0\x0b\x58";

/// A function whose address is in every dump. Its distance from [`ANCHOR`] changes when the image
/// is rebuilt, which tells builds apart that have no build id.
#[inline(never)]
pub(crate) extern "C" fn tickprof_landmark() -> usize {
    ANCHOR.as_ptr().addr()
}
