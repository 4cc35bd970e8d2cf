//! The guest, and whoever uses it, can do all that they could without a recording.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;

use xtask::arch::Arch;

use crate::harness::{ARCHITECTURES, Guest, wait_until};
use crate::monitor::Monitor;

#[test]
fn the_console_and_the_exit_status_are_the_guest_s() {
    for arch in ARCHITECTURES {
        let guest = Guest::new(arch, "echo");
        let mut record = guest.start_record("--rate 2000", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(5);
        record.type_in(&("abcdefghij".repeat(20) + "."));
        assert_eq!(record.wait().code(), Some(7), "{arch}: {}", guest.read("record.err"));
        assert!(guest.console().contains(&"ABCDEFGHIJ".repeat(20)), "{arch}");
        assert!(!guest.read("record.out").contains("tickprof"));
        assert!(guest.folded(&[]).under(&["echo"]) > 0 && guest.info()["whole"] == true, "{arch}");
    }
}

#[test]
fn no_key_is_lost_while_the_guest_keeps_to_its_stack() {
    let guest = Guest::new(Arch::X86_64, "keyboard");
    // This monitor takes its input in QEMU's main loop, as a window does.
    let qemu = guest.qemu(&format!("{} -monitor unix:keys,server=on,wait=off", Monitor::OPTION));
    let mut record = guest.start_record("--rate 5000", &qemu);
    let mut monitor = Monitor::connect(&guest);
    monitor.await_samples(1);
    let mut keys = UnixStream::connect(guest.path("keys")).unwrap();
    let mut echo = keys.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut echo, &mut std::io::sink()));
    let mut press = |key: &str| keys.write_all(format!("sendkey {key} 1\n").as_bytes()).unwrap();
    guest.await_work();
    monitor.resumes();
    monitor.await_samples(500);
    for pressed in 1..=50 {
        press("a");
        let stars = || guest.read("record.out").matches('*').count();
        wait_until("the key has gone down and up", || {
            monitor.resumes() > 0 && stars() == 2 * pressed
        });
    }
    press("esc");
    assert_eq!(record.wait().code(), Some(7));
}

#[test]
fn a_stack_pointer_at_a_device_does_not_make_it_be_read() {
    for arch in ARCHITECTURES {
        let guest = Guest::new(arch, "wild_stack");
        let qemu = format!("{} -trace memory_region_ops_read -D reads", Monitor::OPTION);
        let mut record = guest.start_record("--rate 1000", &guest.qemu(&qemu));
        let mut monitor = Monitor::connect(&guest);
        let device = match arch {
            Arch::X86_64 | Arch::I386 => "fec00000",
            Arch::Aarch64 => "9000000",
            Arch::Riscv64 | Arch::Riscv32 => "10000000",
        };
        // The firmware reads devices too.
        guest.await_work();
        monitor.resumes();
        let before = guest.read("reads");
        monitor.await_samples(100);
        assert_eq!(guest.read("reads"), before, "{arch}");
        // The witness can see such a read.
        monitor.ask(&format!("xp /1wx 0x{device}"));
        assert!(guest.read("reads").len() > before.len(), "{arch}");
        record.signal("INT");
        record.wait();
        assert!(guest.folded(&[]).under(&["spin_with_stack_at"]) >= 90, "{arch}");
    }
}

#[test]
fn a_machine_that_the_user_has_paused_stays_so_until_continued() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let _record = guest.start_record("--rate 50", &guest.qemu(&format!("-S {}", Monitor::OPTION)));
    let mut monitor = Monitor::connect(&guest);
    wait_until("recording has begun", || guest.read("record.err").contains("cont"));
    for _ in 0..2 {
        let resumes = monitor.resumes();
        std::thread::sleep(std::time::Duration::from_millis(200));
        assert!(!monitor.is_running() && monitor.resumes() == resumes);
        monitor.ask("cont");
        monitor.await_samples(3);
        // A pause that falls within one of our stops cannot be told from it.
        wait_until("it stays paused", || {
            monitor.ask("stop");
            let resumes = monitor.resumes();
            std::thread::sleep(std::time::Duration::from_millis(500));
            monitor.resumes() == resumes
        });
    }
}

#[test]
fn a_signal_keeps_the_samples_and_leaves_no_qemu() {
    for signal in ["INT", "TERM", "KILL"] {
        let guest = Guest::new(Arch::Riscv64, "split");
        let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
        Monitor::connect(&guest).await_samples(20);
        record.signal(signal);
        if record.wait().signal() != Some(9) {
            assert!(guest.folded(&[]).under(&["split"]) >= 10, "{signal}");
        }
        wait_until("QEMU has gone", || !guest.has_qemu());
    }
}

#[test]
fn the_stub_s_socket_has_no_address() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let _record = guest.start_record("", &guest.qemu(Monitor::OPTION));
    let mut monitor = Monitor::connect(&guest);
    monitor.await_samples(1);
    let devices = monitor.ask("info chardev");
    let stub = devices.lines().find(|line| line.starts_with("tickprof")).unwrap();
    assert_eq!(stub.trim_end(), "tickprof: filename=unix:");
}
