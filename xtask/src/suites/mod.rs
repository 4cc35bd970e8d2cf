//! `cargo xtask test`: every suite, each in a file of its own that installs what it needs.

mod capi;
mod cli;
pub mod hosted;
mod lint;
mod loom;
mod macos;
mod narrow;
mod programs;
mod qemu;
mod sample_path;
mod stacks;
mod unit;
mod windows;

use crate::parts::Part;

/// The suites, in the order they run.
#[rustfmt::skip]
pub const ALL: &[Part] = &[
    Part { name: "lint", about: "formatting, clippy, rustdoc, and the core on every target", run: lint::run },
    Part { name: "unit", about: "the tests that need Rust alone", run: unit::run },
    Part { name: "loom", about: "the ring, the tables, the queues and the handshake in every order", run: loom::run },
    Part { name: "32-bit", about: "the core's tests on i686", run: narrow::run },
    Part { name: "hosted", about: "programs that profile themselves, on this system", run: hosted::run },
    Part { name: "programs", about: "C programs and real ones, which must not notice the profiler", run: programs::run },
    Part { name: "hosted-aarch64", about: "the same on aarch64 Linux, under qemu-user", run: hosted::run_on_aarch64 },
    Part { name: "windows", about: "the same for Windows, under Wine", run: windows::run },
    Part { name: "macos", about: "the Mach logic against a fake, its layouts, and linking for macOS", run: macos::run },
    Part { name: "stacks", about: "stacks at every instruction, and names from every kind of binary", run: stacks::run },
    Part { name: "cli", about: "exports in pprof and speedscope, and the command once installed", run: cli::run },
    Part { name: "capi", about: "the C library in a C kernel, and the porting guide's code", run: capi::run },
    Part { name: "sample-path", about: "no panic, allocation or floating point on bare metal", run: sample_path::run },
    Part { name: "qemu", about: "kernel_stub's profiles on three architectures", run: qemu::run },
];
