//! `tickprof record` on kernels without a profiler, in `tests/record`, under three versions of QEMU.

use anyhow::Result;

use crate::arch::Arch;
use crate::setup::{NewerQemu, Package, system_packages};
use crate::shell::{Run, cargo};
use crate::{gcc, qemu};

/// QEMU 10 runs all tests but these, which show nothing that depends on the version and take long.
const ONCE: &[&str] = &[
    "modules::",
    "a_uefi_application",
    "a_listing_or_a_debug_file",
    "a_kernel_is_found_for",
    "boards::",
    "probe::",
    "launchers::",
    "tutorial::",
    "ten_million_get",
    "how_long_a_guest_idles",
    "stacks_are_whole_with",
    "stacks_are_whole_from_debug",
    "the_split_holds",
    "that_is_killed_or_hangs",
    "that_is_busy",
    "another_build",
];

/// QEMU 11 runs only these.
const ON_11: &[&str] = &[
    "counts_and_calls_are_those",
    "several_cpus_are_each_counted",
    "a_guest_never_waits",
    "stacks_are_whole_from_eh_frame",
    "a_guest_that_waits_for_a_disk",
    "a_guest_that_switches_itself_off",
    "a_machine_that_the_user_has_paused",
    "no_key_is_lost_and",
    "one_stop_serves_every_cpu",
];

pub fn run() -> Result<()> {
    Arch::ALL.into_iter().try_for_each(|arch| qemu::install(arch).and(gcc::install(arch)))?;
    system_packages(&[Package::program("make", "make"), gcc::ARM])?;
    let linker = Package::program("lld-link", "lld");
    let uefi = Package::file("/usr/share/ovmf/OVMF.fd", "ovmf");
    system_packages(&[Package::program("clang", "clang"), linker, uefi])?;
    let tests = || cargo("test --package record-tests --");
    let needs_10 = NewerQemu::V10.programs().is_err().then_some(["--skip", "on_qemu_10"]);
    tests().args(needs_10.iter().flatten()).run()?;
    let on_10 = Vec::from_iter(ONCE.iter().flat_map(|test| ["--skip", test]));
    for (version, filters) in [(NewerQemu::V10, &on_10[..]), (NewerQemu::V11, ON_11)] {
        match version.path() {
            Ok(path) => tests().args(filters).env("PATH", path).run()?,
            Err(error) => eprintln!("left out: the same under QEMU {version}: {error:#}"),
        }
    }
    Ok(())
}
