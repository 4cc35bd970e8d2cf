//! Building the kernels and user programs of `kernel_stub/`, which is a workspace of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::str::FromStr;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::setup::{Package, for_target, rust_targets, system_packages};
use crate::shell::{Run, cargo, lock, repository, target_dir};

/// One program of that workspace, built one way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Image {
    package: &'static str,
    program: &'static str,
    profile: &'static str,
    frame_pointers: bool,
}

impl Image {
    pub const DEMO: Self = Self::new("kernel_stub", "demo");
    pub const SCENARIOS: Self = Self::new("scenarios", "scenarios");
    pub const SOAK: Self = Self::new("soak", "soak");
    /// For the 32-bit architectures, in place of the demo and of the scenario `bench`.
    pub const NARROW_DEMO: Self = Self::new("narrow", "narrow_demo");
    pub const NARROW_BENCH: Self = Self::new("narrow", "narrow_bench");
    /// For the boards.
    pub const BOARD_DEMO: Self = Self::new("boards", "board_demo").without_frame_pointers();
    pub const BOARD_LEAST: Self = Self::new("boards", "board_least").without_frame_pointers();
    pub const BOARD_BENCH: Self = Self::new("boards", "board_bench");
    /// x86_64 only: a kernel whose timer handler is an `extern "x86-interrupt"` function.
    pub const X86_INTERRUPT: Self = Self::new("x86_interrupt", "x86_interrupt");

    const fn new(package: &'static str, program: &'static str) -> Self {
        Self { package, program, profile: "release", frame_pointers: true }
    }

    /// One of the programs in `kernel_stub/user`.
    pub const fn user(program: &'static str) -> Self {
        Self::new("user", program)
    }

    /// At opt-level 0.
    pub const fn unoptimized(self) -> Self {
        Self { profile: "unoptimized", ..self }
    }

    pub const fn without_frame_pointers(self) -> Self {
        Self { frame_pointers: false, ..self }
    }

    /// Builds it, and returns its ELF.
    pub fn build(self, arch: Arch) -> Result<PathBuf> {
        self.build_for(arch.triple())
    }

    pub fn build_for(self, triple: &str) -> Result<PathBuf> {
        let Self { package, program, profile, frame_pointers } = self;
        let mut build =
            kernel_cargo(&format!("build --quiet --package {package} --bin {program}"))?;
        for_target(&mut build, triple)?.args(["--profile", profile]);
        // Other flags need a folder of their own, or each build would undo the other.
        let folder =
            target_dir(if frame_pointers { FOLDER } else { "kernel_stub-no-frame-pointers" })?;
        build.env("CARGO_TARGET_DIR", &folder);
        if !frame_pointers {
            build.env("RUSTFLAGS", "-Cforce-frame-pointers=no");
        }
        build.read()?;
        Ok(folder.join(triple).join(profile).join(program))
    }
}

/// The folder under `target/` that [`kernel_cargo`] builds in.
pub const FOLDER: &str = "kernel_stub";

/// `cargo` in `kernel_stub/`, with that folder's flags whatever the environment says.
pub fn kernel_cargo(arguments: &str) -> Result<Command> {
    let mut cargo = cargo(arguments);
    cargo
        .current_dir(repository().join("kernel_stub"))
        .env("CARGO_TARGET_DIR", target_dir(FOLDER)?);
    cargo.env_remove("RUSTFLAGS").env_remove("CARGO_ENCODED_RUSTFLAGS");
    // The `x86-interrupt` calling convention is unstable. This allows it in that one crate.
    cargo.env("RUSTC_BOOTSTRAP", "x86_interrupt");
    Ok(cargo)
}

/// Type-checks `source`, a kernel's library that depends on this crate, for each of `targets`.
pub fn check_port(source: &Path, targets: &[&str]) -> Result<()> {
    let _checking = lock("port")?;
    let folder = target_dir("port")?;
    fs::copy(repository().join("Cargo.lock"), folder.join("Cargo.lock"))?;
    let manifest = format!(
        "package = {{ name = 'port', edition = '2024' }}\nlib.path = {source:?}\n\
         dependencies.tickprof.path = {:?}\n[workspace]\n",
        repository()
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let mut check = cargo("check");
    rust_targets(targets)?;
    check.args(targets.iter().map(|target| format!("--target={target}")));
    // The `x86-interrupt` calling convention is unstable.
    check.current_dir(&folder).env("RUSTC_BOOTSTRAP", "port").read().map(drop)
}

/// What `llvm-objdump`, which knows every architecture, prints about `elf`.
pub fn objdump(options: &str, elf: &Path) -> Result<String> {
    // Debian 12's usual one is older than LoongArch.
    let (program, package) = match elf.to_string_lossy().contains("loongarch64-") {
        true => ("llvm-objdump-19", "llvm-19"),
        false => ("llvm-objdump", "llvm"),
    };
    system_packages(&[Package::program(program, package).dnf("llvm").pacman("llvm")])?;
    Command::new(program).args(options.split(' ')).arg(elf).read()
}

/// The number that a kernel printed in `log` as `name=`.
pub fn fact<T: FromStr>(log: &str, name: &str) -> Result<T> {
    let value = log.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value
        .and_then(|value| value.parse().ok())
        .with_context(|| format!("the kernel printed no number as {name}="))
}
