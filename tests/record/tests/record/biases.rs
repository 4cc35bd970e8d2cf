//! Each bias that can be detected is warned of, and no longer once its advice has been followed.

use testkit::tickprof;
use xtask::arch::Arch;

use crate::harness::Guest;

#[test]
fn the_report_says_whose_time_it_is_and_warns_of_icount_first() {
    let guest = Guest::new(Arch::Riscv64, "split");
    guest.record("-icount shift=0", 20, "stir");
    let report = tickprof(["report".as_ref(), guest.path("recording").as_os_str()]).stdout;
    assert!(report.contains("QEMU's time"), "{report}");
    assert_eq!(guest.info()["warnings"][0]["kind"], "icount");
    guest.record("", 20, "stir");
    assert!(!guest.warns_of("icount"));
}

#[test]
fn cpus_that_take_turns_are_warned_of() {
    let guest = Guest::new(Arch::Riscv64, "several_cpus");
    for (threads, warns) in [("single", true), ("multi", false)] {
        guest.record(&format!("-smp 2 -accel tcg,thread={threads}"), 20, "stir");
        assert_eq!(guest.warns_of("cpus_take_turns"), warns);
    }
}

#[test]
fn a_guest_that_waits_for_a_disk_is_warned_of() {
    for (scenario, warns) in [("disk", true), ("split", false)] {
        let guest = Guest::new(Arch::I386, scenario);
        std::fs::write(guest.path("disk"), [0; 1 << 16]).unwrap();
        guest.record("-drive file=disk,format=raw", 600, scenario);
        assert_eq!(guest.warns_of("disk_waits"), warns, "{}", guest.info());
    }
}
