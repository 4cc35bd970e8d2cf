//! Bad input gets a clear error, leaves no QEMU behind, and loses nothing that was sampled.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use xtask::arch::Arch;
use xtask::guest::{self, EH_FRAME};
use xtask::shell::Run;

use crate::harness::{Guest, STUB, signal, wait_until};
use crate::monitor::Monitor;
use crate::relay;

#[track_caller]
fn assert_fails(guest: &Guest, options: &str, command: &[String], message: &str) {
    let status = guest.start_record(options, command).wait();
    let said = guest.read("record.err");
    assert!(!status.success() && said.contains(message), "{status}: {said}");
    assert!(!said.contains("panicked") && !guest.has_qemu(), "{said}");
}

#[test]
fn a_command_that_cannot_be_recorded_is_refused() {
    let guest = Guest::new(Arch::Riscv64, "split");
    guest::kernel(Arch::X86_64, "split", "", &guest.path("other.elf")).unwrap();
    fs::write(guest.path("text"), "no binary").unwrap();
    let qemu = guest.qemu("");
    assert_fails(&guest, "", &["qemu-system-none".to_owned()], "command not found");
    assert_fails(&guest, "", &guest.qemu("-no-such-option"), "ended before its machine ran");
    assert_fails(&guest, "--elf missing", &qemu, "cannot read missing");
    assert_fails(&guest, "--elf text", &qemu, "text is not an ELF");
    assert_fails(&guest, "--elf other.elf", &qemu, "wrong architecture");
    assert_fails(&guest, "--gdb text/stub", &[], "no debugger stub is at text/stub");
    let other = "qemu-system-m68k -machine virt -display none -nic none";
    assert_fails(
        &guest,
        "",
        &Vec::from_iter(other.split(' ').map(String::from)),
        "only these can be recorded",
    );
    assert!(!guest.path("recording").exists());
}

#[test]
fn another_build_s_names_are_not_used() {
    for flags in [format!("{EH_FRAME} -DSHIFTED"), format!("{EH_FRAME} -O0")] {
        let guest = Guest::new(Arch::Riscv64, "split");
        guest.build("split", &flags, "other.elf");
        let elf = guest.path("kernel.elf");
        xtask::gcc::tool(guest.arch, "objcopy").arg("-Obinary").arg(&elf).read().unwrap();
        let mut record =
            guest.start_record("--elf other.elf --rate 1000", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(50);
        record.signal("INT");
        assert_eq!(record.wait().code(), Some(1), "{flags}");
        assert!(
            guest.read("record.err").contains("other.elf is not the code that the samples are in")
        );
        assert!(guest.warns_of("wrong_binary"));
        let folded = guest.folded(&[]);
        assert!(guest.info()["samples"].as_u64().unwrap() >= 40);
        assert_eq!(folded.under(&["stir"]) + folded.under(&["added"]), 0);
    }
}

#[test]
fn a_guest_that_resets_is_noticed_and_no_reboot_ends_at_the_first() {
    let guest = Guest::new(Arch::X86_64, "crash");
    let qemu = guest.qemu("-boot menu=on,splash-time=200");
    let mut record = guest.start_record("--rate 1000", &qemu);
    wait_until("it has booted again", || guest.read("record.out").matches("working").count() >= 2);
    record.signal("INT");
    record.wait();
    assert!(guest.warns_of("guest_reset"));

    assert!(guest.start_record("--rate 1000", &guest.qemu("-no-reboot")).wait().success());
    assert!(!guest.warns_of("guest_reset") && guest.folded(&[]).under(&["crash"]) > 0);
}

#[test]
fn a_qemu_that_is_killed_or_hangs_loses_nothing() {
    for (name, message) in [("KILL", ""), ("STOP", "does not answer")] {
        let guest = Guest::new(Arch::Riscv64, "split");
        let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(20);
        signal(&guest.qemu_id(), name);
        assert!(!record.wait().success() && guest.read("record.err").contains(message));
        assert!(guest.samples_under("split") >= 10 && !guest.has_qemu(), "{name}");
    }
}

#[test]
fn a_stub_that_answers_nonsense_is_named_and_the_samples_are_kept() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    // The last is longer than any packet may be.
    let all: [&[u8]; 5] = [b"HTTP/1.1 400\r\n", b"$zz#00", b"$zz#f4", b"$#00", &[b'$'; 140_000]];
    for (nonsense, is_late) in all.into_iter().flat_map(|of| [(of, false), (of, true)]) {
        let _ = fs::remove_file(guest.path("recording"));
        let is_broken = Arc::new(AtomicBool::new(!is_late));
        let shared = Arc::clone(&is_broken);
        // One for each packet, so that no request lacks its answer, however many a read has brought.
        let change = move |text: &[u8]| match shared.load(SeqCst) {
            true => nonsense.repeat(text.iter().filter(|&&byte| byte == b'$').count()),
            false => text.into(),
        };
        relay::start(&guest, || {}, change);
        let mut record = guest.start_record("--gdb relay --elf kernel.elf --rate 1000", &[]);
        if is_late {
            guest.await_attached_work();
            monitor.await_samples(20);
            is_broken.store(true, SeqCst);
        }
        assert_eq!(record.wait().code(), Some(1));
        assert!(
            guest.read("record.err").contains("the debugger stub sent"),
            "{}",
            guest.read("record.err")
        );
        assert!(!is_late || guest.samples_under("split") >= 10);
        wait_until("QEMU has dropped us", || {
            monitor.ask("info chardev").contains("disconnected:unix:stub")
        });
        assert!(monitor.is_running());
    }
}
