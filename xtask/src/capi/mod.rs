//! `cargo xtask capi`: the C header and libraries.

mod archive;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::gcc;
use crate::setup::{MINGW, Package, for_target, python_packages, system_packages};
use crate::shell::{Run, build_dir, cargo, lock, repository, target_dir};

const HEADER: &str = "capi/include/tickprof.h";
pub(crate) const FREERTOS_HEADER: &str = "capi/include/tickprof_freertos.h";
/// What the header's part for a Cortex-M starts with.
const IF_CORTEX_M: &str = "#if defined(__ARM_ARCH_PROFILE)";
const FREESTANDING_PREFIX: &str = "tickprof_core_";

pub fn run(target: Option<&str>) -> Result<()> {
    files(target)?.iter().for_each(|file| println!("{}", file.display()));
    Ok(())
}

/// Builds for `target`, and returns the header and the libraries.
pub fn files(target: Option<&str>) -> Result<Vec<PathBuf>> {
    let mut files: Vec<_> =
        fs::read_dir(build(target)?)?.flatten().map(|file| file.path()).collect();
    // Another build may be writing one.
    files.retain(|file| file.extension().is_some_and(|ending| ending != "new"));
    files.sort();
    Ok(files)
}

/// Builds for `target`, by default this machine, and returns the folder that holds the results.
pub fn build(target: Option<&str>) -> Result<PathBuf> {
    let host = host()?;
    let target = target.unwrap_or(&host);
    let _building = lock(&format!("capi-{target}"))?;
    let folder = target_dir(Path::new("capi").join(target))?;
    if target.contains("-none") {
        freestanding(target, &host, &folder)?;
    } else {
        hosted(target, &host, &folder)?;
    }
    place(&fs::read(repository().join(HEADER))?, &folder.join("tickprof.h"))?;
    if is_cortex_m(target) {
        place(&fs::read(repository().join(FREERTOS_HEADER))?, &folder.join("tickprof_freertos.h"))?;
    }
    Ok(folder)
}

fn is_cortex_m(target: &str) -> bool {
    ["thumbv6m", "thumbv7m", "thumbv7em", "thumbv8m"].iter().any(|start| target.starts_with(start))
}

/// The functions that the header declares for kernels on `target`.
pub fn freestanding_functions(target: &str) -> Result<Vec<String>> {
    let mut header = fs::read_to_string(repository().join(HEADER))?;
    if !is_cortex_m(target) {
        let start = header.find(IF_CORTEX_M).context("the header has no part for a Cortex-M")?;
        let length = header[start..].find("#endif\n\n/* ----").context("that part has no end")?;
        header.drain(start..start + length);
    }
    let declarations = header.lines().filter(|line| line.starts_with(char::is_alphabetic));
    let names = declarations.filter(|line| !line.starts_with("static")).filter_map(|line| {
        let name = line.split_once('(')?.0.rsplit([' ', '*']).next()?;
        name.starts_with(FREESTANDING_PREFIX).then(|| name.to_owned())
    });
    Ok(names.collect())
}

pub(crate) fn host() -> Result<String> {
    rustc("--print=host-tuple")
}

fn rustc(question: &str) -> Result<String> {
    Ok(Command::new("rustc").current_dir(repository()).arg(question).read()?.trim().into())
}

/// Has `cargo` compile the library, and returns the folder of its output.
fn compile(mut cargo: Command, target: &str, profile: &str, flags: &str) -> Result<PathBuf> {
    let output = build_dir("capi-build");
    for_target(&mut cargo, target)?.args([
        "--quiet",
        "--package=tickprof-capi",
        "--profile",
        profile,
    ]);
    cargo.arg("--target-dir").arg(&output).env_remove("CARGO_ENCODED_RUSTFLAGS");
    cargo.env("RUSTFLAGS", format!("-C force-frame-pointers=yes {flags}")).run()?;
    Ok(output.join(target).join(profile))
}

fn hosted(target: &str, host: &str, folder: &Path) -> Result<()> {
    let (shared, flags): (&[&str], _) = match target {
        _ if target.contains("-apple-") => {
            (&["libtickprof.dylib"], "-C link-arg=-Wl,-install_name,@rpath/libtickprof.dylib")
        }
        _ if target.ends_with("-msvc") => (&["tickprof.dll", "tickprof.dll.lib"], ""),
        _ if target.contains("-windows-") => (&["tickprof.dll", "libtickprof.dll.a"], ""),
        _ => (&["libtickprof.so"], "-C link-arg=-Wl,-soname,libtickprof.so"),
    };
    let archive = if target.ends_with("-msvc") { "tickprof.lib" } else { "libtickprof.a" };
    let build = |command: &str, names: &[&str]| {
        let built = compile(linking(cargo(command), target, host)?, target, "c-hosted", flags)?;
        names.iter().try_for_each(|name| {
            let bytes =
                fs::read(built.join(name)).with_context(|| format!("cargo left no {name}"))?;
            place(&bytes, &folder.join(name))
        })
    };
    if target.contains("-linux-") {
        // The shared library stands in for `pthread_create`, which the static one must not.
        build("rustc --crate-type=cdylib --features=shared", shared)?;
        build("rustc --crate-type=staticlib", &[archive])
    } else {
        build("build", &[shared, &[archive]].concat())
    }
}

/// `cargo build`, with a linker for `target` where this machine's own will not do.
pub(crate) fn cargo_that_links(target: &str, host: &str) -> Result<Command> {
    linking(cargo("build"), target, host)
}

fn linking(mut build: Command, target: &str, host: &str) -> Result<Command> {
    match target {
        _ if target == host || !host.contains("-linux-") => {}
        "aarch64-unknown-linux-gnu" => {
            gcc::install(Arch::Aarch64)?;
            let libc = "/usr/aarch64-linux-gnu/lib/libc.so";
            system_packages(&[Package::file(libc, "libc6-dev-arm64-cross")])?;
            build.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        }
        "x86_64-pc-windows-gnu" => system_packages(&[MINGW])?,
        _ if target.contains("-apple-") => {
            let programs = python_packages(&["cargo-zigbuild", "ziglang==0.15.2"])?;
            build = Command::new(programs.join("cargo-zigbuild"));
            build.arg("zigbuild").current_dir(repository());
            build.env("CARGO_ZIGBUILD_PYTHON_PATH", programs.join("python"));
        }
        _ => {}
    }
    Ok(build)
}

/// Rust's static library holds all of `core`, and a `memcpy` that would clash with a kernel's. So
/// what the C functions need is linked into one object, and an archive is made from that.
fn freestanding(target: &str, host: &str, folder: &Path) -> Result<()> {
    let flags = if target.starts_with("x86_64") { "-C relocation-model=pie" } else { "" };
    let built = compile(cargo("rustc --crate-type=staticlib"), target, "c-freestanding", flags)?;
    let tools = Path::new(&rustc("--print=sysroot")?).join("lib/rustlib").join(host).join("bin");
    let (functions, object) = (freestanding_functions(target)?, built.join("tickprof.o"));

    Command::new(tools.join("rust-lld"))
        .args(["-flavor", "gnu", "--relocatable", "--gc-sections"])
        .args(functions.iter().map(|name| format!("--undefined={name}")))
        .arg(built.join("libtickprof.a"))
        .arg("-o")
        .arg(&object)
        .read()?;
    place(&archive::split(&fs::read(object)?, &functions)?, &folder.join("libtickprof.a"))
}

/// Replaces a file in one step, since a program may be running from it or being linked with it.
fn place(content: &[u8], path: &Path) -> Result<()> {
    let new = path.with_added_extension("new");
    fs::write(&new, content)
        .and_then(|()| fs::rename(&new, path))
        .with_context(|| format!("cannot write {}", path.display()))
}
