//! `tickprof record` on programs.

mod awkward;
mod children;
mod files;
mod killed;
mod outside;
mod preloading;
mod processes;
mod rebuilds;
mod signals;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, Folded, run_within, tickprof_path};

use crate::harness::{LIMIT, compile, info, shared_library};

const RECORDING: &str = "profile.tickprof";

/// Where a user works. It has `c/recorded.c` built as `program`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        fs::create_dir(folder.path("tmp")).unwrap();
        folder.build("program", &[]);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn build(&self, name: &str, flags: &[&str]) {
        compile("recorded", &self.path(name), flags);
    }

    /// A line for the shell, in which `tickprof` is the command. Naming its library has it preload.
    fn shell(&self, line: &str) -> Command {
        let folders = format!("{}:/usr/bin:/bin", tickprof_path().parent().unwrap().display());
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).current_dir(&self.0).env("PATH", folders);
        shell.env("TMPDIR", self.path("tmp")).env("XDG_CACHE_HOME", self.path("cache"));
        shell.env("TICKPROF_LIBRARY", shared_library());
        shell
    }

    /// However it ends, it must leave no temporary file.
    #[track_caller]
    fn run(&self, line: &str) -> Finished {
        let finished = run_within(&mut self.shell(line), LIMIT);
        assert_eq!(fs::read_dir(self.path("tmp")).unwrap().count(), 0, "{finished:?}");
        finished
    }

    #[track_caller]
    fn folded(&self, options: &[&str]) -> Folded {
        Folded::export(&self.path(RECORDING), options)
    }

    fn info(&self) -> Value {
        info(&self.path(RECORDING))
    }
}

/// The stacks through `function` must weigh `millis`, within a fifth.
#[track_caller]
fn assert_time(folded: &Folded, function: &str, millis: u64) {
    let found = folded.under(&["main", function]) / 1000;
    assert!(found.abs_diff(millis) <= millis / 5, "{found} ms in {function}: {folded:#?}");
}

#[track_caller]
fn assert_says(finished: &Finished, words: &[&str]) {
    let missing = words.iter().find(|words| !finished.stderr.contains(*words));
    assert_eq!(missing, None, "{}", finished.stderr);
}

/// What a scenario printed as `name=value`.
fn said(run: &Finished, name: &str) -> f64 {
    let value = run.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
    value.unwrap().parse().unwrap()
}

#[track_caller]
fn assert_near(found: u64, truth: f64, folded: &Folded) {
    assert!((found as f64 - truth).abs() <= truth / 5.0, "{found} for {truth}: {folded:#?}");
}
