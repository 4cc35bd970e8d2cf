//! The release's files, and holding today's interfaces against them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use testkit::repository;
use xtask::shell::{Run, target_dir};

pub fn path(name: &str) -> PathBuf {
    repository().join("tests/promises/release").join(name)
}

/// Every line of the release's listing `name` must be among `today`.
#[track_caller]
pub fn assert_kept(name: &str, today: &BTreeSet<String>) {
    let text: String = today.iter().map(|line| format!("{line}\n")).collect();
    fs::write(target_dir("promises").unwrap().join(name), text).unwrap();
    let listing = fs::read_to_string(path(name)).unwrap();
    assert!(!listing.is_empty());
    let broken: Vec<&str> = listing.lines().filter(|line| !today.contains(*line)).collect();
    assert!(broken.is_empty(), "gone or changed since the release:\n{}", broken.join("\n"));
}

/// The folder with today's header and libraries.
pub fn library() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| xtask::capi::build(None).unwrap())
}

pub const SHARED: &str = "-ltickprof";
pub const STATIC: &str = "-l:libtickprof.a";

/// Builds `source`, which finds the header beside it, with one of today's libraries.
pub fn compile(source: &Path, link: &str, program: &Path) {
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-g", "-no-pie", "-Wall", "-Werror", "-pthread"]).arg(source);
    cc.arg("-I").arg(library()).arg("-L").arg(library()).args([link, "-ldl"]);
    cc.arg(format!("-Wl,-rpath,{}", library().display())).arg("-o").arg(program).read().unwrap();
}
