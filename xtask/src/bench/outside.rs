//! What `tickprof record` costs in all, from its start until the report is printed: from outside beside
//! `perf --call-graph dwarf`, and preloaded into programs that are idle.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};

use super::hosted::{median, verdict};
use super::{is_chosen, stacks};
use crate::setup::{Package, system_packages};
use crate::shell::{Run, repository, target_dir};

const TURNS: usize = 3;
const OURS: &str = "tickprof record --outside -o recording -- $0 && tickprof report recording";
const PERF: &str = "perf record -qN -e cpu-clock -F 1000 --call-graph dwarf -o perf.data -- $0 && \
                    perf report --stdio -i perf.data";

struct Usage {
    cpu_seconds: f64,
    /// Of the largest process.
    peak_mib: f64,
    switches: f64,
}

struct Bench {
    folder: PathBuf,
    path: String,
}

impl Bench {
    /// Of a line for the shell, in which `$0` is `command`.
    fn usage(&self, line: &str, command: &str) -> Result<Usage> {
        let mut time = Command::new("/usr/bin/time");
        time.args(["-o", "usage", "-f", "%U %S %M %w %c", "sh", "-c", line, command]);
        time.current_dir(&self.folder).env("PATH", &self.path).read()?;
        let text = fs::read_to_string(self.folder.join("usage"))?;
        let figures = text.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        let [user, system, kib, waits, preemptions] =
            figures.try_into().ok().context("odd output")?;
        Ok(Usage {
            cpu_seconds: user + system,
            peak_mib: kib / 1024.0,
            switches: waits + preemptions,
        })
    }

    fn cpu_time(&self, title: &str, command: &str) -> Result<()> {
        let turn = |_| {
            let seconds = |line: &str| anyhow::Ok(self.usage(line, command)?.cpu_seconds);
            let alone = seconds("$0")?;
            Ok([alone, seconds(OURS)? - alone, seconds(PERF)? - alone])
        };
        let turns = (0..TURNS).map(turn).collect::<Result<Vec<[f64; 3]>>>()?;
        let [alone, ours, perf] =
            [0, 1, 2].map(|index| median(turns.iter().map(|turn| turn[index])));
        println!("\nCPU time until the report is printed, beyond the {alone:.2} s of {title}");
        println!("  tickprof {ours:6.2} s\n  perf     {perf:6.2} s");
        verdict("at most half of perf's", ours <= perf / 2.0);
        Ok(())
    }

    fn memory(&self) -> Result<()> {
        let peak = |command: &str| anyhow::Ok(self.usage(OURS, command)?.peak_mib);
        println!("\nPeak memory from outside, and in a run that is ten times as long");
        let mut holds: bool = true;
        for (title, script, size) in [("500 children", "children", 500), ("2 s busy", "busy", 2)] {
            let brief: f64 = peak(&format!("sh {script} {size}"))?;
            let long: f64 = peak(&format!("sh {script} {}", 10 * size))?;
            println!("  {title:<16} {brief:6.1} {long:6.1} MiB");
            holds &= long < 100.0 && long <= 1.1 * brief;
        }
        verdict("under 100 MiB, and flat to a tenth", holds);
        Ok(())
    }

    fn idle(&self) -> Result<()> {
        let Usage { cpu_seconds, switches, .. } =
            self.usage("tickprof record --preload -o recording -- $0", "sh idle")?;
        println!(
            "\nTen `sleep 10`, preloaded\n  {cpu_seconds:.2} s of CPU time, {switches} context switches"
        );
        verdict("at most 0.06 s and 1,150", cpu_seconds <= 0.06 && switches <= 1150.0);
        Ok(())
    }
}

pub fn run() -> Result<()> {
    system_packages(&[Package::file("/usr/bin/time", "time"), Package::program("make", "make")])?;
    let programs: stacks::Bench = stacks::Bench::prepare()?;
    let path = format!("{}:{}", target_dir("release")?.display(), std::env::var("PATH")?);
    let bench = Bench { folder: target_dir("bench-outside")?, path };
    let source = repository().join("xtask/src/bench/programs/words.c");
    let header = repository().join("capi/include");
    let makefile = format!(
        "all: $(shell seq -f %g.o 60)\n%.o:\n\tgcc -O1 -I{} -c {} -o $@\n",
        header.display(),
        source.display()
    );
    for (name, text) in [
        ("Makefile", &*makefile),
        ("children", "for child in $(seq $1); do /bin/true; done"),
        ("busy", "timeout $1 sh -c 'while :; do :; done' || true"),
        ("idle", "for child in $(seq 10); do sleep 10 & done; wait"),
    ] {
        fs::write(bench.folder.join(name), text)?;
    }
    if is_chosen("cpu-time") {
        bench.cpu_time("one long process", "../bench-stacks/cxx")?;
        bench.cpu_time("a build of 60 files", "make -rsB")?;
    }
    is_chosen("peak-memory").then(|| bench.memory()).transpose()?;
    is_chosen("idle-processes").then(|| bench.idle()).transpose()?;
    if is_chosen("stacks") {
        println!("\nStacks from outside\n");
        programs.compare(&["--outside"])?;
    }
    Ok(())
}
