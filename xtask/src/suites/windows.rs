//! The hosted tests for Windows, under Wine.

use anyhow::Result;

use crate::capi;
use crate::shell::{Run, cargo};
use crate::wine::{TARGET, Wine};

/// It runs on Windows itself, in the suite `hosted`.
const LEFT_OUT: &str = "a_panic_that_aborts";

pub fn run() -> Result<()> {
    let wine = Wine::start()?;
    cargo("clippy --package hosted-tests --package tickprof-capi --target")
        .args([TARGET, "--", "-D", "warnings"])
        .run()?;
    capi::build(Some(TARGET))?;
    eprintln!("left out: {LEFT_OUT}: a standard library built from source cannot abort on panic");
    cargo("test --package hosted-tests --features wine --")
        // Wine ignores priorities, so the profiler thread and its server need a core to themselves.
        .arg("--test-threads=1")
        .args(["--skip", "unix::", "--skip", "linux::", "--skip", LEFT_OUT])
        .env("TICKPROF_TEST_TARGET", TARGET)
        .env("TICKPROF_TEST_RUNNER", "wine")
        .envs(wine.environment())
        .run()
}
