//! A sampling profiler that needs no operating system.
//!
//! ```text
//! interrupt handler ── record ───────────┐
//!                                        ├─▶ walk ─▶ store ─▶ dump ═▶ the `tickprof` command
//! profiler thread ── signal ─▶ posted PC ┘
//! ```
//!
//! A kernel with a timer interrupt needs no more than this:
//!
//! ```
//! use tickprof::{Config, PageTables, Registers, StaticProfiler};
//! # struct TrapFrame { pc: usize, sp: usize, fp: usize, link: usize, is_user: bool }
//! # let mut serial = String::new();
//!
//! static PROFILER: StaticProfiler<1024> = StaticProfiler::new(); // KiB
//! // SAFETY: this kernel maps its 128 MiB of RAM from 0xc000_0000 on, in every address space.
//! const TABLES: PageTables = unsafe { PageTables::new(0..128 << 20, 0xc000_0000) };
//!
//! fn on_timer(frame: &TrapFrame) {
//!     let registers = Registers::new(frame.pc, frame.sp, frame.fp, frame.link, frame.is_user);
//!     PROFILER.record_trap(registers, TABLES);
//! }
//!
//! PROFILER.init(Config::new())?;
//! // … later, on a key, at exit or in the panic handler:
//! PROFILER.dump(&mut serial)?;
//! # Ok::<(), tickprof::Error>(())
//! ```
//!
//! The porting guide, `docs/porting.md` in the repository, has the rest. To profile a kernel under
//! QEMU without changing it, see `tickprof record` in `docs/emulator.md`.
//!
//! A kernel with threads can implement [`Sys`] and run a [`Sampler`] instead. An ordinary program
//! turns on the feature `std` and calls `tickprof::init()`.
//!
//! # Rules of the sample path
//!
//! - It does not allocate, wait, panic, format or use floating point, and its time and stack are
//!   bounded. It may interrupt anything, itself and a dump included.
//! - It reads stacks only through a [`StackReader`]. A bad frame pointer ends the walk; it never faults.
//! - It never reads the kernel's memory for the [`Registers`] of user mode.
//! - Every sample is kept or counted as a [`Loss`], and the counts travel in the dump.
//! - It stores addresses. Names are found on the host.

#![no_std]
#![warn(missing_docs, missing_debug_implementations)]

#[cfg(feature = "decode")]
extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

mod allocation;
mod arch;
mod config;
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
mod cortex_m;
mod dump;
mod error;
mod footprint;
#[cfg(not(feature = "decode"))]
mod format;
#[cfg(feature = "decode")]
#[doc(hidden)]
pub mod format;
#[cfg(all(feature = "std", not(loom)))]
#[cfg_attr(
    not(any(
        all(
            any(target_os = "linux", target_os = "macos"),
            any(target_arch = "x86_64", target_arch = "aarch64")
        ),
        all(windows, target_arch = "x86_64")
    )),
    path = "hosted/unsupported.rs"
)]
pub mod hosted;
mod ids;
mod jitter;
mod loss;
#[cfg(any(target_arch = "riscv64", target_arch = "riscv32"))]
mod machine_timer;
#[cfg(not(target_has_atomic = "ptr"))]
mod one_core;
mod paging;
mod profiler;
mod random;
mod sample;
mod sampler;
mod store;
mod walk;
mod word;

pub use allocation::{Allocation, SampledAllocator};
pub use arch::Registers;
pub use config::{Config, Store, WhenFull};
#[cfg(all(target_arch = "arm", target_os = "none", not(target_has_atomic = "64")))]
pub use cortex_m::{BothStacks, Interrupted, start_systick};
pub use error::Error;
#[doc(inline)]
pub use format::SourceLine;
#[cfg(all(feature = "std", not(loom)))]
pub use hosted::init;
pub use ids::{Name, Nanos, Phase, ThreadId};
pub use jitter::Divider;
pub use loss::Loss;
#[cfg(any(target_arch = "riscv64", target_arch = "riscv32"))]
pub use machine_timer::{MachineTick, MachineTimer};
pub use paging::{PageReader, PageTables};
#[cfg(feature = "decode")]
#[doc(hidden)]
pub use profiler::remote::Remote;
pub use profiler::{Code, Module, Profiler, Recorded, Stamp, StaticProfiler, Status};
pub use sample::Sample;
pub use sampler::{Sampler, Sys, SysError, Task};
pub use walk::{
    FramePointers, Frames, StackRange, StackReader, StackScan, StackWords, Walker, WithUserStack,
};
