//! The hosted tests for Windows, under Wine.

use anyhow::Result;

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
        .args(["--skip", "unix::", "--skip", "linux::"])
        .env("TICKPROF_TEST_TARGET", TARGET)
        .env("TICKPROF_TEST_RUNNER", "wine")
        .envs(wine.environment())
        .run()
}
