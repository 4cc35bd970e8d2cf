//! A small kernel for QEMU on x86_64, aarch64 and riscv64, made to be profiled.
//!
//! [`profiling`] is the file to copy: all that connects tickprof stands there. The rest is the
//! least that makes the profile real: a timer, preemptive threads, signals and user programs.
//!
//! Every trap runs on its CPU's own stack with interrupts masked, and never blocks. A thread that
//! is not running is a saved [`arch::TrapFrame`], so switching threads is copying one over the trap's.
//! A kernel built on this library names its first thread with [`entry!`].

#![no_std]

pub mod arch;
pub mod boot;
pub mod console;
pub mod exit;
pub mod heap;
pub mod lock;
pub mod memory;
pub mod options;
pub mod paging;
pub mod profiling;
mod scheduler;
pub mod stack;
pub mod thread;
pub mod timer;
mod trap;
pub mod user;
pub mod workload;

/// The most CPUs that the kernel starts.
pub const MAX_CPUS: usize = 4;
