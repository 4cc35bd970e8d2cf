//! All that users call.

mod allocations;
mod builder;
mod context;
mod controls;
mod labeled;
mod snapshot;

#[doc(hidden)]
#[path = "preload.rs"]
pub mod __preload;

pub use allocations::allocated;
pub use builder::{Builder, Guard, init};
pub use context::{
    current_thread, event, frame, mark, move_code, name, register_code, retire_code, set_label,
    set_phase, set_thread_phase,
};
pub use controls::{
    choose_thread, clear, dump, finish, flush, hide_thread, is_running, pause, pause_thread, read,
    resume, resume_thread, set_capacity_kib, set_rate, start, status, stop, stop_after,
};
pub use labeled::{Labeled, labeled};
pub use snapshot::snapshot;

use super::error::Error;
use super::session::{self, Session};

/// Runs `work` on the session, which there must be.
#[inline]
fn call<T, E: Into<Error>>(work: impl FnOnce(&Session) -> Result<T, E>) -> Result<T, Error> {
    session::with(work).ok_or(crate::Error::NotInitialized)?.map_err(Into::into)
}
