//! `cargo xtask test`: every suite, each in a file of its own that installs what it needs.

mod capi;
mod cli;
pub mod hosted;
mod install;
mod lint;
mod loom;
mod macos;
mod narrow;
mod programs;
mod promises;
mod qemu;
#[cfg(unix)]
mod record;
mod sample_path;
mod stacks;
mod unit;
mod windows;

use crate::parts::Part;

/// The suites, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part::new("lint", "formatting, clippy, rustdoc, and the core on every target", lint::run).on_spare_time(),
    Part::new("unit", "the tests that need Rust alone", unit::run),
    Part::new("loom", "the ring, the tables, the queues and the handshake in every order", loom::run).on_spare_time(),
    Part::new("32-bit", "the core's tests on i686", narrow::run).on_spare_time(),
    Part::new("hosted", "programs that profile themselves, on this system", hosted::run),
    Part::new("programs", "C programs and real ones, which must not notice the profiler", programs::run),
    Part::new("hosted-aarch64", "the same on aarch64 Linux, under qemu-user", hosted::run_on_aarch64),
    Part::new("windows", "the same for Windows, under Wine", windows::run),
    Part::new("macos", "the layouts of Mach's structures, and linking for macOS", macos::run).on_spare_time(),
    Part::new("stacks", "stacks at every instruction, and names from every kind of binary", stacks::run),
    Part::new("cli", "the page and exports in their viewers, and top in tmux", cli::run),
    Part::new("capi", "the C library in a C kernel, and the porting guide's code", capi::run),
    Part::new("promises", "what the last release's docs show, and every release's files", promises::run),
    Part::new("install", "each way to install, from outside the checkout", install::run),
    Part::new("sample-path", "no panic, allocation or floating point on bare metal", sample_path::run).on_spare_time(),
    Part::new("qemu", "kernel_stub's profiles on three architectures", qemu::run),
    #[cfg(unix)]
    Part::new("record", "kernels without a profiler, sampled through QEMU's debugger stub", record::run),
];
