//! Profiling an ordinary program, on Linux, Windows and macOS.
//!
//! [`init`] is all that most programs need. [`Builder`] has the settings and the scoped forms, and
//! the functions here control the profiler that is running, from any thread.
//!
//! ```text
//! profiler thread ── signal ─▶ target copies its registers and stack ─▶ pool
//! collector thread ◀── pool:  finds threads and libraries, unwinds, stores, writes
//! ```

mod allocations;
mod builder;
mod capture;
mod census;
mod collector;
mod context;
mod controls;
mod error;
mod libraries;
mod lifecycle;
mod names;
mod output;
mod pool;
mod schedule;
mod session;
mod settings;
mod slots;
mod snapshot;
mod unwind;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
mod os;
#[cfg(unix)]
mod unix;

pub use allocations::allocated;
pub use builder::{Builder, Guard, init};
pub use capture::Interrupted;
pub use context::{
    current_thread, event, frame, mark, move_code, register_code, retire_code, set_label,
    set_phase, set_thread_phase,
};
pub use controls::{
    choose_thread, clear, dump, finish, flush, hide_thread, is_running, pause, pause_thread, read,
    resume, resume_thread, set_capacity_kib, set_rate, start, status, stop, stop_after,
};
pub use error::Error;
pub use names::name;
pub use settings::Clock;
pub use snapshot::{ThreadStack, snapshot};
