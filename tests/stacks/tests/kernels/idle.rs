//! Idle time, and the cause of missed ticks, from what the code was doing.

use stacks::Target;
use tickprof::format::SampleHead;

use crate::support::{Bench, EVERY_FAMILY, Log, X86, assert_has, at};

const SLEEPS: &str = r#"
#if defined(__x86_64__)
#define SLEEP hlt
#define MASK cli
#define UNMASK sti; nop
#define GO jmp
#define LOOKS_ASLEEP mov $0xf4, %al
#elif defined(__aarch64__)
#define SLEEP wfi
#define MASK msr daifset, 2
#define UNMASK msr daifclr, 2
#define GO b
#define LOOKS_ASLEEP nop
#else
#define SLEEP wfi
#define MASK csrci sstatus, 2
#define UNMASK csrsi sstatus, 2
#define GO j
#define LOOKS_ASLEEP nop
#endif
#define FUNCTION(name, ...) .globl name; .type name, %function; name: __VA_ARGS__; .size name, . - name

FUNCTION(root, SLEEP; woken: GO root)
FUNCTION(sleeps_masked, UNMASK; woken_late: MASK; SLEEP; GO sleeps_masked)
FUNCTION(unlock, UNMASK; unlocked: ret)
FUNCTION(busy, LOOKS_ASLEEP; not_woken: ret)
FUNCTION(spins_after_sleep, SLEEP; spinning: nop; GO spinning)
FUNCTION(ends_asleep, MASK; SLEEP)
FUNCTION(next, ret)
.section .note.GNU-stack, "", %progbits
"#;

#[test]
fn a_cpu_that_sleeps_is_idle_with_no_word_from_the_kernel() {
    for target in EVERY_FAMILY {
        let bench = Bench::default();
        let kernel = bench.build(target, "kernel", &[("k.S", SLEEPS)], "");
        let pcs = at(&kernel, "woken woken_late unlocked not_woken spinning next");
        let log = pcs.iter().fold(Log::of(target, &kernel), |log, &pc| log.add(1, &[pc]));
        // `hlt` never wakes with interrupts off.
        let idle = if target.architecture == X86.architecture { 1 } else { 2 };
        assert_eq!(bench.folded(&log, "--idle only"), ["root 1", "sleeps_masked 1"][..idle]);
    }
}

#[test]
fn a_spinning_idle_loop_is_named_by_the_user() {
    let source = "
        APART void lock(void) { HERE(in_lock); }
        APART void scheduler(void) { CALL(lock, in_scheduler); }
        APART void scheduler_tick(void) { CALL(lock, in_tick); }
        __attribute__((interrupt)) void trap(void *frame) { CALL(lock, in_trap); }
        void root(void) {}";
    let bench = Bench::default();
    let kernel = bench.build(X86, "kernel", &[("k.c", source)], "-mgeneral-regs-only");
    let stacks =
        ["in_scheduler", "in_lock in_scheduler", "in_lock in_tick", "in_trap in_scheduler"];
    let log =
        stacks.iter().fold(Log::of(X86, &kernel), |log, stack| log.add(1, &at(&kernel, stack)));
    let idle = bench.folded(&log, "--idle-in scheduler --idle only");
    assert_eq!(idle, ["scheduler 1", "scheduler;lock 1"]);
    assert_has(&bench.warned(&log, "--idle-in schedule", "no_idle_function"), &["`schedule`"]);
}

#[test]
fn missed_ticks_are_blamed_on_interrupts_only_where_the_gaps_end_at_their_unmasking() {
    let target = Target::RISCV64;
    let bench = Bench::default();
    let kernel = bench.build(target, "kernel", &[("k.S", SLEEPS)], "");
    // Four samples in five land in `unlock`, as in a kernel that takes many locks.
    let warning = |is_late: fn(u64) -> bool| {
        let (mut log, mut time) = (Log::of(target, &kernel), 0);
        (log.header.rate, log.header.clock_hz) = (1000, 1000);
        for tick in 0..700 {
            time += if is_late(tick) { 8 } else { 1 };
            let head = SampleHead { count: 1, time: Some(time), ..SampleHead::default() };
            log = log
                .add_with(head, &at(&kernel, if tick % 5 == 0 { "not_woken" } else { "unlocked" }));
        }
        bench.warned(&log, "", "ticks_missed")
    };
    assert_has(&warning(|tick| tick % 5 == 1), &["interrupts were off", "until unlock", "NMI"]);
    let starved = warning(|tick| tick % 7 == 0);
    assert!(starved.contains("host starved") && !starved.contains("interrupts"), "{starved}");
}
