//! Linux: futexes, perf events, CPU timers and thread-directed signals.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod borrowing;
mod clocks;
mod events;
mod go;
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

pub use borrowing::{borrow, can_borrow, keep_borrowed};
pub use privileges::threads_of_program;
pub use signal::{BLANKET, leave_signal, may_stay_unblocked};
pub use system::Linux;
