//! What can go wrong in a hosted profiler.

use std::path::PathBuf;
use std::string::{String, ToString};
use std::{fmt, io};

/// Why a call failed. Its `Debug` form is the message too, so `?` in `main` prints it.
#[non_exhaustive]
pub enum Error {
    /// The core refused.
    Profiler(crate::Error),
    /// A setting has a value that it cannot have.
    #[non_exhaustive]
    Setting {
        /// The builder's method or the environment variable.
        name: &'static str,
        /// What it was given.
        value: String,
        /// What it can be.
        expected: &'static str,
    },
    /// The profile cannot be written.
    #[non_exhaustive]
    Output {
        /// The file, unless the profile goes to a writer.
        path: Option<PathBuf>,
        /// What the system said.
        source: io::Error,
    },
    /// The call needs samples to be kept in memory, and they are being streamed out.
    NotInMemory,
    /// The system refused something that the profiler needs.
    #[non_exhaustive]
    System {
        /// What was being done.
        operation: &'static str,
        /// What the system said.
        source: io::Error,
    },
}

impl Error {
    pub(super) fn setting(
        name: &'static str,
        value: impl ToString,
        expected: &'static str,
    ) -> Self {
        Self::Setting { name, value: value.to_string(), expected }
    }

    /// The system's last error on this thread.
    pub(super) fn last(operation: &'static str) -> Self {
        Self::System { operation, source: io::Error::last_os_error() }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Profiler(error) => error.fmt(f),
            Self::Setting { name, value, expected } => {
                write!(f, "{name} is {value:?}, but must be {expected}")
            }
            Self::Output { path: Some(path), source } => write!(
                f,
                "cannot write the profile to {path:?}: {source}; choose another place with TICKPROF_OUT or Builder::output"
            ),
            Self::Output { path: None, source } => {
                write!(f, "cannot write the profile to its writer: {source}")
            }
            Self::NotInMemory => f.write_str(
                "samples are streamed out as they come; keep them with Builder::in_memory_kib",
            ),
            Self::System { operation, source } => write!(f, "cannot {operation}: {source}"),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::Profiler(error)
    }
}
