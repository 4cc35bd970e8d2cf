//! Libraries in C or assembly for the target under test, whose functions a scenario calls.

use std::env;
use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use testkit::{Folded, repository, run_within};

use crate::harness::{is_windows, runner, scenario};

fn target() -> String {
    env::var("TICKPROF_TEST_TARGET").unwrap_or_else(|_| env::consts::ARCH.into())
}

pub fn is_aarch64() -> bool {
    target().starts_with("aarch64")
}

/// Builds a file of `tests/hosted/c` with `compiler`, once for all tests, and returns the path of the result.
pub fn compile(compiler: &str, source: &str, flags: &[&str], suffix: &str) -> String {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((compiler, source, flags));
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{key:x}{suffix}"));
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if built.contains(&path) {
        return path.display().to_string();
    }
    let mut command = Command::new(compiler);
    command.current_dir(repository()).args(["-O2", "-g", "-Wall", "-Werror", "-o"]).arg(&path);
    command.arg(Path::new("tests/hosted/c").join(source)).args(flags);
    run_within(&mut command, Duration::from_secs(300)).succeeded();
    built.push(path.clone());
    path.display().to_string()
}

pub fn c_library(source: &str, flags: &str) -> String {
    let (compiler, suffix) = match runner().is_empty() {
        _ if is_windows() => ("x86_64-w64-mingw32-gcc", ".dll"),
        false if is_aarch64() => ("aarch64-linux-gnu-gcc", ".so"),
        _ => ("gcc", ".so"),
    };
    let flags: Vec<_> = ["-shared", "-fPIC"].into_iter().chain(flags.split_whitespace()).collect();
    compile(compiler, source, &flags, suffix)
}

/// Calls each of `functions` in turn.
pub fn profile(library: &str, functions: &[&str]) -> Folded {
    scenario("c_functions").args(&[library]).args(functions).run().folded()
}

/// Some stacks have just `chain` under the scenario's function, with no frame missing or added. So do
/// all that have both its ends, and all that have its last function reach `main`.
#[track_caller]
pub fn assert_chain(folded: &Folded, chain: &[&str]) {
    let (first, last) = (chain[0], chain[chain.len() - 1]);
    let has = |frames: &[String], name: &str| frames.iter().any(|frame| frame == name);
    let exact = folded.weight_where(|frames| {
        let start = frames.iter().rposition(|frame| testkit::is_named(frame, "call_c_function"));
        let found = start.and_then(|start| frames[start + 1..].get(..chain.len()));
        found.is_some_and(|found| found == chain) && !frames[0].starts_with('[')
    });
    let all = folded.weight_where(|frames| has(frames, first) && has(frames, last));
    assert!(exact > 0 && exact == all, "{exact} of {all} are {chain:?}: {folded:#?}");
    assert_eq!(folded.under(&[last]), folded.under(&["main", last]), "{folded:#?}");
}
