//! Relocatable modules are found wherever a loader has put their sections.

use std::fs;

use xtask::arch::Arch;
use xtask::gcc;
use xtask::guest::{self, DEBUG_FRAME, EH_FRAME};
use xtask::shell::Run;

use crate::harness::{ARCHITECTURES, Guest};

/// The kernel runs `one` and `two` in turn at one place, and `one` at a second as well.
const LOADS: [(&str, u64); 3] = [("one", 0), ("two", 0), ("one", 0x1_0000)];

/// Builds the modules, and returns QEMU's options that load them. A linker stands in for the kernel's
/// loader, and leaves no file but its image.
fn build(guest: &Guest, flags: &str) -> String {
    let (arch, base) = (guest.arch, guest::load_address(guest.arch) + 0x40_0000);
    guest.build("modules", &format!("{EH_FRAME} -DMODULES={base:#x}"), "kernel.elf");
    for (name, factor) in [("one", 1_664_525), ("two", 22_695_477)] {
        let flags = format!("{flags} -g -DNAME={name} -DFACTOR={factor}");
        guest::module(arch, &flags, &guest.path(&format!("{name}.ko"))).unwrap();
    }
    let mut options = String::new();
    for (index, (name, offset)) in (0..).zip(LOADS) {
        let script = format!(
            "SECTIONS {{ . = {}; .entry : {{ *(.entry) }} . += 0x1234; .text : {{ *(.text) }} \
             . += 0x100; .short : {{ *(.short) }} /DISCARD/ : {{ *(.eh_frame .note.*) }} }}",
            base + offset
        );
        fs::write(guest.path("module.ld"), script).unwrap();
        let narrow = match arch {
            Arch::I386 => "-melf_i386",
            Arch::Riscv32 => "-melf32lriscv",
            _ => "",
        };
        let link =
            format!("{narrow} --no-relax -e0 -Tmodule.ld -Rkernel.elf {name}.ko -o image{index}");
        for (tool, line) in [("ld", link), ("objcopy", format!("-Obinary image{index}"))] {
            let mut tool = gcc::tool(arch, tool);
            tool.current_dir(guest.path("")).args(line.split_whitespace()).read().unwrap();
        }
        let place = base + 0x2_0000 + index * 0x2000;
        options += &format!(" -device loader,file=image{index},addr={place:#x},force-raw=on");
    }
    options
}

#[track_caller]
fn assert_whole(guest: &Guest, folded: &testkit::Folded) {
    let arch = guest.arch;
    for name in ["one", "two"] {
        let [entry, step, poll, inner] =
            ["entry", "step", "poll", "loop"].map(|end| format!("{name}_{end}"));
        for leaf in [&*inner, "stir"] {
            let whole = ["_start", "kernel_main", "modules", &entry, &step, &poll, leaf];
            assert!(folded.under(&whole) > 0, "{arch}: {whole:?} in {folded:?}");
        }
    }
    let is_of = |frames: &[String], name: &str| frames.iter().any(|of| of.starts_with(name));
    assert_eq!(folded.weight_where(|of| is_of(of, "one") && is_of(of, "two")), 0, "{arch}");
    // A short section that runs before any other of its module has been seen is not found.
    assert!(folded.under(&["_start"]) * 100 >= folded.total() * 97, "{arch}: {folded:?}");
}

#[test]
fn modules_that_come_and_go_have_names_lines_and_callers() {
    for (arch, flags) in ARCHITECTURES.into_iter().zip([EH_FRAME, DEBUG_FRAME].repeat(3)) {
        let guest = Guest::empty(arch);
        let loads = build(&guest, flags);
        guest.record_past("", &guest.qemu(&loads), "working\n", 300);
        assert_whole(&guest, &guest.folded(&["--mode", "kernel"]));
        assert!(guest.read("record.err").contains("two.ko"), "{}", guest.read("record.err"));

        let recording = guest.path("recording");
        let lines =
            testkit::tickprof_json(["report", "--json", "--by=line", recording.to_str().unwrap()]);
        let mut rows = lines["groups"][0]["rows"].as_array().unwrap().iter();
        let row = rows.find(|row| row["function"] == "one_loop").unwrap();
        assert!(row["name"].as_str().unwrap().ends_with("module.c:9"), "{arch}: {row}");
    }
}

#[test]
fn a_module_may_be_named_or_be_called_as_an_object_file_is_and_a_stale_one_is_passed_over() {
    let guest = Guest::empty(Arch::Riscv64);
    let loads = build(&guest, guest::CODE_ALONE);
    let stale = "-DNAME=old -DFACTOR=22695479";
    guest::module(guest.arch, stale, &guest.path("old.ko")).unwrap();
    fs::create_dir(guest.path(".hidden")).unwrap();
    fs::rename(guest.path("one.ko"), guest.path(".hidden/one.ko")).unwrap();
    fs::rename(guest.path("two.ko"), guest.path("two.o")).unwrap();
    let folded = guest.record_past("--elf .hidden/one.ko", &guest.qemu(&loads), "working\n", 300);
    assert_whole(&guest, &folded);
    assert!(!guest.read("record.err").contains("old.ko"), "{}", guest.read("record.err"));
}
