//! The `tickprof_core_` functions: one profiler, in memory that the caller gives.

mod context;
mod control;
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
mod cortex_m;
#[cfg_attr(
    not(all(target_os = "none", any(target_arch = "riscv32", target_arch = "riscv64"))),
    path = "no_machine_timer.rs"
)]
mod machine_timer;
mod output;
mod sample;
mod setup;
mod slot;
mod stack;
mod state;
mod thread;

#[cfg(not(target_os = "none"))]
pub use self::{
    context::Code,
    control::Status,
    output::{Recorded, Write as WriteFunction, Writer},
};
