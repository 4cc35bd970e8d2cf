//! Exports, opened by the programs that they are for. `cargo xtask test cli` installs those.

#[allow(dead_code, reason = "shared with the tests of the command")]
#[path = "../command/support.rs"]
mod support;
#[cfg(unix)]
mod terminal;

use std::path::Path;
use std::process::Command;

use support::{Dump, Folder, assert_has};
use tickprof::Loss;
use tickprof::format::{Clock, Counting, Executed, Flags, Mark, Record};

const RUST_NAME: &str = "<Vec<[u8; 4]> as Drop>::drop";
const MARKUP: &str = r#"</title></text>]]><script>alert("&amp;")</script><a href='x'><!--"#;

fn folder() -> Folder {
    let dump = Dump::usual()
        .thread(1, "worker")
        .add_with(&format!("main > {RUST_NAME}"), 200, |head| head.thread = Some(1))
        .add("main > </script>\x1b[2J", 50)
        .add_with("main > grow", 10, |head| {
            (head.flags, head.size, head.weight) = (Flags::ALLOCATION, 64, 4096);
        });
    let folder = Folder::of(&dump);
    folder.run("export log -o time.pb.gz");
    folder.run("export log -o time.folded");
    folder.run("export log -o bytes.pb.gz --measure bytes");
    folder
}

#[track_caller]
fn read(command: &mut Command) -> String {
    let output = command.output().expect("`cargo xtask test cli` installs the reader");
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaints.is_empty(), "{command:?}: {complaints}");
    String::from_utf8(output.stdout).unwrap()
}

fn node(script: &str) -> Command {
    let mut node = Command::new("node");
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/readers").join(script));
    node
}

/// `boot` has a tenth of the instructions, and by its many samples half of the host's time.
fn counted() -> Dump {
    let mut dump = Dump::new();
    (dump.header.clock, dump.header.rate) = (Clock::Instructions, 0);
    for (stack, each, count, calls) in [("main > boot", 10, 1003, 1), ("main > hash", 90, 9001, 7)]
    {
        let (pc, lengths) = (dump.stack(stack).0.pc, vec![4].into());
        let executed = Executed { pc, count, calls, lengths, ..Executed::default() };
        dump =
            dump.add_with(stack, 100, |head| head.weight = each).record(Record::Executed(executed));
    }
    dump.record(Record::Counting(Counting { steady_clock: 1, ..Counting::default() }))
}

#[test]
fn the_page_works_in_chromium() {
    let mark = Mark { time: Some(5_200_000), thread: None, text: support::bytes(MARKUP) };
    let dump = (Dump::new().frame().add("main > parse > lex", 600).add("main > parse", 200))
        .add("main > parse > walk > parse > walk", 200)
        .frame()
        .add(&format!("main > {MARKUP}"), 500)
        .frame()
        .add_with("shell", 500, |head| (head.cpu, head.flags) = (1, Flags::USER))
        .add_with("wait", 1000, |head| (head.cpu, head.flags) = (1, Flags::IDLE))
        .record(Record::Mark(mark))
        .lose(Loss::Overwritten, 1000);
    let work = |samples| Dump::new().add("main > hash", samples).add("main > parse", 500).text();
    let folder = Folder::of(&dump).and("app.c", "\n".repeat(9) + MARKUP);
    let folder = folder.and("old", work(1000)).and("new", work(3000));
    let mut export = folder.command("export log -o page.html --source-dir . --title");
    assert!(export.arg(MARKUP).output().unwrap().status.success());
    folder.run("diff old new --same-work -o diff.html");
    let folder = folder.and("counted", counted().text());
    folder.run("export counted -o counted.html");
    let [all, half] =
        ["--from 0s", "--to 1.5s"].map(|of| folder.run(&format!("report log --json {of}")));
    let folder = folder.and("all.json", all).and("half.json", half);
    read(node("page.js").arg(folder.path("")).arg(MARKUP));
}

#[test]
fn the_flame_graph_works_in_chromium() {
    let markup = MARKUP;
    let dump = Dump::usual()
        .add(&format!("main > parse > {RUST_NAME}"), 500)
        .add(&format!("main > {markup}"), 500)
        .lose(Loss::Overwritten, 2000);
    let folder = Folder::of(&dump);
    let mut export = folder.command("export log -o flame.svg --title");
    assert!(export.arg(markup).output().unwrap().status.success());
    read(node("chromium.js").arg(folder.path("flame.svg")).args([RUST_NAME, markup]));
}

#[test]
fn pprof_shows_the_same_shares_lines_and_labels() {
    let folder = folder();
    let pprof = |options: &str, file: &str| {
        let mut go = Command::new("go");
        let text = read(go.args(["tool", "pprof"]).args(options.split(' ')).arg(folder.path(file)));
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let expected = [
        "Type: cpu",
        "450ms 36.00% 36.00% 450ms 36.00% lex",
        "600ms 48.00% parse",
        "1250ms 100% main",
        &format!("200ms 16.00% {RUST_NAME}"),
        r"</script>\x1b[2J",
    ];
    assert_has(&pprof("-top", "time.pb.gz"), &expected);
    assert_has(&pprof("-top -lines", "time.pb.gz"), &["400ms 32.00% parse /built/src/app.c:20"]);
    assert_has(&pprof("-top -tagfocus=thread=worker", "time.pb.gz"), &["accounting for 200ms"]);
    assert_has(&pprof("-top", "bytes.pb.gz"), &["Type: alloc_space", "40kB 100% grow"]);
    assert_has(&pprof("-top -alloc_objects", "bytes.pb.gz"), &["640 100% grow"]);
}

#[test]
fn speedscope_shows_the_same_stacks() {
    let folder = folder();
    let speedscope = |file: &str| {
        let text = read(node("speedscope.js").arg(folder.path(file)));
        let mut lines: Vec<String> = text.lines().map(String::from).collect();
        lines.sort();
        lines
    };
    let folded = folder.folded("");
    assert_eq!(speedscope("time.folded"), folded);
    let in_nanoseconds = folded.iter().map(|line| line.replace("u8:", "u8;") + "000000");
    assert_eq!(speedscope("time.pb.gz"), Vec::from_iter(in_nanoseconds));
}
