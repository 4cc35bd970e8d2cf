//! Builds the shared libraries that `tickprof record` preloads and gives to QEMU, for the command to hold.
//!
//! `cargo install` installs executables only, and stable cargo cannot depend on a `cdylib`. So a
//! second cargo builds it, in a folder of its own, where it never waits for the first one's lock.

use std::env::{self, VarError};
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// What the library is built from, in a checkout.
const SOURCES: [&str; 5] =
    ["../capi/Cargo.toml", "../capi/src", "../src", "../unwind", "../Cargo.toml"];
/// The part of the command that the plugin is built from too.
const PROTOCOL: &str = "src/record/machine/counting/protocol.rs";

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=TICKPROF_LIBRARY");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let library = match env::var("TICKPROF_LIBRARY") {
        Ok(path) if path.is_empty() => Vec::new(),
        Ok(path) => {
            println!("cargo::rerun-if-changed={path}");
            fs::read(&path).map_err(|error| format!("TICKPROF_LIBRARY: {path}: {error}"))?
        }
        Err(VarError::NotPresent) if is_wanted()? => build(&out)?,
        Err(VarError::NotPresent) => Vec::new(),
        Err(error) => return Err(format!("TICKPROF_LIBRARY: {error}").into()),
    };
    build_catcher(&out)?;
    fs::write(out.join("library"), library)?;
    build_alone("plugin/lib.rs", &["plugin", PROTOCOL], &out.join("plugin"))
}

/// A library that needs nothing but `std`, from the file `root`. It is empty where none could be loaded.
fn build_alone(root: &str, sources: &[&str], library: &Path) -> Result<()> {
    sources.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    let target = env::var("TARGET")?;
    if !(target.ends_with("-linux-gnu") || target.ends_with("-apple-darwin")) || is_check()? {
        return Ok(fs::write(library, "")?);
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc
        .args([root, "--edition=2024", "--crate-type=cdylib", "--target", &target, "-o"])
        .arg(library);
    rustc.args(["-Copt-level=3", "-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err(format!("cannot build {root}").into()) }
}

/// These builds never record.
fn is_check() -> Result<bool> {
    Ok(env::var_os("CLIPPY_ARGS").is_some()
        || env::var_os("CARGO_CFG_FUZZING").is_some()
        || (env::var("TARGET")? != env::var("HOST")? && env::var("PROFILE")? != "release"))
}

/// The library that is all that enters a program which is recorded from outside.
fn build_catcher(out: &Path) -> Result<()> {
    println!("cargo::rerun-if-changed=catcher.rs");
    let (target, file) = (env::var("TARGET")?, out.join("catcher"));
    fs::write(&file, [])?;
    let is_native = target.starts_with("x86_64-") || target.starts_with("aarch64-");
    if !is_native || !target.contains("-linux-") {
        return Ok(());
    }
    // Under clippy it is linted too.
    let mut words = ["RUSTC_WORKSPACE_WRAPPER", "RUSTC"].map(env::var).into_iter().flatten();
    let mut rustc = Command::new(words.find(|word| !word.is_empty()).ok_or("RUSTC is not set")?);
    rustc.args(words).args([
        "catcher.rs",
        "--edition=2024",
        "--crate-type=cdylib",
        "--target",
        &target,
    ]);
    rustc.args(["-Copt-level=s", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-Crelro-level=off"]);
    rustc.args(["-Ctarget-feature=-crt-static", "-Clink-args=-nostdlib -Wl,-z,defs"]);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if env::var_os("CLIPPY_ARGS").is_some()
        || (target != env::var("HOST")? && env::var("PROFILE")? != "release")
    {
        rustc.arg("--emit=metadata");
    }
    let is_built = rustc.arg("-o").arg(file).status()?.success();
    if is_built { Ok(()) } else { Err("cannot build the library that catches QEMU".into()) }
}

fn is_wanted() -> Result<bool> {
    let target = env::var("TARGET")?;
    let can_preload = (target.starts_with("x86_64-") || target.starts_with("aarch64-"))
        && (target.ends_with("-linux-gnu") || target.ends_with("-apple-darwin"));
    // The packaged crate has no sources beside it.
    let has_sources = SOURCES.iter().all(|source| Path::new(source).exists());
    Ok(can_preload && has_sources && !is_check()?)
}

/// With the flags of `cargo xtask capi`, but without debug information.
fn build(out: &Path) -> Result<Vec<u8>> {
    SOURCES.iter().for_each(|source| println!("cargo::rerun-if-changed={source}"));
    let (target, folder) = (env::var("TARGET")?, out.join("build"));
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["rustc", "--locked", "--manifest-path", SOURCES[0], "--crate-type=cdylib"]);
    cargo.args(["--profile=c-hosted", "--target", &target]);
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    cargo.env("CARGO_PROFILE_C_HOSTED_DEBUG", "false");
    cargo.env("CARGO_PROFILE_C_HOSTED_STRIP", "debuginfo");
    if env::var("PROFILE")? != "release" {
        // Quick to build again after an edit, and still fast enough to keep up with the samples.
        for (setting, value) in
            [("OPT_LEVEL", "1"), ("LTO", "off"), ("CODEGEN_UNITS", "256"), ("INCREMENTAL", "true")]
        {
            cargo.env(format!("CARGO_PROFILE_C_HOSTED_{setting}"), value);
        }
        // Optimizing the decoder would take as long as all the rest.
        let decoder = if target.starts_with("x86_64-") { "yaxpeax-x86" } else { "yaxpeax-arm" };
        cargo.arg(format!("--config=profile.c-hosted.package.{decoder}.opt-level=0"));
    }

    let mut flags = vec!["-Cforce-frame-pointers=yes".to_owned()];
    flags.extend(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let name = if target.contains("-apple-") {
        flags.push("-Clink-arg=-Wl,-install_name,@rpath/libtickprof.dylib".into());
        "libtickprof.dylib"
    } else {
        cargo.arg("--features=shared");
        flags.push("-Clink-arg=-Wl,-soname,libtickprof.so".into());
        "libtickprof.so"
    };
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).env_remove("RUSTC_WORKSPACE_WRAPPER");
    if !cargo.status()?.success() {
        let advice = "set TICKPROF_LIBRARY to the path of one, or to nothing to do without";
        return Err(format!("cannot build {name}, which records programs: {advice}").into());
    }
    Ok(fs::read(folder.join(target).join("c-hosted").join(name))?)
}
