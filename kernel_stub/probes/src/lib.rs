//! Test code that only assembly can promise, the same for each architecture:
//!
//! - `count_down(count, fp)` loops `count` times with `fp` in the frame pointer. It uses no stack
//!   while it loops and names no address, so a copy of it runs anywhere.
//! - `changed_registers(count)` fills the registers and the 128 bytes below the stack pointer,
//!   loops `count` times, and returns the bits that changed in any of them.
//! - `reset()` ends the machine with no warning.

#![no_std]

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64.rs")]
mod chosen;

pub use chosen::*;

/// No architecture's `count_down` is longer.
pub const COUNT_DOWN_BYTES: usize = 32;
