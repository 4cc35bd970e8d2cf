//! Code that is mapped a second time.

use stacks::single_step;

use crate::support::{Bench, EVERY_FAMILY, Log, X86, assert_has, at};

const TOP_PAGE: u64 = 0x3f_ffff_f000;

const TRAMPOLINE: &str = r#"
        .text
        .globl root, trampoline, enter, leave
root:   ret
        .balign 4096
trampoline:
enter:  nop
        ret
leave:  nop
        ret
        .balign 4096
        .section .note.GNU-stack, "", %progbits
"#;

#[test]
fn a_page_of_its_own_is_found_and_firmware_is_not_taken_for_it() {
    for target in EVERY_FAMILY {
        let bench = Bench::default();
        let kernel = bench.build(target, "kernel", &[("k.S", TRAMPOLINE)], "");
        let log = Log::of(target, &kernel)
            .add(10, &[TOP_PAGE])
            .add(20, &[TOP_PAGE + kernel.address("leave") % 4096])
            .add(30, &[0xfffc_1234]);
        assert_eq!(bench.folded(&log, ""), ["[foreign 0xfffc1234] 30", "enter 10", "leave 20"]);
        assert_has(&bench.warned(&log, "", "foreign_code"), &["50%", "--alias 0xfffc1000=SYMBOL"]);
    }
}

#[test]
fn a_whole_kernel_at_a_second_address_is_found() {
    let bench = Bench::default();
    let flags = "walked.c library.c -O2 -fno-omit-frame-pointer";
    let kernel = bench.0.kernel(X86, "kernel", flags);
    let stops = single_step(X86, &kernel);
    let folded = |offset: u64| {
        let log = stops.iter().fold(Log::of(X86, &kernel), |log, stop| {
            let stack = [stop.pc].into_iter().chain(stop.callers.iter().copied());
            log.add(1, &Vec::from_iter(stack.map(|address| address + offset)))
        });
        bench.folded(&log, "")
    };
    assert_eq!(folded(0xffff_8000_0000_0000), folded(0));
    assert_eq!(folded(0x1234_5000), folded(0));
}

#[test]
fn what_the_samples_cannot_show_takes_one_flag() {
    let bench = Bench::default();
    let source = "APART void copied(void) { HERE(inside); } void root(void) { copied(); }";
    let kernel = bench.build(X86, "kernel", &[("k.c", source)], "");
    let [start, inside] = at(&kernel, "copied inside")[..] else { unreachable!() };
    let log = Log::of(X86, &kernel).add(1, &[0x8123 + inside - start]);
    assert!(bench.folded(&log, "")[0].starts_with("[foreign"));
    for of in ["copied", &format!("{start:#x}")] {
        assert_eq!(bench.folded(&log, &format!("--alias 0x8123={of}")), ["copied 1"]);
    }
    let refused = bench.try_run("report log --elf kernel --alias 0x8123=copy");
    assert_has(&refused.stderr, &["error: --alias", "no `copy`"]);
}
