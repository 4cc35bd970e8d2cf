//! What the profiler costs a kernel: instructions, stack, code and serial bytes. All are counts,
//! the same on every run.

use std::fs;

use anyhow::{Context, Result};

use crate::arch::Arch;
use crate::demo;
use crate::kernel::{Image, fact, objdump};
use crate::qemu::Machine;
use crate::shell::{Run, cargo, target_dir};

/// Each row's name, what the measurements call it, and the most that it is meant to be.
const ROWS: &[(&str, &str, Option<u64>)] = &[
    ("instructions: `record`, a PC", "pc_instructions", Some(80)),
    ("instructions: `record_stack`, 16 frames", "frames_instructions", Some(400)),
    ("instructions: the same with CPU, thread and time", "all_instructions", None),
    ("instructions: the same once phases or filters are used", "general_instructions", None),
    ("instructions: the same into counted stacks", "counted_instructions", None),
    ("instructions: 16 frames through `PageTables`", "paged_instructions", None),
    ("instructions: `record`, stopped", "pc_off_instructions", Some(15)),
    ("instructions: `record_stack`, stopped", "frames_off_instructions", Some(15)),
    ("stack bytes: `record_stack`", "all_stack", Some(512)),
    ("stack bytes: the same once phases or filters are used", "general_stack", Some(512)),
    ("stack bytes: the same into counted stacks", "counted_stack", Some(512)),
    ("stack bytes: `record_stack` through `PageTables`", "paged_stack", Some(512)),
    ("stack bytes: `dump`", "dump_stack", Some(512)),
    ("code bytes: `init`, `record_stack` and `dump`", "code", Some(12 << 10)),
    ("code bytes: the same at opt-level `s`", "small_code", Some(12 << 10)),
    ("code bytes: what `PageTables` add at opt-level 3", "paged_code", None),
    ("serial bytes a sample, in the demo's log", "serial", Some(16)),
];

pub fn run() -> Result<()> {
    let arches = [&Arch::ALL[..], &Arch::NARROW].concat();
    let measured: Vec<String> = arches.iter().copied().map(measure).collect::<Result<_>>()?;
    println!("| |{} target |", arches.iter().map(|arch| format!(" {arch} |")).collect::<String>());
    println!("| --- |{}", " ---: |".repeat(arches.len() + 1));
    for &(name, key, target) in ROWS {
        print!("| {name} |");
        for facts in &measured {
            let value: f64 = fact(facts, key)?;
            let is_over = target.is_some_and(|target| value > target as f64);
            print!(" {value}{} |", if is_over { " (over)" } else { "" });
        }
        println!(" {} |", target.map(|target| target.to_string()).unwrap_or_default());
    }
    Ok(())
}

/// All that is measured on `arch`, as words of the form `name=number`.
fn measure(arch: Arch) -> Result<String> {
    let log = target_dir("bench")?.join(format!("kernel-{arch}.log"));
    let image = if Arch::NARROW.contains(&arch) { Image::NARROW_BENCH } else { Image::SCENARIOS };
    Machine::new(arch, &image.build(arch)?, &log).append("scenario=bench").icount(0).run()?;
    let code = code_bytes(arch, Image::CODE_SIZE)?;
    Ok(format!(
        "{} code={code} paged_code={} small_code={} serial={:.1}",
        fs::read_to_string(log)?,
        code_bytes(arch, Image::PAGED_CODE_SIZE)? - code,
        code_bytes(arch, Image::CODE_SIZE.small())?,
        serial_bytes_per_sample(arch)?
    ))
}

/// The instructions and constants in a program that has nothing but the profiler.
fn code_bytes(arch: Arch, image: Image) -> Result<u64> {
    let headers = objdump("--section-headers", &image.build(arch)?)?;
    let size = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, ".text" | ".rodata" | ".data.rel.ro" | ".data", size, ..] => {
            u64::from_str_radix(size, 16).ok()
        }
        _ => None,
    };
    Ok(headers.lines().filter_map(size).sum())
}

/// Counts every line of the dump, with its header and its line end.
fn serial_bytes_per_sample(arch: Arch) -> Result<f64> {
    let log = demo::boot(arch)?.join("serial.log");
    let info = cargo("run --quiet --package tickprof-cli -- info --json").arg(&log).read()?;
    let info: serde_json::Value = serde_json::from_str(&info)?;
    let text = fs::read_to_string(log)?;
    let bytes: usize =
        text.split_inclusive('\n').filter(|line| line.contains("@tp")).map(str::len).sum();
    Ok(bytes as f64 / info["samples"].as_f64().context("the command counted no samples")?)
}
