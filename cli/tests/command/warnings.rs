//! A profile never looks better than it is, and a good one gets no warning.

use serde_json::json;
use tickprof::Loss;
use tickprof::format::{Clock, Flags, Record, State, System, TakenBy, Unsampled};

use crate::support::{Dump, Folder, INTERVAL, assert_has};

const NONE: [&str; 0] = [];

#[test]
fn few_samples_are_warned_of() {
    assert_eq!(Folder::of(&Dump::usual()).warnings(), NONE);
    let few = Folder::of(&Dump::new().add("main", 96));
    assert_has(
        &few.run("report log"),
        &["warning: with only 96 samples, shares can be 10 points off"],
    );
}

#[test]
fn losses_are_counted_by_reason_and_heavy_ones_get_their_fix() {
    let folder = Folder::of(&Dump::usual().lose(Loss::Overwritten, 990).lose(Loss::UnknownCpu, 10));
    let info = folder.json("info log");
    assert_eq!(
        [&info["taken"], &info["lost"], &info["lost_by_reason"]["unknown_cpu"]],
        [2000, 1000, 10]
    );
    let expected = ["1,000 lost (50.0%: 990 overwritten, 10 unknown cpu)", "more memory"];
    assert_has(&folder.run("report log"), &expected);
    assert_eq!(Folder::of(&Dump::usual().lose(Loss::Nested, 3)).warnings(), NONE);
}

#[test]
fn an_export_warns_on_standard_error() {
    let output =
        Folder::of(&Dump::usual().lose(Loss::Full, 1000)).output("export log --format folded");
    assert_has(
        &String::from_utf8(output.stderr).unwrap(),
        &["warning: 50% of the samples were lost"],
    );
}

/// 1,000 samples on each side of 2,000 intervals without one.
fn with_a_gap() -> Dump {
    let mut dump = Dump::usual();
    dump.now += 2000 * INTERVAL;
    dump.add("main", 1000)
}

#[test]
fn ticks_that_never_arrived_are_counted() {
    let folder = Folder::of(&with_a_gap());
    assert_eq!(folder.json("info log")["ticks_missed"], 2000);
    assert_has(
        &folder.run("report log"),
        &["500 Hz achieved", "2,000 of 3,999 ticks (50%) never", "host starved", "NMI"],
    );
}

#[test]
fn a_pause_is_no_missed_tick() {
    for marks_gaps in [0, 1] {
        let mut dump = with_a_gap();
        (dump.status.interruptions, dump.header.marks_gaps) = (1, marks_gaps);
        dump.now += 5000 * INTERVAL;
        let flags = if marks_gaps == 1 { Flags::AFTER_GAP } else { Flags::empty() };
        let info =
            Folder::of(&dump.add_with("main", 1, |head| head.flags = flags)).json("info log");
        let expected = if marks_gaps == 1 { json!([3999, 2000]) } else { json!([null, null]) };
        assert_eq!(json!([info["ticks_due"], info["ticks_missed"]]), expected);
    }
}

#[test]
fn ticks_are_due_at_the_rate_that_held() {
    let mut dump = Dump::usual();
    (dump.status.interruptions, dump.header.marks_gaps) = (1, 1);
    for _ in 0..500 {
        dump.now += 3 * INTERVAL;
        dump = dump.add_with("main", 1, |head| head.weight = 4000);
    }
    let info = Folder::of(&dump).json("info log");
    assert_eq!([&info["ticks_due"], &info["ticks_missed"]], [1499, 0]);
}

#[test]
fn a_timer_that_cannot_be_masked_blames_the_host() {
    let dump = with_a_gap().add_with("main", 1, |head| head.flags = Flags::MASKED);
    let report = Folder::of(&dump).run("report log");
    assert_has(&report, &["most likely the host starved the emulator"]);
    assert!(!report.contains("NMI"), "{report}");
}

#[test]
fn losses_name_the_cpus_whose_memory_went_unused() {
    let with = |cpus: &[u64], lost| {
        let add = |dump: Dump, &cpu| dump.add_with("main", 500, |head| head.cpu = cpu);
        let mut dump = cpus.iter().fold(Dump::new(), add).lose(Loss::Overwritten, lost);
        (dump.header.cpus, dump.status.state) = (8, State::StoppedFull);
        Folder::of(&dump).run("report log")
    };
    let fix = "CPUs 1 to 7 took no sample yet held 88% of the memory; set `Config::cpus`";
    assert_has(&with(&[0], 500), &[&format!("50% of the samples were lost: {fix}")]);
    assert_has(&with(&[0], 0), &[&format!("stopped when its memory was full: {fix}")]);
    assert_has(
        &with(&[1, 2, 7], 500),
        &["CPUs 0, 3 to 6 took", "number the others from 0 and set"],
    );
    assert!(!with(&[0, 1, 2, 3, 4, 5, 6, 7], 500).contains("Config::cpus"));
}

#[test]
fn cut_stacks_get_their_share_and_their_fix() {
    for (system, flag, marker, fix) in [
        (System::None, Flags::TRUNCATED, "[truncated]", "`Config::depth`"),
        (System::None, Flags::OUT_OF_BOUNDS, "[truncated]", "the stack's true top"),
        (System::None, Flags::BROKEN, "[unknown]", "force-frame-pointers"),
        (System::Linux, Flags::TRUNCATED, "[truncated]", "TICKPROF_STACK_KIB"),
        (System::Linux, Flags::BROKEN, "[unknown]", "unwind tables"),
    ] {
        let walk = if system == System::None { Flags::FRAME_POINTERS } else { Flags::empty() };
        let mut dump = Dump::usual().add_with("parse > lex", 1000, |of| of.flags = flag | walk);
        dump.header.system = system;
        let folder = Folder::of(&dump);
        assert_eq!(folder.folded("--flag cut"), [format!("{marker};parse;lex 1000")]);
        for view in
            ["--by function", "--by line", "--by module", "--tree", "--inverted", "--calls parse"]
        {
            let report = folder.run(&format!("report log {view}"));
            assert_has(&report, &["50% of the stacks did not reach", fix, &format!(" {marker}\n")]);
        }
        for command in ["report log --source lex", "diff log log", "export log --format svg"] {
            assert_has(&folder.run(command), &["cut stacks 50.0%"]);
        }
    }
}

#[test]
fn a_stack_that_ends_loosely_or_in_a_threads_entry_is_not_cut() {
    let dump = Dump::usual()
        .add_with("main > lex", 500, |head| head.flags = Flags::FRAME_POINTERS | Flags::LOOSE_END)
        .add_with("_start > main", 500, |head| head.flags = Flags::BROKEN);
    let folder = Folder::of(&dump);
    assert_eq!(folder.warnings(), NONE);
    assert!(folder.folded("").iter().all(|line| !line.starts_with('[')));
}

#[test]
fn a_gap_with_another_cause_is_not_blamed_on_interrupts() {
    assert_eq!(Folder::of(&with_a_gap().lose(Loss::Phase, 2000)).warnings(), NONE);

    let text = Dump::usual().text();
    let kept =
        text.split_inclusive('\n').enumerate().filter(|(number, _)| !(10..30).contains(number));
    let info = Folder::with(kept.map(|(_, line)| line).collect::<String>()).json("info log");
    assert_eq!([&info["ticks_missed"], &info["lost_by_reason"]["in_transit"]], [0, 500]);
}

#[test]
fn a_kernel_without_a_clock_claims_no_rate() {
    let mut dump = Dump::usual();
    dump.header.clock_hz = 0;
    let expected = "about 1.00 s; rate 1,000 Hz asked, achieved not measured";
    assert_has(&Folder::of(&dump).run("report log"), &[expected]);
}

#[test]
fn hosted_threads_have_names_a_rate_and_their_unsampled_time() {
    let mut dump = Dump::new()
        .thread(5, "starting")
        .thread(5, "worker")
        .thread(6, "silent")
        .record(Record::Unsampled(Unsampled { thread: Some(6), micros: 1_500_000 }))
        .record(Record::Unsampled(Unsampled { thread: None, micros: 500_000 }))
        .add_with("main", 500, |head| (head.thread, head.weight) = (Some(5), 4000));
    (dump.header.system, dump.header.clock) = (System::Linux, Clock::Cpu);
    dump.header.taken_by = TakenBy::ProfilerThread;
    (dump.status.ticks, dump.status.active_micros) = (2000, 2_000_000);
    let folder = Folder::of(&dump);
    let threads = json!([
        {"id": 5, "name": "worker", "samples": 500, "weight": 2_000_000, "unsampled_microseconds": 0},
        {"id": 6, "name": "silent", "samples": 0, "weight": 0, "unsampled_microseconds": 1_500_000},
    ]);
    assert_eq!(folder.json("info log")["threads"], threads);
    // The profiler thread ticked at 1,000 Hz, yet the worker was sampled every 4 ms.
    let expected = ["2.00 s; rate 1,000 Hz asked, 250 Hz achieved", "2.00 s of CPU time (50%)"];
    assert_has(&folder.run("report log"), &expected);
    assert_has(&folder.run("info log"), &["1.50 s  silent"]);
}

#[test]
fn a_profiler_that_stopped_by_itself_says_why() {
    for (state, why) in
        [(State::StoppedFull, "memory was full"), (State::StoppedAtLimit, "set number")]
    {
        let mut dump = Dump::usual();
        dump.status.state = state;
        assert_has(&Folder::of(&dump).run("report log"), &[why]);
    }
}
