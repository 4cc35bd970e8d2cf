//! Each warning about a binary is provoked, its advice is followed, and it goes away.

use stacks::{Dump, Program, single_step};
use tickprof::format::{Flags, Record, SampleHead};

use crate::support::{Bench, Log, X86, assert_has, at};

const KERNEL: &str = "
APART void other(void) {}
static inline void inner(void) { CALL(other, in_work); }
APART void work(void) { inner(); }
APART void root(void) { for (;;) { CALL(work, in_root); } }
";

/// What a report says in its warnings of one kind.
fn said(bench: &Bench, arguments: &str, kind: &str) -> String {
    let report = bench.json(&format!("report {arguments}"));
    let of_kind = report["warnings"].as_array().unwrap().iter().filter(|of| of["kind"] == kind);
    of_kind.map(|warning| warning["message"].as_str().unwrap()).collect()
}

fn built(bench: &Bench, flags: &str) -> (Program, Log) {
    let kernel = bench.build(X86, "kernel", &[("k.c", KERNEL)], flags);
    let log = Log::of(X86, &kernel).add(500, &at(&kernel, "in_work in_root"));
    bench.save("log", &log);
    (kernel, log)
}

/// `words` has what the advice must say, and what it would say to the other language: the flag that
/// optimizes, the one for frame pointers, and the setting for depth.
fn assert_advised(build: impl Fn(&Bench, &str) -> Program, words: [[&str; 3]; 2]) {
    let stepped = |flags: &str| {
        let bench = Bench::default();
        let kernel = build(&bench, flags);
        let stops = single_step(X86, &kernel);
        let dump = Dump::default().with(Record::Header(kernel.header(X86, 0)));
        let resolved = dump.walked(X86.architecture, &stops).resolve(&[&kernel.path]);
        let cut = SampleHead { count: 1, flags: Flags::TRUNCATED, ..SampleHead::default() };
        let cut = stops.iter().fold(Log::of(X86, &kernel), |log, at| log.add_with(cut, &[at.pc]));
        (resolved, bench.warned(&cut, "", "cut_stacks"))
    };
    let ((unoptimized, _), (frameless, cut)) = (stepped(""), stepped("-O"));
    let said = [unoptimized.message("unoptimized"), frameless.message("no_frame_pointers"), cut];
    for (index, message) in said.iter().enumerate() {
        assert!(
            message.contains(words[0][index]) && !message.contains(words[1][index]),
            "{message}"
        );
    }
    assert_eq!(stepped(&format!("-O {}", words[0][1])).0.kinds(), [""; 0]);
}

#[test]
fn builds_get_the_flags_and_settings_of_their_own_language() {
    let c = ["-O2", "-fno-omit-frame-pointer", "tickprof_config.depth"];
    let rust = ["--release", "-C force-frame-pointers=yes", "Config::depth"];
    let gcc = |bench: &Bench, flags: &str| {
        bench.0.kernel(X86, "kernel", &format!("walked.c library.c -g {flags}"))
    };
    assert_advised(gcc, [c, rust]);
    assert_advised(|bench, flags| bench.0.rust_kernel(X86, "kernel", flags), [rust, c]);
}

#[test]
fn a_binary_that_is_missing_stripped_or_another_is_given_later_even_to_a_recording() {
    let bench = Bench::default();
    built(&bench, "");
    std::fs::create_dir(bench.0.path("empty")).unwrap();
    bench.0.run(X86.tool("strip"), "kernel -o stripped");
    bench.build(X86, "other", &[("k.c", KERNEL)], "-Wl,-Tdata=0x800000");
    for (given, kind) in [
        ("--elf empty", "missing_binary"),
        ("--elf stripped", "stripped"),
        ("--elf other", "wrong_binary"),
    ] {
        bench.try_run(&format!("export log {given} -o saved.tickprof")).succeeded();
        for (file, before) in [("log", given), ("saved.tickprof", "")] {
            let message = said(&bench, &format!("{file} {before}"), kind);
            assert!(
                message.contains("with --elf") && !message.contains("install"),
                "{kind} of {file}: {message}"
            );
            assert_eq!(said(&bench, &format!("{file} --elf kernel"), kind), "", "{file}");
        }
    }
}

#[test]
fn a_debug_file_that_moved_is_given_by_its_folder() {
    let bench = Bench::default();
    built(&bench, "-gsplit-dwarf");
    std::fs::create_dir(bench.0.path("moved")).unwrap();
    std::fs::rename(bench.0.path("kernel-k.dwo"), bench.0.path("moved/kernel-k.dwo")).unwrap();
    let warned = |more| said(&bench, &format!("log --elf kernel {more}"), "missing_debug_file");
    assert_has(&warned(""), &["the directory that holds it with --elf", "build and profile again"]);
    assert_eq!(warned("--elf moved"), "");
    built(&bench, "-gsplit-dwarf");
    assert_eq!(warned(""), "");
}

#[test]
fn foreign_code_and_an_idle_loop_are_named_by_flags() {
    let bench = Bench::default();
    let (kernel, log) = built(&bench, "");
    let log = log.add(100, &[0x8000 + kernel.address("in_work") - kernel.address("work")]);
    assert_has(&bench.warned(&log, "", "foreign_code"), &["--alias 0x8000=SYMBOL"]);
    assert_eq!(bench.warned(&log, "--alias 0x8000=work", "foreign_code"), "");
    bench.try_run("export log --elf kernel -o saved.tickprof").succeeded();
    assert_has(&said(&bench, "saved.tickprof", "foreign_code"), &["--alias 0x8000=SYMBOL"]);
    assert_eq!(said(&bench, "saved.tickprof --elf kernel --alias 0x8000=work", "foreign_code"), "");

    assert_has(&bench.warned(&log, "--idle-in wor", "no_idle_function"), &["the report shows"]);
    assert_eq!(bench.warned(&log, "--idle-in work", "no_idle_function"), "");
}

#[test]
fn a_user_program_is_named_by_its_folder_or_its_file() {
    let bench = Bench::default();
    let (_, log) = built(&bench, "");
    let program = bench.build(X86, "user/sh", &[("k.c", KERNEL)], "-Wl,-Ttext=0x1000");
    let flags = Flags::USER | Flags::FRAME_POINTERS;
    let head = SampleHead { count: 100, program: 3, flags, ..SampleHead::default() };
    let log = log.add_with(head, &at(&program, "in_work in_root finished"));
    assert_has(&bench.warned(&log, "", "missing_binary"), &["--elf 3=PATH"]);
    for given in ["--elf user", "--elf 3=user/sh"] {
        assert_eq!(bench.warned(&log, given, "missing_binary"), "");
    }
}
