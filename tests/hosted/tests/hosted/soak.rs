//! A short, seeded slice of `cargo xtask soak hosted`, which sets `TICKPROF_SOAK_SAMPLES`.

use std::env;
use std::time::Duration;

use crate::harness::{plugins, scenario};

#[test]
fn no_sample_is_torn_and_every_count_adds_up() {
    let samples: u64 =
        env::var("TICKPROF_SOAK_SAMPLES").map_or(80_000, |samples| samples.parse().unwrap());
    let soak = scenario("soak").args(&[samples.to_string(), "1".into()]).args(plugins());
    let run = soak.end_within(Duration::from_secs(300 + samples / 1000));
    assert!(run.output.status.success() && run.output.stderr.is_empty(), "{:?}", run.output);
    assert!(
        run.measured("of_time") > 0.0
            && run.measured("of_time") + run.measured("of_allocations") >= samples as f64
    );
    print!("{}", run.output.stdout);
}
