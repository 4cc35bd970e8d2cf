//! The release's files, and running today's command and compilers on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use testkit::{Finished, repository, run_within, tickprof_path};
use xtask::shell::Run;

pub fn path(name: &str) -> PathBuf {
    repository().join("tests/promises").join(name)
}

pub fn text(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

#[track_caller]
pub fn tickprof(folder: &Path, line: &str) -> Finished {
    let mut command = Command::new(tickprof_path());
    run_within(command.args(line.split(' ')).current_dir(folder), Duration::from_secs(120))
}

/// The folder with today's header and libraries.
pub fn library() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| xtask::capi::build(None).unwrap())
}

pub const SHARED: &str = "-ltickprof";
pub const STATIC: &str = "-l:libtickprof.a";

/// Builds `program.c` on the release's header and one of today's libraries, as `program` in `folder`.
pub fn compile(link: &str, folder: &Path) {
    let mut cc = Command::new("cc");
    cc.args(["-O1", "-g", "-no-pie", "-Wall", "-Werror", "-pthread"])
        .arg(path("release/program.c"));
    cc.arg("-L").arg(library()).args([link, "-ldl"]);
    cc.arg(format!("-Wl,-rpath,{}", library().display())).current_dir(folder);
    cc.args(["-o", "program"]).read().unwrap();
}
