//! Links the programs with `board.ld`, at the addresses where QEMU's boards have their memory.

use std::env;

fn main() {
    let target = env::var("TARGET").expect("cargo names the target");
    let (code, ram) = match target.split('-').next() {
        Some("thumbv8m.main") => ("0x10000000", "0x38000000"),
        Some("thumbv6m" | "thumbv7m" | "thumbv7em") => ("0", "0x20000000"),
        Some("armv7a") => ("0x40200000", "0x40400000"),
        Some("riscv32imc") => ("0x80000000", "0x80200000"),
        Some("loongarch64") => ("0x200000", "0x400000"),
        _ => panic!("there is no board for {target}"),
    };
    println!("cargo::rustc-check-cfg=cfg(cortex_m)");
    if target.starts_with("thumb") {
        println!("cargo::rustc-cfg=cortex_m");
    }
    println!("cargo::rustc-link-arg=--defsym=code_start={code}");
    println!("cargo::rustc-link-arg=--defsym=ram_start={ram}");
    println!("cargo::rustc-link-arg=--script={}/board.ld", env!("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-changed=board.ld");
}
