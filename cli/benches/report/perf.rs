//! Recording with `perf`, and reading its samples back so that both tools get the same ones.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub const RATE: u64 = 20_000;

const SAMPLE_RECORD: u32 = 9;
/// Entries of a call chain from here up are markers, not addresses.
const FIRST_MARKER: u64 = -4095i64 as u64;

/// The PC, then its callers.
pub type Stack = Vec<u64>;

/// Records exactly `count` samples of `program` into `data`, and returns their stacks.
pub fn record(program: &Path, data: &Path, count: usize) -> Result<Vec<Stack>> {
    // CPU time, not wall time, so that a busy machine gives as many. The limit kills the program.
    let script = format!("ulimit -t {}; exec \"$0\"", count as u64 * 5 / 4 / RATE + 1);
    let period = format!("--count={}", 1_000_000_000 / RATE);
    let mut perf = Command::new("perf");
    perf.args(["record", "--event=cpu-clock:u", &period, "--call-graph=fp", "--no-buildid"]);
    let said = perf.arg("-o").arg(data).args(["sh", "-c", &script]).arg(program).output()?.stderr;
    let failed = || format!("perf recorded too little: {}", String::from_utf8_lossy(&said));

    let mut file = fs::read(data).with_context(failed)?;
    let number = |at: usize| u64::from_le_bytes(file[at..at + 8].try_into().expect("eight bytes"));
    let (start, size) = (number(40) as usize, number(48) as usize);
    let (mut at, mut samples) = (start, Vec::new());
    while samples.len() < count {
        ensure!(at < start + size, failed());
        if number(at) as u32 == SAMPLE_RECORD {
            // After the record's header: PC, process and thread, time, and the chain with its length.
            let chain = (0..number(at + 32) as usize).map(|index| number(at + 40 + 8 * index));
            let stack: Vec<u64> = chain.filter(|&address| address < FIRST_MARKER).collect();
            ensure!(stack.first() == Some(&number(at + 8)), "this perf lays out samples otherwise");
            samples.push(stack);
        }
        at += (number(at) >> 48) as usize;
    }

    // Cut out the later samples. The table of the sections that follow them must stay next.
    let sections: u32 = (0..4).map(|word| number(72 + 8 * word).count_ones()).sum();
    file.copy_within(start + size..start + size + 16 * sections as usize, at);
    file[48..56].copy_from_slice(&((at - start) as u64).to_le_bytes());
    fs::write(data, file)?;
    Ok(samples)
}
