//! Samples from NMIs, FIQs and timers on four CPUs, raced by dumps, drains and control calls.
//!
//! `kernel_stub/soak` checks each sample itself, and fails on one that is torn or uncounted.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::kernel::{Image, fact};
use crate::qemu::Machine;
use crate::shell::target_dir;

/// Over all architectures. Threads add samples of their own.
const INTERRUPTS: u64 = 10_000_000;

pub fn run() -> Result<()> {
    let seed = SystemTime::UNIX_EPOCH.elapsed()?.subsec_micros();
    for arch in Arch::ALL {
        let (log, started) =
            (target_dir("soak")?.join(format!("kernel-{arch}.log")), Instant::now());
        eprintln!("{arch}: seed {seed}, progress in {}", log.display());
        let summary =
            soak(arch, INTERRUPTS.div_ceil(Arch::ALL.len() as u64), &format!("seed={seed}"), &log)?;
        println!("{arch}: {summary} seconds={}", started.elapsed().as_secs());
    }
    Ok(())
}

/// Takes at least `interrupts` samples from interrupts, and gives the kernel's summary.
pub fn soak(arch: Arch, interrupts: u64, options: &str, log: &Path) -> Result<String> {
    // A copy, so that a failure can be looked into after the next build.
    let kernel = log.with_extension("elf");
    fs::copy(Image::SOAK.build(arch)?, &kernel)?;
    let way = if arch == Arch::Riscv64 { "timer" } else { "unmaskable" };
    Machine::new(arch, &kernel, log)
        .append(&format!("way={way} interrupts={interrupts} {options}"))
        .cpus(4)
        .limit(Duration::from_secs(600 + interrupts / 500))
        .run()?;

    let text = fs::read_to_string(log)?;
    let mut summary = Vec::new();
    for name in [
        "interrupts",
        "taken",
        "kept",
        "lost",
        "cleared",
        "exact",
        "checked",
        "dumps",
        "reads",
        "controls",
    ] {
        let count: u64 = fact(&text, name)?;
        // A short run may lose nothing, and see no `clear` get through.
        ensure!(
            count > 0 || ["lost", "cleared"].contains(&name),
            "the soak proved nothing: {name}=0 in {}",
            log.display()
        );
        summary.push(format!("{name}={count}"));
    }
    ensure!(fact::<u64>(&text, "interrupts")? >= interrupts, "the soak ended early");
    Ok(summary.join(" "))
}
