//! Rust kernels with 32 bits: one with a target file of its own, and one under the machine-mode timer.

use xtask::arch::Arch;
use xtask::kernel::Image;

use crate::harness::{assert_near, assert_workload, run};

on!(narrow: the_workload_has_its_shares_and_its_length_though_the_clock_wraps);

fn the_workload_has_its_shares_and_its_length_though_the_clock_wraps(arch: Arch) {
    let profile = run(arch, Image::NARROW_DEMO, "");
    assert_workload(&profile.folded(&[]), 10_000);
    assert_eq!(profile.warnings(), [""; 0]);
    let info = profile.whole(&[], 12_000);
    profile.assert_compact(arch, 12_000);
    assert_near([info["duration_seconds"].as_f64().unwrap()], [12.0], 0.01);
}
