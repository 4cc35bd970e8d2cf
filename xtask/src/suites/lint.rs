//! What can be checked without running anything.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::arch::Arch;
use crate::board::Board;
use crate::kernel::kernel_cargo;
use crate::setup::{for_target, rust_sources, rust_targets};
use crate::shell::{Run, cargo};

pub const BARE_METAL: &[&str] = &[
    "x86_64-unknown-none",
    "aarch64-unknown-none-softfloat",
    "riscv64imac-unknown-none-elf",
    "riscv64gc-unknown-none-elf",
    // 32 bits, and no 64-bit atomics.
    "riscv32imac-unknown-none-elf",
];

/// The first is checked with the whole workspace.
const HOSTED: &[&str] = &[
    "x86_64-unknown-linux-gnu",
    "aarch64-unknown-linux-gnu",
    "x86_64-pc-windows-gnu",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
];

/// Targets that rustc does not know, as many kernels describe theirs.
const CUSTOM: &[&str] = &["xtask/targets/x86_64-custom.json", "xtask/targets/i386-custom.json"];

pub fn run() -> Result<()> {
    cargo("fmt --all --check").run()?;
    cargo("clippy --workspace --all-targets --all-features -- -D warnings").run()?;
    cargo("doc --package tickprof --package tickprof-unwind --no-deps --all-features")
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()?;
    core_on_every_target()?;
    cargo("clippy --package hosted-tests --features programs --package tickprof-capi")
        .args(HOSTED[1..].iter().map(|target| format!("--target={target}")))
        .args(["--", "-D", "warnings"])
        .run()?;
    cargo("clippy --package tickprof-capi --all-features --target aarch64-unknown-linux-gnu")
        .args(["--", "-D", "warnings"])
        .run()?;
    cargo("clippy --package tickprof-cli --target x86_64-pc-windows-gnu")
        .args(["--target", "aarch64-apple-darwin", "--", "-D", "warnings"])
        .run()?;
    core_on_custom_targets()?;
    kernel_stub()
}

fn kernel_stub() -> Result<()> {
    kernel_cargo("fmt --all --check")?.run()?;
    for arch in Arch::ALL {
        let others = if arch == Arch::X86_64 { "" } else { "--exclude x86_interrupt" };
        // `soak` turns on the feature `decode`, which the rest must do without.
        let packages = format!(
            "--workspace --exclude soak --exclude narrow --exclude boards {others} --target {}",
            arch.triple()
        );
        kernel_cargo(&format!("clippy {packages} -- -D warnings"))?.run()?;
        kernel_cargo(&format!("clippy --package soak --target {} -- -D warnings", arch.triple()))?
            .run()?;
        kernel_cargo(&format!("doc --no-deps --lib {packages}"))?
            .env("RUSTDOCFLAGS", "-D warnings")
            .run()?;
    }
    for arch in Arch::NARROW {
        let mut clippy = kernel_cargo("clippy --package narrow")?;
        for_target(&mut clippy, arch.triple())?.args(["--", "-D", "warnings"]).run()?;
    }
    // One for each set of `cfg`s.
    let boards =
        [Board::CORTEX_M0, Board::CORTEX_M3, Board::ARMV7A, Board::RISCV32IMC, Board::LOONGARCH64];
    let targets = boards.map(|board| board.triple);
    rust_targets(&targets)?;
    for mut clippy in [
        kernel_cargo("clippy --package boards")?,
        cargo("clippy --package tickprof --package tickprof-capi"),
    ] {
        clippy.args(targets.map(|target| format!("--target={target}")));
        clippy.args(["--", "-D", "warnings"]).run()?;
    }
    Ok(())
}

fn core_on_every_target() -> Result<()> {
    rust_targets(&[BARE_METAL, HOSTED].concat())?;
    let features = core_features()?;
    let check = |targets: &[&str], features: &str| {
        cargo("clippy --package tickprof")
            .args(targets.iter().map(|target| format!("--target={target}")))
            .arg(format!("--features={features}"))
            .args(["--", "-D", "warnings"])
            .run()
    };
    check(BARE_METAL, "")?;
    check(HOSTED, "")?;
    for feature in &features {
        check(HOSTED, feature)?;
        if feature != "std" {
            check(BARE_METAL, feature)?;
        }
    }
    check(HOSTED, &features.join(","))
}

fn core_features() -> Result<Vec<String>> {
    let manifest: Value = serde_json::from_str(&cargo("read-manifest").read()?)?;
    let features = manifest["features"].as_object().context("cargo listed no features")?;
    Ok(features.keys().cloned().collect())
}

fn core_on_custom_targets() -> Result<()> {
    rust_sources()?;
    cargo("build --package tickprof -Zbuild-std=core -Zjson-target-spec")
        .args(CUSTOM.iter().map(|target| format!("--target={target}")))
        // Only to let the pinned cargo take `-Zbuild-std`; the checks above prove the crate stable.
        .env("RUSTC_BOOTSTRAP", "1")
        .run()
}
