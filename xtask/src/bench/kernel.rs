//! What the profiler costs a kernel: instructions, stack, code and serial bytes. All are counts,
//! the same on every run, so the tests hold them to the budgets here.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::demo;
use crate::kernel::{FOLDER, Image, fact, kernel_cargo, objdump};
use crate::qemu::Machine;
use crate::setup::for_target;
use crate::shell::{Run, cargo, target_dir};

#[derive(Clone, Copy)]
pub(super) enum Budget {
    None,
    AtMost(f64),
    /// 250 instructions, or 1.5 times the plain sampler's if that is more.
    NearPlain,
}

/// A row's name, what the measurements call it, and its budget.
pub struct Row(pub(super) &'static str, pub(super) &'static str, pub(super) Budget);

const STOPPED: Budget = Budget::AtMost(15.0);
const STACK: Budget = Budget::AtMost(512.0);
const CODE: Budget = Budget::AtMost(13_312.0);
pub(super) const WORD_ROW: Row = Row(
    "instructions: each further word of data on that stack",
    "word_instructions",
    Budget::AtMost(8.0),
);

/// What [`measure_calls`] gives.
#[rustfmt::skip]
pub const CALL_ROWS: &[Row] = &[
    Row("instructions: `record`, a PC", "pc_instructions", Budget::AtMost(80.0)),
    Row("instructions: a plain sampler, 16 frames", "plain_instructions", Budget::None),
    Row("instructions: `record_stack`, 16 frames", "frames_instructions", Budget::NearPlain),
    Row("instructions: the same with CPU, thread and time", "all_instructions", Budget::None),
    Row("instructions: the same once phases or filters are used", "general_instructions", Budget::None),
    Row("instructions: the same into counted stacks", "counted_instructions", Budget::None),
    Row("instructions: 16 frames through `PageTables`", "paged_instructions", Budget::None),
    Row("instructions: the same if the port does not pass the privilege", "unsaid_instructions", Budget::None),
    Row("instructions: 16 frames as `StackWords`", "words_instructions", Budget::None),
    WORD_ROW,
    Row("instructions: `record`, stopped", "pc_off_instructions", STOPPED),
    Row("instructions: `record_stack`, stopped", "frames_off_instructions", STOPPED),
    Row("stack bytes: `record_stack`", "all_stack", STACK),
    Row("stack bytes: the same once phases or filters are used", "general_stack", STACK),
    Row("stack bytes: the same into counted stacks", "counted_stack", STACK),
    Row("stack bytes: `record_stack` through `PageTables`", "paged_stack", STACK),
    Row("stack bytes: the same if the port does not pass the privilege", "unsaid_stack", STACK),
    Row("stack bytes: `record_stack` with `StackWords`", "words_stack", STACK),
    Row("stack bytes: `dump`", "dump_stack", STACK),
];

/// What [`measure_code`] gives.
pub const CODE_ROWS: &[Row] = &[
    Row("code bytes: `init`, `record_stack` and `dump`", "code", CODE),
    Row("code bytes: the same at opt-level `s`", "small_code", CODE),
];

const PAGED_CODE_ROWS: &[Row] =
    &[Row("code bytes: the same through `PageTables`", "paged_code", Budget::None)];

/// What [`measure_serial`] gives.
pub const SERIAL_ROWS: &[Row] =
    &[Row("serial bytes a sample, in the demo's log", "serial", Budget::AtMost(16.0))];

impl Budget {
    fn most(self, facts: &str) -> Result<f64> {
        Ok(match self {
            Self::None => f64::INFINITY,
            Self::AtMost(most) => most,
            Self::NearPlain => (1.5 * fact::<f64>(facts, "plain_instructions")?).max(250.0),
        })
    }

    fn text(self) -> String {
        match self {
            Self::None => String::new(),
            Self::AtMost(most) => most.to_string(),
            Self::NearPlain => "250, or 1.5 × plain".into(),
        }
    }
}

/// Fails if one of `rows` is over its budget in `facts`, which has words of the form `name=number`.
pub fn check(arch: impl Display, rows: &[Row], facts: &str) -> Result<()> {
    for &Row(name, key, budget) in rows {
        let (value, most) = (fact::<f64>(facts, key)?, budget.most(facts)?);
        ensure!(value <= most, "{name} is {value} on {arch}, and may be {most}");
    }
    Ok(())
}

pub fn run() -> Result<()> {
    let arches = Arch::ALL.into_iter().chain(Arch::NARROW);
    let columns = arches.map(|arch| Ok((arch.to_string(), measure(arch)?)));
    let rows = [CALL_ROWS, CODE_ROWS, PAGED_CODE_ROWS, SERIAL_ROWS];
    print_table(&columns.collect::<Result<Vec<_>>>()?, &rows, true)
}

/// `columns` are names and facts. Unless they are `all_held` to the budgets, some may be missing.
pub(super) fn print_table(
    columns: &[(String, String)],
    rows: &[&[Row]],
    all_held: bool,
) -> Result<()> {
    println!("| |{} budget |", columns.iter().map(|of| format!(" {} |", of.0)).collect::<String>());
    println!("| --- |{}", " ---: |".repeat(columns.len() + 1));
    for &Row(name, key, budget) in rows.iter().copied().flatten() {
        print!("| {name} |");
        for (_, facts) in columns {
            match fact::<f64>(facts, key) {
                Ok(value) if all_held && value > budget.most(facts)? => print!(" {value} (over) |"),
                Err(_) if !all_held => print!(" |"),
                value => print!(" {} |", value?),
            }
        }
        println!(" {} |", budget.text());
    }
    Ok(())
}

fn measure(arch: Arch) -> Result<String> {
    let calls = measure_calls(arch, &target_dir("bench")?.join(format!("kernel-{arch}.log")))?;
    let paged = code_bytes(&link_alone(arch.triple(), "paged_code_size", "3", "")?)?;
    let log = demo::boot(arch)?.join("serial.log");
    let info = cargo("run --quiet --package tickprof-cli -- info --json").arg(&log).read()?;
    let info: serde_json::Value = serde_json::from_str(&info)?;
    let samples = info["samples"].as_u64().context("the command counted no samples")?;
    let serial = measure_serial(&fs::read_to_string(log)?, samples);
    Ok(format!("{calls} {} paged_code={paged} {serial}", measure_code(arch)?))
}

/// Boots a kernel that counts the instructions and the stack of each call, and prints them to `log`.
pub fn measure_calls(arch: Arch, log: &Path) -> Result<String> {
    let image = if Arch::NARROW.contains(&arch) { Image::NARROW_BENCH } else { Image::SCENARIOS };
    Machine::new(arch, &image.build(arch)?, log).append("scenario=bench").icount(0).run()?;
    Ok(fs::read_to_string(log)?)
}

pub fn measure_code(arch: Arch) -> Result<String> {
    let bytes = |opt_level| code_bytes(&link_alone(arch.triple(), "code_size", opt_level, "")?);
    Ok(format!("code={} small_code={}", bytes("3")?, bytes("s")?))
}

/// Counts every line of the dump in `log`, with its header and its line end.
pub fn measure_serial(log: &str, samples: u64) -> String {
    let lines = log.split_inclusive('\n').filter(|line| line.contains("@tp"));
    format!("serial={:.1}", lines.map(str::len).sum::<usize>() as f64 / samples as f64)
}

/// Builds one of the programs of `kernel_stub/footprint`, which have nothing but the profiler.
pub fn link_alone(target: &str, program: &str, opt_level: &str, feature: &str) -> Result<PathBuf> {
    let mut build = kernel_cargo("build --quiet --release --package footprint --bin")?;
    for_target(build.arg(program), target)?.args(["--features", feature]);
    // A profile of its own would compile `core` again, where that is compiled here.
    for package in ["tickprof", "footprint"].into_iter().filter(|_| opt_level != "3") {
        let settings = format!("profile.release.package.{package}");
        build.arg(format!("--config={settings}.opt-level='{opt_level}'"));
        build.arg(format!("--config={settings}.debug=false"));
    }
    build.read()?;
    Ok(target_dir(Path::new(FOLDER).join(target).join("release"))?.join(program))
}

/// The instructions and constants in `elf`.
pub(super) fn code_bytes(elf: &Path) -> Result<u64> {
    let bytes = section_bytes(elf, &[".text", ".rodata", ".data.rel.ro", ".data"])?;
    ensure!(bytes > 4 << 10, "the linker kept only {bytes} bytes in {}", elf.display());
    Ok(bytes)
}

pub(super) fn section_bytes(elf: &Path, sections: &[&str]) -> Result<u64> {
    let headers = objdump("--section-headers", elf)?;
    let size = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, name, size, ..] if sections.contains(&name) => u64::from_str_radix(size, 16).ok(),
        _ => None,
    };
    Ok(headers.lines().filter_map(size).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_figure_over_its_budget_or_left_out_fails() {
        let walk = &CALL_ROWS[2..3];
        let passes = |facts| check(Arch::X86_64, walk, facts).is_ok();
        assert!(passes("plain_instructions=100 frames_instructions=250"));
        assert!(!passes("plain_instructions=100 frames_instructions=251"));
        assert!(passes("plain_instructions=200 frames_instructions=300"));
        assert!(!passes("plain_instructions=200 frames_instructions=301"));
        assert!(!passes("plain_instructions=200"));
    }
}
