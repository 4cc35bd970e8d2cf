//! Links every kernel of this workspace with `kernel.ld`, as an image that can move.

use std::path::Path;
use std::{env, fs};

fn main() {
    // Where QEMU puts the image: 2 MiB into the machine's RAM.
    let load_address = match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("x86_64") => "0x200000",
        Ok("aarch64") => "0x40200000",
        Ok("riscv64") => "0x80200000",
        other => panic!("kernel_stub runs on x86_64, aarch64 and riscv64, not on {other:?}"),
    };
    let script = Path::new(&env::var_os("OUT_DIR").expect("cargo sets it")).join("kernel.ld");
    fs::write(&script, include_str!("kernel.ld")).expect("OUT_DIR can be written");
    for argument in [
        &format!("--defsym=LOAD_ADDRESS={load_address}"),
        &format!("--script={}", script.display()),
        "--pie",
        "--no-dynamic-linker",
        // Fill in the pointers for the linked address, so that the image runs there as it is.
        "--apply-dynamic-relocs",
        // The precompiled `core` keeps pointers among its constants.
        "-znotext",
        "-znorelro",
    ] {
        println!("cargo::rustc-link-arg={argument}");
    }
    // Cargo rebuilds this script when `kernel.ld` changes; no other file matters.
    println!("cargo::rerun-if-env-changed=CARGO_CFG_TARGET_ARCH");
}
