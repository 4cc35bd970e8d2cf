//! Recordings, once their binaries have changed, and when more turn up. The other tests here also
//! check that a recording reads as its log does.

use std::fs;

use stacks::Program;
use tickprof::format::{ANCHOR, Flags, Module, Record, SampleHead, System, USER_ENTRY};

use crate::support::{Bench, Log, X86, assert_has, at};

const KERNEL: &str = "
static inline __attribute__((always_inline)) void spin(void) { HERE(in_spin); }
APART void other(void) {}
APART void work(void) { other(); spin(); }
void root(void) { for (;;) { CALL(work, in_root); } }
";

const PROGRAM: &str = "
APART void other(void) {}
APART void search(void) { CALL(other, in_search); }
void root(void) { for (;;) { CALL(search, in_root); } }
";

fn kernel(bench: &Bench, source: &str) -> Program {
    bench.build(X86, "kernel", &[("k.c", source)], "-Wl,-Ttext=0x80000000")
}

/// The output of a command, and the kinds of its report's warnings about binaries.
#[track_caller]
fn read(bench: &Bench, arguments: &str) -> (String, Vec<String>) {
    let report = bench.json(&format!("report {arguments}"));
    let kinds =
        report["warnings"].as_array().unwrap().iter().map(|of| of["kind"].as_str().unwrap());
    let kinds = kinds.filter(|&kind| kind != "few_samples").map(String::from).collect();
    (bench.try_run(&format!("export --format folded {arguments}")).succeeded().stdout, kinds)
}

#[test]
fn names_lines_and_inlined_calls_outlive_the_binary() {
    let bench = Bench::default();
    let built = kernel(&bench, KERNEL);
    bench.save("log", &Log::of(X86, &built).add(5, &at(&built, "in_spin in_root")));
    bench.try_run("export log --elf kernel -o profile.tickprof").succeeded();
    let views = ["--by line", "--by module", "--tree --inline none", "--source work"];
    let show =
        |file| views.map(|view| bench.json(&format!("report {file} {view}"))["groups"].take());
    let expected = show("log --elf kernel");

    fs::remove_file(bench.0.path("kernel")).unwrap();
    assert_eq!(show(""), expected);
    assert_eq!(read(&bench, ""), ("root;work;spin 5\n".into(), vec![]));
    assert_eq!(read(&bench, "--inline none").0, "root;work 5\n");

    // A Makefile goes on passing the kernel, whatever has become of it.
    for source in
        [format!("\n\n{KERNEL}"), format!("APART void first(void) {{ HERE(x); }}{KERNEL}")]
    {
        kernel(&bench, &source);
        assert_eq!(read(&bench, "--elf kernel"), read(&bench, ""));
        let by_line = bench.json("report --by line --elf kernel");
        assert_eq!(by_line["groups"], expected[0]);
    }
}

#[test]
fn a_program_that_had_no_binary_is_named_later_without_the_kernel() {
    let bench = Bench::default();
    let built = kernel(&bench, KERNEL);
    let grep = bench.build(X86, "user/grep", &[("u.c", PROGRAM)], "-Wl,-Ttext=0x1000");
    // Unlike a real user program, it was linked with the marks by which a kernel is found.
    bench.0.run(X86.tool("strip"), "--strip-symbol=tickprof_landmark user/grep");
    let mut bytes = fs::read(bench.0.path("user/grep")).unwrap();
    let anchor = bytes.windows(ANCHOR.len()).position(|window| window == ANCHOR).unwrap();
    bytes[anchor] = 0;
    fs::write(bench.0.path("user/grep"), bytes).unwrap();
    let (in_kernel, in_user) = (at(&built, "in_spin in_root"), at(&grep, "in_search in_root"));
    let head = |flags| SampleHead { count: 1, program: 3, flags, ..SampleHead::default() };
    let system_call = [&in_kernel[..], &[USER_ENTRY, in_user[0], 0, in_user[1]]].concat();
    let log = Log::of(X86, &built)
        .add_with(head(Flags::FRAME_POINTERS), &system_call)
        .add_with(head(Flags::FRAME_POINTERS | Flags::USER), &in_user);
    bench.save("log", &log);
    let expected = read(&bench, "log --elf kernel --elf user");
    assert_has(&expected.0, &["root [grep];search;root [kernel];work;spin 1"]);

    bench.try_run("export log --elf kernel -o profile.tickprof").succeeded();
    fs::remove_file(bench.0.path("kernel")).unwrap();
    assert_eq!(read(&bench, "").1, ["missing_binary"]);
    for binaries in ["--elf user", "--elf user/grep", "--elf 3=user/grep"] {
        assert_eq!(read(&bench, binaries), expected, "{binaries}");
    }
    bench.try_run("export --elf user -o whole.tickprof").succeeded();
    assert_eq!(read(&bench, "whole.tickprof"), expected);
}

#[test]
fn a_stripped_library_is_named_later_while_the_program_keeps_its_names() {
    let bench = Bench::default();
    let program = kernel(&bench, KERNEL);
    let library = bench.build(X86, "debug/library", &[("u.c", PROGRAM)], "-Wl,-Ttext=0x1000");
    bench.0.run(X86.tool("strip"), "debug/library -o library");
    let stack = [at(&library, "in_search"), at(&program, "in_spin in_root")].concat();
    let mut log = Log::of(X86, &program).add(1, &stack);
    (log.header.system, log.header.anchor) = (System::Linux, 0);
    log.records.extend(
        ["kernel", "library"].map(|path| {
            Record::Module(Module { path: path.as_bytes().into(), ..Module::default() })
        }),
    );
    bench.save("log", &log);
    bench.try_run("export log -o profile.tickprof").succeeded();
    fs::remove_file(bench.0.path("kernel")).unwrap();

    assert_eq!(read(&bench, "").1, ["stripped"]);
    assert_eq!(read(&bench, "--elf debug"), ("root;work;search 1\n".into(), vec![]));
}

#[test]
fn names_that_were_lost_with_a_line_come_back_with_the_binary() {
    let bench = Bench::default();
    let built = kernel(&bench, KERNEL);
    bench.save("log", &Log::of(X86, &built).add(5, &at(&built, "in_spin in_root")));
    bench.try_run("export log --elf kernel -o profile.tickprof").succeeded();
    let whole = fs::read_to_string(bench.0.path("profile.tickprof")).unwrap();
    let lines = Vec::from_iter(whole.lines());
    let lost_names = "lost_names".to_owned();

    let mut warned = 0;
    for lost in 1..lines.len() {
        let damaged = [&lines[..lost], &lines[lost + 1..]].concat().join("\n");
        fs::write(bench.0.path("damaged"), damaged).unwrap();
        if bench.try_run("report damaged").stdout.contains("give the binaries with --elf") {
            warned += 1;
            assert!(read(&bench, "damaged").1.contains(&lost_names), "line {lost}");
            let (stacks, kinds) = read(&bench, "damaged --elf kernel");
            assert_eq!(stacks, "root;work;spin 5\n", "line {lost}");
            assert!(!kinds.contains(&lost_names), "line {lost}");
        }
    }
    assert!(warned > 0);
}
