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
        Package::program("bwrap", "bubblewrap"),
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
    let status = fs::read_to_string("/proc/self/status")?;
    let is_filtered = !status.contains("Seccomp:\t0");
    let capabilities = status.lines().find_map(|line| line.strip_prefix("CapEff:\t"));
    let is_admin = u64::from_str_radix(capabilities.unwrap_or("0"), 16)? >> 21 & 1 == 1;
    for (prefix, can_run, reason) in [
        ("as_root_", is_root, "they need root"),
        (
            "with_perf_events_",
            (is_root || paranoia <= 2) && !is_filtered,
            "perf events are forbidden here",
        ),
        ("as_admin_", is_root && is_admin && !is_filtered, "they need root outside a container"),
        ("at_paranoia_2_", paranoia == 2, "kernel.perf_event_paranoid is not 2"),
    ] {
        if !can_run {
            eprintln!("left out: {prefix}*: {reason}");
            tests.args(["--skip", prefix]);
        }
    }
    tests.run()
}
