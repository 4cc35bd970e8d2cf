//! `report --asm`, from a binary and from a recording.

use std::fs;

use serde_json::Value;
use stacks::Program;
use tickprof::format::{Record, Source, SourceKind};

use crate::support::{Bench, EVERY_FAMILY, Log, X86, assert_has, at};

const LOOP: &str = "volatile int rounds;
APART void leaf(void) { HERE(in_leaf); }
static inline __attribute__((always_inline)) void step(void) { HERE(in_step); rounds++; }
APART void work(void) {
    while (rounds < 100) {
        HERE(in_loop); /* <b>hot</b> */
        step();
        CALL(leaf, after_leaf);
    }
}
void root(void) { CALL(work, after_work); }
";

fn log(target: stacks::Target, kernel: &Program) -> Log {
    Log::of(target, kernel)
        .add(500, &at(kernel, "in_loop after_work"))
        .add(200, &at(kernel, "in_step after_work"))
        .add(300, &at(kernel, "in_leaf after_leaf after_work"))
}

fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report["groups"][0][name].as_array().unwrap()
}

fn percent(of: &Value, share: &str) -> f64 {
    of[share]["percent"].as_f64().unwrap()
}

#[test]
fn instructions_have_their_samples_lines_and_targets_on_every_architecture() {
    for target in EVERY_FAMILY {
        let bench = Bench::default();
        let kernel = bench.build(target, "kernel", &[("loop.c", LOOP)], "");
        bench.save("log", &log(target, &kernel));
        let report = bench.json("report log --elf kernel --asm work");
        let instructions = list(&report, "instructions");
        let with =
            |share: &str| Vec::from_iter(instructions.iter().filter(|of| percent(of, share) > 0.0));
        let [hot, inlined] = with("self")[..] else { panic!("{report}") };
        assert_eq!((&hot["text"], percent(hot, "self")), (&"nop".into(), 50.0));
        assert_eq!(hot["address"], format!("{:#x}", kernel.address("in_loop")));
        assert_eq!((&inlined["inlined"], percent(inlined, "self")), (&"step".into(), 20.0));
        assert_eq!(inlined["line"].as_u64(), hot["line"].as_u64().map(|line| line + 1));
        let [call] = with("in_calls")[..] else { panic!("{report}") };
        assert!(call["text"].as_str().unwrap().ends_with(" leaf"), "{call}");
        assert_eq!(percent(call, "in_calls"), 30.0);

        let text = bench.try_run("report log --elf kernel --asm work").succeeded().stdout;
        assert_has(&text, &["HERE(in_loop); /* <b>hot</b> */", "[in step]", ".L1:\n", " .L1\n"]);
        assert!(!text.contains("byte "), "{text}");
        let step = bench.json("report log --elf kernel --asm step");
        let own: f64 = list(&step, "instructions").iter().map(|of| percent(of, "self")).sum();
        assert_eq!(own, 20.0);
    }
}

#[test]
fn a_recording_keeps_its_hot_code_unless_told() {
    let bench = Bench::default();
    let kernel = bench.build(X86, "kernel", &[("loop.c", LOOP)], "");
    bench.save("log", &log(X86, &kernel));
    let instructions = |from: &str| {
        list(&bench.json(&format!("report {from} --asm work")), "instructions").to_vec()
    };
    let direct = instructions("log --elf kernel");
    for made in [
        "log --elf kernel -o a.tickprof",
        "a.tickprof -o b.tickprof",
        "b.tickprof --no-code -o bare.tickprof",
    ] {
        bench.try_run(&format!("export {made}")).succeeded();
    }
    assert_eq!(instructions("bare.tickprof --elf kernel"), direct);
    fs::remove_file(bench.0.path("kernel")).unwrap();
    assert_eq!([instructions("a.tickprof"), instructions("b.tickprof")], [direct.clone(), direct]);
    assert_has(
        &bench.try_run("report bare.tickprof --asm work").succeeded().stdout,
        &["not at hand", "--elf"],
    );

    // Another build has other code at these addresses.
    bench.build(X86, "kernel", &[("loop.c", &format!("\n\n{LOOP}"))], "");
    assert_eq!(instructions("bare.tickprof --elf kernel"), [(); 0].map(|()| Value::Null));
}

#[test]
fn on_an_emulator_a_sample_is_the_time_of_the_block_before_it() {
    let source = r#"volatile int a, b;
APART void work(void) {
    HERE(slow); a = a / b;
    asm volatile goto("jz %l0\n.globl innocent\ninnocent:" :::: out);
    a = 1;
out:
    HERE(joined);
}
void root(void) { CALL(work, after_work); }
"#;
    let bench = Bench::default();
    let kernel = bench.build(X86, "kernel", &[("blocks.c", source)], "");
    let mut log = Log::of(X86, &kernel)
        .add(410, &at(&kernel, "innocent after_work"))
        .add(500, &at(&kernel, "joined after_work"))
        .add(90, &at(&kernel, "slow after_work"));
    log.records.push(Record::Source(Source { source: SourceKind::Emulator, ..Source::default() }));
    bench.save("log", &log);

    let report = bench.json("report log --elf kernel --asm work");
    let blocks = list(&report, "blocks")
        .iter()
        .map(|of| ["self", "at_most"].map(|share| percent(of, share)));
    // Only the first block jumps to `joined`: the second runs on through it.
    assert_eq!(Vec::from_iter(blocks), [[91.0, 91.0], [0.0, 0.0]]);
    for view in ["--source", "--asm"] {
        let text =
            bench.try_run(&format!("report log --elf kernel {view} work")).succeeded().stdout;
        assert_has(&text, &["after the block", "--clock instructions", "91.0%"]);
        assert!(!text.contains("41.0%"), "{text}");
    }
}
