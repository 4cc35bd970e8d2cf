//! The hosted soak: the test suite's own slice, made long.

use anyhow::Result;

use crate::shell::Run;
use crate::suites::hosted::tests;

pub fn run() -> Result<()> {
    tests().args(["soak::", "--nocapture"]).env("TICKPROF_SOAK_SAMPLES", "10000000").run()
}
