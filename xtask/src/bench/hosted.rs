//! The hosted profiler beside pprof-rs, gperftools, `perf` and the floor. The contenders take turns,
//! and each figure is the median of its turns.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use anyhow::{Context, Result};

use super::is_chosen;
use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, target_dir};

type Figures = HashMap<String, f64>;
type FiguresByProfiler = HashMap<&'static str, Vec<Figures>>;

struct Bench {
    program: PathBuf,
    tickprof: PathBuf,
    file: PathBuf,
    is_root: bool,
}

impl Bench {
    fn once(&self, contender: &str, workload: &str, rate: u32) -> Result<Figures> {
        // Root would sample with privileges that a user does not have. `perf` keeps them, since it
        // counts on them whenever it is run by root.
        let is_perf = contender.starts_with("perf");
        let drops_privileges = self.is_root && !is_perf && contender != "outside";
        let mut command = Command::new(if drops_privileges { "setpriv" } else { "env" });
        if drops_privileges {
            command.args(["--inh-caps=-all", "--bounding-set=-all"]);
        }
        if is_perf {
            let stacks = if contender == "perf" { "fp" } else { "dwarf" };
            command.args(["perf", "record", "-qN", "--call-graph", stacks, "-e", "cpu-clock:u"]);
            command.args(["-F", &rate.to_string(), "-o"]).arg(&self.file);
        }
        if contender == "outside" {
            command.arg(&self.tickprof).args([
                "record",
                "--outside",
                "--rate",
                &rate.to_string(),
                "-o",
            ]);
            command.arg(&self.file);
        }
        let _ = fs::remove_file(&self.file);
        command.arg(&self.program);
        let printed = command
            .args([contender, workload, &rate.to_string()])
            .arg(&self.file)
            .stderr(Stdio::null())
            .read()?;
        let figure = |line: &str| {
            line.split_once('=').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
        };
        let mut figures: Figures = printed.lines().filter_map(figure).collect();
        if is_perf {
            let samples = Command::new("perf")
                .args(["script", "-G", "-F", "time", "-i"])
                .arg(&self.file)
                .read()?;
            figures.insert("samples".into(), samples.lines().count() as f64);
        }
        if contender == "outside" {
            let info =
                Command::new(&self.tickprof).args(["info", "--json"]).arg(&self.file).read()?;
            let samples = serde_json::from_str::<serde_json::Value>(&info)?["samples"].as_f64();
            figures.insert("samples".into(), samples.context("it has no samples")?);
        }
        Ok(figures)
    }

    /// Each contender's figures, turn by turn.
    fn turns(
        &self,
        contenders: &[&'static str],
        workload: &str,
        rate: u32,
        turns: usize,
    ) -> Result<FiguresByProfiler> {
        let mut runs = FiguresByProfiler::new();
        for &contender in contenders.iter().cycle().take(turns * contenders.len()) {
            runs.entry(contender).or_default().push(self.once(contender, workload, rate)?);
        }
        Ok(runs)
    }

    fn medians(
        &self,
        contenders: &[&'static str],
        workload: &str,
        rate: u32,
        turns: usize,
    ) -> Result<HashMap<&'static str, Figures>> {
        Ok(medians(&self.turns(contenders, workload, rate, turns)?))
    }
}

fn quartiles(values: impl Iterator<Item = f64>) -> [f64; 3] {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    [1, 2, 3].map(|quarter| values[values.len() * quarter / 4])
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    quartiles(values)[1]
}

/// Each contender's median of every figure.
fn medians(turns: &FiguresByProfiler) -> HashMap<&'static str, Figures> {
    let of = |runs: &[Figures]| {
        let figure = |name: &String| (name.clone(), median(runs.iter().map(|run| run[name])));
        runs[0].keys().map(figure).collect()
    };
    turns.iter().map(|(&contender, runs)| (contender, of(runs))).collect()
}

fn table(title: &str, contenders: &[&str], row: impl Fn(&str) -> String) {
    println!("\n{title}");
    contenders.iter().for_each(|contender| println!("  {contender:<16} {}", row(contender)));
}

pub fn verdict(target: &str, holds: bool) {
    println!("  target: {target}: {}", if holds { "holds" } else { "MISSED" });
}

pub fn run() -> Result<()> {
    let has_gperftools = || {
        Command::new("/sbin/ldconfig")
            .arg("-p")
            .read()
            .is_ok_and(|known| known.contains("libprofiler.so.0"))
    };
    system_packages(&[
        Package::program("perf", "linux-perf"),
        Package::new("gperftools", "libgoogle-perftools4", has_gperftools),
    ])?;
    let folder = target_dir("bench-hosted")?;
    // `perf record -g` needs frame pointers, and they do the others no harm.
    let mut build = cargo("build --release --package hosted-bench --target-dir");
    build
        .arg(&folder)
        .env("RUSTFLAGS", "-C force-frame-pointers=yes")
        .run()
        .context("cannot build the contenders")?;
    cargo("build --release --package tickprof-cli").run()?;
    let is_root = Command::new("id").arg("-u").read()?.trim() == "0";
    let bench = Bench {
        program: folder.join("release/hosted-bench"),
        tickprof: target_dir("release")?.join("tickprof"),
        file: folder.join("profile"),
        is_root,
    };
    for (name, measure) in [
        ("pause", pause as fn(&Bench) -> Result<()>),
        ("rates", rates),
        ("time-lost", slowdown),
        ("idle-threads", idle_threads),
        ("added-memory", memory),
    ] {
        if is_chosen(name) {
            measure(&bench)?;
        }
    }
    super::outside::run()
}

const CONTENDERS: [&str; 7] =
    ["floor", "tickprof", "outside", "perf", "perf-dwarf", "gperftools", "pprof-rs"];

/// The median of a figure over the floor's, turn by turn, since a virtual machine's signals get
/// slower and faster by the minute.
fn over_floor(figures: impl Fn(&str) -> Vec<f64>, contender: &str) -> f64 {
    median(figures(contender).into_iter().zip(figures("floor")).map(|(own, floor)| own / floor))
}

fn pause(bench: &Bench) -> Result<()> {
    let turns = bench.turns(&CONTENDERS, "one-busy", 10_000, 7)?;
    let pauses = |it: &str| turns[it].iter().map(|turn| turn["pause"]).collect::<Vec<_>>();
    table("Pause per sample at 10 kHz, 32 frames deep", &CONTENDERS, |it| {
        format!(
            "{:6.1} µs  {:5.2} × the floor",
            median(pauses(it).into_iter()),
            over_floor(pauses, it)
        )
    });
    verdict("at most 1.4 × the floor", over_floor(pauses, "tickprof") <= 1.4);
    Ok(())
}

/// Runs `work` beside a busy loop on each core.
fn on_a_busy_host<T>(work: impl FnOnce() -> T) -> T {
    let is_done = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    std::hint::spin_loop();
                }
            });
        }
        let result = work();
        is_done.store(true, Relaxed);
        result
    })
}

fn rates(bench: &Bench) -> Result<()> {
    for (title, workload, rate, is_host_busy, target) in [
        ("one busy thread", "one-busy", 1000, false, 97.0),
        ("one busy thread", "one-busy", 10_000, false, 97.0),
        ("one busy thread on a busy host", "one-busy", 1000, true, 97.0),
        ("one busy thread on a busy host", "one-busy", 10_000, true, 97.0),
        ("a worker that sleeps every 2 ms", "sleeper", 4000, false, 90.0),
        ("8 busy threads", "eight-busy", 4000, false, 90.0),
    ] {
        let run = || bench.turns(&CONTENDERS, workload, rate, 3);
        let turns = if is_host_busy { on_a_busy_host(run) } else { run() }?;
        let achieved = |it: &str| {
            median(
                turns[it]
                    .iter()
                    .map(|turn| 100.0 * turn["samples"] / turn["user_seconds"] / f64::from(rate)),
            )
        };
        table(&format!("Rate achieved at {rate} Hz, {title}"), &CONTENDERS, |it| {
            format!("{:6.1}%", achieved(it))
        });
        verdict(&format!("at least {target}%"), achieved("tickprof") >= target);
    }
    Ok(())
}

fn slowdown(bench: &Bench) -> Result<()> {
    // The machine's own gaps are several times a slow sampler's, so this takes many short turns.
    let turns = bench.turns(&[&CONTENDERS[..], &["none"]].concat(), "all-busy", 4000, 15)?;
    let costs = |it: &str| {
        let pairs = turns[it].iter().zip(&turns["none"]);
        pairs
            .map(|(own, none)| (own["stolen"] - none["stolen"]) / own["samples"])
            .collect::<Vec<_>>()
    };
    table("Time lost per sample with every core busy, at 4 kHz", &CONTENDERS, |it| {
        let ([low, cost, high], ratio) = (quartiles(costs(it).into_iter()), over_floor(costs, it));
        format!("{cost:6.1} µs, quartiles {low:.1} and {high:.1}; {ratio:5.2} × the floor")
    });
    verdict(
        "below pprof-rs",
        median(costs("tickprof").into_iter()) < median(costs("pprof-rs").into_iter()),
    );
    verdict("at most 1.5 × the floor", over_floor(costs, "tickprof") <= 1.5);
    let over_perf =
        costs("outside").into_iter().zip(costs("perf-dwarf")).map(|(own, perf)| own - perf);
    verdict("from outside, no more than perf-dwarf", median(over_perf) <= 0.0);
    Ok(())
}

fn idle_threads(bench: &Bench) -> Result<()> {
    let all = ["tickprof", "tickprof-wall"];
    let (without, with) =
        (bench.medians(&all, "no-idlers", 1000, 3)?, bench.medians(&all, "idlers", 1000, 3)?);
    let own = |it: &str| [&without, &with].map(|runs| runs[it]["own_cpu"]);
    table("The profiler's own CPU at 1 kHz, without and with 1,000 idle threads", &all, |it| {
        format!("{:6.1}% {:6.1}% of a core", own(it)[0], own(it)[1])
    });
    verdict("at most 2% on the cpu clock, with one busy thread", own("tickprof")[0] <= 2.0);
    verdict(
        "at most 5 points more beside the idle threads",
        all.iter().all(|it| own(it)[1] - own(it)[0] <= 5.0),
    );
    Ok(())
}

fn memory(bench: &Bench) -> Result<()> {
    let all = ["none", "tickprof", "gperftools", "pprof-rs"];
    let runs = bench.medians(&all, "memory", 1000, 1)?;
    let added = |it: &str| ["early", "late"].map(|when| runs[it][when] - runs["none"][when]);
    table("Added resident memory after 2 s and after 10 s", &all[1..], |it| {
        format!("{:6.1} {:6.1} MiB", added(it)[0], added(it)[1])
    });
    let [early, late] = added("tickprof");
    verdict("at most 2 MiB, and flat to 0.5 MiB", late <= 2.0 && late - early <= 0.5);
    Ok(())
}
