//! What counting instructions costs beside `-icount` alone, and how well its runs repeat.

use std::fs;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::{Bench, median, words};
use crate::arch::Arch;
use crate::guest;
use crate::shell::Run;

const COUNT: &str = "--clock instructions";
const ICOUNT: &str = "-icount shift=0,sleep=off";
const PAIRS: usize = 5;
const RUNS: usize = 10;

pub fn run() -> Result<()> {
    let bench = Bench::new()?;
    bench.repeats()?;
    println!(
        "\n| guest | alone | counted (1.3 ×) | in CPU time | samples |\n| --- | --- | --- | --- | --- |"
    );
    for arch in Arch::ALL {
        bench.time(arch, "finite", "-DROUNDS=40000")?;
        bench.time(arch, "mixed", "-DROUNDS=4000")?;
    }
    println!("\n| guest | recorder | QEMU | QEMU alone |\n| --- | --- | --- | --- |");
    for rounds in [4000, 40_000] {
        let qemu = bench.counted(Arch::Riscv64, "finite", &format!("-DROUNDS={rounds}"))?;
        bench.memory(&format!("{rounds} rounds"), &qemu)?;
    }
    let address = guest::load_address(Arch::Riscv64) + 0x40_0000;
    for name in ["alpha", "beta", "stranger"] {
        guest::program(Arch::Riscv64, name, 1, address, &bench.folder)?;
    }
    for programs in [1002, 10_002] {
        let flags = format!("-DPROGRAMS={address:#x} -DROUNDS={}", programs / 3);
        bench.memory(
            &format!("{programs} programs"),
            &bench.counted(Arch::Riscv64, "some_programs", &flags)?,
        )?;
    }
    Ok(())
}

impl Bench {
    fn counted(&self, arch: Arch, scenario: &str, flags: &str) -> Result<Vec<String>> {
        self.kernel(arch, scenario, &format!("-DCOUNTED {flags}"))
    }

    fn info(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.tickprof("info recording --json").read()?)?)
    }

    /// Keeps the recording as `name`, and returns its count.
    fn count(&self, qemu: &[String], name: &str) -> Result<u64> {
        self.record(COUNT, qemu).stdin(Stdio::null()).read()?;
        fs::copy(self.folder.join("recording"), self.folder.join(name))?;
        self.info()?["counting"]["instructions"].as_u64().context("nothing was counted")
    }

    /// Of a kernel that takes a timer's interrupts. Half of the runs have a busy loop on each core.
    fn repeats(&self) -> Result<()> {
        let runs = |side: &str, turns: u32| {
            // So few rounds that the other side's turns add 0.3%.
            let flags = format!("-DROUNDS=89 -DTURNS={turns}");
            let qemu = self.counted(Arch::Riscv64, "interrupted", &flags)?;
            let run = |run: usize| {
                beside_load(run >= RUNS / 2, || self.count(&qemu, &format!("{side}{run}")))
            };
            (0..RUNS).map(run).collect::<Result<Vec<u64>>>()
        };
        let (old, new) = (runs("old", 1000)?, runs("new", 7900)?);
        let alarms = |side: &str| -> Result<usize> {
            let diff =
                |run: usize| format!("diff old{run} {side}{} --fail-over 0.1%", (run + 1) % RUNS);
            let codes = (0..RUNS).map(|run| Ok(self.tickprof(&diff(run)).output()?.status.code()));
            let codes = codes.collect::<Result<Vec<_>>>()?;
            ensure!(codes.iter().all(|code| matches!(code, Some(0 | 3))), "diff has failed");
            Ok(codes.into_iter().filter(|&code| code == Some(3)).count())
        };
        let percent = |from: u64, to: u64| 100.0 * (to as f64 / from as f64 - 1.0);
        let spread = old.iter().min().zip(old.iter().max()).map_or(0.0, |(&a, &b)| percent(a, b));
        println!(
            "| {RUNS} runs of | spread (0.01%) | alarms (0) | a change of | caught ({RUNS}) |"
        );
        println!("| --- | --- | --- | --- | --- |");
        let (change, false_alarms, caught) =
            (percent(old[0], new[0]), alarms("old")?, alarms("new")?);
        println!("| {} | {spread:.4}% | {false_alarms} | {change:.2}% | {caught} |", old[0]);
        Ok(())
    }

    fn time(&self, arch: Arch, scenario: &str, flags: &str) -> Result<()> {
        let qemu = words(&self.counted(arch, scenario, flags)?, ICOUNT);
        let pairs = self.pairs(PAIRS, COUNT, &qemu, || Ok(()))?;
        let whole = |cost: &super::cost::Cost| cost.seconds + cost.seconds_after;
        let alone = median(pairs.iter().map(|[alone, _]| whole(alone)).collect())?;
        let ratio = median(pairs.iter().map(|[alone, with]| whole(with) / whole(alone)).collect())?;
        let in_cpu = median(pairs.iter().map(|[alone, with]| with.ticks / alone.ticks).collect())?;
        let samples = &self.info()?["samples"];
        println!(
            "| {arch}, {scenario} | {alone:.1} s | {ratio:.2} × | {in_cpu:.2} × | {samples} |"
        );
        Ok(())
    }

    fn memory(&self, what: &str, qemu: &[String]) -> Result<()> {
        let qemu = words(qemu, &format!("{ICOUNT} -pidfile qemu.pid"));
        let peaks = |mut command: std::process::Command| -> Result<[f64; 2]> {
            command.current_dir(&self.folder).stdin(Stdio::null()).stdout(Stdio::null());
            let (mut child, mut peaks, started) =
                (command.stderr(Stdio::null()).spawn()?, [0.0_f64; 2], Instant::now());
            while child.try_wait()?.is_none() {
                ensure!(started.elapsed() < Duration::from_secs(600), "the guest does not end");
                let qemu = fs::read_to_string(self.folder.join("qemu.pid")).unwrap_or_default();
                for (peak, process) in peaks.iter_mut().zip([&child.id().to_string(), qemu.trim()])
                {
                    *peak = peak.max(megabytes(process).unwrap_or(0.0));
                }
                sleep(Duration::from_millis(5));
            }
            Ok(peaks)
        };
        let ([recorder, with], [alone, _]) =
            (peaks(self.record(COUNT, &qemu))?, peaks(guest::command(&qemu))?);
        println!("| {what} | {recorder:.1} MB | {with:.1} MB | {alone:.1} MB |");
        Ok(())
    }
}

fn megabytes(process: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(
        status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0
            / 1e6,
    )
}

fn beside_load<T>(is_loaded: bool, work: impl FnOnce() -> T) -> T {
    let is_busy = AtomicBool::new(is_loaded);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| while std::hint::black_box(&is_busy).load(Ordering::Relaxed) {});
        }
        let result = work();
        is_busy.store(false, Ordering::Relaxed);
        result
    })
}
