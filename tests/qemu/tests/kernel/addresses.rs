//! Giving addresses their names, wherever the kernel ran and however it was built.

use std::process::Command;
use std::time::Duration;

use testkit::{run_within, tickprof_path};
use xtask::arch::Arch;
use xtask::kernel::Image;

use crate::harness::{WORK, assert_near, assert_workload, built, percent, run, scenario};

on!(all:
    one_elf_at_two_bases,
    foreign_code_keeps_its_addresses,
    without_frame_pointers_the_flat_profile_is_right,
    another_kernel_s_elf_is_noticed,
);

fn one_elf_at_two_bases(arch: Arch) {
    for base in ["0xffff800000010000", "0xffffc12345670000"] {
        let profile = run(arch, Image::DEMO, &format!("base={base} samples=3000"));
        assert!(profile.text().contains(&format!("image at {base}")));
        assert_workload(&profile.folded(&[]), 2000);
        assert_eq!(profile.warnings(), [""; 0]);
    }
}

fn foreign_code_keeps_its_addresses(arch: Arch) {
    let profile = scenario(arch, "foreign");
    let (start, folded) = (profile.fact("foreign_page"), profile.folded(&[]));
    let is_in_page = |frame: &String| {
        let digits = frame
            .split_once("0x")
            .map_or("", |(_, rest)| rest.trim_end_matches(|c: char| !c.is_ascii_hexdigit()));
        u64::from_str_radix(digits, 16)
            .is_ok_and(|address| (start..start + 4096).contains(&address))
    };
    let foreign = folded.weight_where(|frames| frames.last().is_some_and(is_in_page));
    // The same instructions run as long in the kernel's image as in that page.
    let named = folded.under(&["count_down"]);
    assert_near([foreign, named].map(|part| percent(part, folded.total())), [50.0, 50.0], 4.0);
}

fn without_frame_pointers_the_flat_profile_is_right(arch: Arch) {
    let profile = run(arch, Image::DEMO.without_frame_pointers(), "way=timer");
    let folded = profile.folded(&[]);
    let own = WORK.map(|name| {
        // Functions of `core` may be inlined on top.
        let is_leaf = |frames: &[String]| {
            frames
                .iter()
                .rfind(|frame| testkit::is_named(frame, "workload::*"))
                .is_some_and(|leaf| testkit::is_named(leaf, name))
        };
        folded.weight_where(is_leaf)
    });
    let together = own.iter().sum();
    assert!(together > 3000, "{folded:?}");
    assert_near(own.map(|part| percent(part, together)), [60.0, 30.0, 10.0], 3.0);
    assert!(profile.warning("no_frame_pointers").contains("force-frame-pointers"));
}

/// Neither kernel has a build id.
fn another_kernel_s_elf_is_noticed(arch: Arch) {
    let profile = run(arch, Image::DEMO, "samples=500");
    let mut report = Command::new(tickprof_path());
    report.arg("report").arg(&profile.input).arg("--elf").arg(built(Image::SCENARIOS, arch));
    let finished = run_within(report.arg("--json"), Duration::from_secs(300));
    assert!(finished.stdout.contains("wrong_binary") || !finished.status.success(), "{finished:?}");
    assert!(format!("{finished:?}").contains("scenarios"), "the file is not named: {finished:?}");
}
