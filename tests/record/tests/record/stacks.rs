//! Stacks are whole and true, however the kernel was built and wherever it lies.

use std::fs;

use testkit::Folded;
use xtask::arch::Arch;
use xtask::gcc;
use xtask::guest::{CODE_ALONE, DEBUG_FRAME, EH_FRAME, FRAME_POINTERS};
use xtask::shell::Run;

use crate::harness::{ARCHITECTURES, Guest, has, signal};
use crate::monitor::Monitor;

/// Every stack in the work is one that its code can have: `root`, and then its true callees.
#[track_caller]
fn assert_true_stacks(folded: &Folded, root: &str, context: &str) {
    assert!(folded.under(&["stir"]) > 0, "{context}: {folded:?}");
    let is_in_work = |frame: &String| {
        ["round_of", "work_", "batch", "stir"].iter().any(|of| frame.starts_with(of))
    };
    for (frames, _) in folded.0.iter().filter(|(frames, _)| frames.iter().any(is_in_work)) {
        let stack = frames.join(";") + ";";
        let is_true = |work| format!("{root};round_of_work;{work};batch;stir;").starts_with(&stack);
        assert!(["work_60", "work_30", "work_10"].into_iter().any(is_true), "{context}: {stack}");
    }
}

fn whole_stacks_with(flags: &str, record: fn(&Guest) -> Folded) {
    for arch in ARCHITECTURES {
        let guest = Guest::built_with(arch, "split", flags);
        assert_true_stacks(&record(&guest), "_start;kernel_main;split", &format!("{arch} {flags}"));
        assert_eq!(guest.info()["architecture"], arch.to_string());
    }
}

fn one_round(guest: &Guest) -> Folded {
    guest.stacks_of_one("round_of_work")
}

/// This one is on the ordinary clock.
#[test]
fn stacks_are_whole_from_eh_frame() {
    whole_stacks_with(EH_FRAME, |guest| guest.record("", 100, "stir"));
}

#[test]
fn stacks_are_whole_from_debug_frame() {
    whole_stacks_with(DEBUG_FRAME, one_round);
}

#[test]
fn stacks_are_whole_with_frame_pointers_and_no_tables() {
    whole_stacks_with(FRAME_POINTERS, one_round);
}

#[test]
fn stacks_are_whole_with_neither() {
    whole_stacks_with(CODE_ALONE, one_round);
}

#[test]
fn the_split_holds_with_interrupts_off_on_a_busy_host_too() {
    let guest = Guest::new(Arch::Riscv64, "split");
    let folded = guest.record("", 2000, "stir");
    // Five standard errors of the largest share, if half of the stops found the guest where it was.
    let bound = 5.0 * 100.0 * (0.6_f64 * 0.4 / 1000.0).sqrt();
    let shares = folded.shares(["work_60", "work_30", "work_10"]);
    let is_near = |(share, truth): (f64, f64)| (share - truth).abs() < bound;
    assert!(shares.into_iter().zip([60.0, 30.0, 10.0]).all(is_near), "{shares:?}");
    let info = guest.info();
    assert_eq!(info["flags"]["masked"], info["samples"]);
    assert_eq!(info["source"], "emulator");
}

#[test]
fn a_kernel_that_runs_elsewhere_than_it_was_linked_is_found_by_its_code() {
    for (arch, how) in ARCHITECTURES.into_iter().flat_map(|of| [(of, "moved"), (of, "mapped")]) {
        let folded = one_round(&Guest::new(arch, how));
        assert_true_stacks(&folded, &format!("_start;kernel_main;{how};split"), &arch.to_string());
    }
}

/// A signal that QEMU handles ends its wait for us, and the guest runs on while its stack is read.
#[test]
fn stacks_are_true_while_qemu_gets_signals() {
    let guest = Guest::built_with(Arch::Riscv64, "split", &format!("{EH_FRAME} -DSTIRS=1"));
    let mut record = guest.start_record("--rate 1000", &guest.qemu(Monitor::OPTION));
    let mut monitor = Monitor::connect(&guest);
    guest.await_work();
    for _ in 0..300 {
        signal(&guest.qemu_id(), "CONT");
        monitor.await_samples(1);
    }
    monitor.ask("quit");
    assert!(record.wait().success(), "{}", guest.read("record.err"));
    assert_true_stacks(&guest.folded(&[]), "_start;kernel_main;split", "riscv64");
    // About one signal in ten falls into a stop.
    assert!(guest.info()["lost_by_reason"]["unanswered"].as_u64() > Some(0));
}

#[test]
fn a_32_bit_kernel_on_a_64_bit_pc_is_i386() {
    let guest = Guest::new(Arch::I386, "split");
    let mut qemu = guest.qemu("");
    qemu[0] = "qemu-system-x86_64".to_owned();
    let folded = guest.stacks_in("--stop-at work_30", &qemu);
    assert_true_stacks(&folded, "_start;kernel_main;split", "i386");
    assert_eq!(guest.info()["architecture"], "i386");
}

#[test]
fn a_flat_kernel_has_stacks_along_frame_pointers_that_its_elf_names_later() {
    for arch in [Arch::Riscv64, Arch::Riscv32] {
        let guest = Guest::built_with(arch, "split", FRAME_POINTERS);
        // A hidden file is not found.
        let (elf, kept) = (guest.path("kernel.elf"), guest.path(".kept.elf"));
        fs::rename(&elf, &kept).unwrap();
        gcc::tool(arch, "objcopy").arg("-Obinary").arg(&kept).arg(elf).read().unwrap();
        guest.record_past("", &guest.qemu(""), "working\n", 50);
        assert!(guest.read("record.err").contains("--elf"));
        let folded = guest.folded(&["--elf", kept.to_str().unwrap()]);
        assert_true_stacks(&folded, "_start;kernel_main;split", &arch.to_string());
    }
}

#[test]
fn a_stack_that_is_too_deep_or_overwritten_says_so() {
    for arch in [Arch::X86_64, Arch::Riscv32] {
        let roots = |scenario, function| {
            let folded = Guest::new(arch, scenario).stacks_of_one("stir");
            let stacks = folded.0.into_iter().filter(|(frames, _)| has(frames, "stir"));
            Vec::from_iter(
                stacks.map(move |(frames, _)| (frames[0].clone(), frames[1] == function)),
            )
        };
        assert_eq!(roots("deep", "descend"), [("[truncated]".to_owned(), true)], "{arch}");
        assert_eq!(roots("smashed", "smash"), [("[unknown]".to_owned(), true)], "{arch}");
    }
}

#[test]
fn a_kernel_that_is_rebuilt_while_it_runs_keeps_its_names() {
    for script in ["mv new.elf kernel.elf", "cp new.elf kernel.elf", ": > kernel.elf"] {
        let guest = Guest::new(Arch::Riscv32, "split");
        guest.build("split", "-O0", "new.elf");
        let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(20);
        let mut shell = std::process::Command::new("sh");
        assert!(guest.start("sh", shell.args(["-c", script])).wait().success());
        record.signal("INT");
        record.wait();
        let folded = guest.folded(&[]);
        assert!(guest.samples_under("round_of_work") >= 10, "{script}: {folded:?}");
        assert_true_stacks(&folded, "_start;kernel_main;split", script);
    }
}

#[test]
fn a_large_kernel_keeps_its_lines_if_it_is_replaced_and_its_names_in_any_case() {
    for (script, has_lines) in [("rm kernel.elf", true), (": > kernel.elf", false)] {
        let guest = Guest::built_with(Arch::Riscv64, "split", xtask::guest::DEBUG_FRAME);
        fs::File::create(guest.path("zeros")).unwrap().set_len(65 << 20).unwrap();
        let mut objcopy = xtask::gcc::tool(guest.arch, "objcopy");
        objcopy.args(["--add-section", ".debug_more=zeros", "kernel.elf"]);
        assert!(guest.start("objcopy", &mut objcopy).wait().success());
        let mut record = guest.start_record("", &guest.qemu(Monitor::OPTION));
        guest.await_work();
        Monitor::connect(&guest).await_samples(20);
        let mut shell = std::process::Command::new("sh");
        assert!(guest.start("sh", shell.args(["-c", script])).wait().success());
        record.signal("INT");
        record.wait();
        assert_true_stacks(&guest.folded(&[]), "_start;kernel_main;split", script);
        let recording = guest.path("recording");
        let lines = testkit::tickprof(["report", "--by", "line", recording.to_str().unwrap()]);
        assert!(!has_lines || lines.stdout.contains("kernel.c:"), "{}", lines.stdout);
    }
}

#[test]
fn the_recording_reads_after_its_kernel_is_gone() {
    let guest = Guest::new(Arch::Aarch64, "split");
    one_round(&guest);
    let before = guest.folded(&[]);
    fs::remove_file(guest.path("kernel.elf")).unwrap();
    assert_eq!(guest.folded(&[]).0, before.0);
}
