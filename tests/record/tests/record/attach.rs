//! `--gdb` samples a QEMU that somebody else started, and leaves it running.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread::sleep;
use std::time::Duration;

use xtask::arch::Arch;
use xtask::guest;

use crate::harness::{ARCHITECTURES, Guest, STUB, signal, wait_until, whole_under};
use crate::relay;

#[test]
fn it_attaches_over_tcp_again_and_again() {
    let guest = Guest::new(Arch::X86_64, "split");
    let (_qemu, mut monitor) = guest.start_alone("-gdb tcp:127.0.0.1:0");
    let devices = monitor.ask("info chardev");
    let port = devices.split("127.0.0.1:").nth(1).unwrap().split(',').next().unwrap();
    for _ in 0..2 {
        let folded = guest.record_attached(&format!("--gdb 127.0.0.1:{port}"), &mut monitor, 30);
        assert!(folded.under(&["stir"]) > 0, "{folded:?}");
        assert_eq!(folded.under(&["_start", "stir"]), folded.under(&["stir"]));
        assert!(monitor.is_running());
    }
}

#[test]
fn it_starts_a_machine_that_waits_for_a_debugger_and_resumes_it_on_ctrl_c() {
    let guest = Guest::new(Arch::Riscv64, "several_cpus");
    let (_qemu, mut monitor) = guest.start_alone(&format!("-S -smp 2 {STUB}"));
    // GDB leaves QEMU speaking of processes.
    let mut earlier = UnixStream::connect(guest.path("stub")).unwrap();
    earlier.write_all(b"$qSupported:multiprocess+#c6").unwrap();
    assert!(Read::bytes(std::io::BufReader::new(earlier)).any(|byte| byte.unwrap() == b'#'));

    relay::start_distant(&guest);
    assert!(guest.record_attached("--gdb relay", &mut monitor, 100).under(&["second_cpu"]) > 0);
    assert!(monitor.is_running());

    // The next debugger reads virtual addresses, as it expects to.
    let mut later = UnixStream::connect(guest.path("stub")).unwrap();
    later.write_all(b"$qqemu.PhyMemMode#2c").unwrap();
    let mut answer = Vec::new();
    while !answer.ends_with(b"$0#30") {
        answer.push(0);
        later.read_exact(answer.last_chunk_mut::<1>().unwrap()).unwrap();
        assert!(!answer.ends_with(b"$1#") && !answer.ends_with(b"-"));
    }
}

#[test]
fn a_qemu_that_stops_answering_is_resumed_when_it_comes_back() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    let mut record = guest.start_record("--gdb stub --elf kernel.elf", &[]);
    guest.await_attached_work();
    monitor.await_samples(20);
    signal(&guest.qemu_id(), "STOP");
    assert_eq!(record.wait().code(), Some(1));
    assert!(guest.read("record.err").contains("does not answer"));
    assert!(guest.samples_under("split") >= 10);
    signal(&guest.qemu_id(), "CONT");
    wait_until("QEMU has dropped us", || {
        monitor.ask("info chardev").contains("disconnected:unix:stub")
    });
    assert!(monitor.is_running());
}

#[test]
fn a_qemu_that_is_busy_is_waited_for_longer_than_one_that_is_not() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    let (delay, delays) = mpsc::channel();
    relay::start(&guest, move || delays.try_iter().for_each(sleep), <[u8]>::to_vec);
    let mut record = guest.start_record("--gdb relay --elf kernel.elf", &[]);
    guest.await_attached_work();
    delay.send(Duration::from_secs(6)).unwrap();
    monitor.await_samples(10);
    record.signal("INT");
    assert!(record.wait().success());
}

#[test]
fn an_error_of_ours_leaves_the_machine_running() {
    let guest = Guest::new(Arch::Riscv64, "split");
    guest::kernel(Arch::Aarch64, "split", "", &guest.path("other.elf")).unwrap();
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    assert_eq!(guest.start_record("--gdb stub --elf other.elf", &[]).wait().code(), Some(1));
    assert!(
        guest.read("record.err").contains("other.elf is for aarch64, but the machine is riscv64")
    );
    assert!(monitor.is_running());
}

#[test]
fn semihosting_that_comes_to_us_is_an_error_with_its_fix() {
    let guest = Guest::new(Arch::Aarch64, "split");
    let _qemu = guest.start_alone(&format!("-S {STUB} -semihosting-config target=gdb"));
    assert_eq!(guest.start_record("--gdb stub", &[]).wait().code(), Some(1));
    assert!(guest.read("record.err").contains("-semihosting-config target=native"));

    let guest = Guest::new(Arch::Aarch64, "split");
    let more = format!("-S {STUB} -semihosting-config target=native");
    let (_qemu, mut monitor) = guest.start_alone(&more);
    assert!(guest.record_attached("--gdb stub", &mut monitor, 20).under(&["stir"]) > 0);
}

#[test]
fn a_distant_machine_has_names_and_a_stack_that_stays_in_place_is_whole() {
    for arch in ARCHITECTURES {
        let guest = Guest::new(arch, "mapped");
        let more = if arch == Arch::Aarch64 { "-semihosting-config target=native" } else { "" };
        let (_qemu, mut monitor) = guest.start_alone(&format!("{STUB} {more}"));
        relay::start_distant(&guest);
        let folded = guest.record_attached("--gdb relay", &mut monitor, 60);
        let whole = whole_under(&folded, &["_start", "kernel_main", "mapped", "split", "stir"]);
        let cut = folded.under(&["[truncated]", "stir"]);
        // Each level of the page tables, and each place on the stack, is missed once.
        assert!(whole > cut && whole + cut == folded.under(&["stir"]), "{arch}: {folded:?}");
    }
}

#[test]
fn a_duration_ends_the_recording_and_not_the_machine() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    assert!(guest.start_record("--gdb stub --duration 300ms", &[]).wait().success());
    assert!(monitor.is_running() && guest.info()["duration_seconds"].as_f64().unwrap() <= 0.6);
}
