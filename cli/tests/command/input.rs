//! Logs as people really have them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;
use tickprof::format::{Counts, Record, Status, System, TakenBy, Thread, Writer};

use crate::support::{Dump, Folder, assert_has, bytes, list};

fn each_line(text: &str, change: impl Fn(&str) -> String) -> Vec<u8> {
    text.lines().map(change).collect::<String>().into_bytes()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The same text, as terminals, shells, editors and CI systems pass it on.
fn variants(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(6);
    let mut noise = |length| Vec::from_iter((0..length).map(|_| random.u8(..)));
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let (head, tail) = text.split_at(text.len() / 2);
    let noisy = text.lines().flat_map(|line| [noise(300), format!("\n{line}\n").into()].concat());
    vec![
        ("CRLF", text.replace('\n', "\r\n").into()),
        ("LF-CR", text.replace('\n', "\n\r").into()),
        ("CR", text.replace('\n', "\r").into()),
        ("no last line end", text.trim_end().into()),
        ("colours", each_line(text, |line| format!("\x1b[1;32m{line}\x1b[0m\n"))),
        ("colours inside", format!("{head}\x1b[K\x1b[33m{tail}").into()),
        ("timestamps", each_line(text, |line| format!("[   12.345678] {line}\n"))),
        ("CI prefix", each_line(text, |line| format!("job\t2026-01-02T03:04:05.6Z {line}\n"))),
        ("other output", each_line(text, |line| format!("é root@host:~$ ls\n{line}\nbye\n"))),
        ("binary noise", noisy.collect()),
        ("zeros", [&[0; 5000], text.as_bytes(), &[0; 5000]].concat()),
        ("byte-order mark", marked.clone().into()),
        ("UTF-16LE", utf16(&marked, u16::to_le_bytes)),
        ("UTF-16BE", utf16(&marked, u16::to_be_bytes)),
        ("UTF-16 appended", [head.into(), utf16(tail, u16::to_le_bytes)].concat()),
        ("gzip", gzip(text.as_bytes())),
        ("gzip in parts", [gzip(head.as_bytes()), gzip(tail.as_bytes())].concat()),
        ("gzip of UTF-16", gzip(&utf16(&marked, u16::to_le_bytes))),
    ]
}

#[test]
fn every_way_of_saving_a_log_gives_the_same_report() {
    for text in [Dump::usual().text(), "Profiling samples: 800020 800020 8000f4\n".to_owned()] {
        let clean = Folder::with(&text).json("report log");
        for (name, bytes) in variants(&text) {
            assert_eq!(Folder::with(bytes).json("report log"), clean, "{name}");
        }
    }
}

/// The samples, lost samples and damaged lines of the usual dump after `change`.
fn counts_after(change: impl FnOnce(&mut Vec<String>)) -> [u64; 3] {
    let mut lines: Vec<String> = Dump::usual().text().lines().map(String::from).collect();
    change(&mut lines);
    let info = Folder::with(lines.join("\n")).json("info log");
    assert_eq!(list(&info["dumps"]).len(), 1, "{info}");
    ["samples", "lost", "damaged_lines"].map(|count| info[count].as_u64().unwrap())
}

#[test]
fn a_bad_line_costs_that_line_and_is_counted() {
    assert_eq!(counts_after(|_| {}), [1000, 0, 0]);
    assert_eq!(counts_after(|lines| drop(lines.remove(10))), [975, 25, 1]);
    assert_eq!(counts_after(|lines| lines[10].truncate(40)), [975, 25, 1]);
    assert_eq!(counts_after(|lines| lines[10].insert_str(30, "irq 7\n")), [975, 25, 1]);
    assert_eq!(counts_after(|lines| lines[10].replace_range(..2, "xx")), [975, 25, 1]);
    assert_eq!(counts_after(|lines| lines[0].truncate(12)), [1000, 0, 1]);
    assert_eq!(counts_after(|lines| lines.swap(10, 11)), [1000, 0, 0]);
}

#[test]
fn a_repeated_line_counts_once_wherever_it_comes() {
    let last = Dump::usual().text().lines().count() - 1;
    for (line, at) in [(0, 1), (0, 20), (10, 11), (10, 30), (10, last + 1), (last, last + 1)] {
        let repeat = |lines: &mut Vec<String>| lines.insert(at, lines[line].clone());
        assert_eq!(counts_after(repeat), [1000, 0, 1], "line {line} at {at}");
    }
    let doubled =
        |lines: &mut Vec<String>| *lines = lines.iter().map(|l| format!("{l}\n{l}")).collect();
    assert_eq!(counts_after(doubled), [1000, 0, last as u64 + 1]);
    let block = |lines: &mut Vec<String>| drop(lines.splice(20..20, lines[..5].to_vec()));
    assert_eq!(counts_after(block), [1000, 0, 5]);
}

#[test]
fn lines_that_lost_their_ends_are_still_read() {
    assert_eq!(counts_after(|lines| *lines = vec![lines.concat()]), [1000, 0, 0]);
}

#[test]
fn a_log_cut_at_either_end_gives_what_is_there() {
    assert_eq!(counts_after(|lines| drop(lines.drain(..6))), [900, 100, 6]);
    let text = Dump::usual().text();
    let twelve_lines: usize = text.lines().take(12).map(|line| line.len() + 1).sum();
    let cut = Folder::with(&text[..twelve_lines + 20]);
    let info = cut.json("info log");
    assert_eq!([&info["samples"], &info["damaged_lines"]], [250, 1]);
    assert_eq!([&info["whole"], &info["cut_short"]], [false, true]);
    assert!(cut.warnings().contains(&"cut_short".to_owned()));

    let archive = gzip(text.as_bytes());
    let info = Folder::with(&archive[..archive.len() / 2]).json("info log");
    assert!((1..1000).contains(&info["samples"].as_u64().unwrap()) && info["cut_short"] == true);
}

fn samples_of_each_dump(folder: &Folder) -> Vec<u64> {
    list(&folder.json("info log")["dumps"])
        .iter()
        .map(|of| of["samples"].as_u64().unwrap())
        .collect()
}

#[test]
fn boots_with_one_id_are_told_apart() {
    // The second boot's first lines are the first's, to the letter.
    let [first, second] = [Dump::usual(), Dump::usual().add("main", 500)].map(|dump| dump.text());
    let folder = Folder::with(format!("{first}rebooting\n{second}"));
    assert_eq!(samples_of_each_dump(&folder), [1000, 1500]);
    assert_eq!(folder.json("info log")["samples"], 1500);
    assert_eq!(folder.json("info log --dump 1")["samples"], 1000);
    assert_eq!(folder.json("info log --dump 1,2")["samples"], 2500);
    assert_eq!(folder.warnings(), ["several_dumps"]);
    folder.fails("info log --dump 3", &["2 dumps", "no dump 3"]);

    assert_eq!(samples_of_each_dump(&Folder::with(first.repeat(3))), [1000; 3]);
    let start: String = first.split_inclusive('\n').take(12).collect();
    assert_eq!(samples_of_each_dump(&Folder::with(format!("{start}{second}"))), [250, 1500]);
    let end: String = first.split_inclusive('\n').skip(12).collect();
    assert_eq!(samples_of_each_dump(&Folder::with(format!("{end}{second}"))), [750, 1500]);
}

#[test]
fn long_boots_are_told_apart_too() {
    let long =
        |last: &str| Dump::new().add("main > a", 120_000).add("main > b", 1).add(last, 30).text();
    let folder = Folder::with(long("main > a") + &long("main > b"));
    assert_eq!(samples_of_each_dump(&folder), [120_031; 2]);
    assert_eq!(folder.folded(""), ["main;a 120000", "main;b 31"]);
}

#[test]
fn dumps_that_share_a_console_are_not_mixed() {
    let (kernel, program) = (Dump::usual().text(), Dump::new().add("user", 1000).text_with_id(8));
    let mixed: String =
        kernel.lines().zip(program.lines()).map(|(a, b)| format!("{a}\n{b}\n")).collect();
    let folder = Folder::with(mixed + &Dump::new().text_with_id(9));
    assert_eq!(samples_of_each_dump(&folder), [1000, 1000, 0]);
    assert_eq!(folder.folded(""), ["user 1000"]);
}

#[test]
fn dumps_without_samples_leave_nothing_to_choose() {
    let folder = Folder::with(Dump::usual().text() + &Dump::new().text_with_id(9));
    assert!(folder.warnings().is_empty());
}

#[test]
fn files_merge_by_time_and_a_copy_counts_once() {
    let mut slow = Dump::new().add("b", 100);
    slow.header.rate = 100;
    let folder = Folder::of(&Dump::new().add("a", 1000))
        .and("same-rate", Dump::new().add("b", 1).add("a", 5).text())
        .and("slow", slow.text());
    assert_eq!(folder.folded("same-rate"), ["a 1005", "b 1"]);
    assert_eq!(folder.folded("slow"), ["a 1000000", "b 1000000"]);
    assert_eq!(folder.folded("log"), ["a 1000"]);
    assert_eq!(folder.json("info log log")["warnings"][0]["kind"], "duplicate_dump");
}

#[test]
fn jos_lines_and_address_lists_are_profiles() {
    let lists = [
        "boot\nProfiling samples: 800020 8000f4 800020\nexiting\n",
        "0x800020\n0x8000F4\n0x800020\n",
        "# pcs\n\n00800020, 008000f4, 00800020",
        "[0.1] 800020\n[0.2] 8000f4\n[0.3] 800020\n",
    ];
    for text in lists {
        assert_eq!(Folder::with(text).folded(""), ["0x800020 2", "0x8000f4 1"], "{text}");
    }
    let two = Folder::with("Profiling samples: 10 20\nProfiling samples: 30\n");
    assert_eq!(samples_of_each_dump(&two), [2, 1]);
    assert_eq!(two.json("info log")["rate_asked"], json!(null));
}

#[test]
fn json_has_tokens_where_text_has_names() {
    let mut dump = Dump::usual();
    (dump.header.system, dump.header.taken_by) = (System::MacOs, TakenBy::ProfilerThread);
    let folder = Folder::of(&dump).and("jos", "Profiling samples: 10\n").and("list", "0x1000\n");
    let info = folder.json("info log");
    assert_eq!(
        [&info["system"], &info["way_in"], &info["clock"]],
        ["macos", "profiler_thread", "timer"]
    );
    assert_has(&folder.run("info log"), &["x86_64 macOS", "profiler thread"]);
    let kind = |file: &str| folder.json(&format!("info {file}"))["dumps"][0]["kind"].clone();
    assert_eq!(["log", "jos", "list"].map(kind), ["dump", "jos_line", "address_list"]);
}

#[test]
fn a_late_line_does_not_roll_back_counts_status_or_names() {
    let mut writer = Writer::new(1);
    for (lost, name) in [(0, "new"), (10, "young"), (20, "old")] {
        writer.write(&[
            Record::Counts(Counts { stream: 0, taken: lost, lost: vec![lost].into() }),
            Record::Status(Status { events_refused: lost, ..Status::default() }),
            Record::Thread(Thread { id: 1, name: bytes(name) }),
        ]);
    }
    let text = writer.take();
    let mut lines = Vec::from_iter(text.lines());
    lines.swap(1, 2);
    let info = Folder::with(lines.join("\n")).json("info log");
    assert_eq!([&info["lost"], &info["events_refused"]], [20, 20]);
    assert_eq!(info["threads"][0]["name"], "old");
}

#[test]
fn a_partial_copy_counts_once_and_parts_that_share_nothing_add_up() {
    let text = Dump::usual().text();
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let folder = Folder::with(&text)
        .and("start", lines[..12].concat())
        .and("end", lines[12..].concat())
        .and("holed", [&lines[..5], &lines[9..]].concat().concat());
    for files in ["log start", "start log", "end log", "holed log", "start end log"] {
        let info = folder.json(&format!("info {files}"));
        assert_eq!([&info["samples"], &info["lost"]], [1000, 0], "{files}");
        let kinds = Vec::from_iter(list(&info["warnings"]).iter().map(|of| &of["kind"]));
        assert_eq!(kinds, ["duplicate_dump"], "{files}");
    }
    assert_eq!(folder.json("info start end")["samples"], 1000);
}

#[test]
fn the_line_for_people_after_a_dump_is_no_damage() {
    let dump =
        Dump::usual().text() + "tickprof: 1000 samples; run: tickprof report LOG --elf KERNEL\n";
    let info = Folder::with(dump).json("info log");
    assert_eq!((&info["damaged_lines"], &info["whole"]), (&0.into(), &true.into()));
}
