//! A function is its binary and its definition, in one profile and across a rebuild.

use stacks::Program;
use tickprof::format::{Flags, SampleHead};

use crate::support::{Bench, Log, X86, assert_has, at};

/// Two files with a `helper` each, and `moved` in the one that is named. `above` shifts every line.
fn build(bench: &Bench, name: &str, above: &str, moved_to: &str) -> Program {
    let source = |file: &str| {
        let moved =
            if file == moved_to { "APART void moved(void) { HERE(in_moved); }" } else { "" };
        format!(
            "{above} static APART void helper(void) {{ HERE(in_{file}); }}
             void use_{file}(void) {{ helper(); }} {moved}"
        )
    };
    let sources =
        [("disk.c", &*source("disk")), ("net.c", &source("net")), ("r.c", "void root(void) {}")];
    bench.build(X86, name, &sources, "")
}

fn log(kernel: &Program, counts: [u64; 3]) -> Log {
    let stacks = counts.into_iter().zip(at(kernel, "in_disk in_net in_moved"));
    let stacks = stacks.filter(|&(count, _)| count > 0);
    stacks.fold(Log::of(X86, kernel), |log, (count, pc)| log.add(count, &[pc]))
}

#[test]
fn functions_of_one_name_are_told_apart_in_every_view() {
    let bench = Bench::default();
    let log = log(&build(&bench, "kernel", "", "net"), [600, 300, 100]);
    assert_eq!(bench.folded(&log, ""), ["helper (disk.c) 600", "helper (net.c) 300", "moved 100"]);
    assert_eq!(bench.folded(&log, "--focus ^helper$ --ignore (net.c)"), ["helper (disk.c) 600"]);
    for command in [
        "report",
        "report --tree",
        "report --by line",
        "export --format svg",
        "export --format firefox",
    ] {
        let shown = bench.try_run(&format!("{command} log --elf kernel")).succeeded().stdout;
        assert_has(&shown, &["helper (disk.c)", "helper (net.c)"]);
    }
}

#[test]
fn binaries_of_one_name_are_told_apart() {
    let bench = Bench::default();
    let kernel =
        bench.build(X86, "kernel", &[("r.c", "void root(void) {}")], "-Wl,-Ttext=0x900000");
    let log = [(1, "one/sh"), (2, "two/sh")].into_iter().fold(
        Log::of(X86, &kernel),
        |log, (program, name)| {
            let head =
                SampleHead { count: program, program, flags: Flags::USER, ..Default::default() };
            log.add_with(head, &at(&build(&bench, name, "", "net"), "in_moved"))
        },
    );
    let folded = bench.folded(&log, "--elf 1=one/sh --elf 2=two/sh");
    assert_eq!(folded, ["moved [one/sh] 1", "moved [two/sh] 2"]);
}

#[test]
fn two_names_for_one_address_are_one_function_in_a_diff() {
    let bench = Bench::default();
    let run = |name: &str, source: &str, counts: &[(u64, &str)]| {
        let kernel =
            bench.build(X86, name, &[("k.c", &format!("void root(void) {{}} {source}"))], "");
        let mut log = Log::of(X86, &kernel);
        log.header.rate = 1000;
        let add = |log: Log, &(count, label)| log.add(count, &at(&kernel, label));
        bench.save("log", &counts.iter().fold(log, add));
        bench.try_run(&format!("export log --elf {name} -o {name}.tickprof")).succeeded();
    };
    let define = |name| format!("void {name}(void) {{ HERE(in_{name}); }}");
    let alias = "void u64(void) __attribute__((alias(\"usize\")));";
    run("alone", &define("usize"), &[(1000, "in_usize")]);
    run("folded", &(define("usize") + alias), &[(1000, "in_usize")]);
    run("apart", &(define("usize") + &define("u64")), &[(600, "in_usize"), (400, "in_u64")]);
    for sides in ["alone folded", "folded alone", "apart folded", "folded apart"] {
        let diff = bench.json(&format!("diff {}.tickprof", sides.replace(' ', ".tickprof ")));
        let [row] = &diff["rows"].as_array().unwrap()[..] else {
            panic!("{sides}: {}", diff["rows"])
        };
        assert_eq!([&row["self_time"]["old"], &row["self_time"]["new"]], [1000.0; 2], "{sides}");
    }
}

#[test]
fn diff_matches_each_after_a_rebuild_has_moved_it() {
    let bench = Bench::default();
    let old = build(&bench, "old.elf", "", "net");
    let new = build(
        &bench,
        "new.elf",
        "\n\nstatic APART __attribute__((used)) void added(void) {}\n",
        "disk",
    );
    let changes = |before, after| {
        bench.save("old", &log(&old, before));
        bench.save("new", &log(&new, after));
        let diff = bench.json("diff old new --old-elf old.elf --new-elf new.elf");
        let row = |row: &serde_json::Value| {
            format!(
                "{} {} {}",
                row["label"].as_str().unwrap(),
                row["self"]["old"],
                row["self"]["new"]
            )
        };
        Vec::from_iter(diff["rows"].as_array().unwrap().iter().map(row))
    };
    assert_eq!(
        changes([600, 300, 100], [300, 600, 100]),
        ["helper (disk.c) 60.0 30.0", "helper (net.c) 30.0 60.0", "moved 10.0 10.0"]
    );
    assert_eq!(
        changes([900, 0, 100], [0, 900, 100]),
        ["helper (disk.c) 90.0 0.0", "helper (net.c) 0.0 90.0", "moved 10.0 10.0"]
    );
    let svg = bench.try_run("diff old new --old-elf old.elf --new-elf new.elf --format svg");
    assert_has(
        &svg.stdout,
        &["helper (net.c) (900 samples, 90.00%; +90.00%)", "moved (100 samples, 10.00%; 0.00%)"],
    );
}
