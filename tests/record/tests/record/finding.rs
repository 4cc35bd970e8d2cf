//! Binaries are found by their code, and judged function by function.

use std::fs;

use xtask::arch::Arch;
use xtask::guest::{self, EH_FRAME};

use crate::harness::{Guest, STUB, wait_until};
use crate::monitor::Monitor;

const ARCH: Arch = Arch::Riscv64;
const WHOLE: [&str; 6] = ["_start", "kernel_main", "split", "round_of_work", "work_60", "batch"];

/// Runs a line of the shell, in which `$OBJCOPY` and `$NM` are the guest's.
fn shell(guest: &Guest, line: &str) {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-ec", line]).env("OBJCOPY", xtask::gcc::tool(ARCH, "objcopy").get_program());
    shell.env("NM", xtask::gcc::tool(ARCH, "nm").get_program());
    assert!(guest.start("sh", &mut shell).wait().success(), "{}", guest.read("sh.err"));
}

#[track_caller]
fn assert_refused(guest: &Guest, file: &str) {
    let options = format!("--elf {file} --rate 1000");
    let mut record = guest.start_record(&options, &guest.qemu(Monitor::OPTION));
    guest.await_work();
    Monitor::connect(guest).await_samples(150);
    record.signal("INT");
    assert_eq!(record.wait().code(), Some(1), "{}", guest.read("record.err"));
    assert!(guest.read("record.err").contains(&format!("{file} is not the code")));
    let folded = guest.folded(&[]);
    assert_eq!(folded.under(&["work_60"]) + folded.under(&["work_30"]), 0, "{folded:?}");
}

#[test]
fn a_kernel_and_its_programs_are_found_among_stale_builds() {
    let (guest, address) = (Guest::empty(ARCH), guest::load_address(ARCH) + 0x40_0000);
    fs::create_dir(guest.path("stale")).unwrap();
    for (name, turns) in [("alpha", 300), ("beta", 200), ("stranger", 100)] {
        guest::program(ARCH, name, turns, address, &guest.path("")).unwrap();
        guest::program(ARCH, name, turns + 1, address, &guest.path("stale")).unwrap();
    }
    let flags = format!("{EH_FRAME} -DPROGRAMS={address:#x}");
    guest.build("programs", &flags, "kernel.elf");
    for change in ["SHIFTED", "SWAPPED"] {
        guest.build("programs", &format!("{flags} -D{change}"), &format!("stale/{change}.elf"));
    }
    shell(
        &guest,
        "mkdir -p out/deps .store; cp kernel.elf out/os; $OBJCOPY -Obinary kernel.elf; rm stranger
         mv beta .store/beta-841c1d8239f51e28.debug; ln -s $PWD/.store/beta* /dev/zero nowhere out
         mv alpha out; ln out/alpha out/deps/alpha-0123456789abcdef",
    );
    guest.record_past("", &guest.qemu(""), &"round\n".repeat(4), 100);

    let said = guest.read("record.err");
    let found = said.lines().find_map(|line| line.strip_prefix("tickprof: found by their code: "));
    let mut found = Vec::from_iter(found.expect(&said).split(", "));
    found.sort_unstable();
    found.retain(|&path| path != "out/os");
    assert_eq!(found, [".store/beta-841c1d8239f51e28.debug", "out/alpha"]);
    let folded = guest.folded(&["--group-by", "program"]);
    for name in ["alpha", "beta"] {
        assert!(folded.under(&[&format!("[program {name}]")]) > 0, "{folded:?}");
    }
}

#[test]
fn a_kernel_is_found_for_a_flat_binary_also_if_only_its_debug_file_is_left() {
    for (keep, options) in
        [("", ""), ("--only-keep-debug", ""), ("--only-keep-debug", "--elf os.sym")]
    {
        let guest = Guest::new(ARCH, "split");
        guest.build("split", &format!("{EH_FRAME} -DSHIFTED"), "stale.elf");
        let split = format!("$OBJCOPY {keep} kernel.elf os.sym; $OBJCOPY -Obinary kernel.elf");
        shell(&guest, &format!("{split}; $OBJCOPY {keep} stale.elf"));
        let folded = guest.record_past(options, &guest.qemu(""), "working\n", 60);
        assert!(folded.under(&WHOLE) > 0, "{keep} {options}: {folded:?}");
        assert_eq!(folded.under(&WHOLE[..4]), folded.under(&["round_of_work"]));
        assert_eq!(guest.read("record.err").contains("their code: os.sym\n"), options.is_empty());
    }
}

#[test]
fn a_listing_or_a_debug_file_names_a_kernel_also_where_that_has_moved() {
    for (scenario, make, options) in [
        ("split", "$NM -n kernel.elf | sed 's/$/\\r/' >System.map", ""),
        ("split", "$NM -SC kernel.elf >.names", "--elf .names"),
        ("moved", "$NM kernel.elf >names.txt", ""),
        ("moved", "$OBJCOPY --only-keep-debug kernel.elf os.sym", ""),
    ] {
        let guest = Guest::new(ARCH, scenario);
        guest.build(scenario, &format!("{EH_FRAME} -DSHIFTED"), "stale");
        let boot = if options.is_empty() { "-Obinary" } else { "--strip-all" };
        shell(&guest, &format!("{make}; $OBJCOPY {boot} kernel.elf; $NM stale >old.map; rm stale"));
        let folded = guest.record_past(options, &guest.qemu(""), "working\n", 60);
        assert!(folded.under(&WHOLE[2..]) > 0, "{make}: {folded:?}");
        assert_eq!(
            folded.under(&WHOLE[2..4]),
            folded.under(&["stir"]).max(folded.under(&WHOLE[3..4]))
        );
        assert!(scenario == "moved" || folded.under(&WHOLE) > 0, "{make}: {folded:?}");
    }
}

#[test]
fn a_build_in_which_functions_changed_places_is_refused_and_so_is_another_s_debug_file() {
    for (change, keep) in [("SWAPPED", ""), ("SHIFTED", "--only-keep-debug")] {
        let guest = Guest::new(ARCH, "split");
        guest.build("split", &format!("{EH_FRAME} -D{change}"), "other.elf");
        shell(&guest, &format!("$OBJCOPY -Obinary kernel.elf; $OBJCOPY {keep} other.elf"));
        assert_refused(&guest, "other.elf");
    }
}

#[test]
fn a_build_in_which_functions_changed_places_is_refused_under_gdb_too() {
    let guest = Guest::new(ARCH, "split");
    guest.build("split", &format!("{EH_FRAME} -DSWAPPED"), "other.elf");
    let (_qemu, mut monitor) = guest.start_alone(STUB);
    shell(&guest, "rm kernel.elf");
    let mut record = guest.start_record("--gdb stub --elf other.elf --rate 1000", &[]);
    guest.await_attached_work();
    monitor.await_samples(100);
    record.signal("INT");
    assert_eq!(record.wait().code(), Some(1), "{}", guest.read("record.err"));
    assert!(guest.read("record.err").contains("other.elf is not the code"));
}

#[test]
fn what_a_boot_loader_loads_is_coloured_as_the_kernel() {
    let (guest, address) = (Guest::empty(ARCH), guest::load_address(ARCH) + 0x40_0000);
    guest.build("loader", &format!("{EH_FRAME} -DLOADED={address:#x}"), "kernel.elf");
    guest.build("split", &format!("{EH_FRAME} -Wl,--defsym=load_address={address:#x}"), "os");
    shell(&guest, "$OBJCOPY -Obinary os image");
    guest.record(&format!("-device loader,file=image,addr={address:#x}"), 300, "work_60");
    let svg =
        testkit::tickprof(["export", "--format=svg", guest.path("recording").to_str().unwrap()]);
    let svg = svg.succeeded().stdout;
    let colour = |function: &str| {
        let (_, rest) = svg.split_once(&format!("<title>{function} ")).expect(function);
        let numbers = rest.split_once("rgb(").unwrap().1.split(',');
        numbers.map(|number| number.parse::<u8>().unwrap()).nth(1).unwrap()
    };
    // A kernel's frames are red, and a program's are yellow.
    assert!(colour("work_60") < 170 && colour("loader") < 170, "{svg}");
}

#[test]
fn programs_are_found_in_the_rest_of_the_project() {
    let (guest, address) = (Guest::empty(ARCH), guest::load_address(ARCH) + 0x40_0000);
    for (name, turns) in [("alpha", 300), ("beta", 200), ("stranger", 100)] {
        guest::program(ARCH, name, turns, address, &guest.path("")).unwrap();
    }
    guest.build("programs", &format!("{EH_FRAME} -DPROGRAMS={address:#x}"), "kernel.elf");
    shell(&guest, "mkdir .git os; mv kernel.elf os");
    let mut record = std::process::Command::new("sh");
    record.args(["-c", "cd os && exec \"$@\" </dev/null", "sh"]).arg(testkit::tickprof_path());
    record.args(["record", "-o", "../recording", "--"]).args(guest.qemu(""));
    let mut record = guest.start("record", &mut record);
    wait_until("the programs have run", || guest.console().contains(&"round\n".repeat(20)));
    record.signal("INT");
    record.wait();
    assert!(
        guest.folded(&[]).under(&["program_main", "alpha"]) > 0,
        "{}",
        guest.read("record.err")
    );
}

#[test]
fn a_kernel_that_has_patched_every_function_keeps_its_names() {
    let guest = Guest::new(ARCH, "split");
    shell(&guest, "cp kernel.elf patched.elf; $OBJCOPY -Obinary kernel.elf");
    let (image, mut elf) = [guest.path("kernel.elf"), guest.path("patched.elf")]
        .map(|of| fs::read(of).unwrap())
        .into();
    let text = elf.windows(64).position(|bytes| bytes == &image[..64]).unwrap();
    let symbols = xtask::gcc::tool(ARCH, "nm").arg("-S").arg(guest.path("patched.elf")).output();
    let mut patched = 0;
    for line in String::from_utf8(symbols.unwrap().stdout).unwrap().lines() {
        let [start, size, "T", _] = Vec::from_iter(line.split(' '))[..] else { continue };
        let [start, size] = [start, size].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        // The machine has a function's last instructions, and the file has other bytes there.
        let end = text + (start + size - guest::load_address(ARCH)) as usize;
        if size >= 16 {
            elf[end - 2..end].copy_from_slice(&[0x02, 0x90]);
            patched += 1;
        }
    }
    fs::write(guest.path("patched.elf"), elf).unwrap();
    let folded = guest.record_past("--elf patched.elf", &guest.qemu(""), "working\n", 60);
    assert!(patched > 5 && folded.under(&WHOLE) > 0, "{patched}: {folded:?}");
}
