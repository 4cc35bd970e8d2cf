//! The ways of getting a profile out of a kernel.

use std::fs;

use xtask::arch::Arch;
use xtask::kernel::Image;
use xtask::qemu::{RAM_BYTES, Running, ram_start};

use crate::harness::{
    Profile, SHIFT, assert_workload, list, number, percent, prepare, scenario, scratch,
};

on!(all:
    jos_s_line_of_4096_pcs,
    a_dump_from_the_panic_handler,
    a_dump_after_so_many_samples,
    a_dump_on_each_key,
    the_idle_loop_drains_a_run_longer_than_the_ring,
    a_hung_kernel_s_memory_is_a_profile,
);

fn jos_s_line_of_4096_pcs(arch: Arch) {
    let (machine, profile) = prepare(arch, Image::SCENARIOS, "scenario=jos");
    machine.icount(SHIFT + 3).run().unwrap();
    let text = profile.text();
    let line = text.lines().find_map(|line| line.strip_prefix("Profiling samples:")).unwrap();
    assert_eq!(
        line.split(' ').skip(1).filter(|pc| u64::from_str_radix(pc, 16).is_ok()).count(),
        4096
    );
    // The round of work that the last sample falls in is finished first.
    assert!((40_950..41_300).contains(&profile.fact("milliseconds")));

    let folded = profile.folded(&[]);
    assert_eq!(folded.total(), 4096);
    assert!(percent(folded.under(&["workload::*"]), 4096) > 95.0, "{folded:?}");
}

fn a_dump_from_the_panic_handler(arch: Arch) {
    let (machine, profile) = prepare(arch, Image::SCENARIOS, "scenario=panic");
    assert!(!machine.icount(SHIFT).start().unwrap().wait().unwrap());
    assert!(profile.text().contains("with the console's lock held"));
    profile.whole(&[], profile.fact("ticks"));
    assert_workload(&profile.folded(&[]), 2000);
}

fn a_dump_after_so_many_samples(arch: Arch) {
    let (machine, profile) = prepare(arch, Image::SCENARIOS, "scenario=after samples=2500");
    machine.icount(SHIFT).start().unwrap().wait_for("the kernel runs on").unwrap();
    let info = profile.whole(&[], 2500);
    assert_eq!(info["samples"], 2500);
    assert!(info["stopped"].is_string(), "{info}");
    assert_eq!(list(&info["dumps"]).len(), 1);
    assert_workload(&profile.folded(&[]), 2000);
}

fn a_dump_on_each_key(arch: Arch) {
    let (machine, profile) = prepare(arch, Image::SCENARIOS, "scenario=key");
    let mut running = machine.icount(SHIFT).start().unwrap();
    running.wait_for("press p").unwrap();
    assert!(!profile.text().contains("@tp"));
    for (keys, answer) in [("xp", "dump 1 is out"), ("p", "dump 2 is out"), ("q", "done")] {
        running.type_in(keys).unwrap();
        running.wait_for(answer).unwrap();
    }
    assert!(running.wait().unwrap());

    let [first, second] = ["1", "2"].map(|dump| {
        profile.whole(&["--dump", dump], profile.fact(&format!("ticks_at_dump_{dump}")))
    });
    assert_eq!(list(&first["dumps"]).len(), 2);
    assert!(number(&first["taken"]) < number(&second["taken"]));
    assert_workload(&profile.folded(&["--dump", "2"]), 2000);
}

fn the_idle_loop_drains_a_run_longer_than_the_ring(arch: Arch) {
    let profile = scenario(arch, "drain");
    let info = profile.whole(&[], profile.fact("ticks"));
    assert_eq!(info["lost"], 0);
    // A sample takes more than one word.
    assert!(profile.fact("ticks") > profile.fact("ring_bytes") / 8);
    assert!((1..=profile.fact("byte_limit")).contains(&profile.fact("largest_drain")));
    assert_workload(&profile.folded(&[]), 2000);
}

/// Boots a kernel whose profiler is scattered over physical memory, up to its death by `how`.
fn crash(arch: Arch, how: &str) -> (Running, Profile) {
    let options = format!("scenario=crash how={how} base=0xffffa00000000000");
    let (machine, profile) = prepare(arch, Image::SCENARIOS, &options);
    let mut running = machine.icount(SHIFT).monitor().start().unwrap();
    running.wait_for("last words").unwrap();
    (running, profile)
}

/// Has the monitor's `command` write the file `FILE`, and checks the profile in that.
fn assert_image(mut running: Running, log: &Profile, command: &str) {
    let image = scratch("memory");
    let command = command.replace("FILE", &format!("{image:?}"));
    running.type_in(&format!("stop\n{command}\nquit\n")).unwrap();
    running.wait().unwrap();
    assert!(!log.text().contains("@tp"));

    let profile = Profile { input: image, elves: log.elves.clone() };
    let info = profile.json("info", &[]);
    assert_eq!((number(&info["samples"]), number(&info["lost"])), (log.fact("ticks"), 0), "{info}");
    assert_workload(&profile.folded(&[]), 2000);
    fs::remove_file(profile.input).unwrap();
}

fn a_hung_kernel_s_memory_is_a_profile(arch: Arch) {
    let (running, log) = crash(arch, "hang");
    let command = format!("pmemsave {:#x} {RAM_BYTES:#x} FILE", ram_start(arch));
    assert_image(running, &log, &command);
}

#[test]
fn so_is_the_core_file_of_one_that_triple_faulted() {
    let (mut running, log) = crash(Arch::X86_64, "reset");
    running.ask_until("info status", "paused (shutdown)").unwrap();
    assert_image(running, &log, "dump-guest-memory FILE");
}
