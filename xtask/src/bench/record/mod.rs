//! What recording from outside costs a guest, and whether its shares are the linked-in profiler's.

mod cost;
pub mod counting;
mod linux;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use super::is_chosen;
use crate::arch::Arch;
use crate::guest::{self, EH_FRAME};
use crate::kernel::Image;
use crate::shell::{Run, cargo, target_dir};
use crate::{gcc, qemu};

/// Has QEMU log each stop and resume, with its time.
const TRACE: &str = "-msg timestamp=on -trace runstate_set -D states";
const WORK: [&str; 3] = ["work_60", "work_30", "work_10"];

struct Bench {
    tickprof: PathBuf,
    folder: PathBuf,
}

pub fn run() -> Result<()> {
    let bench = Bench::new()?;
    is_chosen("guests").then(|| bench.costs()).transpose()?;
    is_chosen("linux").then(|| bench.cost_to_linux()).transpose()?;
    if !is_chosen("stops") {
        return Ok(());
    }
    println!("\n| guest | floor | stop (1.2 ×) | with programs | of 1000 Hz (95%) |");
    println!("| --- | --- | --- | --- | --- |");
    for arch in Arch::ALL {
        let split = bench.kernel(arch, "split", "")?;
        let floor = bench.floor(arch, &split)?;
        let stop = |length: f64| format!("{length:.0} µs, {:.2} ×", length / floor);
        let (steady, rate) = (stop(bench.stop("", &split)?), bench.rate(&split)?);
        let changing =
            stop(bench.stop("--elf alpha --elf beta --elf stranger", &bench.programs(arch)?)?);
        println!("| {arch} | {floor:.0} µs | {steady} | {changing} | {rate:.1}% |");
    }
    println!("\n| demo | from outside (60/30/10, ±2) | linked in (±2) |\n| --- | --- | --- |");
    Arch::ALL.into_iter().try_for_each(|arch| bench.demo(arch))
}

fn words(qemu: &[String], more: &str) -> Vec<String> {
    qemu.iter().cloned().chain(more.split_whitespace().map(String::from)).collect()
}

fn median(mut values: Vec<f64>) -> Result<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().context("nothing was measured")
}

impl Bench {
    fn new() -> Result<Self> {
        Arch::ALL.into_iter().try_for_each(|arch| qemu::install(arch).and(gcc::install(arch)))?;
        cargo("build --release --package tickprof-cli").run()?;
        let tickprof = target_dir("release")?.join("tickprof");
        Ok(Self { tickprof, folder: target_dir("bench/record")? })
    }

    /// The command that boots it.
    fn kernel(&self, arch: Arch, scenario: &str, flags: &str) -> Result<Vec<String>> {
        let elf = self.folder.join(scenario);
        guest::kernel(arch, scenario, &format!("{EH_FRAME} {flags}"), &elf)?;
        Ok(guest::qemu(arch, &elf))
    }

    fn programs(&self, arch: Arch) -> Result<Vec<String>> {
        let address = guest::load_address(arch) + 0x40_0000;
        for name in ["alpha", "beta", "stranger"] {
            guest::program(arch, name, 200, address, &self.folder)?;
        }
        self.kernel(arch, "programs", &format!("-DPROGRAMS={address:#x}"))
    }

    fn tickprof(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.tickprof);
        command.current_dir(&self.folder).args(arguments.split_whitespace());
        command
    }

    fn record(&self, options: &str, qemu: &[String]) -> Command {
        let mut command = self.tickprof(&format!("record -o recording {options} --"));
        command.args(qemu);
        command
    }

    /// The median time for which the machine stood still, in microseconds by QEMU's own log.
    fn median_stop(&self) -> Result<f64> {
        let log = fs::read_to_string(self.folder.join("states"))?;
        let change = |line: &str| {
            let seconds: f64 = line.split_once('@')?.1.split_once(':')?.0.parse().ok()?;
            Some((seconds, line.ends_with("(paused)")))
        };
        let changes = Vec::from_iter(log.lines().filter_map(change));
        let stops = changes.windows(2).filter(|pair| pair[0].1 && !pair[1].1);
        median(stops.map(|pair| (pair[1].0 - pair[0].0) * 1e6).collect())
    }

    /// A bare stop, one read of the registers, one of 2 KiB of memory, and a resume.
    fn floor(&self, arch: Arch, qemu: &[String]) -> Result<f64> {
        let qemu = words(qemu, &format!("{TRACE} -gdb unix:stub,server=on,wait=off"));
        let mut command = guest::command(&qemu);
        command.current_dir(&self.folder).stdin(Stdio::null());
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        sleep(Duration::from_millis(500));
        let stopped = bare_stops(&self.folder.join("stub"), guest::load_address(arch));
        child.kill()?;
        child.wait()?;
        stopped.and(self.median_stop())
    }

    fn stop(&self, options: &str, qemu: &[String]) -> Result<f64> {
        self.record(&format!("--duration 3s {options}"), &words(qemu, TRACE)).read()?;
        self.median_stop()
    }

    fn rate(&self, qemu: &[String]) -> Result<f64> {
        self.record("--rate 1000 --duration 3s", qemu).read()?;
        let info: Value = serde_json::from_str(&self.tickprof("info recording --json").read()?)?;
        Ok(info["rate_achieved"].as_f64().context("the recording has no rate")? / 10.0)
    }

    /// Both profilers sample one run, without `-icount`.
    fn demo(&self, arch: Arch) -> Result<()> {
        fs::copy(Image::DEMO.build(arch)?, self.folder.join("demo"))?;
        let board = match arch {
            Arch::Aarch64 => "-cpu cortex-a72",
            Arch::Riscv64 => "-bios default",
            _ => "",
        };
        let qemu = words(&guest::qemu(arch, Path::new("demo")), &format!("-m 128M {board}"));
        let mut record = self.record("--rate 1000", &qemu);
        record.stdin(Stdio::null()).stderr(Stdio::null());
        // Its status is the guest's, which on x86_64 is never 0.
        record.stdout(File::create(self.folder.join("serial.log"))?).status()?;
        let shares = |input: &str| -> Result<String> {
            let folded = self.tickprof(&format!("export --format folded {input}")).read()?;
            let weight = |line: &str| line.rsplit(' ').next()?.parse::<f64>().ok();
            let under =
                |name| folded.lines().filter(|of| of.contains(name)).filter_map(weight).sum();
            let weights: [f64; 3] = WORK.map(under);
            let all: f64 = weights.iter().sum();
            Ok(weights.map(|weight| format!("{:.1}", 100.0 * weight / all)).join(" / "))
        };
        println!("| {arch} | {} | {} |", shares("recording")?, shares("serial.log --elf demo")?);
        Ok(())
    }
}

fn bare_stops(path: &Path, address: u64) -> Result<()> {
    let mut socket = UnixStream::connect(path)?;
    socket.set_read_timeout(Some(Duration::from_secs(5)))?;
    let mut answers = BufReader::new(socket.try_clone()?);
    let packet = |text: &str| format!("${text}#{:02x}", text.bytes().fold(0, u8::wrapping_add));
    let mut ask = |request: &str, awaited: u8| -> Result<()> {
        socket.write_all(request.as_bytes())?;
        Ok(answers.skip_until(awaited).map(drop)?)
    };
    // Connecting has stopped the machine. Only the answer to this has an `m`.
    ask(&packet("qfThreadInfo"), b'm')?;
    let (registers, memory, resume) =
        (packet("g"), packet(&format!("m{address:x},800")), packet("c"));
    for _ in 0..750 {
        ask(&resume, b'+')?;
        sleep(Duration::from_millis(4));
        ["\x03", &registers, &memory].into_iter().try_for_each(|request| ask(request, b'#'))?;
    }
    Ok(())
}
