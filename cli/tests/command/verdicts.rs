//! When `diff` gives a verdict on time, and on whose.

use serde_json::{Value, json};
use tickprof::Loss;
use tickprof::format::{
    Clock, Emulator, End, Flags, Module, Record, Recording, Source, SourceKind, State, System,
    TakenBy, Writer,
};

use crate::support::{Dump, Folder, INTERVAL, assert_has, bytes, list};

fn busy(millis: u64) -> Dump {
    Dump::new().add("main > work", millis)
}

fn idle(dump: Dump, millis: u64) -> Dump {
    dump.add_with("halt", millis, |head| head.flags = Flags::IDLE)
}

fn ended(mut dump: Dump, state: State) -> Dump {
    dump.status.state = state;
    dump
}

/// As `record` has it from outside, without weights.
fn machine(mut dump: Dump, state: State, emulator: Emulator<'static>) -> Dump {
    (dump.header.taken_by, dump.header.clock) = (TakenBy::ProfilerThread, Clock::Wall);
    ended(dump.record(Record::Emulator(emulator)), state)
}

/// Process `id` runs `name` for `millis`, from `began` milliseconds into the run.
fn process(name: &str, (id, parent): (u64, u64), began: u64, millis: u64) -> Dump {
    let mut dump = Dump::new();
    dump.now += began * INTERVAL;
    (dump.header.system, dump.header.clock) = (System::Linux, Clock::Cpu);
    (dump.header.process, dump.status.active_micros) = (id, millis * 1000);
    let source =
        Source { source: SourceKind::Events, began: dump.now, parent, ..Source::default() };
    let module = Module { path: bytes(name), start: 1 << 30, end: 2 << 30, ..Module::default() };
    let dump = dump.record(Record::Source(source)).record(Record::Module(module));
    ended(dump.add_with(&format!("in_{name}"), millis, |head| head.weight = 1000), State::Ended)
}

fn run_of(processes: &[Dump]) -> String {
    let mut head = Writer::new(0);
    head.write(&[Record::Recording(Recording { version: 1, one_run: 1, ..Recording::default() })]);
    head.write(&[Record::End(End { lines: 2 })]);
    let dumps = processes.iter().zip(1..).map(|(dump, id)| dump.text_with_id(id));
    head.take() + &String::from_iter(dumps)
}

fn pair(old: &Dump, new: &Dump) -> Folder {
    Folder::of(old).and("new", new.text())
}

#[track_caller]
fn assert_no_verdict(folder: &Folder, why: &str) {
    let (text, diff) = (folder.run("diff log new"), folder.json("diff log new"));
    assert_has(&text, &[", no verdict", why]);
    assert_eq!(
        [&diff["basis"], &diff["busy_time"]["significant"]],
        [&json!("shares"), &json!(false)]
    );
    folder.fails("diff log new --fail-over 5%", &["--fail-over"]);
}

/// The busy times of a comparison by time.
#[track_caller]
fn times(folder: &Folder) -> [u64; 2] {
    let diff = folder.json("diff log new");
    assert_eq!(diff["basis"], "per_run");
    ["old", "new"].map(|side| diff["busy_time"][side].as_f64().unwrap().round() as u64)
}

#[test]
fn runs_that_were_cut_off_while_busy_get_no_verdict() {
    for (state, why) in [(State::Interrupted, "cut off"), (State::StoppedAtLimit, "at a limit")] {
        let folder = pair(&ended(busy(2700), state), &ended(busy(2000), State::Ended));
        assert_no_verdict(&folder, why);
        assert_has(&folder.run("diff log new --same-work"), &["(-25.9% ±5.0), faster"]);
    }
}

#[test]
fn a_killed_program_was_cut_off_unless_it_was_a_small_part_of_its_run() {
    let killed = |dump: Dump| {
        let text = ended(dump, State::Running).text_with_id(9);
        text[..text.trim_end().rfind('\n').unwrap() + 1].to_owned()
    };
    let run = |millis| {
        run_of(&[process("sh", (1, 0), 0, 1000)]) + &killed(process("app", (2, 1), 1000, millis))
    };
    assert_no_verdict(&Folder::with(run(300)).and("new", run(900)), "cut off");
    assert_eq!(times(&Folder::with(run(10)).and("new", run(20))), [1010, 1020]);
}

#[test]
fn runs_that_ended_by_themselves_are_compared_by_time_however_alike_their_lengths() {
    let run = |work, rest| ended(busy(work).add("main > rest", rest), State::Ended);
    assert_eq!(times(&pair(&run(1600, 400), &run(400, 1600))), [2000, 2000]);
}

#[test]
fn runs_that_were_idle_when_they_were_ended_are_compared_by_time() {
    let with_ticks = |dump, ticks| (0..ticks).fold(dump, |dump, _| idle(dump, 99).add("tick", 1));
    for state in [State::Interrupted, State::StoppedAtLimit, State::Stopped] {
        let run = |dump| machine(dump, state, Emulator::default());
        let folder = pair(&run(with_ticks(busy(1000), 30)), &run(with_ticks(busy(2000), 3)));
        assert_eq!(times(&folder), [1030, 2003]);
    }
    let waiting = |millis| {
        let mut dump = ended(process("server", (1, 0), 0, millis), State::Interrupted);
        dump.status.active_micros = 3_000_000;
        dump
    };
    assert_eq!(times(&pair(&waiting(1000), &waiting(2000))), [1000, 2000]);
}

#[test]
fn a_pause_in_work_that_goes_on_is_not_its_end() {
    let cycles = |count, work, rest| {
        (0..count).fold(busy(500), |dump, _| idle(dump.add("main > work", work), rest))
    };
    let other_cpu = |millis| {
        let mut dump = busy(millis);
        dump.now -= millis * INTERVAL;
        dump.add_with("halt", millis, |head| (head.flags, head.cpu) = (Flags::IDLE, 1))
    };
    let mut late = Dump::new();
    late.now += 5000 * INTERVAL;
    for dump in
        [cycles(4, 300, 700), cycles(400, 1, 9), other_cpu(1000), idle(late, 900).add("main", 500)]
    {
        let dump = ended(dump, State::Interrupted);
        assert_no_verdict(&pair(&dump, &dump), "cut off");
    }
}

#[test]
fn a_guest_that_its_host_held_back_at_the_end_was_not_idle() {
    let dump = Dump::new().add_with("work", 1000, |head| head.weight = 1000);
    let dump = dump.add_with("work", 500, |head| head.weight = 10);
    let dump = machine(dump, State::Interrupted, Emulator::default());
    assert_no_verdict(&pair(&dump, &dump), "cut off");
}

#[test]
fn a_busy_machine_that_does_not_say_how_it_ended_gets_no_verdict() {
    let run = |millis, state| machine(busy(millis), state, Emulator::default());
    assert_no_verdict(&pair(&run(2700, State::Stopped), &run(2000, State::Stopped)), "not say");
    assert_eq!(times(&pair(&run(2700, State::Ended), &run(2000, State::Ended))), [2700, 2000]);
}

#[test]
fn a_starved_guest_gets_a_verdict_only_if_its_own_time_is_known() {
    let waited = Emulator { micros: 4_000_000, starved_micros: 3_000_000, ..Emulator::default() };
    let quiet = machine(busy(1000), State::Ended, Emulator::default());
    let suspended =
        machine(busy(1000).lose(Loss::Overrun, 6000), State::Ended, Emulator::default());
    let missing_ticks = (0..500).fold(Dump::new(), |mut dump, _| {
        dump.now += INTERVAL;
        dump.add("main > work", 3)
    });
    let starved = machine(busy(4000), State::Ended, waited.clone());
    for (old, new) in [(&quiet, &starved), (&quiet, &suspended), (&busy(1000), &missing_ticks)] {
        let folder = pair(old, new);
        assert_no_verdict(&folder, "held a guest back");
        assert_eq!(folder.json("diff log new --same-work")["starved"], true);
    }
    let weighed = Dump::new().add_with("main > work", 4000, |head| head.weight = 250);
    let weighed = machine(weighed.lose(Loss::Overrun, 6000), State::Ended, waited);
    assert_eq!(times(&pair(&quiet, &weighed)), [1000, 1000]);
}

#[test]
fn a_guests_time_leaves_out_the_stops_that_sampled_it() {
    let stopped = Emulator { micros: 1_000_000, stopped_micros: 250_000, ..Emulator::default() };
    let dump = machine(busy(1000), State::Ended, stopped);
    assert_eq!(times(&pair(&dump, &dump)), [750, 750]);
}

#[test]
fn every_view_makes_up_for_lost_samples_alike() {
    let weighed = |lost| process("app", (1, 0), 0, 1000).lose(lost, 3000);
    let cases = [
        (busy(1000).lose(Loss::Overwritten, 3000), 4000.0),
        (busy(1000).lose(Loss::Overrun, 3000), 4000.0),
        (busy(1000).lose(Loss::Phase, 3000), 1000.0),
        (weighed(Loss::Full), 4000.0),
        (weighed(Loss::Overrun), 1000.0),
    ];
    for (dump, millis) in cases {
        let folder = Folder::of(&dump);
        let round = |value: &Value| value.as_f64().unwrap().round();
        assert_eq!(round(&folder.json("report log")["groups"][0]["rows"][0]["self_time"]), millis);
        assert_eq!(round(&folder.json("diff log log")["busy_time"]["old"]), millis);
        assert_eq!(folder.run("report log").contains("make up for the lost"), millis > 1000.0);
    }
    assert_eq!(Folder::of(&weighed(Loss::Full)).folded(""), ["in_app 4000000"]);
    assert_eq!(Folder::of(&busy(1000).lose(Loss::Nested, 3000)).folded(""), ["main;work 1000"]);
}

#[test]
fn a_stretch_of_time_does_not_hold_samples_that_were_overwritten_before_it() {
    for (lost, time) in [(Loss::Overwritten, "500 ms"), (Loss::Nested, "2.00 s")] {
        let folder = Folder::of(&busy(1000).lose(lost, 3000));
        assert_has(&folder.run("report log --to 0.4995s"), &[&format!("{time}      500  work")]);
        assert_has(&folder.run("diff log log --to 0.4995s"), &[&format!("busy time: {time}")]);
    }
}

fn apart(folder: &Folder) -> Vec<String> {
    let line = |of: &Value| format!("{} {}", of["name"], of["reason"]).replace('"', "");
    list(&folder.json("diff log new")["programs_apart"]).iter().map(line).collect()
}

#[test]
fn a_build_that_ran_on_one_side_is_not_in_the_verdict() {
    for (before, after) in [(1000, 360), (100, 36)] {
        let old = run_of(&[
            process("cargo", (1, 0), 0, 50),
            process("rustc", (2, 1), 20, 10),
            process("app", (1, 0), 50, before),
        ]);
        let new = run_of(&[
            process("cargo", (1, 0), 0, 150),
            process("rustc", (2, 1), 100, 900),
            process("ld", (3, 2), 1000, 200),
            process("app", (1, 0), 1200, after),
        ]);
        let folder = Folder::with(old).and("new", new);
        assert_eq!(times(&folder), [before, after]);
        assert_eq!(
            apart(&folder),
            ["rustc started_one", "cargo started_one", "ld not_in_every_run"]
        );
        let text = folder.run("diff log new --fail-over 5%");
        assert_has(&text, &["faster", "Not in the verdict: rustc", "ld (new only, 200 ms)."]);
        assert!(!text.contains("in_rustc"), "{text}");
    }
}

#[test]
fn a_program_stays_in_the_verdict_whatever_it_starts() {
    let old = run_of(&[process("app", (1, 0), 0, 1000), process("uname", (2, 1), 5, 2)]);
    let new = run_of(&[
        process("app", (1, 0), 0, 2000),
        process("uname", (2, 1), 5, 2),
        process("git", (3, 1), 10, 500),
    ]);
    let folder = Folder::with(old).and("new", new);
    assert_eq!(
        (times(&folder), apart(&folder)),
        ([1002, 2002], vec!["git not_in_every_run".into()])
    );
}

#[test]
fn two_programs_with_nothing_in_common_are_compared_with_each_other() {
    let folder = pair(&process("before", (1, 0), 0, 1000), &process("after", (1, 0), 0, 500));
    assert_eq!((times(&folder), apart(&folder).len()), ([1000, 500], 0));
}

#[test]
fn equal_runs_show_that_the_noise_is_smaller_than_that_of_sampling() {
    let folder = pair(&busy(4700), &busy(4560));
    assert_has(&folder.run("diff log new"), &["(-3.0% ±4.0), within the noise"]);
    let folder = folder.and("log2", busy(4701).text()).and("new2", busy(4560).text());
    let text = folder.run("diff --old log log2 --new new new2");
    assert_has(&text, &["(-3.0% ±0.0), faster", "work"]);
    let folder = folder.and("log3", busy(4800).text());
    assert_has(&folder.run("diff --old log log3 --new new new2"), &["within the noise"]);
}
