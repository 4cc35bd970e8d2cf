//! What can go wrong outside the sample path. The sample path itself only counts.

use core::fmt;

/// Why a call was refused. Unless that call says otherwise, it has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// `init` has been called before.
    AlreadyInitialized,
    /// `init` has not been called.
    NotInitialized,
    /// The profiler's memory is too small for its configuration.
    #[non_exhaustive]
    TooLittleMemory {
        /// The least that would do.
        needed_kib: usize,
    },
    /// A setting is out of its range.
    #[non_exhaustive]
    OutOfRange {
        /// Which one.
        setting: &'static str,
        /// Its least value.
        min: usize,
        /// Its greatest value.
        max: usize,
    },
    /// Another call is under way, perhaps one that the caller has interrupted.
    Busy,
    /// The queue for events or for names is full. The refusal is counted in the dump.
    QueueFull,
    /// The table of paused, hidden, chosen or watched threads is full.
    TooManyThreads,
    /// A resume had no pause before it.
    NotPaused,
    /// The writer failed. Whatever it did not accept is still in the profiler.
    Write,
    /// A call into [`Sys`](crate::Sys) failed.
    #[non_exhaustive]
    System {
        /// What was being done.
        operation: &'static str,
        /// The system's own error number.
        code: i32,
    },
}

impl Error {
    #[inline]
    pub(crate) fn check_range(
        setting: &'static str,
        value: usize,
        min: usize,
        max: usize,
    ) -> Result<(), Self> {
        if (min..=max).contains(&value) {
            Ok(())
        } else {
            Err(Self::OutOfRange { setting, min, max })
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::AlreadyInitialized => "the profiler is already initialized; use start and stop",
            Self::NotInitialized => "the profiler is not initialized; call init first",
            Self::Busy => "another call is using the profiler; try again",
            Self::QueueFull => "the queue is full; drain more often, or configure a larger one",
            Self::TooManyThreads => "the table of threads is full; release those that have ended",
            Self::NotPaused => "resume was called without a pause before it",
            Self::Write => "the writer failed; the data is still in the profiler",
            Self::TooLittleMemory { needed_kib } => {
                return write!(
                    f,
                    "the profiler has too little memory; give it at least {needed_kib} KiB"
                );
            }
            Self::OutOfRange { setting, min, max } => {
                return write!(f, "{setting} must be from {min} to {max}");
            }
            Self::System { operation, code } => {
                return write!(f, "could not {operation}: system error {code}");
            }
        })
    }
}

impl core::error::Error for Error {}

impl From<fmt::Error> for Error {
    fn from(_: fmt::Error) -> Self {
        Self::Write
    }
}
