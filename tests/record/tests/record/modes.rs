//! Firmware, the kernel, user programs and idle CPUs are told apart.

use std::fs;

use xtask::arch::Arch;
use xtask::gcc;
use xtask::guest::{self, EH_FRAME};
use xtask::shell::Run;

use crate::harness::{ARCHITECTURES, Guest, STUB, wait_until};
use crate::relay;

#[test]
fn programs_at_one_address_are_told_apart_by_their_code() {
    for arch in ARCHITECTURES {
        let (guest, address) = (Guest::empty(arch), guest::load_address(arch) + 0x40_0000);
        for (name, turns) in [("alpha", 3), ("beta", 2), ("stranger", 1)] {
            guest::program(arch, name, turns, address, &guest.path("")).unwrap();
        }
        fs::remove_file(guest.path("stranger")).unwrap();
        guest.build("programs", &format!("{EH_FRAME} -DPROGRAMS={address:#x}"), "kernel.elf");
        guest.stacks_in("--elf . --start-at programs --stop-at end_round", &guest.qemu(""));

        let folded = guest.folded(&["--mode", "user", "--group-by", "program"]);
        let of = |program: &str| {
            folded.weight_where(|frames| frames[0] == format!("[program {program}]"))
        };
        assert!(
            of("alpha") > 0 && of("beta") > 0 && folded.under(&["[user]"]) > 0,
            "{arch}: {folded:?}"
        );
        for (frames, _) in &folded.0 {
            // What tells namesakes apart follows a space.
            let stack = Vec::from_iter(frames[1..].iter().map(|of| of.split(' ').next().unwrap()));
            match frames[0].strip_prefix("[program ") {
                None => assert!(!stack.contains(&"shared_loop"), "{arch}: {frames:?}"),
                Some(_) if frames[1] == "[callers not sampled]" => {}
                Some(name) => {
                    let whole =
                        ["_start", "program_main", name.trim_end_matches(']'), "shared_loop"];
                    assert!(whole.starts_with(&stack), "{arch}: {frames:?}");
                }
            }
        }
        assert_eq!(guest.folded(&[]).under(&["shared_loop"]), folded.under(&["shared_loop"]));
    }
}

#[test]
fn a_pc_s_bios_is_firmware_and_its_changes_of_mode_do_no_harm() {
    let guest = Guest::new(Arch::X86_64, "split");
    let all = guest.stacks_in("--stop-at work_30", &guest.qemu(""));
    let firmware = guest.folded(&["--mode", "firmware"]);
    assert!(firmware.total() > 0 && firmware.0.iter().all(|(frames, _)| frames == &["[firmware]"]));
    assert_eq!(all.under(&["_start"]) + firmware.total(), all.total(), "{all:?}");
}

#[test]
fn opensbi_is_firmware_also_when_the_kernel_calls_it() {
    let flags = format!("{EH_FRAME} -Wl,--defsym=load_address=0x80200000");
    let guest = Guest::built_with(Arch::Riscv64, "firmware_calls", &flags);
    guest.record("-bios default", 400, "firmware_calls");
    let kernel = guest.folded(&["--mode", "kernel"]);
    assert_eq!(kernel.under(&["_start"]), kernel.total(), "{kernel:?}");
    assert!(guest.folded(&["--mode", "firmware"]).total() > kernel.total());
}

#[test]
fn firmware_is_known_by_what_runs_whichever_options_load_it() {
    let flags = format!("{EH_FRAME} -Wl,--defsym=load_address=0x80200000");
    let guest = Guest::built_with(Arch::Riscv64, "firmware_calls", &flags);
    guest.build("firmware", "-O1", "firmware.elf");
    for (elf, flat) in [("firmware.elf", "firmware.bin"), ("kernel.elf", "kernel.bin")] {
        let mut objcopy = gcc::tool(guest.arch, "objcopy");
        objcopy.arg("-Obinary").arg(guest.path(elf)).arg(guest.path(flat)).read().unwrap();
    }
    fs::remove_file(guest.path("firmware.elf")).unwrap();
    let board = "qemu-system-riscv64 -nodefaults -display none -serial stdio -machine virt";
    for kernel in ["kernel.elf", "kernel.bin,addr=0x80200000"] {
        let line = format!("{board} -bios firmware.bin -device loader,file={kernel}");
        let command = Vec::from_iter(line.split(' ').map(String::from));
        // It may be that no sample lands in the kernel's own code.
        let all = guest.record_past("", &command, "working\n", 100);
        let is_bare = |frames: &[String]| frames.iter().any(|of| of.contains("0x80000"));
        assert!(all.under(&["[firmware]"]) > 0 && all.weight_where(is_bare) == 0, "{all:?}");
        // The second time, no file tells what the kernel is.
        let _ = fs::remove_file(guest.path("kernel.elf"));
    }
}

#[test]
fn a_halted_cpu_is_idle() {
    for arch in ARCHITECTURES {
        let guest = Guest::new(arch, "asleep");
        let all = guest.record("", 30, "rest").under(&["_start", "kernel_main", "asleep", "rest"]);
        // A stop can find it on its way there.
        let idle = guest.folded(&["--idle", "only"]).under(&["rest"]);
        assert!((all / 2..=all).contains(&idle) && idle > 0, "{arch}: {idle} of {all}");
    }
}

#[test]
fn a_cpu_that_waits_for_an_event_is_idle_though_qemu_keeps_it_running() {
    // With several CPUs, QEMU does not halt in `mwait`.
    for arch in [Arch::X86_64, Arch::Aarch64] {
        let guest = Guest::new(arch, "listening");
        let all = guest.record("-smp 2", 100, "listening").under(&["listening"]);
        let idle = guest.folded(&["--idle", "only"]).under(&["listening"]);
        assert!(idle > all * 3 / 4, "{arch}: {idle} of {all}");
    }
}

/// With KVM and HVF there is no translator, and a CPU in `wfi` is said to run.
#[test]
fn under_an_accelerator_a_cpu_that_waits_is_known_by_its_code() {
    const KVM: [[&str; 2]; 3] =
        [["Translation buffer", "only with accel=tcg"], ["halted ", "running"], ["thread_id", "x"]];
    // The second is HVF's, on whose host neither threads nor RAM can be read.
    for changes in [&KVM[..2], &KVM[..]] {
        for (scenario, is_idle) in [("asleep", true), ("split", false)] {
            let guest = Guest::new(Arch::Aarch64, scenario);
            let more = format!("{STUB} -semihosting-config target=native");
            let (_qemu, mut monitor) = guest.start_alone(&more);
            relay::start_changing(&guest, changes);
            guest.record_attached("--gdb relay", &mut monitor, 30);
            let info = guest.info();
            let [idle, all] =
                [&info["flags"]["idle"], &info["samples"]].map(|of| of.as_u64().unwrap());
            assert!(if is_idle { idle > all / 2 } else { idle == 0 }, "{idle} of {all}");
        }
    }
}

#[test]
fn one_stop_serves_every_cpu() {
    let guest = Guest::new(Arch::Riscv64, "several_cpus");
    guest.record("-smp 3", 100, "second_cpu");
    let info = guest.info();
    let samples = info["cpus"].as_array().unwrap().iter().map(|cpu| cpu["samples"].clone());
    assert_eq!(Vec::from_iter(samples), [(); 3].map(|()| info["emulator"]["stops"].clone()));
    let folded = guest.folded(&["--group-by", "cpu"]);
    for (cpu, function) in ["split", "second_cpu", "rest"].into_iter().enumerate() {
        let own = folded.under(&[&format!("[cpu {cpu}]"), "_start", "several_cpus", function]);
        assert!(own > 0 && own == folded.under(&[function]), "{folded:?}");
    }
}

#[test]
fn every_cluster_of_cpus_is_sampled_and_left_running() {
    // Its first CPU is a smaller one, with other registers, in a cluster of its own.
    let guest = Guest::new(Arch::Riscv64, "several_cpus");
    let (_qemu, mut monitor) =
        guest.start_alone(&format!("{STUB} -machine sifive_u -smp 3 -m 256M"));
    for _ in 0..2 {
        let mut record = guest.start_record("--gdb stub --elf kernel.elf --rate 1000", &[]);
        wait_until("it is sampled", || guest.read("record.err").contains("recording the machine"));
        monitor.await_samples(50);
        record.signal("INT");
        assert!(record.wait().success() && monitor.is_running());
        let folded = guest.folded(&["--group-by", "cpu"]);
        assert!(folded.under(&["[cpu 1]", "_start", "second_cpu"]) > 0, "{folded:?}");
        assert!(folded.under(&["[cpu 2]", "_start", "rest"]) > 0, "{folded:?}");
    }
}

#[test]
fn cpus_of_another_architecture_are_left_out_and_named() {
    let guest = Guest::empty(Arch::Aarch64);
    let board = "qemu-system-aarch64 -machine xlnx-zcu102 -smp 6 -m 32M -display none -nic none";
    let command = Vec::from_iter(board.split(' ').map(String::from));
    assert!(guest.start_record("--duration 200ms", &command).wait().success());
    assert!(guest.read("record.err").contains("2 CPUs of another architecture are not sampled"));
    assert_eq!(guest.info()["cpus_configured"], 4);
}
