//! What a hosted function returns to C, and the message that it leaves for `tickprof_last_error`.

#![cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "misfires with MinGW"))]

use core::ffi::{CStr, c_char, c_int};
use std::cell::Cell;
use std::io::Write;

use tickprof::hosted::Error;

use crate::error::{Failure, tickprof_core_explain};

thread_local! {
    /// Of a fixed size, since a call may fail in a signal handler.
    static LAST_ERROR: Cell<[u8; 512]> = const { Cell::new([0; 512]) };
}

/// A failure, with more to say than its code where the hosted profiler has.
pub struct DetailedFailure(Failure, Option<Error>);

impl From<Failure> for DetailedFailure {
    fn from(failure: Failure) -> Self {
        Self(failure, None)
    }
}

impl From<Error> for DetailedFailure {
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
pub fn status<E: Into<DetailedFailure>>(body: impl FnOnce() -> Result<(), E>) -> c_int {
    let Err(DetailedFailure(failure, error)) = body().map_err(Into::into) else { return 0 };
    let mut message = [0; 512];
    // What does not fit before the terminator is left out.
    let mut room = &mut message[..511];
    let _ = match error {
        Some(error) => write!(room, "{error}"),
        // SAFETY: explanations are static, and have a terminator.
        None => room.write_all(
            unsafe { CStr::from_ptr(tickprof_core_explain(failure as c_int)) }.to_bytes(),
        ),
    };
    LAST_ERROR.set(message);
    failure as c_int
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_last_error() -> *const c_char {
    LAST_ERROR.with(|last| last.as_ptr().cast_const().cast())
}

/// Exports hosted functions that need no more than their arguments converted.
macro_rules! export {
    ($($name:ident($($argument:ident: $type:ty),*) = $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: $type),*) -> c_int {
            let result = $call;
            status(|| result)
        }
    )*};
}
pub(super) use export;
