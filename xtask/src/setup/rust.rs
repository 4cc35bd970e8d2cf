//! The standard library for other targets: from rustup, or else compiled from its sources.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::{CannotInstall, MINGW, system_packages};
use crate::shell::{Run, cargo, find_program, lock, repository, target_dir};

/// Makes `cargo build --target` work for each of `targets`.
pub fn rust_targets(targets: &[&str]) -> Result<()> {
    let _installing = lock("rust-targets")?;
    let rustlib = rustlib()?;
    for target in targets {
        let libraries = rustlib.join(target).join("lib");
        if has_crate(&libraries, "core") {
            continue;
        }
        eprintln!("installing the Rust target {target}");
        if let Err(error) = rustup(["target", "add", target]) {
            eprintln!("{}", error.to_string().lines().next().unwrap_or_default());
            eprintln!("compiling the standard library for {target} instead");
            compile_standard_library(target, &libraries)
                .with_context(|| format!("run `rustup target add {target}`"))
                .with_context(|| CannotInstall(format!("the Rust target {target}")))?;
        }
    }
    Ok(())
}

/// Has `cargo` build for `target`, and installs what that takes. A target that Rust does not know
/// has a file in `xtask/targets`, and its `core` is compiled with the rest.
pub fn for_target<'a>(cargo: &'a mut Command, target: &str) -> Result<&'a mut Command> {
    let file = repository().join(format!("xtask/targets/{target}.json"));
    if !file.exists() {
        rust_targets(&[target])?;
        return Ok(cargo.args(["--target", target]));
    }
    rust_sources()?;
    cargo.args(["-Zbuild-std=core,alloc", "-Zbuild-std-features=compiler-builtins-mem"]);
    // Only to let the pinned cargo take these options.
    Ok(cargo.args(["-Zjson-target-spec", "--target"]).arg(file).env("RUSTC_BOOTSTRAP", "1"))
}

/// False where the standard library was compiled here: that one can only unwind.
pub fn can_abort_on_panic(target: &str) -> Result<bool> {
    // Such a library may have a `panic_abort` all the same, so only the compiler can tell.
    let source = target_dir("setup")?.join("aborts.rs");
    fs::write(&source, "fn main() {}\n")?;
    let mut rustc = tool("rustc");
    rustc.args(["--emit=obj", "-Cpanic=abort", "--target", target, "-o"]);
    Ok(rustc.arg(source.with_extension("o")).arg(&source).read().is_ok())
}

/// Installs the standard library's sources, which `-Zbuild-std` needs, and returns their folder.
pub fn rust_sources() -> Result<PathBuf> {
    let _installing = lock("rust-sources")?;
    let sources = rustlib()?.join("src");
    let library = sources.join("rust/library");
    if library.is_dir() {
        return Ok(library);
    }
    eprintln!("installing the sources of Rust's standard library");
    if rustup(["component", "add", "rust-src"]).is_err() {
        copy_sources_from_conda(&sources).context(CannotInstall("Rust's sources".into()))?;
    }
    Ok(library)
}

/// Two at once would spoil its list of what is installed.
fn rustup(arguments: [&str; 3]) -> Result<String> {
    let _installing = lock("rustup")?;
    tool("rustup").args(arguments).read()
}

fn copy_sources_from_conda(sources: &Path) -> Result<()> {
    ensure!(
        find_program("micromamba").is_some(),
        "run `rustup component add rust-src`, then try again"
    );
    eprintln!("rustup cannot fetch them; taking conda-forge's copy");
    let version = tool("rustc").arg("--version").read()?;
    let version = version.split(' ').nth(1).context("rustc gave no version")?;
    let scratch = empty_folder(target_dir("setup")?.join("rust-src"))?;
    let prefix = scratch.join("prefix");
    tool("micromamba")
        .args(["create", "--quiet", "--yes", "--channel", "conda-forge", "--prefix"])
        .arg(&prefix)
        .arg(format!("rust-src={version}"))
        .run()?;
    install_folder(sources, |staged| copy_tree(&prefix.join("lib/rustlib/src"), staged))?;
    Ok(fs::remove_dir_all(scratch)?)
}

/// Builds an empty crate with `-Zbuild-std`, and keeps the libraries that were built for it.
fn compile_standard_library(target: &str, libraries: &Path) -> Result<()> {
    const MANIFEST: &str = "[package]\nname = 'seed'\nedition = '2024'\n[lib]\npath = 'seed.rs'\n\
                            [profile.release]\ndebug = 1\n[workspace]\n";
    let sources = rust_sources()?;
    if target.ends_with("-windows-gnu") {
        // rustc makes the library's imports with MinGW's `dlltool`.
        system_packages(&[MINGW])?;
    }
    let project = empty_folder(target_dir("setup")?.join(target))?;
    fs::write(project.join("Cargo.toml"), MANIFEST)?;
    fs::write(project.join("seed.rs"), "#![no_std]\n")?;

    // The same choices as in the libraries that rustup ships.
    let (crates, features, flags) = if target.contains("-none") {
        ("core,alloc", "compiler-builtins-mem", "")
    } else {
        ("std,test", "backtrace,panic-unwind", "-Cforce-frame-pointers=yes")
    };
    cargo(&format!("build --quiet --release --target-dir out --target {target}"))
        .args([format!("-Zbuild-std={crates}"), format!("-Zbuild-std-features={features}")])
        .current_dir(&project)
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", format!("-Cembed-bitcode=yes {flags}"))
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .run()?;

    install_folder(libraries, |staged| {
        for entry in fs::read_dir(project.join("out").join(target).join("release/deps"))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            if (name.ends_with(".rlib") || name.ends_with(".rmeta")) && !name.starts_with("libseed")
            {
                fs::copy(entry.path(), staged.join(name))?;
            }
        }
        if target.ends_with("-windows-gnu") {
            compile_startup_objects(target, &sources, staged)?;
        }
        Ok(())
    })?;
    Ok(fs::remove_dir_all(project)?)
}

/// The two objects that rustc puts around every MinGW program.
fn compile_startup_objects(target: &str, sources: &Path, folder: &Path) -> Result<()> {
    ["rsbegin", "rsend"].into_iter().try_for_each(|name| {
        tool("rustc")
            .env("RUSTC_BOOTSTRAP", "1")
            .args(["--emit=obj", "--target", target, "-o"])
            .arg(folder.join(format!("{name}.o")))
            .arg(sources.join(format!("rtstartup/{name}.rs")))
            .run()
    })
}

/// Runs in the checkout, where `rust-toolchain.toml` picks the toolchain.
fn tool(program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(repository());
    command
}

fn rustlib() -> Result<PathBuf> {
    let sysroot = tool("rustc").args(["--print", "sysroot"]).read()?;
    Ok(Path::new(sysroot.trim()).join("lib/rustlib"))
}

fn has_crate(libraries: &Path, name: &str) -> bool {
    let mut files = fs::read_dir(libraries).into_iter().flatten().flatten();
    files.any(|file| file.file_name().to_string_lossy().starts_with(&format!("lib{name}-")))
}

/// Fills a folder beside `path` and then renames it, so that an interruption leaves no half.
fn install_folder(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let staged = empty_folder(path.with_extension("partial"))?;
    fill(&staged)?;
    fs::rename(staged, path).with_context(|| format!("cannot create {}", path.display()))
}

fn empty_folder(path: PathBuf) -> Result<PathBuf> {
    if path.exists() {
        fs::remove_dir_all(&path)?;
    }
    fs::create_dir_all(&path).with_context(|| format!("cannot create {}", path.display()))?;
    Ok(path)
}

fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to)?;
        } else {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}
