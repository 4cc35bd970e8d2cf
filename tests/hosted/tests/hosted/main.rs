//! Runs each scenario in a child process under a time limit, and reads its profile with the command.
//!
//! These tests run on the host. `TICKPROF_TEST_TARGET` names another target to build the scenarios
//! for, and `TICKPROF_TEST_RUNNER` the command that runs them. Those in `unix` and `linux` are for
//! the host's own system, and are left out with `--skip` for a target of another.

#[cfg(all(target_os = "linux", not(feature = "wine")))]
mod binaries;
#[cfg(target_os = "linux")]
mod c_code;
mod controls;
mod endings;
#[cfg(unix)]
mod exact_clock;
#[cfg(all(target_os = "linux", not(feature = "wine")))]
mod frames;
mod harness;
mod hazards;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;
#[cfg(feature = "wine")]
mod mingw;
mod runtime;
mod shares;
mod soak;
mod stacks;
#[cfg(unix)]
mod unix;
#[cfg(any(windows, feature = "wine"))]
mod windows;
#[cfg(feature = "wine")]
mod wine;
