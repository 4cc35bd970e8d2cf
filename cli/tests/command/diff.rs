//! Two profiles compared.

use tickprof::format::Clock;

use crate::support::{Dump, Folder, assert_has, list};

/// The usual dump rebuilt, so that every address differs, and run twice as long with `lex` faster.
fn rebuilt() -> Folder {
    let new = Dump::new()
        .add("main > cache", 400)
        .add("main > render", 510)
        .add("main > render > lex", 100)
        .add("main > parse", 390)
        .add("main > parse > lex", 400)
        .add("main", 200);
    Folder::of(&Dump::usual()).and("new", new.text())
}

#[test]
fn only_changes_beyond_the_noise_are_listed() {
    let diff = rebuilt().json("diff log new");
    let changed = |share: &str| {
        let real = list(&diff["rows"]).iter().filter(|row| row[share]["significant"] == true);
        let change = |row: &serde_json::Value| row[share]["change"].as_f64().unwrap();
        Vec::from_iter(
            real.map(|row| format!("{} {:+.1}", row["name"].as_str().unwrap(), change(row))),
        )
    };
    assert_eq!(changed("self"), ["cache +20.0", "lex -20.0"]);
    assert_eq!(changed("total"), ["cache +20.0", "lex -20.0", "parse -20.5"]);
    let table = rebuilt().run("diff log new");
    assert_has(&table, &["45.0%  25.0%   -20.0", "Unchanged: 2 functions"]);
    assert!(!table.contains("render"));
}

#[test]
fn two_runs_of_one_program_do_not_differ() {
    // Tested one by one at 95%, about ten of 200 functions would.
    let run = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        (0..10_000)
            .fold(Dump::new(), |dump, _| dump.add(&format!("f{}", random.u8(..200)), 1))
            .text()
    };
    let folder = Folder::with(run(1)).and("again", run(2));
    assert_has(&folder.run("diff log again"), &["No function's share changed"]);
}

#[test]
fn the_differential_flame_graph_colours_real_changes_only() {
    let svg = rebuilt().run("diff log new --format svg");
    let expected = [
        "cache (400 samples, 20.00%; +20.00%)",
        "lex (400 samples, 20.00%; -20.00%)",
        "render (610 samples, 30.50%; 0.00%)",
    ];
    assert_has(&svg, &expected);
}

#[test]
fn a_function_that_lost_all_its_own_time_is_shown_to_have_shrunk() {
    let new = Dump::new().add("main > work", 1000).text();
    let folder = Folder::of(&Dump::new().add("main", 1000)).and("new", new);
    assert_has(
        &folder.run("diff log new --format svg"),
        &["main (1,000 samples, 100.00%; -100.00%)"],
    );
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
    folder.fails("diff wall log --format svg", &["wall time", "one clock"]);
    assert_has(&folder.run("diff wall wall"), &["No function's share changed"]);
}

#[test]
fn a_warning_beside_the_flame_graph_names_its_side() {
    let folder = Folder::of(&Dump::usual()).and("few", Dump::new().add("main", 10).text());
    for (files, side) in [("few log", "old"), ("log few", "new")] {
        let said = folder.output(&format!("diff {files} --format svg")).stderr;
        assert_has(&String::from_utf8(said).unwrap(), &[&format!("warning: {side}: with only 10")]);
    }
}
