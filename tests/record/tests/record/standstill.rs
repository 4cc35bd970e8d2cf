//! A machine that has come to a stand says so first, and one that sleeps is seldom stopped.

use std::thread::sleep;
use std::time::Duration;

use xtask::arch::Arch;

use crate::harness::Guest;
use crate::monitor::Monitor;

/// The first line of the report, for a recording that goes on for a while after the guest's word.
fn lead(guest: &Guest, more: &str) -> String {
    let mut record = guest.start_record("", &guest.qemu(&format!("{more} {}", Monitor::OPTION)));
    let mut monitor = Monitor::connect(guest);
    guest.await_work();
    monitor.await_samples(10);
    sleep(Duration::from_millis(400));
    monitor.await_samples(10);
    monitor.ask("quit");
    assert!(record.wait().success());
    let report = testkit::tickprof(["report".as_ref(), guest.path("recording").as_os_str()]).stdout;
    let lines = report.lines().take_while(|line| !line.starts_with("recording"));
    Vec::from_iter(lines.flat_map(str::split_whitespace)).join(" ")
}

#[test]
fn the_report_leads_with_where_the_machine_stands() {
    for (arch, scenario, more, places) in [
        (Arch::X86_64, "asleep", "", "CPU 0 is halted with interrupts off in rest < asleep <"),
        (Arch::Aarch64, "asleep", "", "CPU 0 is halted with interrupts off in rest < asleep <"),
        (Arch::I386, "hangs", "", "CPU 0 is spinning with interrupts off in hang < hangs <"),
        (
            Arch::Riscv64,
            "panics",
            "-smp 4",
            "CPU 0 is in panic < panics < kernel_main < _start; CPUs 1-3 are halted",
        ),
    ] {
        let lead = lead(&Guest::new(arch, scenario), more);
        assert!(lead.contains("the machine stands still from") && lead.contains(places), "{lead}");
    }
}

#[test]
fn work_in_one_function_parked_cpus_and_an_idle_loop_are_no_standstill() {
    for (scenario, more) in [("deep", ""), ("several_cpus", "-smp 4"), ("ticking", "-smp 2")] {
        assert_eq!(lead(&Guest::new(Arch::Riscv64, scenario), more), "", "{scenario}");
    }
}

#[test]
fn a_machine_that_sleeps_has_its_samples_without_a_stop_for_each() {
    let guest = Guest::new(Arch::Riscv64, "asleep");
    guest.record("", 50, "rest");
    let info = guest.info();
    let [stops, samples] =
        [&info["emulator"]["stops"], &info["samples"]].map(|of| of.as_u64().unwrap());
    assert!(samples > stops, "{samples} samples from {stops} stops");
}
