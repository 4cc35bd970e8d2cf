//! The CPU time of QEMU and the recorder together, over that of QEMU alone, in runs that are taken in turn.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Bench, linux, median, words};
use crate::arch::Arch;
use crate::guest;
use crate::shell::Run;

const SOME_SECONDS: &str = "-DROUNDS=70000";
const PAIRS: usize = 7;
const PAIRS_OF_LINUX: usize = 5;

/// One run of a guest that says "done" and ends.
pub(super) struct Cost {
    /// The ticks of CPU time of the process and its children: in all, and without what the process
    /// itself used after the guest's end.
    pub ticks: f64,
    ticks_until_done: f64,
    /// By the host's clock: from the start to the guest's end, and from there on.
    pub seconds: f64,
    pub seconds_after: f64,
    /// The most that the process itself had.
    megabytes: f64,
}

impl Bench {
    pub(super) fn costs(&self) -> Result<()> {
        println!("| guest | CPU time | target | by the clock | two runs alone, by the clock |");
        println!("| --- | --- | --- | --- | --- |");
        let narrow = [Arch::I386, Arch::Riscv32];
        let single = Arch::ALL.into_iter().chain(narrow).map(|arch| (arch, "-smp 1", 1.06));
        let many = [
            (Arch::X86_64, "-smp 16", 1.25),
            (Arch::Aarch64, "-smp 16 -machine gic-version=3", 1.25),
            (Arch::Riscv64, "-smp 16", 1.25),
        ];
        for (arch, more, target) in single.chain(many) {
            let qemu = words(&self.kernel(arch, "rounds", SOME_SECONDS)?, more);
            let pairs = self.pairs(PAIRS, "", &qemu, || Ok(()))?;
            let ratio =
                median(pairs.iter().map(|[alone, with]| with.ticks / alone.ticks).collect())?;
            let by_clock = spread(pairs.iter().map(|[alone, with]| with.seconds / alone.seconds))?;
            let noise = spread(pairs.windows(2).map(|two| two[1][0].seconds / two[0][0].seconds))?;
            let cpus = more.split(' ').nth(1).unwrap_or_default();
            println!("| {arch}, {cpus} | {ratio:.3} × | {target} × | {by_clock} | {noise} |");
        }
        Ok(())
    }

    pub(super) fn cost_to_linux(&self) -> Result<()> {
        let (qemu, mut lost) = (linux::prepare(&self.folder)?, Vec::new());
        let pairs = self.pairs(PAIRS_OF_LINUX, "--elf vmlinux", &qemu, || {
            let info: Value =
                serde_json::from_str(&self.tickprof("info recording --json").read()?)?;
            let [missing, kept] = ["lost", "samples"].map(|of| info[of].as_f64().unwrap_or(0.0));
            lost.push(100.0 * missing / (missing + kept));
            Ok(())
        })?;
        let of = |figure: fn(&[Cost; 2]) -> f64| median(pairs.iter().map(figure).collect());
        println!(
            "\n| | until its end (1.25 ×) | lost (1%) | names after (5 s) | memory (600 MB) |"
        );
        println!("| --- | --- | --- | --- | --- |");
        println!(
            "| Linux booting | {:.3} × | {:.2}% | {:.1} s | {:.0} MB |",
            of(|[alone, with]| with.ticks_until_done / alone.ticks)?,
            median(lost)?,
            of(|[_, with]| with.seconds_after)?,
            of(|[_, with]| with.megabytes)?
        );
        Ok(())
    }

    /// Runs `qemu` alone and recorded, and calls `after` for each recording.
    pub(super) fn pairs(
        &self,
        count: usize,
        options: &str,
        qemu: &[String],
        mut after: impl FnMut() -> Result<()>,
    ) -> Result<Vec<[Cost; 2]>> {
        let pair = |_| {
            let mut alone = guest::command(qemu);
            alone.current_dir(&self.folder);
            let pair = [measure(alone)?, measure(self.record(options, qemu))?];
            after().map(|()| pair)
        };
        (0..count).map(pair).collect()
    }
}

/// The median of `ratios`, with the least and the greatest.
fn spread(ratios: impl Iterator<Item = f64>) -> Result<String> {
    let all = Vec::from_iter(ratios.map(|ratio| 100.0 * (ratio - 1.0)));
    let [least, most] = [f64::min, f64::max].map(|pick| all.iter().copied().fold(f64::NAN, pick));
    Ok(format!("{:+.0}% ({least:+.0} to {most:+.0})", median(all)?))
}

fn measure(mut command: Command) -> Result<Cost> {
    let ((output, input), started) = (std::io::pipe()?, Instant::now());
    let mut child =
        command.stdin(Stdio::null()).stdout(input.try_clone()?).stderr(input).spawn()?;
    drop(command);
    let process = child.id();
    let memory = thread::spawn(move || peak_megabytes(process));
    let mut done = None;
    for line in BufReader::new(output).split(b'\n') {
        if line?.trim_ascii().ends_with(b"done") {
            done = Some((started.elapsed(), ticks(process)?[0]));
        }
    }
    // It has ended by then, and its times can be read until it is waited for.
    let megabytes = memory.join().ok().context("cannot follow its memory")?;
    let (end, [own, children]) = (started.elapsed(), ticks(process)?);
    child.wait()?;
    let (done, own_until_done) = done.context("the guest did not finish its work")?;
    Ok(Cost {
        ticks: own + children,
        ticks_until_done: own_until_done + children,
        seconds: done.as_secs_f64(),
        seconds_after: (end - done).as_secs_f64(),
        megabytes,
    })
}

/// Of the process itself, and of the children that it has waited for.
fn ticks(process: u32) -> Result<[f64; 2]> {
    let status = fs::read_to_string(format!("/proc/{process}/stat"))?;
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
    let times = fields.map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    Ok([times[0] + times[1], times[2] + times[3]])
}

/// Follows the process until it has ended.
fn peak_megabytes(process: u32) -> f64 {
    let read = || {
        sleep(Duration::from_millis(20));
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<f64>().ok()
    };
    std::iter::from_fn(read).fold(0.0, f64::max) * 1024.0 / 1e6
}
