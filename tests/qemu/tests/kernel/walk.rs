//! Walking stacks that are wrong, and leaving the interrupted code alone.

use xtask::arch::Arch;
use xtask::kernel::Image;

use crate::harness::{SHIFT, assert_workload, number, prepare, run, scenario};

on!(all:
    bad_frame_pointers_end_the_walk,
    page_tables_give_whole_stacks_and_never_fault,
    registers_and_red_zone_are_left_alone,
);
on!(unmaskable: also_by_an_unmaskable_interrupt, record_may_interrupt_itself);

fn bad_frame_pointers_end_the_walk(arch: Arch) {
    for way in ["timer", "thread"] {
        let profile = scenario(arch, &format!("bad_frames way={way}"));
        assert_eq!(profile.whole(&[], 1000)["lost"], 0);
        let (all, broken) = (profile.folded(&[]), profile.folded(&["--flag", "broken"]));
        let in_loop = all.under(&["count_down"]);
        assert!(in_loop > profile.fact("cases") * 50, "{all:?}");
        // All but the few instructions before and after the bad pointer is in place.
        assert!(broken.under(&["count_down"]) * 100 >= in_loop * 99, "{broken:?}");
        assert_eq!(all.under(&["[truncated]"]), 0, "a cycle was followed: {all:?}");
    }
}

fn page_tables_give_whole_stacks_and_never_fault(arch: Arch) {
    let profile = scenario(arch, "page_tables base=0xffffc00000000000");
    let folded = profile.folded(&[]);
    assert_workload(&folded, 2000);
    assert_eq!(folded.under(&["page_tables", "workload::*"]), folded.under(&["workload::*"]));
    assert!(folded.under(&["[unknown]", "count_down"]) > 10, "{folded:?}");
}

fn assert_left_alone(arch: Arch, way: &str) {
    let profile = scenario(arch, &format!("registers way={way}"));
    assert!(profile.folded(&[]).under(&["changed_registers"]) >= 900);
    assert_eq!(profile.fact("changed"), 0);
}

fn registers_and_red_zone_are_left_alone(arch: Arch) {
    assert_left_alone(arch, "timer");
    assert_left_alone(arch, "thread");
}

fn also_by_an_unmaskable_interrupt(arch: Arch) {
    assert_left_alone(arch, "unmaskable");
}

fn record_may_interrupt_itself(arch: Arch) {
    let profile = scenario(arch, "nested");
    let info = profile.whole(&[], profile.fact("ticks") + profile.fact("calls"));
    assert!(
        (100..profile.fact("ticks")).contains(&number(&info["lost_by_reason"]["nested"])),
        "{info}"
    );
}

fn assert_x86_interrupt(image: Image, shift: u32) {
    let (machine, profile) = prepare(Arch::X86_64, image, "");
    machine.icount(shift).run().unwrap();
    assert_eq!(profile.whole(&[], 4000)["samples"], 4000);
    assert_workload(&profile.folded(&[]), 3000);
    assert_eq!(profile.fact("own_ticks"), profile.fact("interrupts") / 10);
}

#[test]
fn an_x86_interrupt_handler_finds_the_registers() {
    assert_x86_interrupt(Image::X86_INTERRUPT, SHIFT);
}

#[test]
fn also_one_for_the_nmi_with_interrupts_off() {
    let profile = run(Arch::X86_64, Image::X86_INTERRUPT, "way=unmaskable");
    assert_workload(&profile.folded(&["--flag", "masked"]), 3000);
}

#[test]
fn also_at_opt_level_0() {
    assert_x86_interrupt(Image::X86_INTERRUPT.unoptimized(), SHIFT - 1);
}
