//! The core's lock-free code under loom, which tries the orders that threads and memory allow.

use anyhow::Result;

use crate::shell::{Run, cargo, target_dir};

pub fn run() -> Result<()> {
    cargo("test --package tickprof --lib --release --target-dir")
        .arg(target_dir("loom")?)
        .env("RUSTFLAGS", "--cfg loom")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .run()
}
