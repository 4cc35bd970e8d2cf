//! `--clock instructions`: the counts are exact, runs repeat, and `diff` believes them.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;
use testkit::{Folded, tickprof_json, tickprof_path};
use xtask::arch::Arch;
use xtask::guest::{self, EH_FRAME};

use crate::harness::{ARCHITECTURES, Guest, signal, wait_until};

const COUNT: &str = "--clock instructions";

impl Guest {
    pub fn to_count(arch: Arch, scenario: &str, flags: &str) -> Self {
        Self::built_with(arch, scenario, &format!("-DCOUNTED -g {EH_FRAME} {flags}"))
    }

    /// Counts a run to its end, with `options` for `record` and `more` for QEMU.
    pub fn count(&self, options: &str, more: &str) {
        let status = self.start_record(&format!("{COUNT} {options}"), &self.qemu(more)).wait();
        assert!(status.success(), "{}: {status}", self.arch);
    }

    /// The stacks that were sampled in the `window` of `command`. They are the same on every host.
    pub fn stacks_in(&self, window: &str, command: &[String]) -> Folded {
        let status = self.start_record(&format!("{COUNT} {window}"), command).wait();
        assert!(status.success(), "{}: {status}", self.arch);
        let mut folded = self.folded(&[]);
        folded.0.retain(|(frames, _)| frames[0] != "[callers not sampled]");
        folded
    }

    /// Those from one entry of `function` to the next.
    pub fn stacks_of_one(&self, function: &str) -> Folded {
        self.stacks_in(&format!("--start-at {function} --stop-at {function}"), &self.qemu(""))
    }

    pub fn report_with(&self, options: &str) -> Value {
        let recording = self.path("recording");
        let words = ["report", "--json", recording.to_str().unwrap()].into_iter();
        tickprof_json(words.chain(options.split_whitespace()))
    }

    /// Each function's own instructions and calls, by its label.
    pub fn counts(&self, options: &str) -> BTreeMap<String, (u64, Option<u64>)> {
        let report = self.report_with(options);
        assert_eq!(report["unit"], "instructions");
        let row = |row: &Value| {
            assert_eq!(
                (&row["self"]["exact"], &row["total"]["exact"]),
                (&true.into(), &Value::Null)
            );
            let counts = (row["self"]["weight"].as_u64().unwrap(), row["calls"].as_u64());
            (row["label"].as_str().unwrap().to_owned(), counts)
        };
        report["groups"][0]["rows"].as_array().unwrap().iter().map(row).collect()
    }

    fn causes(&self) -> Vec<String> {
        let causes = self.info()["counting"]["varies_by"].as_array().unwrap().clone();
        causes.iter().map(|cause| cause["cause"].as_str().unwrap().to_owned()).collect()
    }

    /// The exit status and the output of `diff`, from this guest's recording to that of `new`.
    fn diff(&self, new: &Self, options: &str) -> (i32, String) {
        let mut diff = Command::new(tickprof_path());
        diff.arg("diff").args([self, new].map(|guest| guest.path("recording")));
        let output = diff.args(options.split_whitespace()).output().unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    }

    /// How often QEMU starts an instruction of each function when it runs them one by one.
    fn single_step(&self) -> BTreeMap<String, u64> {
        let version = Command::new(&self.qemu("")[0]).arg("-version").output().unwrap().stdout;
        let is_old = String::from_utf8(version).unwrap().contains("version 7.");
        let one_by_one = if is_old { "-singlestep" } else { "-accel tcg,one-insn-per-tb=on" };
        let start = guest::load_address(self.arch);
        let words = self
            .qemu(&format!("{one_by_one} -d exec,nochain -D trace -dfilter {start:#x}+0x10000"));
        assert!(self.start("qemu", &mut guest::command(&words)).wait().success());
        let symbols =
            xtask::gcc::tool(self.arch, "nm").arg("-n").arg(self.path("kernel.elf")).output();
        let symbols = String::from_utf8(symbols.unwrap().stdout).unwrap();
        let hex = |digits: &str| u64::from_str_radix(digits, 16).unwrap();
        let symbols = symbols.lines().map(|line| Vec::from_iter(line.split(' ')));
        let symbols = symbols.filter(|words| ["T", "t"].contains(&words[1]));
        let symbols = BTreeMap::from_iter(symbols.map(|words| (hex(words[0]), words[2])));
        let mut counts = BTreeMap::new();
        for line in self.read("trace").lines() {
            let fields = Vec::from_iter(line.split_once('[').unwrap().1.split(['/', ']']));
            // It says so if it has left a block before its first instruction.
            let (address, step) =
                if line.starts_with("Trace") { (fields[1], 1) } else { (fields[0], -1) };
            let count = counts
                .entry(symbols.range(..=hex(address)).last().unwrap().1.to_string())
                .or_insert(0_u64);
            *count = count.wrapping_add_signed(step);
        }
        counts
    }
}

#[test]
fn counts_and_calls_are_those_of_the_assembly_and_of_single_steps() {
    for arch in ARCHITECTURES {
        let guest = Guest::to_count(arch, "medley", "");
        guest.count("", "");
        let counts = guest.counts("--inline none --mode kernel");
        assert_eq!(
            (counts["spin"], counts["poke"]),
            ((3 * 2001, Some(3)), (5001, Some(1))),
            "{arch}"
        );
        let calls = ["fibonacci", "leaping", "landing"].map(|name| counts[name].1);
        assert_eq!(calls, [177, 12, 12].map(Some), "{arch}");
        let mut stepped = guest.single_step();
        if matches!(arch, Arch::X86_64 | Arch::I386) {
            // QEMU's steps have the store to its own code twice, or a `rep` once more, by its version.
            stepped.retain(|name, _| !["rewrite", "repeat"].contains(&name.as_str()));
            let loads_argument = u64::from(arch == Arch::I386);
            assert_eq!(counts["rewrite"].0, 501 + loads_argument, "{arch}");
            let report = guest.report_with("--asm repeat");
            let all = report["groups"][0]["instructions"].as_array().unwrap().iter();
            let repeated = all.filter(|of| of["text"].as_str().unwrap().starts_with("rep"));
            let turns = Vec::from_iter(repeated.map(|of| of["self"]["weight"].as_u64().unwrap()));
            assert_eq!(turns, [1 + 2500, 1 + 250 + 500 + 501 + 501, 1 + 2500, 5], "{arch}");
        } else {
            assert_eq!((counts["stumble"].0, counts["skip"].0), (604, 400), "{arch}");
        }
        // A guest runs on for a moment after it has switched its machine off.
        stepped.retain(|name, _| !["medley", "kernel_main", "rest"].contains(&name.as_str()));
        for (name, steps) in stepped {
            assert_eq!(counts[&name].0, steps, "{arch}: {name}");
        }
        let inlined = guest.counts("");
        assert_eq!(inlined["folded_in"].1, None);
        assert_eq!(inlined["folded_in"].0 + inlined["piece_of_work"].0, counts["piece_of_work"].0);
        assert_eq!(guest.folded(&[]).total(), guest.info()["counting"]["instructions"]);
        assert_eq!(guest.info()["counting"]["repeats"], true, "{arch}");
    }
}

#[test]
fn ten_million_get_a_thousand_true_stacks_whose_totals_hold_the_split() {
    let guest = Guest::to_count(Arch::Riscv64, "finite", "-DROUNDS=55");
    guest.count("", "");
    let (info, report) = (guest.info(), guest.report());
    assert!((9_900_000..10_000_000).contains(&info["weight"].as_u64().unwrap()), "{info}");
    assert!(info["samples"].as_u64().unwrap() >= 1000);
    for (name, truth) in [("work_60", 60.0), ("work_30", 30.0), ("work_10", 10.0)] {
        let mut rows = report["groups"][0]["rows"].as_array().unwrap().iter();
        let total = &rows.find(|row| row["name"] == name).unwrap()["total"];
        let [percent, error] = ["percent", "error"].map(|field| total[field].as_f64().unwrap());
        assert!((percent - truth).abs() <= error && error < 3.5, "{name}: {total}");
    }
    let under_all =
        ["_start", "kernel_main", "finite", "some_rounds", "round_of_work", "batch", "stir"];
    assert_eq!(guest.folded(&[]).under(&["stir"]), guest.counts("")["stir"].0);
    for (frames, _) in
        guest.folded(&[]).0.iter().filter(|(frames, _)| frames.ends_with(&["stir".into()]))
    {
        assert!(under_all.iter().all(|name| frames.contains(&name.to_string())), "{frames:?}");
    }
    for options in ["--focus work_30", "--from 0s", "--group-by time", "--hide stir"] {
        let report = guest.report_with(options);
        assert_eq!(report["groups"][0]["rows"][0]["self"]["exact"], Value::Null, "{options}");
        assert!(report["warnings"].as_array().unwrap().iter().any(|of| of["kind"] == "estimated"));
    }
}

#[test]
fn a_run_with_interrupts_repeats_and_a_small_change_is_named() {
    let record = |turns: u32| {
        let guest =
            Guest::to_count(Arch::Riscv64, "interrupted", &format!("-DROUNDS=6 -DTURNS={turns}"));
        guest.count("", "");
        guest
    };
    let [old, same, new] = [1000, 1000, 1500].map(record);
    assert!(old.counts("")["on_tick"].1 > Some(200));
    assert_eq!(old.counts(""), same.counts(""));
    assert_eq!(new.counts("")["spin"], (3001, Some(1)));
    let (status, text) = old.diff(&same, "--fail-over 0%");
    assert!(status == 0 && text.contains("exactly the same"), "{text}");
    let (status, text) = old.diff(&new, "--fail-over 0.1%");
    assert!(status == 3 && text.contains("+2,500 instructions in poke; calls 1\n"), "{text}");

    let timed = Guest::new(Arch::Riscv64, "split");
    timed.record("", 20, "stir");
    let (status, text) = old.diff(&timed, "");
    assert!(status == 1 && text.contains("counts instructions and the other is of time"), "{text}");
}

#[test]
fn how_long_a_guest_idles_decides_no_verdict() {
    let record = |scenario: &str, has_idled: &dyn Fn(&str) -> bool| {
        let guest = Guest::to_count(Arch::Riscv64, scenario, "-DROUNDS=6");
        let mut record = guest.start_record(COUNT, &guest.qemu(""));
        let idles = || guest.console().split_once('\n').is_some_and(|(_, since)| has_idled(since));
        wait_until("it has idled after its work", idles);
        record.signal("INT");
        record.wait();
        guest
    };
    // One prints a dot at each tick. Only the host's clock tells that the other sleeps for good.
    let ticks = [200, 400].map(|ticks| record("interrupted_then_idle", &|dots| dots.len() > ticks));
    let asleep = record("finite_then_asleep", &|_| {
        std::thread::sleep(std::time::Duration::from_secs(1));
        true
    });
    for (old, new) in [(&ticks[0], &ticks[1]), (&asleep, &asleep)] {
        let (status, text) = old.diff(new, "--fail-over 0%");
        assert!(status == 0 && text.contains("exactly the same"), "{text}");
    }
    let busy = Guest::to_count(Arch::Riscv64, "split", "");
    busy.count("--duration 300ms", "");
    let (status, text) = busy.diff(&busy, "--fail-over 1%");
    assert!(status == 1 && text.contains("--stop-at"), "{text}");
}

#[test]
fn several_cpus_are_each_counted_exactly() {
    let guest = Guest::to_count(Arch::Riscv64, "crowd", "-DTURNS=50000");
    guest.count("", "-smp 4");
    for (cpu, calls) in (0..).zip([177, 287, 465, 753]) {
        let counts = guest.counts(&format!("--cpu {cpu}"));
        let found = ["spin", "poke", "stumble"].map(|name| counts[name].0);
        assert_eq!(
            (found, counts["fibonacci"].1),
            ([100_000 * (cpu + 1) + 1, 250_001, 604], Some(calls))
        );
    }
    assert_eq!(guest.causes(), ["several_cpus"]);
    assert_eq!(guest.info()["emulator"]["icount"], false);
}

#[test]
fn programs_that_share_an_address_and_a_page_each_have_their_own_counts() {
    for arch in [Arch::X86_64, Arch::Riscv64] {
        let (guest, address) = (Guest::empty(arch), guest::load_address(arch) + 0x10_0000);
        for (name, turns) in [("alpha", 3), ("beta", 1), ("stranger", 2)] {
            guest::program(arch, name, turns, address, &guest.path("")).unwrap();
        }
        std::fs::remove_file(guest.path("stranger")).unwrap();
        let flags = format!("-DCOUNTED -DROUNDS=5 -DPROGRAMS={address:#x} {EH_FRAME}");
        guest.build("some_programs", &flags, "kernel.elf");
        guest.count("", "");
        let counts = guest.counts("--mode user");
        let [alpha, beta] = ["shared_loop [alpha]", "shared_loop [beta]"].map(|name| counts[name]);
        assert_eq!((alpha, beta.1), ((3 * beta.0, Some(15)), Some(5)), "{arch}");
    }
}

#[test]
fn a_window_runs_from_one_entry_to_the_next_in_a_kernel_that_never_exits() {
    for arch in [Arch::X86_64, Arch::Riscv32] {
        let guest = Guest::to_count(arch, "endless_medley", "");
        guest.count("--start-at piece_of_work --stop-at finale", "");
        let counts = guest.counts("");
        assert_eq!(
            (counts["spin"], counts["piece_of_work"].1),
            ((2001, Some(1)), Some(1)),
            "{arch}"
        );
        assert!(["prelude", "finale", "[firmware]"].iter().all(|name| !counts.contains_key(*name)));
        assert_eq!(guest.info()["ending"], "by_itself");
        guest.count("--start-at finale --stop-at finale", "");
        assert_eq!(guest.counts("")["spin"], (3 * 2001, Some(3)), "{arch}");
    }
}

#[test]
fn a_window_holds_on_the_ordinary_clock_too() {
    let guest = Guest::to_count(Arch::Riscv64, "endless_medley", "-DTURNS=1000000");
    let mut record =
        guest.start_record("--rate 2000 --start-at poke --stop-at stumble", &guest.qemu(""));
    assert!(record.wait().success());
    let folded = guest.folded(&[]);
    assert!(folded.under(&["poke"]) > 0, "{folded:?}");
    let is_within = |frames: &[String]| {
        ["poke", "piece_of_work", "stumble"].contains(&frames.last().unwrap().as_str())
    };
    assert_eq!(folded.weight_where(is_within), folded.total(), "{folded:?}");
    // The CPU waits at the entry twice: to learn whose code that is, and to end the window.
    assert!(guest.samples_under("stumble") <= 2, "{folded:?}");
    assert_eq!(guest.info()["window"]["reached_stop"], true);
}

#[test]
fn a_name_that_matches_nothing_or_a_qemu_without_plugins_is_an_error_before_the_run() {
    let guest = Guest::to_count(Arch::Riscv64, "split", "");
    for options in ["--start-at folded_in", "--clock instructions --stop-at spi"] {
        assert_eq!(guest.start_record(options, &guest.qemu("")).wait().code(), Some(1));
        assert!(guest.read("record.err").contains("no binary of this machine has a function"));
        assert_eq!(guest.console(), "");
    }
    let script = "#!/bin/sh\necho 'plugin interface not enabled in this build' >&2; exit 1";
    std::fs::write(guest.path("qemu-system-plain"), script).unwrap();
    let command = [
        "sh",
        "-c",
        "chmod +x qemu-system-plain; exec \"$0\" record --clock instructions -- ./qemu-system-plain",
    ];
    let mut shell = Command::new(command[0]);
    assert_eq!(
        guest.start("record", shell.args(&command[1..]).arg(tickprof_path())).wait().code(),
        Some(1)
    );
    assert!(guest.read("record.err").contains("--enable-plugins"));

    assert_eq!(guest.start_record(COUNT, &["true".into()]).wait().code(), Some(1));
    assert!(guest.read("record.err").contains("started no QEMU"));
}

#[test]
fn the_recording_says_why_a_run_may_not_repeat() {
    let guest = Guest::to_count(Arch::Riscv64, "typed", "-DROUNDS=1");
    let command = ["sh".into(), "-c".into(), guest.qemu("-icount shift=2").join(" ")];
    let mut record = guest.start_record(COUNT, &command);
    record.type_in("x");
    assert!(record.wait().success());
    assert_eq!(guest.causes(), ["host_clock", "typed_input"]);
    assert!(
        guest.warns_of("may_not_repeat") && !guest.read("record.err").contains("-icount shift=0")
    );
}

#[test]
fn a_guest_never_waits_for_a_virtio_disk() {
    let guest = Guest::to_count(Arch::Riscv64, "reading", "");
    std::fs::write(guest.path("disk"), [0; 512]).unwrap();
    guest.count("", "-drive file=disk,if=none,format=raw,id=d -device virtio-blk-device,drive=d");
    assert!(!guest.counts("").contains_key("landing") && guest.causes().is_empty());
}

#[test]
fn the_counts_outlive_a_qemu_that_is_killed() {
    let guest = Guest::to_count(Arch::Riscv64, "finite_then_asleep", "-DROUNDS=2");
    let mut record = guest.start_record(COUNT, &guest.qemu(""));
    wait_until("its work is done", || guest.console().contains("done\n"));
    signal(&guest.qemu_id(), "KILL");
    record.wait();
    assert_eq!((guest.counts("")["spin"], guest.counts("")["stir"].1), ((2001, Some(1)), Some(20)));
    assert_eq!(guest.info()["ending"], "interrupted");
}
