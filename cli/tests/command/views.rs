//! What `report` shows, and how samples are chosen and grouped.

use tickprof::format::{Flags, SampleHead};

use crate::support::{Dump, Folder, assert_has, list, rows};

fn table(folder: &Folder, options: &str) -> Vec<String> {
    rows(&folder.json(format!("report log {options}").trim_end())["groups"][0]["rows"])
}

#[test]
fn the_report_reads_as_documented() {
    let expected = "\
log: x86_64 kernel, timer clock
duration  999 ms; rate 1,000 Hz asked, 1,000 Hz achieved
samples   1,000 kept, 0 lost

 self          time   total          time  samples  function
45.0%  ±3.1  450 ms   45.0%  ±3.1  450 ms      450  lex
25.0%  ±2.7  250 ms   30.0%  ±2.9  300 ms      250  render
20.0%  ±2.5  200 ms   60.0%  ±3.1  600 ms      200  parse
10.0%  ±1.9  100 ms  100.0%  ±0.3  1.00 s      100  main
";
    assert_eq!(Folder::of(&Dump::usual()).run("report log"), expected);
}

#[test]
fn a_row_has_its_time_wherever_there_is_a_rate_or_a_weight() {
    let top = |rate, weight| {
        let mut dump = Dump::new().add_with("main > f", 500, |head| head.weight = weight);
        dump.header.rate = rate;
        let folder = Folder::of(&dump);
        let row = folder.json("report log")["groups"][0]["rows"][0].take();
        (row["self_time"].as_f64(), folder.run("report log").contains("  time  "))
    };
    assert_eq!(top(250, 0), (Some(2000.0), true));
    assert_eq!(top(0, 3000), (Some(1500.0), true));
    assert_eq!(top(0, 0), (None, false));
}

#[test]
fn flat_tables_are_by_function_line_or_module() {
    let folder = Folder::of(&Dump::usual());
    assert_eq!(table(&folder, "--sort total --limit 2"), ["main 10 100", "parse 20 60"]);
    assert_eq!(table(&folder, "--min-percent 50"), ["parse 20 60", "main 10 100"]);
    assert_eq!(table(&folder, "--by module"), ["[generated] 100 100"]);
    let lines = folder.json("report log --by line --sort total");
    let top = &lines["groups"][0]["rows"][0];
    assert_eq!([&top["name"], &top["function"]], ["/built/src/app.c:20", "main"]);
    assert_eq!(top["total"]["samples"], 900);
}

#[test]
fn the_first_screen_shows_who_holds_the_time_however_many_leaves_there_are() {
    let stack = |leaf: u32| {
        format!("_start > main > work_{} > leaf_{leaf}", if leaf < 60 { 60 } else { 40 })
    };
    let folder = Folder::of(&(0..100).fold(Dump::new(), |dump, leaf| dump.add(&stack(leaf), 10)));
    let report = folder.run("report log");
    assert_has(&report, &["1,000  main\n", "600  work_60\n", "400  work_40\n", "73 more rows"]);
    assert!(report.lines().count() < 40 && !report.contains("_start"), "{report}");
}

#[test]
fn recursion_counts_once() {
    let folder = Folder::of(&Dump::new().add("main > f > g > f > f", 50).add("main", 50));
    assert_eq!(table(&folder, ""), ["main 50 100", "f 50 50", "g 0 50"]);
    let calls = &folder.json("report log --calls f")["groups"][0];
    assert_eq!(rows(&calls["callers"]), ["f 50 50", "g 0 50", "main 0 50"]);
}

#[test]
fn trees_go_down_from_the_root_or_up_from_the_leaves() {
    let folder = Folder::of(&Dump::usual());
    let down = [
        "10.0%  ±1.9   100 ms  100.0%  ±0.3   1.00 s    1,000  main\n",
        "20.0%  ±2.5   200 ms   60.0%  ±3.1   600 ms      600  ├ parse\n",
        "40.0%  ±3.1   400 ms   40.0%  ±3.1   400 ms      400  │ lex\n",
        "25.0%  ±2.7   250 ms   30.0%  ±2.9   300 ms      300  └ render\n",
        " 5.0%  ±1.4  50.0 ms    5.0%  ±1.4  50.0 ms       50    lex\n",
    ];
    assert_has(&folder.run("report log --tree"), &[&down.concat()]);
    let up = ["lex 45 45", "parse 0 40", "main 0 40", "render 0 5", "main 0 5"];
    assert_eq!(table(&folder, "--inverted --limit 5"), up);
    assert_has(&folder.run("report log --tree --min-percent 10"), &["1 more row"]);
}

#[test]
fn one_function_has_its_callers_and_callees() {
    let folder = Folder::of(&Dump::usual().add("lexer::next", 1));
    let lex = folder.json("report log --calls lex");
    assert_eq!(rows(&lex["groups"][0]["callers"]), ["parse 40 40", "render 5 5"]);
    assert!(list(&lex["warnings"]).is_empty());
    let main = &folder.json("report log --calls main")["groups"][0];
    assert_eq!(rows(&main["callees"]), ["parse 20 60", "render 25 30"]);
    let vague = folder.json("report log --calls le");
    assert_eq!(vague["groups"][0]["function"]["name"], "lex");
    assert_eq!(vague["warnings"][0]["kind"], "several_functions");
}

#[test]
fn source_is_shown_by_line_even_after_it_moved() {
    let source: String = (1..=30).map(|line| format!("\tstatement_{line}();\n")).collect();
    let folder = Folder::of(&Dump::usual()).and("app.c", source);
    let shown = folder.run("report log --source parse --source-dir .");
    let lines = [
        "20.0%  ±2.5  200 ms  20.0%  ±2.5  200 ms    10      statement_10();\n",
        "    -                40.0%  ±3.1  400 ms    20      statement_20();\n",
        "statement_7();",
    ];
    assert_has(&shown, &lines);
    assert!(!shown.contains("statement_6();"));
    let hottest = &folder.json("report log --source parse")["groups"][0]["addresses"];
    assert_eq!((list(hottest).len(), &hottest[0]["self"]["samples"]), (1, &200.into()));
    assert_has(&folder.run("report log --source parse"), &["--source-dir"]);
}

#[test]
fn shares_are_not_laid_over_a_file_that_was_edited() {
    let folder = Folder::with("").and("app.c", "built();\n".repeat(30));
    let change = |name: &str, text: String, seconds| {
        std::fs::write(folder.path(name), text).unwrap();
        let file = std::fs::File::options().write(true).open(folder.path(name)).unwrap();
        file.set_modified(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).unwrap();
    };
    let shown = |arguments: &str| {
        let mut report = folder.json(&format!("report --source parse {arguments}"));
        let file = report["groups"][0]["files"][0].take();
        assert_eq!(file["edited"], file["lines"][0]["text"].is_null());
        file["lines"][0]["text"].as_str().unwrap_or("nothing").to_owned()
    };
    let mut dump = Dump::usual();
    dump.source_file = folder.path("app.c").display().to_string();
    change("app.c", "built();\n".repeat(30), 100);
    change("log", dump.text(), 200);
    folder.run("export log -o early.tickprof");
    assert_eq!([shown("log"), shown("early.tickprof")], ["built();"; 2]);

    change("app.c", "edited();\n".repeat(30), 300);
    folder.run("export log -o late.tickprof");
    folder.run("export early.tickprof -o copy.tickprof");
    for file in
        ["log", "early.tickprof", "early.tickprof --source-dir .", "late.tickprof", "copy.tickprof"]
    {
        assert_eq!(shown(file), "nothing", "{file}");
    }
    assert_has(&folder.run("report log --source parse"), &["edited since", "20.0%"]);

    change("app.c", "built();\n".repeat(30), 400);
    assert_eq!([shown("copy.tickprof"), shown("log --source-dir .")], ["built();"; 2]);
}

fn mixed() -> Folder {
    let dump = Dump::new()
        .thread(1, "net")
        .name(1, "GET /")
        .name(2, "gc")
        .add_with("main > a", 100, |head| (head.thread, head.label) = (Some(1), 1))
        .add_with("main > b", 200, |head| (head.thread, head.cpu, head.phase) = (Some(2), 1, 2))
        .add_with("main > b > c", 300, |head| (head.cpu, head.flags) = (10, Flags::MASKED))
        .add_with("start", 400, |head| head.flags = Flags::USER);
    Folder::of(&dump)
}

#[test]
fn filters_keep_what_they_name() {
    let folder = mixed();
    let (a, b, c) = ("main;a 100", "main;b 200", "main;b;c 300");
    let cases: [(&str, &[&str]); 9] = [
        ("--thread net", &[a]),
        ("--thread 1 --thread 2", &[a, b]),
        ("--cpu 1,10", &[b, c]),
        ("--mode kernel", &[a, b, c]),
        ("--phase gc", &[b]),
        ("--flag masked", &[c]),
        ("--focus ^[ac]$", &[a, c]),
        ("--focus b --ignore c", &[b]),
        ("--from 50ms --to 0.125s", &["main;a 50", "main;b 25"]),
    ];
    for (options, expected) in cases {
        assert_eq!(folder.folded(options), expected, "{options}");
    }
    let labelled =
        folder.command("export log --format folded --label").arg("GET /").output().unwrap();
    assert_eq!(labelled.stdout, b"main;a 100\n");
    assert_eq!(folder.json("report log --mode user")["shown"]["samples"], 400);
    assert_has(&folder.run("report log --cpu 1"), &["200 samples, 20.0% ±2.5 of all"]);
}

#[test]
fn groups_have_their_own_shares() {
    let folder = mixed();
    let groups = |key: &str| {
        let report = folder.json(&format!("report log --group-by {key}"));
        let name = |group: &serde_json::Value| {
            format!("{} {}", group["name"].as_str().unwrap(), group["share"]["samples"])
        };
        list(&report["groups"]).iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(groups("thread"), ["no thread 700", "thread 2 200", "thread net (1) 100"]);
    assert_eq!(groups("cpu"), ["cpu 0 500", "cpu 1 200", "cpu 10 300"]);
    assert_eq!(groups("mode"), ["kernel 600", "user 400"]);
    assert_eq!(groups("label"), ["no label 900", "label GET / 100"]);
    assert_eq!(
        groups("phase,mode"),
        ["no phase, kernel 400", "no phase, user 400", "phase gc, kernel 200"]
    );
    assert_eq!(groups("time --time-step 0.6s"), ["time 0s to 0.6s 600", "time 0.6s to 1.2s 400"]);
    let by_two = folder.json("report log --group-by phase,mode");
    assert_eq!(list(&by_two["groups"][2]["keys"]), ["phase gc", "kernel"]);
    assert_eq!(groups("time")[3], "time 0.3s to 0.4s 100");
    assert_eq!(
        folder.folded("--group-by cpu --focus b"),
        ["[cpu 10];main;b;c 300", "[cpu 1];main;b 200"]
    );
    assert_has(
        &folder.run("report log"),
        &["kernel 60.0% ±3.1, user 40.0% ±3.1, interrupts off 30.0%"],
    );
}

#[test]
fn idle_is_given_apart() {
    let folder = Folder::of(&Dump::usual().add_with("halt", 9000, |head| head.flags = Flags::IDLE));
    assert_has(&folder.run("report log"), &["idle      90.0% ±0.6; shares are of busy time"]);
    assert_eq!(table(&folder, "--limit 1"), ["lex 45 45"]);
    assert_eq!(table(&folder, "--limit 1 --idle include"), ["halt 90 90"]);
    assert_eq!(folder.folded("")[0], "halt 9000");
    assert_eq!(folder.folded("--idle only"), ["halt 9000"]);
}

#[test]
fn shares_follow_weights_and_so_does_their_error() {
    let dump = Dump::new().add_with("often", 1000, |head| head.weight = 100).add_with(
        "seldom",
        10,
        |head| head.weight = 10_000,
    );
    let folder = Folder::of(&dump);
    assert_eq!(folder.folded(""), ["often 100000", "seldom 100000"]);
    // Ten samples decide half of the profile, however many the other half has.
    let error = &folder.json("report log")["groups"][0]["rows"][0]["self"]["error"];
    assert!((14.0..18.0).contains(&error.as_f64().unwrap()), "{error}");
    assert_eq!(folder.warnings(), ["few_samples"]);
}

#[test]
fn user_programs_are_told_apart() {
    let user =
        |program| move |head: &mut SampleHead| (head.program, head.flags) = (program, Flags::USER);
    let folder = Folder::of(&Dump::usual().add_with("a", 30, user(1)).add_with("a", 20, user(2)));
    let report = folder.json("report log --group-by program");
    let names = list(&report["groups"]).iter().map(|group| &group["name"]);
    assert_eq!(Vec::from_iter(names), ["kernel", "program 1", "program 2"]);
    assert_eq!(folder.json("report log --program 2")["shown"]["samples"], 20);
}

#[test]
fn a_late_answer_is_one_look_however_many_ticks_it_stands_for() {
    let error = |time| {
        let dump = Dump::new()
            .add("a", 500)
            .add_with("b", 5, |head| (head.count, head.time) = (100, time));
        Folder::of(&dump).json("report log")["groups"][0]["rows"][0]["self"]["error"]
            .as_f64()
            .unwrap()
    };
    assert!(error(None) < 3.2, "counted stacks");
    assert!(error(Some(6_000_000)) > 15.0);
}

#[test]
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
fn inlined_frames_can_be_left_out() {
    let program = std::fs::read(env!("CARGO_BIN_EXE_tickprof")).unwrap();
    let entry = u64::from_ne_bytes(program[24..32].try_into().unwrap());
    let addresses: String = (0..2000).map(|step| format!("{:#x}\n", entry + 64 * step)).collect();
    let folder = Folder::with(addresses).and("program", program);
    let callers = |which: &str| {
        folder.folded(&format!("--elf program --inline {which}")).concat().matches(';').count()
    };
    assert_eq!(callers("none"), 0);
    assert!(callers("own") < callers("all"));
}

#[test]
fn the_overview_hides_start_up_code_and_not_names_that_begin_alike() {
    let dump = Dump::new().add("clone3 > start_thread > start_thread_pool > _start_job > f", 500);
    let report = Folder::of(&dump).run("report log");
    assert_has(&report, &[" start_thread_pool\n", " _start_job\n", "2 more rows"]);
}

#[test]
fn a_limit_shows_small_rows_and_the_hint_names_what_hid_the_rest() {
    let dump = (0..30).fold(Dump::new().add("a", 500).add("b", 500), |dump, leaf| {
        dump.add(&format!("leaf_{leaf}"), 1)
    });
    let folder = Folder::of(&dump);
    for view in ["--by function", "--tree"] {
        let report = |options: &str| folder.run(&format!("report log {view} {options}"));
        assert_eq!(report("--limit 1000").matches("leaf_").count(), 30);
        assert_has(&report("--limit 20"), &["12 more rows: see --limit\n"]);
        assert_has(&report("--limit 20 --min-percent 1"), &["30 more rows: see --min-percent 0"]);
        assert_has(
            &report("--limit 1 --min-percent 1"),
            &["31 more rows: see --limit and --min-percent 0"],
        );
    }
}

#[test]
fn callers_and_callees_can_be_cut_down() {
    let folder = Folder::of(&Dump::usual());
    for options in ["--limit 1", "--min-percent 35"] {
        let group = |of: &str| {
            folder.json(&format!("report log --calls {of} {options}"))["groups"][0].take()
        };
        assert_eq!(rows(&group("lex")["callers"]), ["parse 40 40"]);
        assert_eq!(rows(&group("main")["callees"]), ["parse 20 60"]);
        assert_eq!(group("main")["rows_left_out"], 1);
    }
}
