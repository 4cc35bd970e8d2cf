//! A damaged binary gives an error or fewer names, and never a panic.

use std::fs;
use std::process::Command;

use stacks::{BuildFolder, Dump, Target, single_step};

fn random_below() -> impl FnMut(usize) -> usize {
    let mut state = 1_u64;
    move |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    }
}

#[test]
fn binaries_with_random_bytes_changed_are_survived() {
    let mut random = random_below();
    for target in [Target::X86_64, Target::AARCH64, Target::RISCV32] {
        let build_folder = BuildFolder::default();
        let kernel = build_folder.kernel(
            target,
            "kernel",
            "walked.c library.c -O2 -g -fno-omit-frame-pointer",
        );
        let stops: Vec<_> = single_step(target, &kernel).into_iter().step_by(8).collect();
        let dump = Dump::default().walked(target.architecture, &stops);
        let (mut named, mut refused) = (0, 0);
        for round in 0..300 {
            let mut bytes = kernel.bytes.clone();
            // The stack fills the middle of the file. Headers, code, symbols and DWARF are at its ends.
            for _ in 0..1 + random(200) {
                let (distance, length) = (random(16 << 10), 1 + random(8));
                let at = if random(2) == 0 { distance } else { bytes.len() - distance - length };
                bytes[at..at + length].fill([0, 0xff, random(256) as u8][random(3)]);
            }
            let path = build_folder.path(&format!("damaged-{round}"));
            fs::write(&path, bytes).unwrap();
            match dump.try_resolve(&[&path]) {
                Ok(resolved) => named += usize::from(resolved.names().concat().contains("root")),
                Err(_) => refused += 1,
            }
        }
        assert!(named > 30 && refused > 0, "{named} named and {refused} refused");
    }
}

#[test]
fn damaged_stubs_scopes_and_line_tables_are_survived() {
    let (build_folder, mut random) = (BuildFolder::default(), random_below());
    let library = "calls.c namesakes.cpp -DNUMBER=0 -DROOT=other -O2 -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro";
    build_folder.run(
        Target::AARCH64.tool("gcc"),
        "calls.c -O2 -g -shared -fPIC -nostdlib -Wl,-z,norelro -o arm",
    );
    build_folder.run(Command::new("gcc"), &format!("{library} -g -o gcc"));
    build_folder.run(Command::new("clang"), &format!("{library} -gline-tables-only -o clang"));
    build_folder.run(Command::new("objcopy"), "-O elf32-i386 gcc elf32");
    for (name, linked) in [("arm", "arm"), ("gcc", "gcc"), ("clang", "clang"), ("elf32", "gcc")] {
        let (program, linked) = (build_folder.program(name), build_folder.program(linked));
        let code = linked.section(".plt").start..linked.section(".text").end;
        let dump = Dump::default().pcs(code.step_by(4));
        let mut named = 0;
        for round in 0..300 {
            let mut bytes = program.bytes.clone();
            for _ in 0..1 + random(20) {
                let (at, length) = (random(bytes.len() - 8), 1 + random(8));
                bytes[at..at + length].fill([0, 0xff, random(256) as u8][random(3)]);
            }
            let path = build_folder.path(&format!("{name}-{round}"));
            fs::write(&path, bytes).unwrap();
            let names = dump.try_resolve(&[&path]).map(|resolved| resolved.names().concat());
            named += usize::from(names.is_ok_and(|names| names.contains("root")));
        }
        assert!(named > 30, "{name}: {named} named");
    }
}
