//! The demo.

#![no_std]
#![no_main]

#[path = "../demo.rs"]
mod demo;

const KIB: usize = if cfg!(any(cortex_m, target_arch = "riscv32")) { 4 } else { 32 };
