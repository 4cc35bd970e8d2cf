//! The hosted adapter of this machine, and on Linux that of aarch64 under qemu-user.

use std::process::Command;

use anyhow::Result;

use crate::capi;
use crate::setup::{Package, can_abort_on_panic, rust_targets, system_packages};
use crate::shell::{Run, cargo};

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const AARCH64_LIBRARIES: &str = "/usr/aarch64-linux-gnu";

/// Tests that cannot run under qemu-user, and why. The suite `hosted` runs them natively.
const NOT_EMULATED: &[(&str, &str)] = &[
    ("a_forked_child_can_profile", "QEMU 7.2 aborts when a forked child starts a thread"),
    ("a_child_forked_while_the_loader", "QEMU 7.2 aborts when a forked child starts a thread"),
    ("a_thread_that_waits_for_signals", "procfs gives the emulator's system calls"),
    ("frames::a_blocked_thread", "procfs gives the emulator's system calls"),
    ("a_snapshot_says_where", "procfs gives the emulator's system calls"),
    ("signals_give_a_snapshot", "procfs gives the emulator's signal mask and system calls"),
    ("a_thousand_", "procfs gives the emulator's system calls"),
    ("the_wall_clock_shows", "procfs gives the emulator's system calls"),
    ("a_poll_is_never_interrupted", "procfs gives the emulator's system calls"),
    ("libraries_that_share_an_address", "QEMU 7.2 never hands out an address twice"),
    ("the_vdso_has_names", "QEMU 7.2 gives a program no vDSO"),
    ("binaries::", "its programs are the host's"),
    ("do_not_keep_the_process_alive", "the emulator has a thread of its own"),
    ("a_program_with_one_thread", "the emulator has a thread of its own"),
];

pub fn run() -> Result<()> {
    cargo("test --package tickprof --features std --lib -- hosted::").run()?;
    cargo("test --package tickprof-capi --features shared --lib").run()?;
    capi::build(None)?;
    tests().run()
}

pub fn run_on_aarch64() -> Result<()> {
    rust_targets(&[AARCH64])?;
    system_packages(&[
        Package::program("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"),
        Package::file("/usr/aarch64-linux-gnu/lib/crt1.o", "libc6-dev-arm64-cross"),
        Package::program("qemu-aarch64", "qemu-user"),
    ])?;
    tests()
        .args(leave_out(NOT_EMULATED, AARCH64)?)
        .env("TICKPROF_TEST_TARGET", AARCH64)
        .env("TICKPROF_TEST_RUNNER", format!("qemu-aarch64 -L {AARCH64_LIBRARIES}"))
        .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc")
        .run()
}

/// The command that runs the hosted tests; further arguments go to the test runner.
pub fn tests() -> Command {
    cargo("test --package hosted-tests --")
}

/// Says why `tests` are left out, and any that `target` cannot build, and gives the flags for that.
pub fn leave_out(tests: &[(&'static str, &str)], target: &str) -> Result<Vec<&'static str>> {
    let aborting = ("a_panic_that_aborts", "a standard library built from source cannot abort");
    let tests = tests.iter().chain((!can_abort_on_panic(target)?).then_some(&aborting));
    let flags = tests.flat_map(|&(test, reason)| {
        eprintln!("left out: {test}: {reason}");
        ["--skip", test]
    });
    Ok(flags.collect())
}
