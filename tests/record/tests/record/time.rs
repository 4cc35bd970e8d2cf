//! A guest's time is the time for which it ran.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use xtask::arch::Arch;
use xtask::guest;

use crate::harness::{Guest, STUB, on_one_core, signal, wait_until};
use crate::monitor::Monitor;
use crate::relay;

/// The microseconds for which the host has run the CPUs of a machine that stands still.
fn cpu_time(monitor: &mut Monitor) -> u64 {
    let of_thread = |rest: &str| {
        let thread = rest.split_whitespace().next().unwrap();
        let statistics = fs::read_to_string(format!("/proc/{thread}/schedstat")).unwrap();
        statistics.split(' ').next().unwrap().parse::<u64>().unwrap() / 1000
    };
    monitor.ask("info cpus").split("thread_id=").skip(1).map(of_thread).sum()
}

#[test]
fn cpus_that_are_starved_or_suspended_get_the_time_that_the_host_gave_them() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let qemu = on_one_core(guest.qemu(&format!("-S -smp 4 {STUB} {}", Monitor::OPTION)));
    let qemu = guest.start("qemu", &mut guest::command(&qemu));
    let mut monitor = Monitor::connect(&guest);
    let (before, started) = (cpu_time(&mut monitor), Instant::now());
    let mut record = guest.start_record("--gdb stub --elf kernel.elf", &[]);
    monitor.await_samples(30);

    // What the guest ran while only the recorder was suspended would be in no sample.
    signal(&guest.qemu_id(), "STOP");
    wait_until("QEMU is suspended", || qemu.is_suspended());
    record.signal("STOP");
    wait_until("it is suspended", || record.is_suspended());
    let suspension = Duration::from_millis(500);
    sleep(suspension);
    record.signal("CONT");
    signal(&guest.qemu_id(), "CONT");
    let mut ran_after_more_samples = || {
        monitor.ask("cont");
        monitor.await_samples(20);
        monitor.ask("stop");
        cpu_time(&mut monitor) - before
    };
    let (earlier, at_end) = (ran_after_more_samples(), ran_after_more_samples());
    record.signal("INT");
    assert!(record.wait().success());

    // The last stop can leave some time to the next. By the clock it is four times as much.
    let recorded = guest.folded(&[]).total();
    assert!((earlier * 9 / 10..=at_end).contains(&recorded), "{earlier} {recorded} {at_end}");
    let seconds = guest.info()["duration_seconds"].as_f64().unwrap();
    assert!(seconds <= (started.elapsed() - suspension).as_secs_f64());
    assert!(guest.warns_of("emulator_starved"), "{}", guest.info());
}

#[test]
fn a_long_stop_is_no_suspension_and_its_samples_count_as_lost() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
    let mut monitor = Monitor::connect(&guest);
    monitor.await_samples(10);
    signal(&guest.qemu_id(), "STOP");
    sleep(Duration::from_millis(600));
    signal(&guest.qemu_id(), "CONT");
    monitor.await_samples(10);
    monitor.ask("quit");
    assert!(record.wait().success());
    let info = guest.info();
    assert!(
        info["duration_seconds"].as_f64() > Some(0.6) && info["lost"].as_u64() > Some(100),
        "{info}"
    );
}

#[test]
fn a_distant_machine_s_samples_claim_no_time() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    relay::start_distant(&guest);
    guest.record_attached("--gdb relay", &mut monitor, 20);
    assert_eq!(guest.report()["unit"], "samples");
}
