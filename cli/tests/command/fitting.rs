//! Text in a given width, and the order and the roots that make it read well.

use tickprof::format::SampleHead;
use unicode_width::UnicodeWidthStr;

use crate::runtime::game;
use crate::support::{Dump, Folder, assert_has, list};

const LONG: &str = "hashbrown::HashMap::insert_unique_unchecked::{{closure}}";
const SHORT: &str = "HashMap::insert_unique_unchecked::{{closure}}";

fn folder() -> Folder {
    let dump =
        |samples| game().add(&format!("main > {LONG}"), samples).add("main > 関数関数関数", 9);
    Folder::of(&dump(150)).and("new", dump(2000).text())
}

#[test]
fn no_line_is_wider_than_asked() {
    let folder = folder();
    for command in [
        "report log",
        "report log --tree",
        "report log --by line",
        "report log --calls main",
        "report log --source main",
        "report log --asm main",
        "diff log new",
        "info log",
        "events log",
    ] {
        for width in [30, 80] {
            let text = folder.run(&format!("{command} --width {width}"));
            assert!(text.lines().all(|line| line.width() <= width), "{command}:\n{text}");
        }
    }
}

#[test]
fn columns_go_before_a_name_is_cut() {
    let folder = folder();
    let report = folder.run("report log --width 80");
    assert_has(&report, &[SHORT, "±"]);
    assert!(!report.contains("samples  function"), "{report}");
    assert_has(&folder.run("report log --width 120"), &[SHORT, "samples  function"]);
    assert_has(&folder.run("diff log new --same-work --width 80"), &[SHORT, "change"]);
}

#[test]
fn a_change_comes_before_the_callers_that_contain_it() {
    // No one of the twenty changes by enough.
    let run = |samples| {
        (0..20).fold(Dump::new(), |dump, leaf| {
            dump.add(&format!("_start > app > parse > leaf{leaf}"), samples)
        })
    };
    let folder = Folder::of(&run(50).add("_start > app > hash", 100))
        .and("new", run(70).add("_start > app > hash", 400).text());
    let text = folder.run("diff log new --same-work");
    let rows = text.lines().skip_while(|line| !line.ends_with("function")).skip(1).take(4);
    assert_eq!(
        Vec::from_iter(rows.flat_map(|row| row.rsplit(' ').next())),
        ["hash", "parse", "app", "_start"]
    );
}

#[test]
fn several_programs_get_a_root_each_in_trees_and_graphs() {
    let of = |program| move |head: &mut SampleHead| head.program = program;
    let one = || Dump::new().add("idle", 100).add_with("main > work", 600, of(1));
    let roots =
        |dump: &Dump, options: &str| {
            let report = Folder::of(dump).json(&format!("report log --tree{options}"));
            let roots = list(&report["groups"][0]["rows"]).iter().filter(|row| row["depth"] == 0);
            Vec::from_iter(roots.map(|row| {
                format!("{} {}", row["name"].as_str().unwrap(), row["total"]["samples"])
            }))
        };
    assert_eq!(roots(&one(), ""), ["main 600", "idle 100"]);
    let two = one().add_with("main > work", 300, of(2));
    assert_eq!(roots(&two, ""), ["[program 1] 600", "[program 2] 300", "[kernel] 100"]);
    assert_eq!(roots(&two, " --group-by cpu"), ["main 900", "idle 100"]);
    assert_has(&Folder::of(&two).run("export log --format svg"), &["[program 2]"]);
    assert_eq!(Folder::of(&two).folded(""), ["idle 100", "main;work 900"]);
}

#[test]
fn main_is_a_rust_program_s_own() {
    let folder = Folder::of(&Dump::new().add("main > std::rt::lang_start > app::main", 500));
    assert_eq!(
        folder.json("report log --source main")["groups"][0]["function"]["name"],
        "app::main"
    );
    assert_eq!(folder.json("report log --calls ^main$")["groups"][0]["function"]["name"], "main");
}
