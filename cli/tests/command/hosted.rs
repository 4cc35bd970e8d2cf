//! What a program's dump adds: its source, and time that no sample stands for.

use std::io::Read;

use prost::Message;
use serde_json::{Value, json};
use tickprof::format::{
    Clock, Fallback, Module, Record, Source, SourceKind, System, TakenBy, Unsampled, Unsettled,
};

use crate::support::{Dump, Folder, assert_has, bytes, list, rows};

/// A worker with 500 samples of 4 ms.
fn program(source: SourceKind, fallback: Fallback) -> Dump {
    let mut dump = Dump::new()
        .thread(5, "worker")
        .name(1, "job")
        .record(Record::Source(Source { source, fallback, ..Source::default() }))
        .add_with("main > work", 500, |of| (of.thread, of.weight, of.label) = (Some(5), 4000, 1));
    (dump.header.system, dump.header.clock) = (System::Linux, Clock::Cpu);
    dump.header.taken_by = TakenBy::ProfilerThread;
    dump
}

/// Two seconds sampled, and two not: of the worker, of another thread, and of none that was seen.
fn half_sampled() -> Dump {
    let unsampled = [(Some(5), 400_000), (Some(6), 1_000_000), (None, 600_000)];
    let dump = program(SourceKind::Events, Fallback::None).thread(6, "masked");
    let records = unsampled.map(|(thread, micros)| Record::Unsampled(Unsampled { thread, micros }));
    records.into_iter().fold(dump, Dump::record)
}

#[test]
fn the_source_is_named() {
    let sources = [
        (SourceKind::Events, "events"),
        (SourceKind::Timers, "timers"),
        (SourceKind::Signals, "signals"),
        (SourceKind::Suspension, "suspension"),
    ];
    for (source, name) in sources {
        let folder = Folder::of(&program(source, Fallback::None));
        assert_eq!(folder.json("info log")["source"], name);
        for command in ["info log", "report log"] {
            assert_has(&folder.run(command), &[&format!("source    {name}")]);
        }
    }
    assert_eq!(Folder::of(&Dump::usual()).json("info log").get("source"), Some(&Value::Null));
}

#[test]
fn a_fallback_says_what_would_give_the_full_rate() {
    for (fallback, fix) in [
        (Fallback::Forbidden, "sysctl kernel.perf_event_paranoid=2"),
        (Fallback::Seccomp, "perf_event_open, TICKPROF_SOURCE=events"),
        (Fallback::Signal, "no TICKPROF_SIGNAL"),
        (Fallback::Unsupported, "TICKPROF_SOURCE=signals gives the full rate, but can cut"),
    ] {
        assert_has(&Folder::of(&program(SourceKind::Timers, fallback)).run("report log"), &[fix]);
    }
}

#[test]
fn merged_dumps_name_each_source() {
    let timers = program(SourceKind::Timers, Fallback::Seccomp).text_with_id(8);
    let folder = Folder::of(&program(SourceKind::Events, Fallback::None)).and("child", timers);
    let info = folder.json("info log child");
    assert_eq!([&info["source"], &info["dumps"][1]["source"]], [&json!(null), &json!("timers")]);
    assert_has(&folder.run("report log child"), &["source    events", "; timers, under a seccomp"]);
}

#[test]
fn the_dumps_of_a_process_that_ran_several_programs_are_one_profile() {
    let part = |id: u32, samples, continues| {
        let source = Source { source: SourceKind::Events, continues, ..Source::default() };
        let dump = Dump::new().record(Record::Source(source));
        dump.add_with(&format!("main_{id}"), samples, |head| head.weight = 1000).text_with_id(id)
    };
    let parts = [part(1, 0, 0), part(2, 300, 1), part(3, 200, 1), part(4, 0, 1)];
    let folder = Folder::with(parts.concat()).and("brief", part(5, 0, 0)).and("killed", "");
    assert_eq!(folder.folded(""), ["main_2 300000", "main_3 200000"]);
    assert_eq!(folder.folded("--dump 3"), ["main_3 200000"]);
    assert_eq!(folder.warnings(), [""; 0]);
    let info = folder.json("info log brief killed");
    assert_eq!([&info["samples"], &info["whole"]], [&json!(500), &json!(true)]);
    assert_eq!(info["warnings"][0]["kind"], "empty_file");
    assert!(info["duration_seconds"].is_number());
}

#[test]
fn a_share_of_one_merged_dump_names_that_dump() {
    let child = |id, path, samples| {
        let module =
            Module { path: bytes(path), start: 1 << 30, end: 2 << 30, ..Module::default() };
        let dump = Dump::new().record(Record::Module(module));
        dump.add_with("main", samples, |head| head.pc = 1 << 30).text_with_id(id)
    };
    let folder = Folder::of(&Dump::usual())
        .and("a", child(1, "/gone/cc", 40))
        .and("b", child(2, "/gone/cc", 45))
        .and("c", child(3, "/gone/true", 1));
    let report = folder.json("report log a b c");
    let [warning] = list(&report["warnings"]) else { panic!("{}", report["warnings"]) };
    let expected =
        "in dump 1 of b (and likewise in 1 more): 100% of the samples have no names: /gone/cc";
    assert_has(warning["message"].as_str().unwrap(), &[expected]);
}

#[test]
fn pprofs_first_mapping_is_the_main_program() {
    #[derive(Message)]
    struct Profile {
        #[prost(message, repeated, tag = "3")]
        mappings: Vec<Mapping>,
        #[prost(string, repeated, tag = "6")]
        strings: Vec<String>,
    }
    #[derive(Message)]
    struct Mapping {
        #[prost(uint64, tag = "5")]
        file: u64,
    }
    let module = |path, start| {
        Record::Module(Module { path: bytes(path), start, end: start + 4096, ..Module::default() })
    };
    // No sample is in it, and a library lies below it.
    let dump = program(SourceKind::Events, Fallback::None)
        .record(module("/gone/server", 2 << 30))
        .record(module("/gone/libc.so.6", 1 << 30))
        .add_with("main", 1, |head| head.pc = 1 << 30);
    let profile = Profile::decode(&pprof(&Folder::of(&dump))[..]).unwrap();
    let files = profile.mappings.iter().map(|mapping| &profile.strings[mapping.file as usize]);
    assert_eq!(Vec::from_iter(files), ["server", "[generated]", "libc.so.6"]);
}

fn pprof(folder: &Folder) -> Vec<u8> {
    let (packed, mut pprof) = (folder.output("export log --format pprof").stdout, Vec::new());
    flate2::read::GzDecoder::new(&packed[..]).read_to_end(&mut pprof).unwrap();
    pprof
}

#[test]
fn the_rate_of_events_and_timers_comes_from_the_weights_on_both_clocks() {
    for source in [SourceKind::Events, SourceKind::Timers] {
        for clock in [Clock::Cpu, Clock::Wall] {
            let mut dump = program(source, Fallback::None);
            dump.header.clock = clock;
            (dump.status.ticks, dump.status.active_micros) = (7, 2_000_000);
            let info = Folder::of(&dump).json("info log");
            assert_eq!(
                [&info["rate_achieved"], &info["ticks_missed"]],
                [&json!(250.0), &json!(null)]
            );
        }
    }
}

#[test]
fn a_higher_rate_is_advised_only_where_the_one_asked_was_reached() {
    for source in [SourceKind::Events, SourceKind::Timers] {
        for (rate, advice) in [(250, "time, or raise TICKPROF_RATE\n"), (1000, "a longer time\n")] {
            let mut dump = program(source, Fallback::None);
            dump.header.rate = rate;
            assert_has(&Folder::of(&dump).run("report log --to 0.1s"), &[advice]);
        }
    }
}

#[test]
fn unsampled_time_is_a_row_in_every_table() {
    let folder = Folder::of(&half_sampled());
    for view in ["--by function", "--by line", "--by module", "--tree", "--inverted"] {
        let shown = rows(&folder.json(&format!("report log {view}"))["groups"][0]["rows"]);
        assert!(shown.contains(&"[never sampled] 50 50".to_owned()), "{view}: {shown:?}");
    }
    let overview = folder.run("report log");
    let is_row = |line: &str| line.starts_with("50.0%") && line.ends_with("[never sampled]");
    assert!(overview.lines().any(is_row), "{overview}");
    let calls = folder.run("report log --calls work");
    assert_has(&calls, &["never sampled 50.0%", "\n50.0%"]);
    assert_has(&folder.run("info log"), &["60.0%", "15.0%     600 ms  [never sampled]"]);

    let folder = folder.and("old", program(SourceKind::Events, Fallback::None).text());
    let diff = folder.json("diff old log");
    let row = list(&diff["rows"]).iter().find(|row| row["name"] == "[never sampled]").unwrap();
    assert_eq!([&row["self"]["old"], &row["self"]["new"]], [0.0, 50.0]);
}

#[test]
fn the_last_unsettled_time_adds_to_the_unsampled() {
    for (last, all) in [(0, "2000000"), (300, "2000300")] {
        let records = [100, 900, last].map(|micros| Record::Unsettled(Unsettled { micros }));
        let folder = Folder::of(&records.into_iter().fold(half_sampled(), Dump::record));
        assert_eq!(folder.folded("")[0], format!("[never sampled] {all}"));
    }
}

#[test]
fn unsampled_time_is_in_every_export() {
    let folder = Folder::of(&half_sampled());
    assert_eq!(folder.folded(""), ["[never sampled] 2000000", "main;work 2000000"]);
    assert_has(&folder.run("export log --format svg"), &["[never sampled] (2,000,000 µs, 50.00%)"]);

    assert!(memchr::memmem::find(&pprof(&folder), b"[never sampled]").is_some());

    let output = folder.output("export log --format firefox");
    assert!(!String::from_utf8_lossy(&output.stderr).contains("without a time"));
    let firefox: Value = serde_json::from_slice(&output.stdout).unwrap();
    let track = |of: &Value| {
        let weights = list(&of["samples"]["weight"]).iter().map(|weight| weight.as_u64().unwrap());
        format!("{} {}", of["name"].as_str().unwrap(), weights.sum::<u64>())
    };
    let mut tracks: Vec<String> = list(&firefox["threads"]).iter().map(track).collect();
    tracks.sort();
    assert_eq!(tracks, ["[never sampled] 600", "masked 1000", "worker 2400"]);
}

#[test]
fn unsampled_time_goes_with_its_thread_and_with_nothing_else() {
    let folder = Folder::of(&half_sampled());
    assert_eq!(folder.folded("--thread worker"), ["[never sampled] 400000", "main;work 2000000"]);
    assert_eq!(folder.folded("--thread masked"), ["[never sampled] 1000000"]);
    assert_has(
        &folder.folded("--group-by thread").join("\n"),
        &["[no thread];[never sampled] 600000"],
    );
    assert_eq!(folder.folded("--group-by label")[1], "[never sampled];[never sampled] 2000000");
    for filter in ["--label job", "--cpu 0", "--from 0s", "--focus work"] {
        assert_eq!(folder.folded(filter), ["main;work 2000000"], "{filter}");
        let report = folder.run(&format!("report log --thread 5 {filter}"));
        assert_has(&report, &["left out  400 ms that was never sampled"]);
    }
}
