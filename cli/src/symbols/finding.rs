//! Something that is wrong with the binaries, or with the way they were sampled.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FindingKind {
    NoBinary,
    WrongBinary,
    Stripped,
    NoDebugFile,
    NoFramePointers,
    Unoptimized,
    InterruptsOff,
    ForeignCode,
    NoIdleFunction,
    LostNames,
    /// One that a later release recorded.
    Other,
}

/// What recordings and the JSON call them.
const NAMES: [(FindingKind, &str); 10] = [
    (FindingKind::NoBinary, "missing_binary"),
    (FindingKind::WrongBinary, "wrong_binary"),
    (FindingKind::Stripped, "stripped"),
    (FindingKind::NoDebugFile, "missing_debug_file"),
    (FindingKind::NoFramePointers, "no_frame_pointers"),
    (FindingKind::Unoptimized, "unoptimized"),
    (FindingKind::InterruptsOff, "interrupt_pile_up"),
    (FindingKind::ForeignCode, "foreign_code"),
    (FindingKind::NoIdleFunction, "no_idle_function"),
    (FindingKind::LostNames, "lost_names"),
];

impl FindingKind {
    pub fn from_name(name: &str) -> Self {
        NAMES.iter().find(|known| known.1 == name).map_or(Self::Other, |known| known.0)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|known| known.0 == self).map_or("other", |known| known.1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    /// One line with the cause and the fix. Paths and names in it are not escaped.
    pub message: String,
}
