//! The `tickprof_core_` functions: one profiler, in memory that the caller gives.

mod context;
mod control;
#[cfg_attr(
    not(all(target_os = "none", any(target_arch = "riscv32", target_arch = "riscv64"))),
    path = "no_machine_timer.rs"
)]
mod machine_timer;
mod output;
mod sample;
mod setup;
mod stack;
mod thread;

use core::ffi::c_int;

use tickprof::Profiler;

#[cfg(not(target_os = "none"))]
pub use self::{
    context::Code,
    control::Status,
    output::{Recorded, Write as WriteFunction, Writer},
};
use crate::error::{Failure, status};

/// Runs the body of a function that needs the profiler, and returns 0 or an error.
fn with_profiler<E: Into<Failure>>(body: impl FnOnce(&'static Profiler) -> Result<(), E>) -> c_int {
    status(|| body(setup::profiler().ok_or(Failure::NotInitialized)?).map_err(Into::into))
}
