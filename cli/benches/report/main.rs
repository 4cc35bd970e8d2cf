//! `cargo xtask bench report`: the command beside `perf report` on the same million samples, their
//! page in a browser, `top` for an hour, and every view and export on ten times as many.

mod perf;
mod top;

use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tickprof::format::{
    Architecture, Counts, End, Flags, Header, Record, Sample, SampleHead, Writer,
};

const MILLION: usize = 1_000_000;
const ROUNDS: usize = 3;
const TICKPROF: &str = env!("CARGO_BIN_EXE_tickprof");

/// For `ulimit -v`, in KiB.
const ADDRESS_SPACE: u32 = 1_000_000;
/// How many times as long ten times the samples may take.
const MOST_GROWTH: f64 = 12.0;

/// `DUMP` stands for the input. Each is given with something that it must print.
const COMMANDS: &[(&str, &str)] = &[
    ("report DUMP --elf workload", HOT),
    ("report DUMP --elf workload --by line --json", HOT),
    ("report DUMP --elf workload --tree", "descend"),
    ("report DUMP --elf workload --inverted", "descend"),
    ("report DUMP --elf workload --calls workload::parse", "descend"),
    ("report DUMP --elf workload --source workload::parse", "sort_by"),
    ("report DUMP --elf workload --from 1s", HOT),
    ("report DUMP --elf workload --group-by time", HOT),
    ("export DUMP --elf workload --format folded", HOT),
    ("export DUMP --elf workload --format folded --group-by time", HOT),
    ("export DUMP --elf workload --format svg", HOT),
    ("export DUMP --elf workload --format svg --group-by time", "descend"),
    ("export DUMP --elf workload --format html", HOT),
    ("export DUMP --elf workload --format pprof", ""),
    ("export DUMP --elf workload --format pprof --group-by time", ""),
    ("export DUMP --elf workload --format firefox", HOT),
    ("export DUMP --elf workload --format firefox --group-by time", HOT),
    ("export DUMP --elf workload -o DUMP.tickprof", ""),
    ("report DUMP.tickprof", HOT),
    ("diff DUMP DUMP --elf workload --json", HOT),
    ("diff DUMP DUMP --elf workload --format svg", HOT),
    ("info DUMP", "kept"),
];
/// A function that every table of the workload has.
const HOT: &str = "parse";

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:7.2} s {:4.0} MiB", self.seconds, self.mebibytes)
    }
}

/// Each returns the targets that it missed.
type Part = fn(&Path) -> Result<Vec<&'static str>>;
const PARTS: [(&str, Part); 4] =
    [("perf", beside_perf), ("page", in_a_browser), ("top", live), ("scale", at_scale)];

/// With the names of some parts, it runs only those, and keeps its inputs for the next time.
fn main() -> Result<()> {
    // It also stays if a target is missed, for profiling the command on.
    let folder = &Path::new(env!("CARGO_TARGET_TMPDIR")).join("report");
    let named: Vec<String> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let is_part = |word: &String| PARTS.iter().any(|(name, _)| name == word);
    ensure!(named.iter().all(is_part), "the parts are {:?}", PARTS.map(|(name, _)| name));
    if named.is_empty() || !folder.join("hour").exists() {
        write_inputs(folder)?;
    }
    let mut missed: Vec<&str> = Vec::new();
    for (name, part) in PARTS {
        if named.is_empty() || named.iter().any(|word| word == name) {
            missed.extend(part(folder)?);
        }
    }
    ensure!(
        missed.is_empty(),
        "missed, on the files in {}: {}",
        folder.display(),
        missed.join("; ")
    );
    if named.is_empty() {
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}

fn write_inputs(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let workload = folder.join("workload");
    build_workload(&workload)?;
    println!("recording a million samples with perf, for about a minute of CPU time");
    let samples = perf::record(&workload, &folder.join("perf.data"), MILLION)?;
    for (name, count) in [("tenth", MILLION / 10), ("million", MILLION), ("tenfold", 10 * MILLION)]
    {
        write_dump(&folder.join(name), &samples, count, perf::RATE)?;
    }
    write_dump(&folder.join("hour"), &samples, (top::RATE * top::SECONDS) as usize, top::RATE)?;
    let distinct =
        |samples: &[perf::Stack]| samples.iter().collect::<std::collections::HashSet<_>>().len();
    let frames: usize = samples.iter().map(Vec::len).sum();
    println!(
        "{:.1} frames a sample; {} distinct stacks, {} in the first tenth",
        frames as f64 / MILLION as f64,
        distinct(&samples),
        distinct(&samples[..MILLION / 10])
    );
    Ok(())
}

fn beside_perf(folder: &Path) -> Result<Vec<&'static str>> {
    measure(folder, TICKPROF, "export million --elf workload -o million.tickprof", "")?;
    let contenders = [
        // The nearest to our table: self and total by function, with no graph under each row.
        ("perf", "report --stdio --children --call-graph none --no-inline --sort symbol"),
        // The least that perf can do: self time alone, with the stacks unread.
        ("perf", "report --stdio --no-children --call-graph none --no-inline --sort symbol"),
        (TICKPROF, "report tenth --elf workload"),
        (TICKPROF, "report million --elf workload"),
        (TICKPROF, "report tenfold --elf workload"),
        (TICKPROF, "report million.tickprof"),
    ];
    let best = best_of(|index| measure(folder, contenders[index].0, contenders[index].1, HOT))?;
    println!("CPU time and peak memory, best of {ROUNDS} interleaved runs:");
    for ((program, arguments), cost) in contenders.iter().zip(best) {
        println!("{cost}  {} {arguments}", program.replace(TICKPROF, "tickprof"));
    }

    let [_, perf, tenth, million, tenfold, recording] = best;
    Ok(missed(&[
        ("time on a million, over perf's --no-children", million.seconds / perf.seconds, 1.0),
        ("the same for their recording", recording.seconds / perf.seconds, 1.0),
        ("time on a million, over a tenth of them", million.seconds / tenth.seconds, MOST_GROWTH),
        ("memory on ten million, over a million", tenfold.mebibytes / million.mebibytes, 1.1),
    ]))
}

fn in_a_browser(folder: &Path) -> Result<Vec<&'static str>> {
    measure(folder, TICKPROF, "export million --elf workload -o million.html", "")?;
    let (page, script) = (folder.join("million.html"), "/benches/report/page.js");
    let ran = Command::new("node")
        .arg(env!("CARGO_MANIFEST_DIR").to_owned() + script)
        .arg(&page)
        .output()?;
    let times = serde_json::from_slice(&ran.stdout);
    let [open, drag]: [f64; 2] =
        times.with_context(|| String::from_utf8_lossy(&ran.stderr).into_owned())?;
    Ok(missed(&[
        ("the page's size in MB", page.metadata()?.len() as f64 / 1e6, 10.0),
        ("seconds until it has opened", open / 1e3, 2.0),
        ("milliseconds to answer a drag", drag, 100.0),
    ]))
}

fn live(folder: &Path) -> Result<Vec<&'static str>> {
    let [early, late]: [top::Cost; 2] = top::measure(folder)?;
    println!(
        "top has {:.0} MiB at first, and {:.0} an hour later",
        early.mebibytes, late.mebibytes
    );
    Ok(missed(&[
        ("percent of a core that top takes at first", early.percent_of_core, 2.0),
        ("the same an hour later", late.percent_of_core, 2.0),
        ("its memory then, over that at first", late.mebibytes / early.mebibytes, 1.25),
    ]))
}

/// Prints each figure with its limit, and returns the names of those that are over it.
fn missed(targets: &[(&'static str, f64, f64)]) -> Vec<&'static str> {
    for (what, figure, limit) in targets {
        println!("{figure:7.2}  {what} (at most {limit})");
    }
    targets.iter().filter(|(_, figure, limit)| figure > limit).map(|of| of.0).collect()
}

/// Returns the commands that grew too much. One that runs out of memory is an error.
fn at_scale(folder: &Path) -> Result<Vec<&'static str>> {
    println!(
        "a million and ten million, under ulimit -v {ADDRESS_SPACE} (at most {MOST_GROWTH} x):"
    );
    let mut missed = Vec::new();
    for &(command, expected) in COMMANDS {
        let commands = ["million", "tenfold"].map(|dump| command.replace("DUMP", dump));
        let [million, tenfold] = best_of(|at| measure(folder, TICKPROF, &commands[at], expected))?;
        let growth = tenfold.seconds / million.seconds;
        println!("{million} {tenfold} {growth:5.1} x  {}", command.replace(" --elf workload", ""));
        missed.extend((growth > MOST_GROWTH).then_some(command));
    }
    Ok(missed)
}

/// The least cost of each of `N` things, which take turns.
fn best_of<const N: usize>(measure: impl Fn(usize) -> Result<Cost>) -> Result<[Cost; N]> {
    let mut best = [Cost { seconds: f64::INFINITY, mebibytes: f64::INFINITY }; N];
    for index in (0..ROUNDS).flat_map(|_| 0..N) {
        let cost = measure(index)?;
        best[index].seconds = best[index].seconds.min(cost.seconds);
        best[index].mebibytes = best[index].mebibytes.min(cost.mebibytes);
    }
    Ok(best)
}

/// Static and not relocated, so that its addresses in memory are those in its file.
fn build_workload(path: &Path) -> Result<()> {
    let flags = "--edition=2024 -O -g -Cforce-frame-pointers=yes -Crelocation-model=static \
                 -Ctarget-feature=+crt-static -o";
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/report/workload.rs");
    let status = Command::new("rustc").arg(source).args(flags.split(' ')).arg(path).status()?;
    ensure!(status.success(), "the workload did not build");
    Ok(())
}

/// Writes a dump of `count` samples, one interval apart, going round and round `samples`.
fn write_dump(path: &Path, samples: &[perf::Stack], count: usize, rate: u64) -> Result<()> {
    let (mut file, mut writer) = (File::create(path)?, Writer::new(1));
    let (architecture, clock_hz): (Architecture, u64) = (Architecture::Other, 1_000_000);
    writer.write(&[Record::Header(Header { architecture, rate, clock_hz, ..Header::default() })]);
    let mut times_of_samples = (0..).step_by((clock_hz / rate) as usize);
    for batch in samples.chunks(1000).cycle().take(count / 1000) {
        let records = batch.iter().map(|stack| {
            let (pc, time, flags) = (stack[0], times_of_samples.next(), Flags::FRAME_POINTERS);
            let head =
                SampleHead { pc, time, flags, thread: Some(1), count: 1, ..Default::default() };
            Record::Sample(Sample { head, callers: &stack[1..] })
        });
        writer.write(&Vec::from_iter(records));
        file.write_all(writer.take().as_bytes())?;
    }
    let counts = Counts { taken: count as u64, ..Counts::default() };
    writer.write(&[Record::Counts(counts), Record::End(End { lines: writer.sequence() + 1 })]);
    Ok(file.write_all(writer.take().as_bytes())?)
}

/// Runs `program` in the limited address space. Its output must have `expected`.
fn measure(folder: &Path, program: &str, arguments: &str, expected: &str) -> Result<Cost> {
    let mut time = Command::new("time");
    time.current_dir(folder).args(["--format=%U %S %M", "--output=cost", "sh", "-c"]);
    time.arg(format!("ulimit -v {ADDRESS_SPACE} && exec \"$0\" {arguments} > output")).arg(program);
    let ran = time.stdin(Stdio::null()).output()?;
    let said = String::from_utf8_lossy(&ran.stderr);
    ensure!(ran.status.success(), "{program} {arguments} failed: {said}");
    ensure!(
        memchr::memmem::find(&fs::read(folder.join("output"))?, expected.as_bytes()).is_some(),
        "{program} {arguments} did not print `{expected}`: {said}"
    );
    let cost = fs::read_to_string(folder.join("cost"))?;
    let numbers: Vec<f64> = cost.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let &[user, system, kibibytes] = numbers.first_chunk().context("GNU time is needed")?;
    Ok(Cost { seconds: user + system, mebibytes: kibibytes / 1024.0 })
}
