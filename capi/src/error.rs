//! Errors as C sees them.

use core::ffi::{c_char, c_int};

use tickprof::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    AlreadyInitialized = -1,
    NotInitialized = -2,
    TooLittleMemory = -3,
    Invalid = -4,
    Busy = -5,
    QueueFull = -6,
    TooManyThreads = -7,
    NotPaused = -8,
    Write = -9,
    System = -10,
    #[cfg(not(target_os = "none"))]
    NotInMemory = -11,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::AlreadyInitialized => Self::AlreadyInitialized,
            Error::NotInitialized => Self::NotInitialized,
            Error::TooLittleMemory { .. } => Self::TooLittleMemory,
            Error::OutOfRange { .. } => Self::Invalid,
            Error::Busy => Self::Busy,
            Error::QueueFull => Self::QueueFull,
            Error::TooManyThreads => Self::TooManyThreads,
            Error::NotPaused => Self::NotPaused,
            Error::Write => Self::Write,
            _ => Self::System,
        }
    }
}

/// Runs the body of a function that returns 0 or an error.
pub fn status(body: impl FnOnce() -> Result<(), Failure>) -> c_int {
    body().map_or_else(|failure| failure as c_int, |()| 0)
}

#[unsafe(no_mangle)]
pub extern "C" fn tickprof_core_explain(error: c_int) -> *const c_char {
    let text = match error {
        0.. => c"no error",
        -1 => c"the profiler is already initialized; use start and stop",
        -2 => c"the profiler or its thread is not initialized; call init first",
        -3 => c"too little memory for this configuration; give it more, such as 1 MiB",
        -4 => c"an argument is null, out of range or not UTF-8; see tickprof.h",
        -5 => c"another call is using the profiler; try again",
        -6 => c"the queue is full; drain more often, or raise events_kib or names_kib",
        -7 => c"the table of threads is full; release those that have ended",
        -8 => c"resume was called without a pause before it",
        -9 => c"the writer failed; the data is still in the profiler",
        -10 => c"a call into the system failed",
        #[cfg(not(target_os = "none"))]
        -11 => c"samples are written as they come; keep them with in_memory_kib",
        _ => c"not an error of tickprof's",
    };
    text.as_ptr()
}
