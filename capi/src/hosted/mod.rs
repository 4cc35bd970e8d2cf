//! The `tickprof_` functions: the profiler of an ordinary program.

mod context;
mod control;
#[cfg(all(target_os = "linux", feature = "shared"))]
mod interpose;
#[cfg(unix)]
mod preload;
mod setup;

use core::ffi::{c_char, c_int};
use std::cell::RefCell;
use std::ffi::CString;

use tickprof::hosted::Error;

use crate::error::{Failure, tickprof_core_explain};

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// A failure, with more to say than its code where the hosted profiler has.
struct Explained(Failure, Option<Error>);

impl From<Failure> for Explained {
    fn from(failure: Failure) -> Self {
        Self(failure, None)
    }
}

impl From<Error> for Explained {
    fn from(error: Error) -> Self {
        let failure = match &error {
            Error::Profiler(error) => Failure::from(*error),
            Error::Setting { .. } => Failure::Invalid,
            Error::NotInMemory => Failure::NotInMemory,
            Error::Output { .. } => Failure::Write,
            _ => Failure::System,
        };
        Self(failure, Some(error))
    }
}

/// Runs the body of a function that returns 0 or an error, and keeps the error's message.
fn status<E: Into<Explained>>(body: impl FnOnce() -> Result<(), E>) -> c_int {
    let Err(Explained(failure, error)) = body().map_err(Into::into) else { return 0 };
    let message = match error {
        Some(error) => CString::new(error.to_string()).unwrap_or_default(),
        None => {
            // SAFETY: explanations are static, and have a terminator.
            unsafe { core::ffi::CStr::from_ptr(tickprof_core_explain(failure as c_int)) }.into()
        }
    };
    // A thread that is ending has nowhere to keep it.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    failure as c_int
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}
