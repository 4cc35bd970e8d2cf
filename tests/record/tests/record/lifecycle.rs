//! Which run becomes the recording, and what is left when `record` is killed.

use std::fs;
use std::process::Command;

use testkit::tickprof_path;
use xtask::arch::Arch;

use crate::harness::{Guest, STUB, wait_until};
use crate::monitor::Monitor;

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

/// Whether `report` finds `function`, by the name that `record` was given.
fn is_reported(guest: &Guest, function: &str) -> bool {
    let report = Command::new(tickprof_path()).arg("report").arg(guest.path("recording")).output();
    String::from_utf8_lossy(&report.unwrap().stdout).contains(function)
}

#[test]
fn a_guest_s_run_is_the_recording_whatever_its_status_and_a_failed_build_is_not() {
    let guest = Guest::new(Arch::I386, "echo");
    let busy = ["sh", "-c", "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done; exit $0"];
    let program = |status: &str| Vec::from_iter(busy.iter().chain([&status]).map(|&it| it.into()));
    assert!(guest.start_record("", &program("0")).wait().success());

    let mut record = guest.start_record("--rate 10", &guest.qemu(Monitor::OPTION));
    guest.await_work();
    Monitor::connect(&guest).await_samples(2);
    record.type_in(".");
    assert_eq!(record.wait().code(), Some(7));
    assert!(is_reported(&guest, "echo"), "{}", guest.read("record.err"));

    let machine = fs::read(guest.path("recording")).unwrap();
    assert_eq!(guest.start_record("--rate 10000", &program("2")).wait().code(), Some(2));
    assert!(guest.read("record.err").contains("failed and started no machine"));
    assert!(fs::read(guest.path("recording")).unwrap() == machine);
    assert!(guest.path("recording.failed.tickprof").exists());
}

#[test]
fn a_kill_leaves_the_samples_and_ends_a_qemu_behind_a_wrapper() {
    // The second leaves QEMU with no parent of ours.
    for wrapper in ["timeout 100", "setsid --fork"] {
        let guest = Guest::new(Arch::Riscv64, "split");
        let record = guest.start_record("--rate 10", &[words(wrapper), guest.qemu("")].concat());
        wait_until("the samples can be read", || is_reported(&guest, "stir"));
        record.signal("KILL");
        wait_until("QEMU has gone", || !guest.has_qemu());
        assert!(is_reported(&guest, "stir"), "{wrapper}");
    }
}

#[test]
fn a_kill_leaves_an_attached_machine_running() {
    let guest = Guest::new(Arch::Riscv64, "deep");
    let (_qemu, mut monitor) = guest.start_alone(&format!("-smp 4 {STUB}"));
    for _ in 0..4 {
        // At this rate the machine stands still for most of the time.
        let record = guest.start_record("--gdb stub --elf kernel.elf --rate 10000", &[]);
        guest.await_attached_work();
        monitor.await_samples(20);
        record.signal("KILL");
        wait_until("QEMU has dropped us", || {
            monitor.ask("info chardev").contains("disconnected:unix:stub")
        });
        assert!(monitor.is_running());
    }
}
