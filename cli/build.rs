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
/// For the catcher, which is small, and the same whichever C library the command has.
const WITHOUT_LIBRARIES: [&str; 4] = [
    "-Copt-level=s",
    "-Crelro-level=off",
    "-Ctarget-feature=-crt-static",
    "-Clink-args=-nostdlib -Wl,-z,defs",
];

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
    fs::write(out.join("library"), library)?;
    for source in ["catcher", "plugin", PROTOCOL] {
        println!("cargo::rerun-if-changed={source}");
    }
    let target: String = env::var("TARGET")?;
    let has_catcher: bool = has_adapter(&target) && target.contains("-linux-");
    build_alone("catcher", has_catcher, &WITHOUT_LIBRARIES, &out)?;
    build_alone("plugin", has_loader(&target), &["-Copt-level=3"], &out)
}

fn has_adapter(target: &str) -> bool {
    target.starts_with("x86_64-") || target.starts_with("aarch64-")
}

fn has_loader(target: &str) -> bool {
    target.ends_with("-linux-gnu") || target.ends_with("-apple-darwin")
}

/// A library that needs no other crate, from the folder `name`. It is empty unless it `is_usable`.
fn build_alone(name: &str, is_usable: bool, flags: &[&str], out: &Path) -> Result<()> {
    let (root, library): (String, PathBuf) = (format!("{name}/lib.rs"), out.join(name));
    if !is_usable || is_check()? {
        return Ok(fs::write(library, "")?);
    }
    let mut rustc = Command::new(env::var("RUSTC")?);
    rustc.args([&root, "--edition=2024", "--crate-type=cdylib", "--target", &env::var("TARGET")?]);
    rustc.args(["-Clto", "-Ccodegen-units=1", "-Cpanic=abort", "-Cstrip=symbols"]);
    rustc.args(flags).arg("-o").arg(library);
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    if rustc.status()?.success() { Ok(()) } else { Err(format!("cannot build {root}").into()) }
}

/// These builds never record.
fn is_check() -> Result<bool> {
    Ok(env::var_os("CLIPPY_ARGS").is_some()
        || env::var_os("CARGO_CFG_FUZZING").is_some()
        || (env::var("TARGET")? != env::var("HOST")? && env::var("PROFILE")? != "release"))
}

fn is_wanted() -> Result<bool> {
    let target = env::var("TARGET")?;
    let can_preload = has_adapter(&target) && has_loader(&target);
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
