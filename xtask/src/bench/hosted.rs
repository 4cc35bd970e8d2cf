//! The hosted profiler beside pprof-rs, gperftools, `perf` and the floor. The contenders take turns,
//! and each figure is the median of its turns.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, target_dir};

type Figures = HashMap<String, f64>;
type Turns = HashMap<&'static str, Vec<Figures>>;

struct Bench {
    program: PathBuf,
    file: PathBuf,
}

impl Bench {
    fn once(&self, contender: &str, workload: &str, rate: u32) -> Result<Figures> {
        let mut command = Command::new(if contender == "perf" {
            "perf".as_ref()
        } else {
            self.program.as_os_str()
        });
        if contender == "perf" {
            command.args(["record", "-qgN", "-e", "cpu-clock", "-F", &rate.to_string(), "-o"]);
            command.arg(&self.file).arg(&self.program);
        }
        let printed = command
            .args([contender, workload, &rate.to_string()])
            .arg(&self.file)
            .stderr(Stdio::null())
            .read()?;
        let figure = |line: &str| {
            line.split_once('=').and_then(|(name, value)| Some((name.into(), value.parse().ok()?)))
        };
        let mut figures: Figures = printed.lines().filter_map(figure).collect();
        if contender == "perf" {
            let samples =
                Command::new("perf").args(["script", "-F", "time", "-i"]).arg(&self.file).read()?;
            figures.insert("samples".into(), samples.lines().count() as f64);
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
    ) -> Result<Turns> {
        let mut runs = Turns::new();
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

fn median(values: impl Iterator<Item = f64>) -> f64 {
    quartiles(values)[1]
}

/// Each contender's median of every figure.
fn medians(turns: &Turns) -> HashMap<&'static str, Figures> {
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

fn verdict(target: &str, holds: bool) {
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
    let bench =
        Bench { program: folder.join("release/hosted-bench"), file: folder.join("profile") };
    pause_and_rate(&bench)?;
    slowdown(&bench)?;
    idle_threads(&bench)?;
    memory(&bench)
}

fn pause_and_rate(bench: &Bench) -> Result<()> {
    let all = ["floor", "tickprof", "perf", "gperftools-wall", "gperftools", "pprof-rs"];
    let turns = bench.turns(&all, "one-busy", 10_000, 15)?;
    let (fast, slow) = (medians(&turns), bench.medians(&all, "one-busy", 1000, 3)?);
    let pause = |contender: &str| fast[contender]["pause"];
    // Turn by turn, since a virtual machine's signals get slower and faster by the minute.
    let over_floor = |contender: &str| {
        let pairs = turns[contender].iter().zip(&turns["floor"]);
        median(pairs.map(|(own, floor)| own["pause"] / floor["pause"]))
    };
    table("Pause per sample at 10 kHz, 32 frames deep", &all, |it| {
        format!("{:6.1} µs  {:5.2} × the floor", pause(it), over_floor(it))
    });
    verdict("at most 1.2 × the floor", over_floor("tickprof") <= 1.2);
    verdict(
        "at most a quarter of gperftools'",
        pause("tickprof") <= pause("gperftools-wall") / 4.0,
    );

    let achieved = |it: &str| {
        [(&slow, 1e3), (&fast, 1e4)]
            .map(|(runs, asked)| 100.0 * runs[it]["samples"] / runs[it]["seconds"] / asked)
    };
    table("Rate achieved at 1 kHz and at 10 kHz", &all, |it| {
        format!("{:6.1}% {:6.1}%", achieved(it)[0], achieved(it)[1])
    });
    verdict("at least 97%", achieved("tickprof").iter().all(|&percent| percent >= 97.0));
    Ok(())
}

fn slowdown(bench: &Bench) -> Result<()> {
    // The machine's own gaps are several times a slow sampler's, so this takes many short turns.
    let all = ["perf", "tickprof", "none", "pprof-rs", "gperftools"];
    let turns = bench.turns(&all, "all-busy", 1000, 41)?;
    let costs = |it: &str| {
        let pairs = turns[it].iter().zip(&turns["none"]);
        quartiles(pairs.map(|(own, none)| (own["stolen"] - none["stolen"]) / own["samples"]))
    };
    let shown = ["tickprof", "perf", "gperftools", "pprof-rs"];
    table("Time lost per sample with every core busy, at 1 kHz", &shown, |it| {
        let ([low, cost, high], samples) = (costs(it), medians(&turns)[it]["samples"]);
        format!("{cost:6.1} µs, quartiles {low:.1} and {high:.1}, over {samples} samples a turn")
    });
    for peer in ["gperftools", "pprof-rs"] {
        verdict(&format!("below {peer}"), costs("tickprof")[1] < costs(peer)[1]);
    }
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
    verdict("at most 5% more", all.iter().all(|it| own(it)[1] - own(it)[0] <= 5.0));
    Ok(())
}

fn memory(bench: &Bench) -> Result<()> {
    let all = ["none", "tickprof", "gperftools", "pprof-rs"];
    let runs = bench.medians(&all, "memory", 1000, 1)?;
    let added = |it: &str| ["early", "late"].map(|when| runs[it][when] - runs["none"][when]);
    table("Added resident memory after 2 s and after 20 s", &all[1..], |it| {
        format!("{:6.1} {:6.1} MiB", added(it)[0], added(it)[1])
    });
    let [early, late] = added("tickprof");
    verdict("at most 8 MiB, and flat to 0.5 MiB", late <= 8.0 && late - early <= 0.5);
    Ok(())
}
