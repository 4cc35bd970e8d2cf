//! The hosted tests for Windows, under Wine.

use anyhow::Result;

use super::hosted::{ensure_tests_exist, leave_out};
use crate::capi;
use crate::shell::{Run, cargo};
use crate::wine::{TARGET, Wine};

/// What depends on the system: suspending, clocks, images, files and endings. The rest is the same
/// code as in the suite `hosted`.
const ON_WINDOWS: &[&str] = &[
    "controls::a_snapshot_says_where",
    "controls::nothing_is_kept",
    "controls::shares_stay_true",
    "controls::threads_can_be_paused",
    "endings::a_bad_path",
    "endings::a_failed_init",
    "endings::a_named_file",
    "endings::a_scope_is_profiled",
    "endings::an_abort",
    "endings::returning_exiting_and_panicking",
    "hazards::",
    "mingw::",
    "runtime::allocation_sites",
    "runtime::an_interpreters_frames",
    "runtime::generated_code",
    "runtime::labels_phases_and_events",
    "shares::a_worker_is_not_charged",
    "shares::each_stop",
    "shares::the_wall_clock",
    "shares::two_equal_threads",
    "soak::",
    "stacks::a_deep_stack",
    "stacks::a_stack_that_is_cut",
    "stacks::an_address_is_never_given",
    "stacks::stacks_go_through_the_c_library",
    "stacks::the_caller_of_a_frameless_leaf",
    "stacks::the_plugins",
    "windows::",
    "wine::",
];

/// What Wine cannot show, and why. `src/hosted/os/suspend/simulation` tests the logic of each.
const NOT_UNDER_WINE: &[(&str, &str)] = &[
    ("equal_work_weighs_the_same", "Wine ignores the profiler thread's priority in a crowd"),
    ("a_thousand_idle", "each call to Wine's server is slower for every thread"),
    ("a_higher_rate_gives_more", "Wine's server bounds the rate"),
    ("exact_clock::", "Wine's thread clocks advance in steps of 10 ms"),
];

pub fn run() -> Result<()> {
    let wine = Wine::start()?;
    capi::build(Some(TARGET))?;
    let tests = || cargo("test --package hosted-tests --features wine --");
    ensure_tests_exist(tests(), ON_WINDOWS)?;
    tests()
        // Wine ignores priorities, so the profiler thread and its server need a core to themselves.
        .arg("--test-threads=1")
        .args(ON_WINDOWS)
        .args(leave_out(NOT_UNDER_WINE, TARGET)?)
        .env("TICKPROF_TEST_TARGET", TARGET)
        .env("TICKPROF_TEST_RUNNER", Wine::runner().join(" "))
        .envs(wine.environment())
        .run()
}
