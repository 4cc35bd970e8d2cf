//! The hosted tests for Windows, under Wine.

use anyhow::Result;

use super::hosted::leave_out;
use crate::capi;
use crate::shell::{Run, cargo};
use crate::wine::{TARGET, Wine};

/// What Wine cannot show, and why. `src/hosted/os/suspend/simulation` tests the logic of each.
const NOT_UNDER_WINE: &[(&str, &str)] = &[
    ("equal_work_weighs_the_same", "Wine ignores the profiler thread's priority in a crowd"),
    ("a_busy_thread_among_a_thousand", "each call to Wine's server is slower for every thread"),
    ("each_of_a_thousand_idle_threads", "each call to Wine's server is slower for every thread"),
    ("a_higher_rate_gives_more", "Wine's server bounds the rate"),
    ("exact_clock::", "Wine's thread clocks advance in steps of 10 ms"),
];

pub fn run() -> Result<()> {
    let wine = Wine::start()?;
    capi::build(Some(TARGET))?;
    cargo("test --package hosted-tests --features wine --")
        // Wine ignores priorities, so the profiler thread and its server need a core to themselves.
        .arg("--test-threads=1")
        .args(["--skip", "unix::", "--skip", "linux::"])
        .args(leave_out(NOT_UNDER_WINE, TARGET)?)
        .env("TICKPROF_TEST_TARGET", TARGET)
        .env("TICKPROF_TEST_RUNNER", Wine::runner().join(" "))
        .envs(wine.environment())
        .run()
}
