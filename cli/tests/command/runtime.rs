//! Events, frames, counted and guessed stacks, allocations and snapshots.

use serde_json::json;
use tickprof::format::{Event, Flags, Mark, Record, Sample, SampleHead};

use crate::support::{Dump, Folder, assert_has, bytes, list};

/// Frames of 10, 40 and 10 ms, and one that never ends.
pub fn game() -> Dump {
    let on_thread = |head: &mut SampleHead| head.thread = Some(1);
    let (time, thread) = (Some(5_012_000), Some(1));
    Dump::new()
        .thread(1, "game")
        .record(Record::Event(Event { time, thread, code: 7, bytes: vec![0, 255].into() }))
        .record(Record::Mark(Mark { time: Some(5_030_000), thread, text: bytes("level 2") }))
        .frame()
        .add_with("main > draw", 10, on_thread)
        .frame()
        .add_with("main > draw", 10, on_thread)
        .add_with("main > load", 30, on_thread)
        .frame()
        .add_with("main > draw", 10, on_thread)
        .frame()
        .add_with("main > quit", 100, on_thread)
}

#[test]
fn events_marks_and_frames_are_listed_in_order() {
    let expected = "\
\x20seconds  thread    kind   code
0.000000  game (1)  frame        10.0 ms
0.010000  game (1)  frame        40.0 ms
0.012000  game (1)  event     7  00ff
0.030000  game (1)  mark         level 2
0.050000  game (1)  frame        10.0 ms
0.060000  game (1)  frame

3 frames: median 10.0 ms, slowest 40.0 ms
";
    let folder = Folder::of(&game());
    assert_eq!(folder.run("events log"), expected);
    let slow = folder.json("events log --slower-than 16ms");
    assert_eq!(
        (list(&slow["events"]).len(), &slow["events"][0]["duration_seconds"]),
        (1, &json!(0.04))
    );
    assert_has(&folder.run("report log"), &["6 events (tickprof events)"]);
}

#[test]
fn only_slow_frames_can_be_kept() {
    let folder = Folder::of(&game());
    assert_eq!(folder.folded("--slower-than 16ms"), ["main;draw 10", "main;load 30"]);
    assert_eq!(folder.folded("--slower-than 5ms"), ["main;draw 30", "main;load 30"]);
    folder.fails("report log --slower-than 1s", &["the slowest took 40.0 ms"]);
}

#[test]
fn cut_elided_and_guessed_stacks_are_marked() {
    let counted = |flags| {
        move |head: &mut SampleHead| (head.count, head.time, head.flags) = (500, None, flags)
    };
    let dump = Dump::new()
        .add_with("main > ... > deep", 1, counted(Flags::empty()))
        .add_with("cut", 1, counted(Flags::TRUNCATED))
        .add_with("jit", 2, counted(Flags::GUESSED));
    let folder = Folder::of(&dump);
    assert_eq!(
        folder.folded(""),
        ["[guessed];jit 1000", "[truncated];cut 500", "main;[elided];deep 500"]
    );
    assert_eq!(folder.folded("--focus [truncated]"), ["[truncated];cut 500"]);
    assert_has(
        &folder.run("report log"),
        &["2,000 kept", "cut stacks 25.0% ±1.9, guessed stacks 50.0%"],
    );
}

#[test]
fn allocations_are_shown_apart_from_time() {
    let of = |size| {
        move |head: &mut SampleHead| {
            (head.flags, head.size, head.weight) = (Flags::ALLOCATION, size, 4096)
        }
    };
    let dump = Dump::new()
        .add_with("small > __rust_alloc > <tickprof::SampledAllocator>::alloc", 700, of(16))
        .add_with("large", 300, of(2048));
    assert_eq!(Folder::of(&dump).json("report log")["measure"], "bytes");

    let folder = Folder::of(&dump.add("main", 500));
    assert_eq!(folder.folded(""), ["main 500"]);
    assert_eq!(folder.folded("--measure bytes"), ["large 1228800", "small 2867200"]);
    assert_eq!(folder.folded("--measure allocations"), ["large 600", "small 179200"]);
    assert_has(
        &folder.run("report log"),
        &["500 kept", "1,000 allocation samples (--measure bytes)"],
    );
    let expected =
        ["about 3.91 MiB in 179,800 allocations", "70.0%", "2.73 MiB      179,200  small"];
    assert_has(&folder.run("report log --measure bytes"), &expected);
}

#[test]
fn snapshots_are_shown_and_are_not_time() {
    let mut dump = Dump::new().thread(4, "stuck").add("main", 10);
    let (head, callers) = dump.stack("main > lock > wait");
    let sample = Sample { head: SampleHead { thread: Some(4), ..head }, callers: callers.leak() };
    let folder = Folder::of(&dump.record(Record::Snapshot(sample)));
    let (module, file) = ("[generated]", "/built/src/app.c");
    let call = |name, line| json!({"function": name, "module": module, "file": file, "line": line});
    let stack = [call("wait", 10), call("lock", 20), call("main", 20)];
    assert_eq!(
        folder.json("snapshots log")["snapshots"],
        json!([{"seconds": null, "thread": 4, "thread_name": "stuck", "stack": stack}])
    );
    assert_has(
        &folder.run("snapshots log"),
        &["thread stuck (4)", "1  lock      /built/src/app.c:20"],
    );
    assert_eq!(folder.folded(""), ["main 10"]);
}

#[test]
fn a_frame_that_never_ends_has_a_null_duration() {
    let events = Folder::of(&game()).json("events log");
    assert_eq!(list(&events["events"]).last().unwrap().get("duration_seconds"), Some(&json!(null)));
}

#[test]
fn events_and_snapshots_come_from_the_last_dump_that_has_them() {
    let mut later = Dump::new();
    let (head, callers) = later.stack("main > wait");
    let later = later.frame().record(Record::Snapshot(Sample { head, callers: callers.leak() }));
    let folder = Folder::with(Dump::usual().text() + &later.text_with_id(8));
    for command in ["events", "snapshots"] {
        let shown = folder.json(&format!("{command} log"));
        assert_eq!(list(&shown[command]).len(), 1, "{shown}");
        assert_eq!(shown["warnings"][0]["kind"], "several_dumps");
    }
    assert_eq!(folder.json("info log")["samples"], 1000);
}
