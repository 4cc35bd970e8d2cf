//! The core's lock-free code under loom, which tries the orders that threads and memory allow.

use anyhow::Result;

use crate::shell::{Run, cargo, target_dir};

/// Optimizing all of loom's dependencies would take longer than the models do.
const SETTINGS: [&str; 4] =
    ["debug=false", "opt-level=0", "package.loom.opt-level=2", "package.tickprof.opt-level=1"];

pub fn run() -> Result<()> {
    cargo("test --package tickprof --lib --release --target-dir")
        .arg(target_dir("loom")?)
        .args(SETTINGS.map(|setting| format!("--config=profile.release.{setting}")))
        .env("RUSTFLAGS", "--cfg loom")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .run()
}
