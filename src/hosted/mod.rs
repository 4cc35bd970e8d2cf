//! Profiling an ordinary program, on Linux, Windows and macOS.
//!
//! [`init`] is all that most programs need. [`Builder`] has the settings and the scoped forms, and
//! the functions here control the profiler that is running, from any thread.
//!
//! ```text
//! profiler thread   finds threads, and arms or interrupts them
//! each thread       copies its registers and stack ─▶ pool
//! collector thread  ◀── pool: finds libraries, unwinds, stores, writes
//! ```
//!
//! [`start`], [`stop`], [`pause`], [`resume`], [`is_running`] and [`flush`] are safe in a signal
//! handler. The other calls may allocate or lock.

#![cfg_attr(windows, allow(clippy::missing_const_for_thread_local, reason = "misfires with MinGW"))]

// From the top down, each of these imports only from those after it: api, session, os, threads,
// modules, capture, platform, accounting, error, internals. `tests/layers.rs` holds them to that.
mod accounting;
mod api;
mod capture;
mod error;
mod internals;
mod modules;
mod os;
mod platform;
mod session;
mod threads;

pub use api::*;
pub use capture::{InterpretedFrames, Interrupted};
pub use error::Error;
pub use platform::{Clock, Source};
pub use session::ThreadStack;
