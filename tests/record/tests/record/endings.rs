//! A run says whether its guest or its user ended it, since only the first tells how fast it was.

use xtask::arch::Arch;

use crate::harness::{Guest, STUB, signal};
use crate::monitor::Monitor;

/// Records `command`, ends it in this `way`, and returns what the recording says of that.
fn ending(guest: &Guest, command: &[String], way: &str) -> String {
    let mut record = guest.start_record("", command);
    guest.await_work();
    let mut monitor = Monitor::connect(guest);
    monitor.await_samples(3);
    match way {
        "quit" => _ = monitor.ask(way),
        "TERM" | "KILL" => signal(&guest.qemu_id(), way),
        keys => record.type_in(keys),
    }
    record.wait();
    guest.info()["ending"].as_str().unwrap().to_owned()
}

#[test]
fn a_guest_that_switches_itself_off_has_ended_by_itself() {
    for arch in [Arch::I386, Arch::Aarch64, Arch::Riscv64] {
        let guest = Guest::new(arch, "echo");
        for key in ["!", "."] {
            assert_eq!(
                ending(&guest, &guest.qemu(Monitor::OPTION), key),
                "by_itself",
                "{arch} {key}"
            );
        }
    }
}

#[test]
fn one_that_its_user_has_left_was_interrupted_also_behind_a_script() {
    let guest = Guest::new(Arch::Aarch64, "echo");
    let qemu = guest.qemu(Monitor::OPTION).join(" ").replace("-serial stdio", "-serial mon:stdio");
    let plain = Vec::from_iter(qemu.split(' ').map(String::from));
    for way in ["\x01x", "quit", "TERM", "KILL"] {
        assert_eq!(ending(&guest, &plain, way), "interrupted", "{way:?}");
    }
    let script = ["sh", "-c", &format!("{qemu}; true")].map(String::from);
    assert_eq!(ending(&guest, &script, "\x01x"), "interrupted");
    assert_eq!(ending(&guest, &script, "!"), "by_itself");
}

#[test]
fn an_attached_machine_has_ended_by_itself_only_if_its_user_cannot_have_done_that() {
    let guest = Guest::new(Arch::Riscv64, "echo");
    for (is_quit, ending) in [(true, "interrupted"), (false, "by_itself")] {
        let (mut qemu, mut monitor) = guest.start_alone(STUB);
        let mut record = guest.start_record("--gdb stub --elf kernel.elf", &[]);
        guest.await_attached_work();
        monitor.await_samples(3);
        match is_quit {
            true => _ = monitor.ask("quit"),
            false => qemu.type_in("."),
        }
        assert!(record.wait().success());
        qemu.wait();
        assert_eq!(guest.info()["ending"], ending);
    }
}

#[test]
fn qemu_keeps_its_usual_monitor() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let line =
        "qemu-system-riscv64 -machine virt -bios none -nic none -nographic -kernel kernel.elf";
    let mut record = guest.start_record("", &Vec::from_iter(line.split(' ').map(String::from)));
    guest.await_work();
    record.type_in("\x01cquit\n");
    assert!(record.wait().success() && guest.console().contains("(qemu)"));
}
