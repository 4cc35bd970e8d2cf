//! Each refusal is one line with the cause and the fix, and costs nothing that was there.

use std::fs;

use tickprof::format::{Clock, System};

use crate::support::{Dump, Folder};

#[test]
fn files_without_a_dump_say_what_they_are() {
    let wrapped: String =
        Dump::usual().text().lines().map(|line| format!("{}\n", &line[..20])).collect();
    let cases: [(&[u8], &[&str]); 8] = [
        (b"", &["log: it is empty"]),
        (b"booting\n1234\npanic at 0xdead\n", &["no dump", "call `dump`"]),
        (wrapped.as_bytes(), &["each is damaged", "-serial file:"]),
        (&[0; 1 << 16], &["no profiler", "RAM"]),
        (b"\x28\xb5\x2f\xfd....", &["compressed", "zstd -dc"]),
        (b"\x1f\x8b\x08\xff\xff\xff\xff\xff\xff\xff", &["gzip data is damaged"]),
        (b"KDUMP   ....", &["dump-guest-memory"]),
        (b"@tp2.some other framing\n", &["version 2", "install"]),
    ];
    for (contents, words) in cases {
        Folder::with(contents).fails("report log", words);
    }
    Folder::with("").fails("info absent", &["absent: cannot open"]);
    Folder::with("").fails("info .", &["folder"]);
    Folder::with("").fails("info - -", &["once"]);
}

#[test]
fn swapped_arguments_are_named() {
    let folder = Folder::of(&Dump::usual());
    fs::copy(env!("CARGO_BIN_EXE_tickprof"), folder.path("kernel")).unwrap();
    folder.fails("report kernel", &["a program, not a dump", "--elf"]);
    folder.fails("report kernel log", &["a program, not a dump", "--elf"]);
    folder.fails("report kernel --elf log", &["log", "--elf"]);
}

#[test]
fn a_binary_of_another_architecture_is_refused() {
    let mut dump = Dump::usual();
    dump.header.architecture = tickprof::format::Architecture::Riscv32;
    let folder = Folder::of(&dump);
    fs::copy(env!("CARGO_BIN_EXE_tickprof"), folder.path("kernel")).unwrap();
    folder.fails("report log --elf kernel", &["kernel", "riscv32"]);
}

#[test]
fn a_failed_export_leaves_the_file_that_was_there() {
    let folder =
        Folder::with("no dump").and("good", Dump::usual().text()).and("out.svg", "picture");
    folder.fails("export log -o out.svg", &["no dump"]);
    folder.fails("export good --focus absent -o out.svg", &["no sample"]);
    folder.fails("diff good log -o out.svg", &["no dump"]);
    assert_eq!(fs::read_to_string(folder.path("out.svg")).unwrap(), "picture");

    folder.fails("export good --format svg -o ./good", &["also an input"]);
    assert_eq!(folder.json("info good")["samples"], 1000);
    folder.fails("export good -o absent/out.svg", &["cannot write absent/out.svg"]);
    folder.fails("export good -o out.png", &["--format"]);
}

#[test]
fn a_filter_that_keeps_nothing_says_what_there_is() {
    let dump = Dump::new().thread(3, "worker").add_with("main", 100, |head| head.thread = Some(3));
    let folder = Folder::of(&dump);
    folder.fails("report log --thread wroker", &["worker (3)"]);
    folder.fails("report log --label get", &["no labels"]);
    folder.fails("report log --from 5s", &["lasts 99.0 ms"]);
    folder.fails("report log --from 5ms --to 1ms", &["earlier"]);
    folder.fails("report log --slower-than 1ms", &["no whole frame"]);
    folder.fails("report log --focus (", &["not a regular expression"]);
    folder.fails("report log --calls absent", &["no function", "absent"]);
    folder.fails("report log --measure bytes", &["no allocation samples"]);
    let untimed = Folder::of(&Dump::new().add_with("main", 100, |head| head.time = None));
    untimed.fails("report log --to 1s", &["clock_hz"]);
}

#[test]
fn a_dump_without_samples_is_reported_and_not_exported() {
    let folder = Folder::of(&Dump::new());
    assert_eq!(folder.warnings(), ["few_samples"]);
    folder.fails("export log --format svg", &["no samples", "timer"]);
}

#[test]
fn dumps_that_do_not_add_up_are_not_merged() {
    let mut wall = Dump::usual();
    (wall.header.system, wall.header.clock) = (System::Linux, Clock::Wall);
    let folder =
        Folder::of(&Dump::usual()).and("wall", wall.text()).and("jos", "Profiling samples: 10\n");
    folder.fails("report log wall", &["wall time"]);
    folder.fails("report log jos", &["no rate"]);
}

#[test]
fn a_stack_past_the_depth_limit_costs_its_line() {
    let deep = |frames: usize| Dump::new().add("f", 25).add(&vec!["f"; frames].join(" > "), 1);
    let at_the_limit = Folder::of(&deep(4097));
    assert_eq!(
        at_the_limit
            .run("report log --tree --show f")
            .lines()
            .filter(|l| l.ends_with(" f"))
            .count(),
        4097
    );
    let past_it = Folder::of(&deep(4098)).json("info log");
    assert_eq!([&past_it["samples"], &past_it["lost"], &past_it["damaged_lines"]], [25, 1, 1]);
}

#[test]
fn no_binary_is_overwritten_however_it_was_named() {
    let folder = Folder::of(&Dump::usual());
    let size = fs::copy(env!("CARGO_BIN_EXE_tickprof"), folder.path("sh")).unwrap();
    folder.fails("export log --elf 3=sh --format folded -o sh", &["sh is also an input"]);
    folder.fails("diff log log --old-elf 3=sh -o sh", &["sh is also an input"]);
    folder.fails("export log --elf . --format folded -o sh", &["sh is a program", "-o"]);
    assert_eq!(fs::metadata(folder.path("sh")).unwrap().len(), size);
}

#[test]
#[cfg(unix)]
fn the_file_on_standard_input_is_not_overwritten() {
    let folder = Folder::of(&Dump::usual()).and("other", "old");
    let status = |arguments: &str| {
        let log = fs::File::open(folder.path("log")).unwrap();
        folder.command(arguments).stdin(log).output().unwrap().status.code()
    };
    assert_eq!(status("export - --format folded -o log"), Some(1));
    assert_eq!(status("export - --format folded -o other"), Some(0));
    assert_eq!(folder.json("info log")["samples"], 1000);
}

#[test]
fn flags_that_would_do_nothing_are_refused_but_for_elf() {
    let folder = Folder::of(&Dump::usual());
    for command in ["report log", "export log --format folded"] {
        folder.fails(&format!("{command} --group-by cpu --time-step 1s"), &["--group-by time"]);
    }
    for options in
        ["--tree --sort total", "--calls lex --sort self", "--source lex --min-percent 1"]
    {
        let output = folder.command(&format!("report log {options}")).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{options}");
    }
    for command in ["info log", "events log"] {
        assert_eq!(folder.run(&format!("{command} --elf kernel")), folder.run(command));
    }
}
