//! The unwinder finds the true stack at every instruction of Arm, Thumb and LoongArch code: with
//! `.debug_frame`, with `.ARM.exidx`, and with neither. So do the words that the core keeps.

use stacks::{BuildFolder, Program, Target, Unwound, check_words, single_step};

const TABLES: [&str; 3] = ["-g", "-funwind-tables", ""];

/// A stack may be cut in a function that `may_cut` names, and is true as far as it goes.
#[track_caller]
fn check(target: Target, program: &Program, may_cut: &[&str], flags: &str) {
    let (stops, unwound) = (single_step(target, program), Unwound::of(&program.path));
    assert!(stops.len() > 200, "the program ran only {} instructions", stops.len());
    let faults = stops.iter().filter_map(|stop| {
        let found = unwound.callers(stop);
        let last = unwound.function_at(*found.last().unwrap_or(&stop.pc));
        let is_cut = stop.callers.starts_with(&found) && may_cut.iter().any(|of| last.contains(of));
        (found != stop.callers && !is_cut)
            .then(|| format!("{:x}: {found:x?} to {last}, not {:x?}", stop.pc, stop.callers))
    });
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{flags}:\n{}", faults.join("\n"));
    check_words(target, program, &program.path, &stops);
}

fn in_c(target: Target, library: Target, all_flags: &[&str], may_cut: &[&str]) {
    let folder = BuildFolder::default();
    for (index, flags) in all_flags.iter().enumerate() {
        folder.gcc(library, &format!("-c library.c {flags}"));
        let program =
            folder.kernel(target, &index.to_string(), &format!("walked.c library.o {flags}"));
        check(target, &program, may_cut, flags);
    }
}

fn by_gcc(target: Target, library: Target, may_cut: &[&str]) {
    let optimized = TABLES.map(|tables| format!("-O2 {tables}"));
    let flags = [&optimized.each_ref().map(String::as_str)[..], &["-O0", "-Os"]].concat();
    in_c(target, library, &flags, may_cut);
}

#[test]
fn arm_code_that_calls_thumb_code() {
    by_gcc(Target::ARM, Target::THUMB, &[]);
}

#[test]
fn thumb_code_that_calls_arm_code() {
    by_gcc(Target::THUMB, Target::ARM, &[]);
}

#[test]
fn code_for_a_cortex_m0() {
    // These keep a frame's size, or the return address, in a register that is not followed.
    by_gcc(Target::THUMB1, Target::THUMB1, &["large_frame", "variable_arguments", "thumb1_case"]);
}

#[test]
fn loongarch_code() {
    let flags = ["-O0", "-O2 -fomit-frame-pointer", "-Os -g -fno-omit-frame-pointer"];
    in_c(Target::LOONGARCH64, Target::LOONGARCH64, &flags, &["large_frame"]);
}

#[test]
fn rust_code() {
    for target in [Target::ARM, Target::THUMB, Target::THUMB1] {
        let folder = BuildFolder::default();
        for (name, flags) in
            [("fast", "-C opt-level=3 -C debuginfo=1"), ("small", "-C opt-level=s")]
        {
            check(target, &folder.rust_kernel(target, name, flags), &[], flags);
        }
    }
}
