//! Old runs and new ones compared.

use serde_json::Value;
use tickprof::Loss;
use tickprof::format::{Clock, Flags, State, System};

use crate::support::{Dump, Folder, assert_has, fill, list};

/// A kernel that spends these milliseconds in `hash` and in `copy`.
fn kernel(hash: u64, copy: u64) -> Dump {
    Dump::new().add("main > hash", hash).add("main > copy", copy)
}

fn stopped(mut dump: Dump) -> Dump {
    dump.status.state = State::StoppedAtLimit;
    dump
}

fn pair(old: &Dump, new: &Dump) -> Folder {
    Folder::of(old).and("new", new.text())
}

/// The same work, with `hash` sixteen times as fast.
fn faster() -> Folder {
    pair(&kernel(3216, 804), &kernel(201, 804))
}

/// The rows whose `field` changed, with that change.
fn changed(diff: &Value, field: &str) -> Vec<String> {
    let real = list(&diff["rows"]).iter().filter(|row| row[field]["significant"] == true);
    let change = |row: &Value| row[field]["change"].as_f64().unwrap();
    real.map(|row| format!("{} {:+.1}", row["name"].as_str().unwrap(), change(row))).collect()
}

fn status(folder: &Folder, arguments: &str) -> i32 {
    folder.command(arguments).output().unwrap().status.code().unwrap()
}

#[test]
fn a_function_that_did_not_change_is_not_listed_however_its_share_grew() {
    let table = faster().run("diff log new");
    assert!(table.starts_with("busy time: 4.02 s → 1.00 s, -3.02 s (-75.0% ±3.5), faster\n"));
    assert_has(&table, &["3.22 s  201 ms  -3.02 s", "Unchanged: 1 function."]);
    assert_has(&table, &["nothing is known of the noise between runs"]);
    assert!(!table.contains("copy"), "{table}");

    let diff = faster().json("diff log new");
    assert_eq!(changed(&diff, "self_time"), ["hash -3015.0"]);
    assert_eq!(changed(&diff, "total_time"), ["hash -3015.0", "main -3015.0"]);
    assert_eq!(changed(&diff, "self"), ["hash -60.0", "copy +60.0"]);
    assert_eq!([&diff["basis"], &diff["fixed_length"]], [&"per_run".into(), &Value::Null]);
}

#[test]
fn the_flame_graph_colours_real_changes_only() {
    let svg = faster().run("diff log new --format svg");
    assert_eq!(fill(&svg, "<title>hash (201 samples, 20.00%; -3.02 s)"), [110, 110, 255]);
    assert_eq!([fill(&svg, "<title>copy"), fill(&svg, "<title>main")], [[250, 250, 250]; 2]);
    assert_has(&svg, &["busy time: 4.02 s → 1.00 s", "within the noise"]);
    assert_eq!(fill(&faster().run("diff new log --format svg"), "<title>hash"), [255, 110, 110]);
}

#[test]
fn a_function_that_lost_all_its_own_time_is_shown_to_have_shrunk() {
    let folder = pair(&Dump::new().add("main", 1000), &Dump::new().add("main > work", 1000));
    let svg = folder.run("diff log new --format svg");
    assert_eq!(fill(&svg, "<title>main (1,000 samples, 100.00%; -100.00%)"), [110, 110, 255]);
}

#[test]
fn time_is_compared_across_rates_and_without_idle_time_or_losses() {
    let mut slowly = kernel(804, 201).add_with("halt", 777, |head| head.flags = Flags::IDLE);
    slowly.header.rate = 250;
    let damaged = kernel(2412, 603).lose(Loss::Nested, 1005);
    for same in [slowly, damaged] {
        let busy = pair(&kernel(3216, 804), &same).json("diff log new")["busy_time"].take();
        assert_eq!(busy["new"].as_f64().unwrap().round(), 4020.0);
    }
}

#[test]
fn runs_of_fixed_length_are_noticed_and_compared_by_share() {
    let mut program = [kernel(1700, 430), kernel(431, 1704)];
    program.iter_mut().for_each(|dump| dump.header.system = System::Linux);
    let idling = kernel(300, 100).add_with("halt", 1730, |head| head.flags = Flags::IDLE);
    let overflowed = |dump: Dump, lost| dump.lose(Loss::Overwritten, lost);
    let cases = [
        ([stopped(kernel(1700, 430)), stopped(kernel(230, 900))], "", "limit"),
        ([kernel(1700, 1430), kernel(430, 4000)], " --to 2s", "limit"),
        ([overflowed(kernel(800, 200), 999), overflowed(kernel(200, 800), 77)], "", "memory"),
        ([kernel(1700, 430), kernel(430, 1700)], "", "same_length"),
        ([kernel(1700, 430), idling], "", "same_length"),
        (program, "", "same_length"),
    ];
    for ([old, new], options, how) in cases {
        let (folder, command) = (pair(&old, &new), format!("diff log new{options}"));
        let diff = folder.json(&command);
        assert_eq!([&diff["fixed_length"], &diff["basis"]], [how, "shares"]);
        assert_has(&folder.run(&command), &["fixed length", "shares are compared", "--old-work"]);
        folder.fails(&format!("{command} --fail-over 5%"), &["could never fail", "--old-work"]);
        assert_eq!(folder.json(&format!("{command} --same-work"))["basis"], "per_run");
    }
    let table = pair(&kernel(1600, 400), &kernel(400, 1600)).run("diff log new");
    assert_has(&table, &["80.0%  20.0%   -60.0", "points of share"]);
}

#[test]
fn runs_of_fixed_length_are_compared_by_the_work_that_the_user_counted() {
    let folder = pair(&stopped(kernel(1600, 400)), &stopped(kernel(400, 1600)));
    let command = "diff log new --old-work 100 --new-work 400";
    assert_eq!(changed(&folder.json(command), "self_time"), ["hash -15.0"]);
    assert_has(&folder.run(command), &["busy time per unit of work: 20.0 ms → 5.00 ms"]);
    assert_eq!(status(&folder, &format!("{command} --fail-over 5%")), 0);
    assert_eq!(status(&folder, "diff new log --old-work 400 --new-work 100 --fail-over 5%"), 3);
    folder.fails("diff log new --old-work 1,2 --new-work 3", &["one for each old run"]);
    for bad in ["--old-work 1", "--old-work 0 --new-work 1", "--fail-over lots", "--old log"] {
        assert_eq!(status(&folder, &format!("diff log new {bad}")), 2, "{bad}");
    }
}

#[test]
fn runs_with_frames_are_compared_by_frame() {
    let game = |frames, hash| {
        let frame = |dump: Dump, _| dump.frame().add("main > hash", hash).add("main > copy", 4);
        (0..frames).fold(Dump::new(), frame)
    };
    for new in [game(400, 1), game(333, 1)] {
        let folder = pair(&game(100, 16), &new);
        assert_eq!(changed(&folder.json("diff log new"), "self_time"), ["hash -15.0"]);
        assert_has(&folder.run("diff log new"), &["per frame: 20.0 ms → 5.00 ms", ": 100 → "]);
        assert_eq!(status(&folder, "diff new log --fail-over 5%"), 3);
    }
    let mut uncounted = game(400, 1);
    uncounted.status.events_refused = 1;
    assert_eq!(pair(&game(100, 16), &uncounted).json("diff log new")["basis"], "shares");
}

#[test]
fn several_runs_show_the_noise_that_one_does_not() {
    let runs = [("a", 5100), ("b", 6600), ("c", 5700), ("x", 6700), ("y", 5300), ("z", 6100)];
    let add = |folder: Folder, (name, hash)| folder.and(name, kernel(hash, 1010).text());
    let folder = runs.into_iter().fold(Folder::with(""), add);
    assert_eq!(status(&folder, "diff a x --fail-over 5%"), 3);
    let command = "diff --old a --old b --old c --new x y z --fail-over 1%";
    assert_has(&folder.run(command), &["6.81 s → 7.04 s", "noise between runs", "old  c: "]);
    let diff = folder.json(command);
    assert_eq!((changed(&diff, "total_time").len(), list(&diff["new"]["runs"]).len()), (0, 3));
    let by_work = folder.json("diff --old a b --old-work 611,761 --new x --new-work 771");
    assert_eq!([&by_work["busy_time"]["old"], &by_work["busy_time"]["new"]], [10.0, 10.0]);
}

#[test]
fn the_limit_is_passed_only_beyond_both_itself_and_the_noise() {
    let folder = pair(&kernel(8100, 2010), &kernel(9111, 2010))
        .and("brief", kernel(81, 20).text())
        .and("brief_new", kernel(91, 20).text());
    for output in ["", " --json", " --format svg", " -o table"] {
        assert_eq!(status(&folder, &format!("diff log new --fail-over 5%{output}")), 3);
    }
    let said = folder.command("diff log new --fail-over 5 -o diff.svg").output().unwrap().stderr;
    assert_has(&String::from_utf8(said).unwrap(), &["failed: busy time grew by 10.0%"]);
    for passing in ["log new --fail-over 11%", "new log --fail-over 5%", "log log --fail-over 0%"] {
        assert_has(&folder.run(&format!("diff {passing}")), &["passed"]);
    }
    assert_has(&folder.run("diff brief brief_new --fail-over 5%"), &["growth of 5% can pass"]);

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = folder.command("diff log new --fail-over 5%").stdout(writer).status().unwrap();
    assert_eq!(unread.code(), Some(3));
}

/// Through the whole command, so that taking equal runs for ones of fixed length counts too.
#[test]
fn equal_runs_seldom_fail() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut run = || {
        let mut sampled = |mean: u64| (0..mean * 20).filter(|_| random.u8(..20) == 0).count();
        kernel(sampled(800) as u64, sampled(200) as u64)
    };
    let statuses = (0..200).map(|_| status(&pair(&run(), &run()), "diff log new --fail-over 5%"));
    let failures = Vec::from_iter(statuses.filter(|&status| status != 0));
    println!("statuses other than 0, of 200: {failures:?}");
    // One in 40 is promised: 5, and three standard errors of that count.
    assert!(failures.len() <= 11, "{failures:?}");
}

#[test]
fn two_runs_of_one_program_do_not_differ() {
    // Tested one by one at 95%, about ten of 200 functions would.
    let run = |seed, samples| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..samples).fold(Dump::new(), |dump, _| dump.add(&format!("f{}", random.u8(..200)), 1))
    };
    let folder = pair(&run(1, 10_000), &run(2, 10_000));
    assert_has(&folder.run("diff log new"), &["No function's time changed", "equally long"]);
    assert!(!folder.run("diff log new --same-work").contains("equally long"));
}

#[test]
fn without_a_rate_there_are_only_shares() {
    let mut unknown = kernel(201, 804);
    unknown.header.rate = 0;
    let folder = pair(&kernel(3216, 804), &unknown);
    assert_has(&folder.run("diff log new"), &["no rate, so shares are compared", "+60.0"]);
    assert_eq!(folder.json("diff log new")["rows"][0]["self_time"], Value::Null);
    folder.fails("diff log new --fail-over 5%", &["no rate", "Config::rate"]);
}

#[test]
fn allocations_are_compared_by_their_amount() {
    let allocating = |large| {
        let add = |dump: Dump, (name, samples)| {
            dump.add_with(name, samples, |head| {
                (head.flags, head.size, head.weight) = (Flags::ALLOCATION, 64, 1024);
            })
        };
        [("large", large), ("small", 1024)].into_iter().fold(Dump::new(), add)
    };
    let folder = pair(&allocating(3072), &allocating(1024));
    assert_has(&folder.run("diff log new"), &["bytes allocated: 4.00 MiB → 2.00 MiB"]);
    assert_eq!(changed(&folder.json("diff log new"), "self_allocated"), ["large -2097152.0"]);
}

#[test]
fn without_files_the_last_two_recordings_are_compared() {
    let folder = Folder::with("").and("profile.tickprof", kernel(201, 804).text());
    folder.fails("diff", &["profile.old.tickprof", "tickprof record"]);
    let folder = folder.and("profile.old.tickprof", kernel(3216, 804).text());
    assert_has(&folder.run("diff"), &["4.02 s → 1.00 s"]);
    assert_eq!(status(&folder, "diff profile.tickprof"), 2);
}

#[test]
fn two_dumps_of_one_log_can_be_compared() {
    let folder = Folder::with(Dump::usual().text() + &Dump::new().add("main", 1000).text());
    assert_eq!(folder.json("diff log log --old-dump 1")["rows"][0]["self"]["change"], 90.0);
}

#[test]
fn wall_time_is_not_compared_with_cpu_time() {
    let on = |clock| {
        let mut dump = Dump::usual();
        dump.header.clock = clock;
        dump.text()
    };
    let folder = Folder::with(on(Clock::Cpu)).and("wall", on(Clock::Wall));
    folder.fails("diff log wall", &["wall time", "one clock"]);
    folder.fails("diff --old log --new log wall --format svg", &["wall time", "one clock"]);
    assert_has(&folder.run("diff wall wall"), &["No function's time changed"]);
}

#[test]
fn a_warning_in_and_beside_the_flame_graph_names_its_side() {
    let folder = Folder::of(&Dump::usual()).and("few", Dump::new().add("main", 10).text());
    for (files, side) in [("few log", "old"), ("log few", "new")] {
        let output = folder.output(&format!("diff {files} --format svg"));
        for said in [output.stdout, output.stderr] {
            let expected = format!("warning: {side}: with only 10");
            assert_has(&String::from_utf8(said).unwrap(), &[&expected]);
        }
    }
}

#[test]
fn the_comparison_reads_as_documented() {
    let table = faster().run("diff log new");
    assert!(include_str!("../../../docs/comparing.md").contains(&table), "{table}");
}
