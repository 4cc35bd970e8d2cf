//! A stack is marked as cut if, and only if, its code shows that it goes on.

use tickprof::format::{Flags, SampleHead};

use crate::support::{Bench, EVERY_FAMILY, Log, assert_has, at};

const KERNEL: &str = "
APART void other(void) {}
APART void work(void) { CALL(other, in_work); }
APART void middle(void) { CALL(work, in_middle); }
APART void entered(void) { CALL(middle, in_entered); }
APART void root(void) { for (;;) { CALL(middle, in_root); } }
APART void thread_entry(void) { for (;;) { CALL(middle, in_entry); } }
";

#[test]
fn the_code_has_the_last_word_on_how_a_stack_ended() {
    const BOOTLOADER: u64 = 0x7c04;
    for target in EVERY_FAMILY {
        let bench = Bench::default();
        let kernel = bench.build(target, "kernel", &[("k.c", KERNEL)], "");
        let whole = [at(&kernel, "in_work in_middle in_root finished"), vec![BOOTLOADER]].concat();
        let in_thread = at(&kernel, "in_work in_middle in_entry");
        let (none, loose) = (Flags::empty(), Flags::LOOSE_END);
        let (bound, broken) = (Flags::OUT_OF_BOUNDS, Flags::BROKEN);
        let cases: [(&[Flags], &[u64], &str); 9] = [
            (&[none, loose, bound, broken], &whole, "_start;root;middle;work"),
            (&[none, loose, bound, broken], &whole[..4], "_start;root;middle;work"),
            (&[none, loose, broken], &in_thread, "thread_entry;middle;work"),
            (&[loose, bound], &whole[..3], "[truncated];root;middle;work"),
            (&[loose, bound], &whole[..2], "[truncated];middle;work"),
            (&[none], &whole[..2], "middle;work"),
            (&[loose, bound], &whole[..1], "[truncated];work"),
            (&[broken], &whole[..2], "[unknown];middle;work"),
            (&[broken], &[whole[0], whole[1], 0xdead_0000], "[unknown];middle;work"),
        ];
        for (all_flags, stack, expected) in cases {
            let add = |log: Log, &flags| log.walked(1, flags, stack);
            let log = all_flags.iter().fold(Log::of(target, &kernel), add);
            let expected = format!("{expected} {}", all_flags.len());
            assert_eq!(bench.folded(&log, ""), [expected], "{target:?}");
        }

        // At its first instruction, a function that firmware calls has its caller in the link.
        let flags = Flags::FRAME_POINTERS | broken;
        let head = SampleHead { count: 1, link: BOOTLOADER, flags, ..SampleHead::default() };
        assert_eq!(
            bench.folded(&Log::of(target, &kernel).add_with(head, &at(&kernel, "entered")), ""),
            ["entered 1"]
        );

        let healthy = Log::of(target, &kernel).walked(300, loose, &whole);
        assert_eq!(bench.warned(&healthy, "", "cut_stacks"), "");
        let log = healthy.walked(100, loose, &whole[..2]);
        assert_has(&bench.warned(&log, "", "cut_stacks"), &["25% of the stacks", "page tables"]);
        assert_eq!(bench.folded(&log, "--flag out-of-bounds"), ["[truncated];middle;work 100"]);
    }
}
