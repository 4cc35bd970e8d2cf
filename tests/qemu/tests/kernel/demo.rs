//! The demo's known shares, by each way of sampling.

use xtask::arch::Arch;
use xtask::bench::boards::WORD_SERIAL_ROWS;
use xtask::bench::kernel::{check, measure_serial};
use xtask::kernel::Image;

use crate::harness::{Profile, assert_whole, assert_workload, list, run, run_demo};

on!(all: the_command_prints_a_report_and_leaves_a_flame_graph, by_the_timer_handler, without_frame_pointers, a_run_repeats_exactly);
on!(unmaskable: by_an_unmaskable_interrupt);

#[track_caller]
fn assert_clean(profile: &Profile) {
    let info = profile.whole(&[], 12_000);
    assert_eq!(info["lost"], 0, "{info}");
    assert!(list(&info["threads"]).iter().any(|thread| thread["name"] == "main"), "{info}");
    assert_workload(&profile.folded(&[]), 10_000);
    assert_eq!(profile.warnings(), [""; 0]);
}

/// This is also the test of the profiler thread, which the demo uses.
fn the_command_prints_a_report_and_leaves_a_flame_graph(arch: Arch) {
    let profile = run_demo(&arch.to_string());
    assert!(profile.text().contains("from the profiler thread"));
    assert_clean(&profile);
    profile.assert_compact(arch, 12_000);
}

fn by_the_timer_handler(arch: Arch) {
    assert_clean(&run(arch, Image::DEMO, "way=timer"));
}

fn without_frame_pointers(arch: Arch) {
    let profile =
        run(arch, Image::DEMO.without_frame_pointers(), "way=timer walker=words samples=4000");
    assert_workload(&profile.folded(&[]), 3000);
    assert_whole(&profile.folded(&[]));
    assert_eq!(profile.warnings(), [""; 0]);
    check(arch, WORD_SERIAL_ROWS, &measure_serial(&profile.text(), 4000)).unwrap();
}

fn by_an_unmaskable_interrupt(arch: Arch) {
    assert_clean(&run(arch, Image::DEMO, "way=unmaskable"));
}

fn a_run_repeats_exactly(arch: Arch) {
    let stacks = |options: &str| run(arch, Image::DEMO, options).folded(&[]).0;
    let first = stacks("samples=500 seed=1");
    assert_eq!(first, stacks("samples=500 seed=1"));
    assert_ne!(first, stacks("samples=500 seed=2"));
}
