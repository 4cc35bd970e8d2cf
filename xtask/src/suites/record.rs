//! `tickprof record` on kernels without a profiler, in `tests/record`, under two versions of QEMU.

use std::env;

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::{Package, newer_qemu, system_packages};
use crate::shell::{Run, cargo};
use crate::{gcc, qemu};

/// These show nothing that depends on QEMU's version, and take long.
const ONCE: [&str; 7] = [
    "launchers::",
    "stacks_are_whole_with",
    "stacks_are_whole_from_debug",
    "the_split_holds",
    "that_is_killed_or_hangs",
    "that_is_busy",
    "another_build",
];

pub fn run() -> Result<()> {
    Arch::ALL.into_iter().try_for_each(|arch| qemu::install(arch).and(gcc::install(arch)))?;
    system_packages(&[Package::program("make", "make")])?;
    let tests = || cargo("test --package record-tests --");
    tests().run()?;
    match newer_qemu() {
        Ok(folder) => {
            let path = env::var_os("PATH").unwrap_or_default();
            let path = env::join_paths([folder].into_iter().chain(env::split_paths(&path)))?;
            tests().args(ONCE.iter().flat_map(|test| ["--skip", test])).env("PATH", path).run()
        }
        Err(error) => {
            eprintln!("left out: the same under QEMU 10: {error:#}");
            Ok(())
        }
    }
}
