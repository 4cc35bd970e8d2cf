//! Profiling an ordinary program, on Linux, Windows and macOS.
//!
//! [`init`] is all that most programs need. [`Builder`] has the settings and the scoped forms, and
//! the functions here control the profiler that is running, from any thread.
//!
//! ```text
//! profiler thread ── signal ─▶ target copies its registers and stack ─▶ pool
//! collector thread ◀── pool:  finds threads and libraries, unwinds, stores, writes
//! ```

#![cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "misfires with MinGW"))]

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
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), allow(unused, reason = "only its tests run here"))]
mod mach;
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
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;
#[cfg(any(windows, target_os = "macos", test))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its tests run here"))]
mod suspend;
#[cfg(unix)]
mod unix;

#[cfg(unix)]
#[doc(hidden)]
#[path = "preload.rs"]
pub mod __preload;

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
