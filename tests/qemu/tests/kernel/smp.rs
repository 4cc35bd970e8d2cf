//! Four CPUs that sample while one of them dumps.

use xtask::arch::Arch;
use xtask::kernel::Image;
use xtask::qemu::Machine;

use crate::harness::{SHIFT, assert_callers, list, number, prepare};

on!(all: dumps_are_consistent_while_cpus_race);
on!(unmaskable: and_with_unmaskable_interrupts);

/// What each CPU runs, and the first of the workload's functions below that.
const JOBS: [(&str, &str); 4] = [
    ("job_rounds", "round"),
    ("job_queens", "count_queens"),
    ("job_batches", "batch"),
    ("job_counting", ""),
];

fn assert_consistent(arch: Arch, way: &str, adjust: fn(Machine) -> Machine) {
    let (machine, profile) = prepare(arch, Image::SCENARIOS, &format!("scenario=smp way={way}"));
    adjust(machine.cpus(4)).run().unwrap();

    let mut taken = Vec::new();
    for dump in ["1", "2", "3"] {
        let info = profile.json("info", &["--dump", dump]);
        assert_eq!((&info["whole"], &info["damaged_lines"]), (&true.into(), &0.into()), "{info}");
        assert_eq!(list(&info["cpus"]).len(), 4);
        taken.push(number(&info["taken"]));

        for (cpu, (job, root)) in JOBS.iter().enumerate() {
            let folded = profile.folded(&["--dump", dump, "--cpu", &cpu.to_string()]);
            assert!(folded.under(&[job]) > 0, "{folded:?}");
            assert_eq!(
                folded.under(&["job_*"]),
                folded.under(&[job]),
                "another CPU's work: {folded:?}"
            );
            if root.is_empty() {
                assert_eq!(folded.under(&["workload::*"]), 0, "{folded:?}");
            } else {
                assert_callers(&folded, root);
            }
        }
    }
    assert!(taken[0] < taken[1] && taken[1] < taken[2], "{taken:?}");

    // The last dump came after sampling had stopped, so its counts are exact.
    profile.whole(&["--dump", "3"], profile.fact("ticks"));
    assert!(profile.fact("ticks_during_dumps") > 0);
}

fn dumps_are_consistent_while_cpus_race(arch: Arch) {
    assert_consistent(arch, "timer", |machine| machine);
}

fn and_with_unmaskable_interrupts(arch: Arch) {
    assert_consistent(arch, "unmaskable", |machine| machine);
}

/// Under `-icount`, QEMU 7 lets a busy Arm or RISC-V CPU starve the others.
#[test]
fn and_when_the_cpus_take_turns() {
    assert_consistent(Arch::X86_64, "timer", |machine| machine.icount(SHIFT));
}
