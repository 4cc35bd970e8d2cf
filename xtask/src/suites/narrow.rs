//! The core's tests where words have 32 bits: on i686, which an x86_64 Linux runs by itself.

use anyhow::Result;

use crate::setup::{Package, rust_targets, system_packages};
use crate::shell::{Run, cargo};

const I686: &str = "i686-unknown-linux-gnu";

pub fn run() -> Result<()> {
    rust_targets(&[I686])?;
    system_packages(&[
        Package::program("i686-linux-gnu-gcc", "gcc-i686-linux-gnu"),
        Package::file("/usr/i686-linux-gnu/lib/crt1.o", "libc6-dev-i386-cross"),
    ])?;
    let mut tests = cargo("test --package tickprof --lib --test core --test allocator");
    if !cfg!(target_arch = "x86_64") {
        system_packages(&[Package::program("qemu-i386", "qemu-user")])?;
        tests.env("CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_RUNNER", "qemu-i386");
    }
    tests
        .args(["--target", I686])
        .env("CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_LINKER", "i686-linux-gnu-gcc")
        .env("CARGO_TARGET_I686_UNKNOWN_LINUX_GNU_RUSTFLAGS", "-Ctarget-feature=+crt-static")
        .run()
}
