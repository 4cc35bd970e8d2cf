//! Profiles of the C kernel.

use testkit::{Folded, repository};

use crate::kernel::{
    AARCH64, ABIS, Booted, I386, RISCV32, RISCV64_LP64D, RISCV64_UNDER_SBI, X86_64,
};

#[track_caller]
pub fn assert_shares<const N: usize>(folded: &Folded, names: [&str; N], expected: [f64; N]) {
    let shares = folded.shares(names);
    let is_close = |index: usize| (shares[index] - expected[index]).abs() <= 3.0;
    assert!((0..N).all(is_close), "{names:?} have {shares:?}");
}

#[track_caller]
fn assert_workload(booted: &Booted) {
    let info = booted.json("info");
    assert!(info["samples"].as_u64().unwrap() >= 4000, "{info}");
    assert_eq!(
        (&info["lost"], &info["damaged_lines"], &info["whole"]),
        (&0.into(), &0.into(), &true.into())
    );
    let folded = booted.folded(&[]);
    let names = ["work_60", "work_30", "work_10"];
    assert_shares(&folded, names, [60.0, 30.0, 10.0]);
    let is_right = |frames: &[String]| match frames {
        [start, main, workload, work, _] => {
            [start, main, workload] == ["_start", "kernel_main", "workload"]
                && names.contains(&&**work)
        }
        _ => false,
    };
    let in_spin = |frames: &[String]| frames.last().unwrap() == "spin";
    assert_eq!(folded.weight_where(|frames| in_spin(frames) && !is_right(frames)), 0, "{folded:?}");
    assert_eq!(booted.warnings(), [""; 0]);
}

#[test]
fn the_guide_s_lines_profile_a_kernel_from_its_timer() {
    for abi in ABIS {
        assert_workload(&abi.boot("handler", &[]));
    }
    assert_workload(&X86_64.boot("handler", &["USE_APIC"]));
    assert_workload(&RISCV64_UNDER_SBI.boot("handler", &["UNDER_SBI"]));
}

#[test]
fn a_kernel_built_against_the_release_s_header_is_profiled() {
    let header = repository().join("tests/promises/release");
    for abi in ABIS {
        assert_workload(&abi.boot_with_header(Some(&header), "release", &[]));
    }
}

#[test]
fn a_stack_that_the_default_bound_cuts_says_so_and_the_page_tables_give_it_whole() {
    for abi in ABIS {
        let cut = abi.boot("cut", &[]).folded(&[]);
        let in_spin = |frames: &[String]| frames.ends_with(&["below_buffer".into(), "spin".into()]);
        let marked = cut.weight_where(|frames| in_spin(frames) && frames[0] == "[truncated]");
        assert!((900..1100).contains(&marked) && marked == cut.weight_where(in_spin), "{cut:?}");
        let whole = cut.weight_where(|frames| frames == ["on_large_stack", "spin"]);
        assert!((900..1100).contains(&whole), "{cut:?}");

        let booted = abi.boot("cut", &["PAGE_TABLES"]);
        let folded = booted.folded(&[]);
        assert_eq!(folded.under(&["on_large_stack", "spin"]), folded.under(&["spin"]), "{abi:?}");
        assert_eq!(folded.under(&["[truncated]"]), 0, "{abi:?}");
        assert_eq!(booted.warnings(), [""; 0]);
    }
}

#[test]
fn paged_stacks_are_read_with_interrupts_off_and_above_a_user_s() {
    for abi in [I386, RISCV64_LP64D, RISCV32] {
        let booted = abi.boot("paged", &["UNMASKABLE"]);
        let folded = booted.folded(&[]);
        assert_shares(&folded, ["with_interrupts_off", "with_interrupts_on"], [50.0, 50.0]);
        assert_eq!(folded.under(&["0x1000 [shell]", "0x40 [shell]"]), 5000, "{folded:?}");
        assert_eq!(folded.under(&["0x40 [shell]", "work", "spin"]), folded.under(&["spin"]));
        let masked = booted.folded(&["--flag", "masked"]);
        assert_eq!(masked.under(&["with_interrupts_on"]), 0);
        assert!(masked.under(&["with_interrupts_off", "spin"]) > 2300, "{masked:?}");
    }
}

#[test]
fn a_profiler_thread_runs_on_a_table_of_functions_and_dumps_at_exit() {
    for abi in ABIS {
        let booted = abi.boot("thread", &[]);
        assert_workload(&booted);
        assert_eq!(booted.json("info")["dumps"].as_array().unwrap().len(), 1);
        assert_eq!(booted.json("snapshots")["snapshots"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn masked_code_is_seen_by_an_nmi_or_fiq_and_warned_of_otherwise() {
    for abi in [X86_64, AARCH64, I386] {
        let booted = abi.boot("masked", &["UNMASKABLE"]);
        assert_shares(
            &booted.folded(&[]),
            ["with_interrupts_off", "with_interrupts_on"],
            [50.0, 50.0],
        );
        assert_eq!(booted.folded(&["--flag", "masked"]).under(&["with_interrupts_on"]), 0);
        assert_eq!(booted.warnings(), [""; 0]);
    }
    for abi in [X86_64, AARCH64, RISCV64_LP64D] {
        assert_eq!(abi.boot("masked", &[]).warnings(), ["interrupt_pile_up"], "{abi:?}");
    }
}

#[test]
fn controls_context_code_and_allocations_reach_the_command() {
    for abi in ABIS {
        let booted = abi.boot("features", &[]);
        assert!(booted.text.contains("Profiling samples: 1234 1234\n"));

        let folded = booted.folded(&[]);
        assert_eq!(folded.under(&["script_main", "script_update"]), 2, "{folded:?}");
        assert_eq!(folded.under(&["[guessed]", "script_main", "script_draw"]), 1, "{folded:?}");
        assert_eq!(folded.under(&["0x1000 [shell]", "0x40 [shell]"]), 1, "{folded:?}");
        for filter in [["--label", "request"], ["--phase", "collecting"], ["--thread", "worker"]] {
            assert_eq!(booted.folded(&filter).total(), 1, "{filter:?}");
        }

        let bytes = booted.folded(&["--measure", "bytes"]);
        assert_shares(&bytes, ["small_pieces", "large_pieces"], [70.0, 30.0]);
        assert_eq!(
            bytes.weight_where(|frames| frames.last().unwrap() == "allocate"),
            bytes.total()
        );

        let events = booted.json("events")["events"].as_array().unwrap().clone();
        let kinds: Vec<_> = events.iter().map(|event| event["kind"].as_str().unwrap()).collect();
        assert_eq!(kinds, ["event", "mark", "frame"]);
        assert_eq!((&events[0]["code"], &events[1]["text"]), (&7.into(), &"grüße".into()));
        assert_eq!(booted.json("snapshots")["snapshots"][0]["thread_name"], "worker");
    }
}
