//! The `tickprof_` functions: the profiler of an ordinary program.

mod context;
mod control;
#[cfg(all(target_os = "linux", feature = "shared"))]
mod interpose;
#[cfg(unix)]
mod preload;
mod setup;
mod status;
