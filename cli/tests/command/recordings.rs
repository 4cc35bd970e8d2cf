//! Recordings: dumps with their names. `tests/stacks` has those that need real binaries.

use std::fs;

use serde_json::{Value, json};
use tickprof::format::{
    Clock, End, Flags, Mark, Module, Record, Recording, Sample, System, Unsampled, Writer,
};

use crate::runtime::game;
use crate::support::{Dump, Folder, assert_has, bytes, list};

/// A folder in which `log` has been made into `profile.tickprof`, whose text is returned too.
fn recorded(folder: Folder, files: &str) -> (Folder, String) {
    folder.run(&format!("export {files} -o profile.tickprof"));
    let text = fs::read_to_string(folder.path("profile.tickprof")).unwrap();
    (folder, text)
}

/// A process that runs `path` under the name `name`, with a mark and `samples` in `function`.
fn process(id: u64, name: &str, path: &str, function: &str, samples: u64) -> String {
    let module = Module { path: bytes(path), start: 1 << 30, end: 2 << 30, ..Module::default() };
    let mut dump = Dump::new()
        .record(Record::Module(module))
        .thread(id, name)
        .record(Record::Mark(Mark { text: bytes(function), ..Mark::default() }))
        .add_with(function, samples, |head| (head.thread, head.weight) = (Some(id), 1000));
    (dump.header.system, dump.header.clock, dump.header.process) = (System::Linux, Clock::Cpu, id);
    // All have one id, as two in a large build may.
    dump.text()
}

fn build() -> Folder {
    let folder = Folder::with(process(10, "sh", "/bin/dash", "wait", 100))
        .and("a", process(11, "cc1", "/lib/cc1", "parse", 300))
        .and("b", process(12, "cc1", "/lib/cc1", "emit", 200))
        .and("c", process(13, "a-very-long-nam", "/bin/a-very-long-name", "link", 50))
        .and("killed", "");
    recorded(folder, "log a b c killed").0
}

#[test]
fn every_command_reads_a_recording_as_it_reads_the_dump() {
    let mut dump = game()
        .add_with("main > grow", 9, |of| {
            (of.flags, of.size, of.weight) = (Flags::ALLOCATION, 8, 64)
        })
        .add_with("main > ... > deep", 30, |head| head.flags = Flags::TRUNCATED)
        .add_with("main > wait", 30, |head| (head.flags, head.cpu) = (Flags::IDLE, 1))
        .add_with("odd; <name>\n", 5, |head| head.flags = Flags::GUESSED)
        .add_with("main", 80, |head| head.pc = 1 << 40)
        .record(Record::Unsampled(Unsampled { thread: None, micros: 9000 }));
    let (head, callers) = dump.stack("main > stuck");
    let log = dump.record(Record::Snapshot(Sample { head, callers: callers.leak() })).text();
    let (with_log, text) = recorded(Folder::with(log), "log");
    let with_recording = Folder::with(text);
    for command in [
        "report log",
        "report log --tree --json",
        "report log --inverted --measure bytes",
        "report log --by line --group-by time,cpu",
        "report log --calls draw --idle-in draw --idle include",
        "report log --source draw --idle-in nothing",
        "report log --slower-than 16ms",
        "export log --format folded",
        "export log --format svg",
        "export log --format pprof",
        "export log --format firefox",
        "diff log log",
        "info log",
        "events log",
        "snapshots log",
    ] {
        let [expected, found] = [&with_log, &with_recording].map(|folder| {
            let output = folder.output(command);
            let text =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            text.replace(r#""recorded":true"#, r#""recorded":false"#)
        });
        assert_eq!(found, expected, "{command}");
    }
}

#[test]
fn a_recording_of_a_recording_is_the_same_file() {
    let (folder, text) = recorded(Folder::of(&Dump::usual()), "log");
    assert_eq!(folder.run("export --format tickprof"), text);
}

#[test]
fn without_a_file_the_default_one_is_read() {
    let folder = Folder::of(&Dump::usual());
    folder.fails("report", &["profile.tickprof", "tickprof record"]);
    assert_has(&recorded(folder, "log").0.run("report"), &["profile.tickprof: ", "1,000 kept"]);
}

#[test]
fn a_recording_has_the_dumps_that_were_chosen() {
    let boots = ["first", "second"].map(|name| Dump::new().add(name, 500).text()).concat();
    let (folder, _) = recorded(Folder::with(boots), "log");
    assert_eq!(folder.run("export --format folded"), "second 500\n");
    let (folder, _) = recorded(folder, "log --dump 1,2");
    assert_eq!(folder.run("export --format folded"), "first 500\nsecond 500\n");
    assert_eq!(folder.run("export --format folded --dump 1"), "first 500\n");
    assert_eq!(folder.json("report")["warnings"], json!([]));
}

#[test]
fn a_recording_beside_its_dump_counts_once() {
    let (folder, text) = recorded(Folder::of(&Dump::usual()), "log");
    let folder = folder.and("twice", text.repeat(2));
    for files in ["log profile.tickprof", "twice"] {
        let info = folder.json(&format!("info {files}"));
        assert_eq!(
            [&info["samples"], &info["warnings"][0]["kind"]],
            [&json!(1000), &json!("duplicate_dump")]
        );
    }
}

#[test]
fn addresses_and_damage_stay_what_they_were() {
    let whole = Dump::usual().text();
    let mut lines = Vec::from_iter(whole.lines());
    lines.remove(9);
    lines.insert(20, lines[19]);
    let damaged = lines.join("\n") + "\n@tp1.broken\n";
    for log in [&damaged, "Profiling samples: 8004a2 8004a2 10 what\n", "0x10\n0x20\n0x10\nnoise\n"]
    {
        let (folder, _) = recorded(Folder::with(log), "log");
        let [before, after] = ["log", "profile.tickprof"].map(|file| {
            let info = folder.json(&format!("info {file}"));
            let facts = ["/samples", "/lost", "/damaged_lines", "/cut_short", "/dumps/0/kind"];
            let folded = folder.run(&format!("export {file} --format folded"));
            (facts.map(|fact| info.pointer(fact).cloned()), folded)
        });
        assert_eq!(after, before);
    }
}

#[test]
fn any_line_may_be_lost_and_the_loss_is_told() {
    let dump = (0..12).fold(Dump::new(), |dump, n| dump.add(&format!("main > function_{n}"), 10));
    let (folder, text) = recorded(Folder::of(&dump), "log");
    let (lines, whole) = (Vec::from_iter(text.lines()), folder.run("export --format folded"));
    let mut lost_names = 0;
    for lost in 1..lines.len() {
        let folder = Folder::with([&lines[..lost], &lines[lost + 1..]].concat().join("\n"));
        let (info, folded, warnings) =
            (folder.json("info log"), folder.folded(""), folder.warnings());
        assert_eq!(info["whole"], false, "line {lost}");
        assert!(info["samples"].as_u64() >= Some(95) && info["damaged_lines"].as_u64() <= Some(1));
        if folded.iter().any(|line| line.contains("[name lost]")) {
            assert!(warnings.contains(&"lost_names".to_owned()), "line {lost}");
            lost_names += 1;
        } else if info["samples"] == 120 {
            assert_eq!(folded.join("\n") + "\n", whole, "line {lost}");
        }
    }
    assert!(lost_names > 0);
}

#[test]
fn a_recording_that_is_cut_gives_what_is_there() {
    let text = fs::read_to_string(build().path("profile.tickprof")).unwrap();
    let names = Vec::from_iter(text.lines().take(2)).join("\n");
    let folder = Folder::with(&text[..text.len() / 2]).and("names", names);
    assert_eq!(folder.folded("--process sh"), ["wait 100000"]);
    assert!(folder.warnings().contains(&"damaged_lines".to_owned()));
    folder.fails("report names", &["ends before its samples"]);
}

#[test]
fn a_newer_recording_is_refused() {
    let mut writer = Writer::new(1);
    let newer = Recording { version: 2, ..Recording::default() };
    writer.write(&[Record::Recording(newer), Record::End(End { lines: 1 })]);
    Folder::with(writer.take() + &Dump::usual().text())
        .fails("report log", &["version 2", "newer"]);
}

#[test]
fn a_recording_is_never_a_part_or_its_own_input() {
    let (folder, _) = recorded(Folder::of(&Dump::usual()), "log");
    for flag in ["--focus lex", "--group-by cpu"] {
        folder.fails(&format!("export log -o part.tickprof {flag}"), &["keeps every sample"]);
    }
    folder.fails("export -o profile.tickprof", &["also an input"]);
}

#[test]
fn a_title_takes_the_place_of_the_command() {
    let (folder, _) = recorded(Folder::of(&Dump::usual()), "log --title=password");
    let holds_it = |export: &str| {
        let mut records = String::new();
        for (_, line) in tickprof::format::lines(folder.run(export).as_bytes()) {
            line.unwrap().records(|record| records += &format!("{record:?}")).unwrap();
        }
        records.contains(&format!("{:?}", b"password"))
    };
    assert!(holds_it("export --format tickprof"));
    assert!(!holds_it("export --format tickprof --title other"));
}

#[test]
fn processes_are_listed_by_name() {
    let folder = build();
    let info = folder.json("info");
    let process =
        |of: &Value| format!("{} {} {}", of["id"], of["name"].as_str().unwrap(), of["samples"]);
    let processes = Vec::from_iter(list(&info["processes"]).iter().map(process));
    assert_eq!(processes, ["11 cc1 300", "12 cc1 200", "10 sh 100", "13 a-very-long-name 50"]);
    assert_has(&folder.run("info"), &["profile.tickprof: ", "process", "killed is empty"]);
}

#[test]
fn processes_are_chosen_and_grouped() {
    let folder = build();
    let folded = |options: &str| folder.run(&format!("export --format folded {options}"));
    for (options, expected) in [
        ("--process cc1", "emit 200000\nparse 300000\n"),
        ("--process 12 --process sh", "emit 200000\nwait 100000\n"),
        ("--process dash", "wait 100000\n"),
        ("--program sh,13", "link 50000\nwait 100000\n"),
        ("--process 11 --group-by process", "[process cc1 (11)];parse 300000\n"),
        (
            "--program cc1 --group-by program",
            "[program cc1];emit 200000\n[program cc1];parse 300000\n",
        ),
    ] {
        assert_eq!(folded(options), expected, "{options}");
    }
    assert_eq!(list(&folder.json("events --process cc1")["events"]).len(), 2);
    folder.fails("report --process gcc", &["processes with samples are", "cc1 (11)", "sh (10)"]);
    let firefox: Value =
        serde_json::from_str(&folder.run("export --format firefox --process sh")).unwrap();
    assert_eq!(firefox["threads"][0]["processName"], "sh");
}
