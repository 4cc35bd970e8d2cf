//! Building things with cargo, and running the `tickprof` command.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;

use crate::{Finished, run_within};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("this is tests/kit")
}

/// Runs `cargo build` with `arguments`, and returns the last program that it built.
pub fn cargo_build(arguments: &[&str]) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(repository());
    cargo.args(["build", "--message-format=json-render-diagnostics"]).args(arguments);
    let built = run_within(&mut cargo, Duration::from_secs(1800)).succeeded();
    let program = built.stdout.lines().rev().find_map(|line| {
        let message: Value = serde_json::from_str(line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    });
    program.unwrap_or_else(|| panic!("cargo build {arguments:?} made no program"))
}

/// The `tickprof` command, built from this checkout.
pub fn tickprof_path() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| cargo_build(&["--package", "tickprof-cli"]))
}

/// Runs the `tickprof` command, which must succeed.
#[track_caller]
pub fn tickprof(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Finished {
    let mut command = Command::new(tickprof_path());
    run_within(command.args(arguments), Duration::from_secs(300)).succeeded()
}

/// Runs the `tickprof` command and parses what it prints.
#[track_caller]
pub fn tickprof_json(arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Value {
    serde_json::from_str(&tickprof(arguments).stdout).expect("the command prints JSON")
}
