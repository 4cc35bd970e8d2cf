//! C programs and real ones on Linux, with the profiler preloaded or linked.

use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo};

pub fn run() -> Result<()> {
    let has_python_tests =
        || Command::new("/usr/bin/python3").args(["-c", "import test.test_select"]).read().is_ok();
    system_packages(&[
        Package::program("xz", "xz-utils"),
        Package::program("git", "git"),
        Package::program("go", "golang-go"),
        Package::file("/usr/bin/python3", "python3"),
        Package::program("musl-gcc", "musl-tools"),
    ])?;
    if cfg!(target_arch = "x86_64") {
        system_packages(&[Package::file("/lib32/libc.so.6", "libc6-i386")])?;
    }
    let version = "import sys; print('libpython%d.%d-testsuite' % sys.version_info[:2], end='')";
    let package = Command::new("/usr/bin/python3").args(["-c", version]).read()?.leak();
    system_packages(&[Package::new("Python's own tests", package, has_python_tests)])?;
    // One at a time: the real programs crowd the machine, and the others measure brief work.
    let mut tests = cargo("test --package program-tests -- --test-threads=1");
    let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
    let paranoia: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid")?.trim().parse()?;
    let is_filtered = !fs::read_to_string("/proc/self/status")?.contains("Seccomp:\t0");
    for (prefix, can_run, reason) in [
        ("as_root_", is_root, "they need root"),
        (
            "with_perf_events_",
            (is_root || paranoia <= 2) && !is_filtered,
            "perf events are forbidden here",
        ),
    ] {
        if !can_run {
            eprintln!("left out: {prefix}*: {reason}");
            tests.args(["--skip", prefix]);
        }
    }
    tests.run()
}
