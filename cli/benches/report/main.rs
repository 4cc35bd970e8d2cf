//! `cargo xtask bench report`: the command and `perf report` on the same million samples.

mod perf;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use tickprof::format::{Counts, End, Flags, Record, Sample, SampleHead, Writer};

const MILLION: usize = 1_000_000;
const ROUNDS: usize = 3;

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    mebibytes: f64,
}

fn main() -> Result<()> {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = folder.path();
    let workload = folder.join("workload");
    build_workload(&workload)?;
    println!("recording a million samples with perf, for about a minute of CPU time");
    let samples = perf::record(&workload, &folder.join("perf.data"), MILLION)?;
    write_dump(&folder.join("tenth"), &samples[..MILLION / 10], 1)?;
    write_dump(&folder.join("million"), &samples, 1)?;
    write_dump(&folder.join("tenfold"), &samples, 10)?;
    let distinct = |samples: &[perf::Sample]| {
        samples.iter().map(|sample| &sample.stack).collect::<std::collections::HashSet<_>>().len()
    };
    let frames: usize = samples.iter().map(|sample| sample.stack.len()).sum();
    println!(
        "{:.1} frames a sample; {} distinct stacks, {} in the first tenth",
        frames as f64 / MILLION as f64,
        distinct(&samples),
        distinct(&samples[..MILLION / 10])
    );

    let tickprof = env!("CARGO_BIN_EXE_tickprof");
    let contenders = [
        // The nearest to our table: self and total by function, with no graph under each row.
        ("perf", "report --stdio --children --call-graph none --no-inline --sort symbol"),
        // The least that perf can do: self time alone, with the stacks unread.
        ("perf", "report --stdio --no-children --call-graph none --no-inline --sort symbol"),
        (tickprof, "report tenth --elf workload"),
        (tickprof, "report million --elf workload"),
        (tickprof, "report tenfold --elf workload"),
    ];
    let mut best = [Cost { seconds: f64::INFINITY, mebibytes: f64::INFINITY }; 5];
    for _ in 0..ROUNDS {
        for ((program, arguments), best) in contenders.iter().zip(&mut best) {
            let cost = measure(folder, program, arguments)?;
            best.seconds = best.seconds.min(cost.seconds);
            best.mebibytes = best.mebibytes.min(cost.mebibytes);
        }
    }
    println!("CPU time and peak memory, best of {ROUNDS} interleaved runs:");
    for ((program, arguments), Cost { seconds, mebibytes }) in contenders.iter().zip(best) {
        let program = Path::new(program).file_name().and_then(OsStr::to_str).unwrap_or(program);
        println!("{seconds:7.2} s {mebibytes:6.0} MiB  {program} {arguments}");
    }

    let [perf, _, tenth, million, tenfold] = best;
    let targets = [
        ("time on a million, over perf's", million.seconds / perf.seconds, 1.0),
        ("time on a million, over a tenth of them", million.seconds / tenth.seconds, 12.0),
        ("time on ten million, over a million", tenfold.seconds / million.seconds, 12.0),
        ("memory on ten million, over a million", tenfold.mebibytes / million.mebibytes, 1.1),
    ];
    for (what, ratio, limit) in targets {
        println!("{ratio:7.2} x  {what} (at most {limit})");
    }
    ensure!(targets.iter().all(|(_, ratio, limit)| ratio <= limit), "a target was missed");
    Ok(())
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

/// Writes `samples` as one dump, `times` over.
fn write_dump(path: &Path, samples: &[perf::Sample], times: usize) -> Result<()> {
    let (mut file, mut writer) = (File::create(path)?, Writer::new(1));
    for batch in std::iter::repeat_n(samples, times).flat_map(|samples| samples.chunks(1000)) {
        let records = batch.iter().map(|perf::Sample { nanoseconds, stack }| {
            let (pc, time, flags) = (stack[0], Some(nanoseconds / 1000), Flags::FRAME_POINTERS);
            let head =
                SampleHead { pc, time, flags, thread: Some(1), count: 1, ..Default::default() };
            Record::Sample(Sample { head, callers: &stack[1..] })
        });
        writer.write(&Vec::from_iter(records));
        file.write_all(writer.take().as_bytes())?;
    }
    let counts = Counts { taken: (samples.len() * times) as u64, ..Counts::default() };
    writer.write(&[Record::Counts(counts), Record::End(End { lines: writer.sequence() + 1 })]);
    Ok(file.write_all(writer.take().as_bytes())?)
}

fn measure(folder: &Path, program: &str, arguments: &str) -> Result<Cost> {
    let mut time = Command::new("time");
    time.current_dir(folder).args(["--format=%U %S %M", "--output=cost", program]);
    let output = time.args(arguments.split(' ')).stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success()
            && String::from_utf8_lossy(&output.stdout).contains("workload::parse"),
        "{program} {arguments} did not name the workload's functions: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    let cost = fs::read_to_string(folder.join("cost"))?;
    let numbers: Vec<f64> = cost.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
    let &[user, system, kibibytes] = numbers.first_chunk().context("GNU time is needed")?;
    Ok(Cost { seconds: user + system, mebibytes: kibibytes / 1024.0 })
}
