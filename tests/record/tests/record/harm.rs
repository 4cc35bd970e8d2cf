//! The guest, and whoever uses it, can do all that they could without a recording.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::sync::mpsc;
use std::time::Duration;

use testkit::Folded;
use xtask::arch::Arch;

use crate::harness::{ARCHITECTURES, Guest, Running, STUB, wait_until, whole_under};
use crate::monitor::Monitor;
use crate::relay;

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

/// Types into a guest whose stack is elsewhere at each stop, and returns its profile.
fn type_keys(guest: &Guest, mut record: Running, mut monitor: Monitor, console: &str) -> Folded {
    let mut keys = UnixStream::connect(guest.path("keys")).unwrap();
    let mut echo = keys.try_clone().unwrap();
    std::thread::spawn(move || std::io::copy(&mut echo, &mut std::io::sink()));
    let mut press = |key: &str| keys.write_all(format!("sendkey {key} 1\n").as_bytes()).unwrap();
    for pressed in 1..=40 {
        monitor.await_samples(3);
        press("a");
        let stars = || guest.read(console).matches('*').count();
        wait_until("the key has gone down and up", || stars() == 2 * pressed);
    }
    press("esc");
    record.wait();
    guest.folded(&[])
}

/// This monitor takes its input in QEMU's main loop, as a window does.
const KEYS: &str = "-monitor unix:keys,server=on,wait=off";
const TYPING: [&str; 5] = ["_start", "kernel_main", "keyboard", "far_down", "stir"];

#[test]
fn no_key_is_lost_and_every_stack_is_whole() {
    // One write cannot ask about so many CPUs.
    for cpus in [1, 48] {
        let guest = Guest::new(Arch::X86_64, "keyboard");
        let qemu = guest.qemu(&format!("{} {KEYS} -smp {cpus}", Monitor::OPTION));
        let record = guest.start_record("--rate 5000", &qemu);
        guest.await_work();
        let folded = type_keys(&guest, record, Monitor::connect(&guest), "record.out");
        assert!(folded.under(&TYPING) > 0 && folded.under(&TYPING) == folded.under(&["stir"]));
    }
}

#[test]
fn no_key_is_lost_with_gdb_and_a_distant_stack_that_was_not_read_is_marked() {
    for stub in ["stub", "relay"] {
        let guest = Guest::new(Arch::I386, "keyboard");
        let (_qemu, monitor) = guest.start_alone(&format!("{KEYS} {STUB} -smp 2"));
        relay::start_distant(&guest);
        let record = guest.start_record(&format!("--gdb {stub} --elf kernel.elf --rate 5000"), &[]);
        guest.await_attached_work();
        let folded = type_keys(&guest, record, monitor, "qemu.out");
        let cut = folded.under(&["[truncated]", "stir"]);
        assert_eq!(whole_under(&folded, &TYPING) + cut, folded.under(&["stir"]), "{folded:?}");
        assert!(folded.under(&["stir"]) > 0 && (cut > 0) == (stub == "relay"), "{folded:?}");
    }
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
        let before = guest.read("reads");
        monitor.await_samples(100);
        assert_eq!(guest.read("reads"), before, "{arch}");
        // The witness can see such a read.
        monitor.ask(&format!("xp /1wx 0x{device}"));
        assert!(guest.read("reads").len() > before.len(), "{arch}");
        record.signal("INT");
        record.wait();
        assert!(guest.samples_under("spin_with_stack_at") >= 90, "{arch}");
    }
}

#[test]
fn a_machine_that_the_user_has_paused_stays_so_until_continued() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let _record =
        guest.start_record("--rate 5000", &guest.qemu(&format!("-S {}", Monitor::OPTION)));
    let mut monitor = Monitor::connect(&guest);
    wait_until("recording has begun", || guest.read("record.err").contains("cont"));
    for _ in 0..5 {
        std::thread::sleep(Duration::from_millis(100));
        assert!(!monitor.is_running());
        monitor.ask("cont");
        monitor.await_samples(3);
        monitor.ask("stop");
    }
}

#[test]
fn a_pause_that_comes_just_before_our_stop_holds_and_no_instruction_runs() {
    let guest = Guest::new(Arch::I386, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    wait_until("the guest works", || guest.read("qemu.out").contains("working"));
    // Each write says that it has come, and waits for leave to go on.
    let (arrive, arrived) = mpsc::channel();
    let on_write = move || {
        let (leave, wait) = mpsc::channel::<()>();
        let _ = arrive.send(leave).map(|()| wait.recv());
    };
    relay::start(&guest, on_write, <[u8]>::to_vec);
    let mut record = guest.start_record("--gdb relay --elf kernel.elf --rate 1000", &[]);
    let next_write = || arrived.recv_timeout(Duration::from_secs(60)).unwrap();
    while !guest.read("record.err").contains("recording the machine") {
        next_write();
    }
    for _ in 0..5 {
        let stop = next_write();
        monitor.ask("stop");
        let registers = monitor.ask("info registers");
        drop(stop);
        for _ in 0..3 {
            let _previous_is_done = next_write();
            assert!(!monitor.is_running());
            assert_eq!(monitor.ask("info registers"), registers);
        }
        // The same for a `cont`.
        let question = next_write();
        monitor.ask("cont");
        drop(question);
        for _ in 0..3 {
            let _previous_is_done = next_write();
            assert!(monitor.is_running());
        }
    }
    drop(arrived);
    record.signal("INT");
    assert!(record.wait().success() && guest.samples_under("split") > 0);
}

#[test]
fn ctrl_z_leaves_an_attached_machine_running_and_answering() {
    let guest = Guest::new(Arch::Riscv64, "deep");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    // At this rate, QEMU waits for us for most of the time.
    let record = guest.start_record("--gdb stub --elf kernel.elf --rate 10000", &[]);
    guest.await_attached_work();
    for _ in 0..5 {
        monitor.await_samples(5);
        record.signal("TSTP");
        wait_until("it is suspended", || record.is_suspended());
        assert!(monitor.is_running());
        record.signal("CONT");
    }
}

#[test]
fn a_signal_keeps_the_samples_and_leaves_no_qemu() {
    for signal in ["INT", "TERM", "KILL"] {
        let guest = Guest::new(Arch::Riscv64, "split");
        let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(20);
        record.signal(signal);
        if record.wait().signal() != Some(9) {
            assert!(guest.samples_under("split") >= 10, "{signal}");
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
