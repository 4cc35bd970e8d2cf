//! The hosted adapter of this machine, and on Linux that of aarch64 under qemu-user.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::capi;
use crate::setup::{Package, can_abort_on_panic, rust_targets, system_packages};
use crate::shell::{Run, cargo};

const AARCH64: &str = "aarch64-unknown-linux-gnu";
const AARCH64_LIBRARIES: &str = "/usr/aarch64-linux-gnu";

/// What depends on the processor: registers, signal frames, instructions and unwinding. The rest is
/// the same code as in the suite `hosted`.
const ON_AARCH64: &[&str] = &[
    "exact_clock::shares_and_their_sum",
    "frames::",
    "hazards::backtraces_and_caught_panics",
    "linux::a_handler_that_was_there",
    "linux::a_signal_that_comes_right_behind_ours",
    "linux::coroutines_and_signal_stacks",
    "linux::no_call_is_interrupted",
    "linux::the_profiler_thread_s_signals_give_true_shares",
    "runtime::a_runtime_can_walk",
    "runtime::a_scanned_stack",
    "runtime::allocation_sites",
    "runtime::an_interpreters_frames",
    "runtime::generated_code",
    "stacks::a_deep_stack",
    "stacks::a_stack_that_is_cut",
    "stacks::stacks_go_through_the_c_library",
    "stacks::the_caller_of_a_frameless_leaf",
    "unix::a_last_flush",
];

/// Those of them that cannot run under qemu-user, and why.
const NOT_EMULATED: &[(&str, &str)] = &[
    ("frames::a_blocked_thread", "procfs gives the emulator's system calls"),
    ("the_vdso_has_names", "QEMU 7.2 gives a program no vDSO"),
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
    ensure_tests_exist(tests(), ON_AARCH64)?;
    tests()
        .args(ON_AARCH64)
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

/// A filter that names no test any more would choose none, in silence.
pub fn ensure_tests_exist(mut tests: Command, filters: &[&str]) -> Result<()> {
    let list = tests.arg("--list").read()?;
    let stale = filters.iter().find(|filter| !list.contains(*filter));
    ensure!(stale.is_none(), "no test is called {stale:?}");
    Ok(())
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
