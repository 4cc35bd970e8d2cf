//! Exports, and names that try to be more than text. `cargo xtask test cli` adds the real readers.

use std::io::Read;

use flate2::read::GzDecoder;
use serde_json::Value;
use tickprof::format::{Flags, Mark, Record, SampleHead};

use crate::runtime::game;
use crate::support::{Dump, Folder, assert_has, bytes, list};

#[test]
fn a_flame_graph_has_the_shares_and_the_counts() {
    let folder = Folder::of(&Dump::usual());
    folder.run("export log -o flame.svg");
    let svg = std::fs::read_to_string(folder.path("flame.svg")).unwrap();
    assert_has(&svg, &["<title>parse (600 samples, 60.00%)</title>", "1,000 samples kept, 0 lost"]);
    assert_eq!(svg, folder.run("export log --format svg"));
}

#[test]
fn a_flame_graph_without_its_script_shows_what_tells_of_names_and_warnings() {
    let dump = Dump::new()
        .add("main", 80)
        .add("path::VeryLongVector<u8>::push", 10)
        .add("app::serve::{{closure}}::{{closure}}", 10);
    let svg = Folder::of(&dump).run("export log --format svg");
    assert_has(
        &svg,
        &[">..gVector::push</text>", ">serve::{{clos..</text>", "warning: with only 100 samples"],
    );
}

/// The weight of each leaf function on a Firefox Profiler track.
fn leaf_weight(thread: &Value, function: &str) -> i64 {
    let index = |value: &Value| value.as_u64().unwrap() as usize;
    let samples = list(&thread["samples"]["stack"]).iter().zip(list(&thread["samples"]["weight"]));
    let of_function = samples.filter(|(stack, _)| {
        let frame = index(&thread["stackTable"]["frame"][index(stack)]);
        let name = &thread["funcTable"]["name"][index(&thread["frameTable"]["func"][frame])];
        thread["stringArray"][index(name)] == function
    });
    of_function.map(|(_, weight)| weight.as_i64().unwrap()).sum()
}

fn firefox(dump: &Dump) -> Value {
    serde_json::from_str(&Folder::of(dump).run("export log --format firefox")).unwrap()
}

#[test]
fn the_firefox_profile_has_threads_times_and_markers() {
    let profile = firefox(&game().add_with("other", 5, |head| head.thread = Some(2)));
    let [game, other] = list(&profile["threads"]) else { panic!("{profile}") };
    assert_eq!([&game["name"], &other["name"]], ["game", "thread 2"]);
    assert_eq!([leaf_weight(game, "load"), leaf_weight(other, "other")], [30, 5]);
    assert_eq!(other["samples"]["timeDeltas"][0], 160.0);
    let markers = &game["markers"];
    let name = |index: &Value| &game["stringArray"][index.as_u64().unwrap() as usize];
    let names = Vec::from_iter(list(&markers["name"]).iter().map(name));
    assert_eq!(names, ["frame", "frame", "event 7", "level 2", "frame", "frame"]);
    assert_eq!([&markers["startTime"][1], &markers["endTime"][1]], [10.0, 50.0]);
}

#[test]
fn firefox_weights_add_up_although_they_are_whole() {
    let light = Dump::new().add_with("light", 1000, |head| head.weight = 400);
    let profile = firefox(&light.add_with("heavy", 100, |head| head.weight = 4000));
    assert_eq!(
        ["light", "heavy"].map(|name| leaf_weight(&profile["threads"][0], name)),
        [400, 400]
    );
}

#[test]
fn firefox_weights_past_32_bits_are_kept_and_absurd_ones_keep_their_shares() {
    let allocated = |unit: u64| {
        let of = |units: u64| {
            move |head: &mut SampleHead| {
                (head.flags, head.size, head.weight) = (Flags::ALLOCATION, 64, units * unit)
            }
        };
        Dump::new().add_with("large", 1, of(10)).add_with("small", 1, of(2))
    };
    let weights = |dump: &Dump| {
        let profile = firefox(dump);
        ["large", "small"].map(|name| leaf_weight(&profile["threads"][0], name))
    };
    assert_eq!(weights(&allocated(1 << 30)), [10 << 30, 2 << 30]);

    let absurd = allocated(1 << 60);
    let [large, small] = weights(&absurd);
    assert!(small > 0 && (large - 5 * small).abs() <= 5, "{large} {small}");
    let said = Folder::of(&absurd).output("export log --format firefox").stderr;
    assert_has(&String::from_utf8(said).unwrap(), &["divided by"]);
}

#[test]
fn firefox_markers_follow_the_filters() {
    let mark = Mark { time: Some(5_100_000), thread: Some(2), text: bytes("other") };
    let dump = game().record(Record::Mark(mark)).add_with("other", 5, |head| head.thread = Some(2));
    let folder = Folder::of(&dump);
    let markers_of_each_track = |options: &str| {
        let text = folder.run(&format!("export log --format firefox {options}"));
        let profile: Value = serde_json::from_str(&text).unwrap();
        let count = |thread: &Value| list(&thread["markers"]["name"]).len();
        Vec::from_iter(list(&profile["threads"]).iter().map(count))
    };
    assert_eq!(markers_of_each_track("--thread game"), [6]);
    assert_eq!(markers_of_each_track("--thread 2"), [1]);
    assert_eq!(markers_of_each_track("--from 11ms --to 45ms"), [2]);
    assert_eq!(markers_of_each_track("--slower-than 16ms"), [3]);
}

#[test]
fn pprof_lasts_as_long_as_the_times_chosen() {
    #[derive(prost::Message)]
    struct Profile {
        #[prost(int64, tag = "10")]
        duration_nanos: i64,
    }
    let folder = Folder::of(&game());
    let cases = [
        ("--idle include", 159),
        ("--from 20ms --to 50ms", 30),
        ("--from 100ms --to 9s", 59),
        ("--slower-than 16ms", 40),
    ];
    for (options, millis) in cases {
        let packed = folder.output(&format!("export log --format pprof {options}")).stdout;
        let mut plain = Vec::new();
        GzDecoder::new(&packed[..]).read_to_end(&mut plain).unwrap();
        let profile: Profile = prost::Message::decode(&plain[..]).unwrap();
        assert_eq!(profile.duration_nanos, millis * 1_000_000, "{options}");
    }
}

const HOSTILE: &str = "</script><b>&a;b\x1b[2J\n\u{9b}\u{202e}]]>";

fn hostile() -> Folder {
    let dump = Dump::new()
        .thread(1, HOSTILE)
        .name(1, HOSTILE)
        .record(Record::Mark(Mark { time: Some(5_000_000), thread: Some(1), text: bytes(HOSTILE) }))
        .add_with(&format!("main > {HOSTILE}"), 500, |head| {
            (head.thread, head.label) = (Some(1), 1)
        });
    Folder::of(&dump).and("other", Dump::usual().text())
}

#[test]
fn names_stay_text_in_every_output() {
    let folder = hostile();
    let commands = [
        "report log --group-by thread,label",
        "report log --tree",
        "report log --by line",
        "report log --calls main",
        "report log --source script",
        "info log",
        "events log",
        "diff other log",
    ];
    let as_json = commands.map(|command| format!("{command} --json"));
    let markup =
        ["svg", "firefox"].map(|format| format!("export log --format {format} --group-by thread"));
    let is_active = |c: char| c != '\n' && (c.is_control() || c == '\u{202e}');
    for command in commands {
        let text = folder.run(command);
        assert!(!text.contains(is_active), "{command}: {text:?}");
        assert_has(&text, &[r"</script><b>&a;b\x1b[2J\x0a\u{9b}\u{202e}]]>"]);
    }
    for command in
        as_json.iter().chain(&markup).map(String::as_str).chain(["diff other log --format svg"])
    {
        let text = folder.run(command).replace('\t', "");
        assert!(!text.contains(is_active) && !text.contains("</script><b>"), "{command}: {text:?}");
    }
    assert_eq!(folder.json("info log")["threads"][0]["name"], HOSTILE);
    assert_has(
        &folder.run("export log --format svg"),
        &["<title>&lt;/script&gt;&lt;b&gt;&amp;a;b"],
    );
    assert_eq!(folder.folded(""), [r"main;</script><b>&a:b\x1b[2J\x0a\u{9b}\u{202e}]]> 500"]);
    folder.fails("report log --thread other", &[r"a;b\x1b[2J\x0a"]);

    let mut pprof = Vec::new();
    GzDecoder::new(&folder.output("export log --format pprof").stdout[..])
        .read_to_end(&mut pprof)
        .unwrap();
    assert_has(&String::from_utf8_lossy(&pprof), &[r"a;b\x1b[2J\x0a"]);
}

#[test]
fn names_that_look_like_folded_syntax_keep_their_weight() {
    let folder = Folder::of(&Dump::new().add("# root > stage 2", 300).add("[u8; 4]::eq", 100));
    assert_eq!(folder.folded(""), ["#_root;stage_2 300", "[u8: 4]::eq 100"]);
    let titles =
        ["# root (300 samples, 75.00%)", "stage 2 (300 samples, 75.00%)", "[u8; 4]::eq (100"];
    assert_has(&folder.run("export log --format svg"), &titles);
}

#[test]
fn firefox_frames_have_their_files_lines_and_libraries() {
    let profile = firefox(&Dump::new().add("main > parse", 5).add("main", 1));
    let thread = &profile["threads"][0];
    let index = |value: &Value| value.as_u64().unwrap() as usize;
    let (frames, functions) = (&thread["frameTable"], &thread["funcTable"]);
    let frame = |at: usize| {
        let function = index(&frames["func"][at]);
        let [name, file] =
            ["name", "fileName"].map(|of| &thread["stringArray"][index(&functions[of][function])]);
        let library = &thread["resourceTable"]["lib"][index(&functions["resource"][function])];
        format!(
            "{name} {file} {} {} {}",
            frames["line"][at],
            frames["address"][at],
            profile["libs"][index(library)]["name"]
        )
    };
    let expected = [("main", 20, 0x2028), ("parse", 10, 0x1010), ("main", 10, 0x2010)];
    let expected = expected.map(|(name, line, at)| {
        format!(r#""{name}" "/built/src/app.c" {line} {at} "[generated]""#)
    });
    assert_eq!(Vec::from_iter((0..index(&frames["length"])).map(frame)), expected);
}

#[test]
#[cfg(unix)]
fn view_opens_its_page_and_replaces_no_other_file() {
    let folder = Folder::of(&Dump::usual()).and("browser", "#!/bin/sh\necho \"$*\" > opened\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(folder.path("browser"), executable).unwrap();
    let view = |browser: &str| folder.command("view log").env("BROWSER", browser).output().unwrap();
    let without = view("./none");
    assert!(without.status.success());
    assert_has(
        &String::from_utf8(without.stderr).unwrap(),
        &["wrote log.html", "open it yourself"],
    );
    let page = std::fs::read_to_string(folder.path("log.html")).unwrap();
    assert_eq!(page, folder.run("export log --format html"));
    assert_has(&page, &["<title>log</title>", "450  lex"]);

    // The browser is not waited for, so this waits at a pipe.
    assert!(
        std::process::Command::new("mkfifo").arg(folder.path("opened")).status().unwrap().success()
    );
    std::fs::hard_link(folder.path("browser"), folder.path("a browser")).unwrap();
    let page = folder.path("log.html").canonicalize().unwrap();
    for (browser, given) in [
        ("./a browser", "PAGE"),
        ("'./a browser' --new-window", "--new-window PAGE"),
        ("./browser --app=file://%s -x", "--app=file://PAGE -x"),
    ] {
        assert!(!String::from_utf8(view(browser).stderr).unwrap().contains("cannot"), "{browser}");
        let opened = std::fs::read_to_string(folder.path("opened")).unwrap();
        assert_eq!(opened.trim_end(), given.replace("PAGE", page.to_str().unwrap()));
    }
    folder.and("log.html", "mine").fails("view log", &["log.html", "overwritten", "-o"]);
}
