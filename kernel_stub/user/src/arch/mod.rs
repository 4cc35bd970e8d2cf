//! `trap(registers)` enters the kernel with a call's number and arguments, and gives its result.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64.rs")]
mod chosen;

pub use chosen::trap;
