//! Links every program at the same address, as small kernels do.

fn main() {
    for argument in ["--no-pie", "--image-base=0x400000", "--build-id"] {
        println!("cargo::rustc-link-arg={argument}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
