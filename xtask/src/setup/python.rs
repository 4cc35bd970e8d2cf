//! Programs from PyPI, kept in a virtual environment under `target/`.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CannotInstall, Package, system_packages};
use crate::shell::{Run, lock, target_dir};

const PYTHON: Package =
    Package::program("python3", "python3").dnf("python3").pacman("python").brew("python");

/// Debian leaves the part of `venv` that installs pip to a package of its own.
const VENV: Package = Package::new("Python's venv module", "python3-venv", || {
    Command::new("python3").args(["-c", "import ensurepip"]).read().is_ok()
});

/// Installs `requirements`, such as `ziglang==0.15.2`. Returns the folder that holds their
/// programs and the `python` that sees them.
pub fn python_packages(requirements: &[&str]) -> Result<PathBuf> {
    let _installing = lock("python")?;
    let environment = target_dir("venv")?;
    let programs = environment.join(if cfg!(windows) { "Scripts" } else { "bin" });
    let list = environment.join("installed.txt");
    let installed = fs::read_to_string(&list).unwrap_or_default();
    let is_missing = |wanted: &&str| !installed.lines().any(|line| line == *wanted);
    let missing: Vec<&str> = requirements.iter().copied().filter(is_missing).collect();
    if missing.is_empty() {
        return Ok(programs);
    }

    eprintln!("installing {} in {}", missing.join(", "), environment.display());
    let cannot_install = || CannotInstall(missing.join(", "));
    if installed.is_empty() {
        system_packages(&[PYTHON])?;
        system_packages(&[VENV])?;
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(&environment)
            .run()
            .with_context(cannot_install)?;
    }
    Command::new(programs.join("python"))
        .args(["-m", "pip", "install", "--quiet"])
        .args(&missing)
        .run()
        .with_context(cannot_install)?;
    fs::write(list, installed + &missing.join("\n") + "\n")?;
    Ok(programs)
}
