//! The hosted tests for Windows, under Wine.

use anyhow::Result;

use super::hosted::leave_out;
use crate::capi;
use crate::shell::{Run, cargo};
use crate::wine::{TARGET, Wine};

pub fn run() -> Result<()> {
    let wine = Wine::start()?;
    cargo("clippy --package hosted-tests --package tickprof-capi --target")
        .args([TARGET, "--", "-D", "warnings"])
        .run()?;
    capi::build(Some(TARGET))?;
    cargo("test --package hosted-tests --features wine --")
        // Wine ignores priorities, so the profiler thread and its server need a core to themselves.
        .arg("--test-threads=1")
        .args(["--skip", "unix::", "--skip", "linux::"])
        .args(leave_out(&[], TARGET)?)
        .env("TICKPROF_TEST_TARGET", TARGET)
        .env("TICKPROF_TEST_RUNNER", "wine")
        .envs(wine.environment())
        .run()
}
