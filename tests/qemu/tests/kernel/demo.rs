//! The demo's known shares, by each way of sampling.

use std::fs;
use std::process::Command;
use std::time::Duration;

use testkit::{repository, run_within};
use xtask::arch::Arch;
use xtask::kernel::Image;

use crate::harness::{Profile, WORK, assert_workload, list, run};

on!(all: the_command_prints_a_report_and_leaves_a_flame_graph, by_the_timer_handler, a_run_repeats_exactly);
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
    let folder = repository().join(format!("target/demo/{arch}"));
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    let mut demo = Command::new(env!("CARGO"));
    demo.current_dir(repository()).args(["xtask", "demo", "--arch", &arch.to_string()]);
    let printed = run_within(&mut demo, Duration::from_secs(1800)).succeeded().stdout;
    let graph = fs::read_to_string(folder.join("flamegraph.svg")).unwrap();
    for name in WORK {
        assert!(printed.contains(name), "{printed}");
        assert!(graph.contains(name));
    }

    let profile =
        Profile { input: folder.join("serial.log"), elves: vec![folder.join("kernel.elf")] };
    assert!(profile.text().contains("from the profiler thread"));
    assert_clean(&profile);
    profile.assert_compact(arch, 12_000);
}

fn by_the_timer_handler(arch: Arch) {
    assert_clean(&run(arch, Image::DEMO, "way=timer"));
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
