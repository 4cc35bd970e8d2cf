//! What it costs to find a kernel in a large tree, among stale builds.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::guest::{self, EH_FRAME};
use crate::shell::{Run, cargo, target_dir};
use crate::{gcc, qemu};

const ARCH: Arch = Arch::Riscv64;
const FILES: usize = 100_000;
const ENDINGS: [&str; 10] = [".c", ".c", ".h", ".h", ".rs", ".o", ".o", ".d", ".txt", ""];
/// Each has this much code of its own beside the kernel's.
const STALE_BUILDS: usize = 100;
const STALE_KIB: usize = 1024;
const PAIRS: usize = 5;

pub fn run() -> Result<()> {
    qemu::install(ARCH).and(gcc::install(ARCH))?;
    cargo("build --release --package tickprof-cli").run()?;
    let (tickprof, folder) = (target_dir("release")?.join("tickprof"), target_dir("bench/search")?);
    let [small, large] = ["small", "large"].map(|name| folder.join(name));
    for tree in [&small, &large] {
        fs::create_dir_all(tree)?;
        guest::kernel(ARCH, "split", EH_FRAME, &tree.join("kernel.elf"))?;
        let mut objcopy = gcc::tool(ARCH, "objcopy");
        objcopy.current_dir(tree).args(["-Obinary", "kernel.elf", "kernel.bin"]).run()?;
    }
    fill(&large)?;

    let seconds = |tree: &Path| {
        let (mut record, started) = (Command::new(&tickprof), Instant::now());
        record.current_dir(tree).args([
            "record",
            "-o",
            "../recording",
            "--duration",
            "200ms",
            "--",
        ]);
        let said = record.args(guest::qemu(ARCH, Path::new("kernel.bin"))).output()?.stderr;
        let said = String::from_utf8_lossy(&said);
        ensure!(said.contains("found by their code: kernel.elf\n"), "{said}");
        Ok(started.elapsed().as_secs_f64())
    };
    let pairs = (0..PAIRS).map(|_| Ok(seconds(&large)? - seconds(&small)?));
    let mut added = pairs.collect::<Result<Vec<f64>>>()?;
    added.sort_by(f64::total_cmp);
    println!(
        "{FILES} files and {STALE_BUILDS} stale builds of {STALE_KIB} KiB add {:.2} s to a \
         recording (1 s)",
        added[PAIRS / 2]
    );
    Ok(fs::remove_dir_all(folder)?)
}

fn fill(tree: &Path) -> Result<()> {
    guest::module(ARCH, "-DNAME=part -DFACTOR=5", &tree.join("part.o"))?;
    let object = fs::read(tree.join("part.o"))?;
    for number in 0..FILES {
        let folder = tree.join(format!("{}/{}", number / 2500, number / 50));
        let ending = ENDINGS[number % ENDINGS.len()];
        fs::create_dir_all(&folder)?;
        let content = if ending == ".o" { &object[..] } else { b"some text\n" };
        fs::write(folder.join(format!("file{number}{ending}")), content)?;
    }
    let mut state = 1_u64;
    let mut noise = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 56) as u8
    };
    for number in 0..STALE_BUILDS {
        let stale = tree.join(format!("kernel-{number:016x}"));
        guest::kernel(ARCH, "split", &format!("{EH_FRAME} -DSEED={}", number + 2), &stale)?;
        fs::write(tree.join("noise"), Vec::from_iter((0..STALE_KIB << 10).map(|_| noise())))?;
        let add = "--add-section .more=noise --set-section-flags .more=alloc,code \
                   --change-section-address .more=0x80100000";
        let mut objcopy = gcc::tool(ARCH, "objcopy");
        objcopy.current_dir(tree).args(add.split_whitespace()).arg(stale).read()?;
    }
    Ok(())
}
