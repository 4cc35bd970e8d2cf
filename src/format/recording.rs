//! The records that make dumps a recording: the names of their stacks. Only the command writes them.

use super::digits::{Digits, Input, Malformed};
use super::records::{Body, Bytes, List, Value, choices, records, value};
use super::sample::Flags;

/// The version of recordings that this crate writes, and the newest that it reads.
pub const RECORDING_VERSION: u64 = 1;

choices! {
    /// What a dump was read from.
    Origin { Dump, MemoryImage, JosLine, AddressList, }
    FrameKind {
        Function,
        /// An address outside every symbol, or in a binary that is not at hand.
        Unnamed,
        /// Code that a runtime registered.
        Generated,
        /// An address outside everything that the dump knows of, such as firmware.
        Foreign,
        /// Stands for frames that are missing.
        Marker,
    }
    /// Whether a kernel had just turned interrupts on.
    Unmasking { Unknown, No, Yes, }
}

// A text is the id of a `Name` among the same lines, or 0 for none.
records! {
    32 Recording<'a> {
        version: u64,
        /// 1 if its dumps were taken side by side, on one clock.
        one_run: u64,
        /// Texts: the files that should have held a dump.
        empty_files: List<'a, u64>,
        /// A text: what `record` ran.
        command: u64,
    }
    /// One of the recording's dumps.
    33 Member {
        dump: u64,
        origin: Origin,
        lines: u64,
        /// Of the original, where they left no gap in the sequence.
        broken_lines: u64,
        repeated_lines: u64,
        /// Texts: the kernel, or the main program.
        module: u64,
        binary: u64,
        /// 1 if `record` saw its run ended from outside, which the dump itself may not know.
        interrupted: u64,
        /// Which run of a repeated command it is of, from 1.
        run: u64,
    }
    34 Function<'a> {
        id: u64,
        name: Bytes<'a>,
        kind: FrameKind,
        /// Texts: the name and the path of its binary, and the file that defines it.
        module: u64,
        binary: u64,
        file: u64,
        /// How many functions of its name come before it in the file.
        rank: u64,
        line: u64,
        /// 1 if its binary has no other of that name.
        unique: u64,
        /// Texts: other names of the same code.
        aliases: List<'a, u64>,
    }
    35 Location<'a> {
        id: u64,
        address: u64,
        handles_traps: u64,
        /// A function, a text for the file, and a line, for each frame from the innermost.
        frames: List<'a, u64>,
    }
    36 Stack<'a> {
        /// From [`stack_key`].
        key: u64,
        idle: u64,
        unmasking: Unmasking,
        /// The [`Flags`] that say why it did not reach its root.
        ending: u64,
        /// Leaf first.
        locations: List<'a, u64>,
        user_ending: u64,
        user_locations: List<'a, u64>,
    }
    37 Warning<'a> {
        dump: u64,
        kind: Bytes<'a>,
        message: Bytes<'a>,
        /// The warning as JSON, or empty.
        figures: Bytes<'a>,
    }
    38 SourceFile {
        /// A text.
        path: u64,
        /// Its length times 2³², plus its CRC-32. 0 if it was changed after it was `built`.
        checksum: u64,
        /// In nanoseconds since 1970.
        built: u64,
    }
    /// The instructions of a hot function.
    43 Listing<'a> {
        /// A text: the path of its binary.
        binary: u64,
        start: u64,
        end: u64,
        /// JSON, packed by DEFLATE.
        body: Bytes<'a>,
    }
}

/// What a recording finds the names of a sample's stack by. `top` is its PC, link, program and
/// generation.
pub fn stack_key(dump: u32, top: [u64; 4], flags: Flags, callers: &[u64]) -> u64 {
    // Flags that are added later must not change the keys of recordings that exist.
    const KEYED_FLAGS: u16 = 0x2cff;
    let head = [dump.into(), (flags.bits() & KEYED_FLAGS).into()];
    head.iter().chain(&top).chain(callers).fold(1, |key: u64, number| {
        let product = (key ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        product ^ (product >> 32)
    })
}
