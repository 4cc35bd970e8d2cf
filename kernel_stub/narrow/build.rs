//! Links the kernels with `kernel.ld`, at the address where QEMU puts them.

use std::env;

fn main() {
    let load_address = match env::var("CARGO_CFG_TARGET_ARCH").as_deref() {
        Ok("x86") => "0x100000",
        Ok("riscv32") => "0x80000000",
        other => panic!("narrow runs on i386 and riscv32, not on {other:?}"),
    };
    println!("cargo::rustc-link-arg=--defsym=LOAD_ADDRESS={load_address}");
    println!("cargo::rustc-link-arg=--script={}/kernel.ld", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=kernel.ld");
}
