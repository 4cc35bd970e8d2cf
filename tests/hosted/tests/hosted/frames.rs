//! Stacks through ELF code of every kind: odd rules, odd tables, and threads that are blocked.

use std::fs;

use testkit::Folded;

use crate::c_code::{assert_chain, c_library, is_aarch64, profile};
use crate::harness::{assert_mostly, scenario};

#[test]
fn a_frame_is_found_by_any_register_or_expression() {
    let library = c_library("unusual_frames.S", "");
    let callers = ["frame_in_saved_register", "frame_by_expression"];
    let leaves = ["frame_in_scratch_register", "return_address_in_register"];
    let folded = profile(&library, &[&callers[..], &leaves, &["calls_without_an_entry"]].concat());
    assert_chain(&folded, &["calls_without_an_entry", "without_an_entry"]);
    callers.iter().for_each(|caller| assert_chain(&folded, &[caller, "steps_in_callee"]));
    leaves.iter().for_each(|leaf| assert_chain(&folded, &[leaf]));
}

#[test]
fn a_wrong_unwind_entry_ends_the_stack_and_invents_no_frame() {
    let folded = profile(&c_library("unusual_frames.S", ""), &["with_a_wrong_entry"]);
    let marked = folded.weight_where(|frames| frames == ["[unknown]", "with_a_wrong_entry"]);
    let whole = folded.under(&["main", "c_functions", "with_a_wrong_entry"]);
    assert!(
        marked > whole && marked + whole == folded.under(&["with_a_wrong_entry"]),
        "{folded:#?}"
    );
}

#[test]
fn every_kind_of_unwind_table_is_used() {
    let signed = if is_aarch64() { "-mbranch-protection=standard" } else { "-fcf-protection" };
    let no_tables = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    let with_tables = ["-Wl,--no-eh-frame-hdr", no_tables, signed, "-Wl,-Ttext-segment=0x200000"];
    for flags in with_tables {
        let library = c_library("calls.c", &format!("-fomit-frame-pointer {flags}"));
        assert_chain(&profile(&library, &["outermost"]), &["outermost", "middle", "innermost"]);
    }
}

#[test]
fn an_index_that_cannot_be_searched_is_done_without() {
    const USUAL_START: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    const OMITTED: u8 = 0xff;
    const LEB128: u8 = 0x31;
    let mut bytes = fs::read(c_library("calls.c", "-fomit-frame-pointer")).unwrap();
    let index = bytes.windows(4).position(|start| start == USUAL_START).expect("it has an index");
    for encodings in [[0x03, LEB128], [OMITTED, OMITTED]] {
        let library = tempfile::NamedTempFile::new().unwrap();
        bytes[index + 2..index + 4].copy_from_slice(&encodings);
        fs::write(&library, &bytes).unwrap();
        let folded = profile(library.path().to_str().unwrap(), &["outermost"]);
        assert_chain(&folded, &["outermost", "middle", "innermost"]);
    }
}

#[test]
fn a_stack_goes_on_below_a_signal_handler() {
    let folded = profile(&c_library("calls.c", "-fomit-frame-pointer"), &["raise_a_signal"]);
    let whole = ["main", "raise_a_signal", "raise", "handler", "outermost", "innermost"];
    assert_mostly(&folded, &["innermost"], &whole, 100);
}

fn reading_the_clock() -> Folded {
    profile(&c_library("calls.c", "-Wl,-z,now"), &["read_the_clock"])
}

#[test]
fn a_stack_is_whole_while_the_clock_is_read() {
    assert_mostly(&reading_the_clock(), &["read_the_clock"], &["main", "read_the_clock"], 100);
}

#[test]
fn the_vdso_has_names() {
    let folded = reading_the_clock();
    let leaves = folded.0.iter().filter_map(|(frames, _)| frames.last());
    let unnamed: std::collections::BTreeSet<_> =
        leaves.filter(|leaf| leaf.ends_with("[vdso]")).collect();
    assert!(unnamed.len() <= 2, "{unnamed:?}");
    let name = if is_aarch64() { "__kernel_clock_gettime" } else { "__vdso_clock_gettime" };
    assert!(folded.under(&["read_the_clock", name]) > 0, "{folded:#?}");
}

fn waits(flags: &str, functions: &[&str]) -> Folded {
    let library = c_library("waits.c", flags);
    let scenario = scenario("c_functions").env("TICKPROF_CLOCK", "wall");
    scenario.args(&[library]).args(functions).run().folded()
}

#[test]
fn a_blocked_thread_has_its_true_stack_and_no_earlier_one() {
    let cases = [
        ["fixed_directly", "waits_in_fixed_frame"],
        ["fixed_by_pointer", "waits_in_fixed_frame"],
        ["aligned_directly", "waits_in_aligned_frame"],
        ["varying_directly", "waits_in_varying_frame"],
    ];
    for flags in ["-O0", "-fno-omit-frame-pointer -fstack-clash-protection", "-fomit-frame-pointer"]
    {
        let folded =
            waits(flags, &[&cases.map(|case| case[0])[..], &["varying_by_tail_call"]].concat());
        cases.iter().for_each(|chain| assert_chain(&folded, chain));
        assert!(folded.under(&["varying_by_tail_call", "waits_in_varying_frame"]) > 0);
        assert_eq!(folded.under(&["earlier_*", "waits_in*"]), 0, "{flags}: {folded:#?}");
    }
}

#[test]
fn a_blocked_thread_whose_stack_has_two_readings_is_given_neither() {
    let folded = waits("-fno-omit-frame-pointer", &["varying_by_pointer"]);
    let marked = folded.weight_where(|frames| {
        frames.starts_with(&["[unknown]", "waits_in_varying_frame"].map(String::from))
    });
    assert!(marked > 0, "{folded:#?}");
    assert_eq!(folded.under(&["earlier_*", "waits_in*"]), 0, "{folded:#?}");
}
