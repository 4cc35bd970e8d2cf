//! Linux: futexes, perf events, CPU timers and thread-directed signals.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod clocks;
mod events;
mod handler;
mod libraries;
mod memory;
mod privileges;
mod probe;
mod procfs;
mod restart;
mod signal;
mod source;
mod system;
mod timer;
mod waits;

pub use system::Linux;
