//! The reasons for which a sample is lost.

/// Why a sample that was due is not in the profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loss {
    // The order is part of the dump format: add at the end.
    /// A newer sample took its place in the ring.
    Overwritten,
    /// The ring or table was full.
    Full,
    /// It interrupted the recording of another sample on the same CPU.
    Nested,
    /// Its CPU number was not below [`Config::cpus`](crate::Config::cpus).
    UnknownCpu,
    /// The thread did not answer the signal.
    Unanswered,
    /// The thread ended before it answered.
    ThreadGone,
    /// The profiler thread did not get to run in time.
    Overrun,
    /// No buffer was free for a copy of the stack.
    NoBuffer,
    /// It fell in a [`Phase::dropped`](crate::Phase::dropped).
    Phase,
}

impl Loss {
    pub(crate) const COUNT: usize = Self::ALL.len();

    /// Every reason.
    pub const ALL: &[Self] = &[
        Self::Overwritten,
        Self::Full,
        Self::Nested,
        Self::UnknownCpu,
        Self::Unanswered,
        Self::ThreadGone,
        Self::Overrun,
        Self::NoBuffer,
        Self::Phase,
    ];
}
