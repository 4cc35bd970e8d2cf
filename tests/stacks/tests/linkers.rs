//! What assemblers, linkers and `objcopy` do to names: labels, stubs, discarded code and ELF32.

use std::collections::BTreeSet;
use std::process::Command;

use object::{Object, ObjectSymbol};
use stacks::{BuildFolder, Dump, Program, Resolved, Target, has_inlined_call, zig};
use tickprof::format::Record;
use tickprof_cli::symbols::FrameKind;

const X86: Target = Target::X86_64;

/// The names in order of address, each run of one name once.
fn runs(resolved: &Resolved) -> Vec<String> {
    let mut names = resolved.names();
    names.dedup();
    names
}

#[test]
fn nasm_labels_are_part_of_their_routine() {
    let build_folder = BuildFolder::default();
    let builds = [
        ("elf64", X86.tool("ld"), "-e root"),
        ("elf64 -g -F dwarf", X86.tool("ld"), "-e root"),
        ("elf32", X86.tool("ld"), "-e root -m elf_i386"),
        ("win64", Command::new("x86_64-w64-mingw32-ld"), "-e root"),
        (
            "macho64",
            Command::new("ld.lld"),
            "-flavor darwin -dylib -arch x86_64 -platform_version macos 13 13",
        ),
    ];
    for (format, linker, flags) in builds {
        build_folder.run(Command::new("nasm"), &format!("-f {format} routines.asm -o routines.o"));
        build_folder.run(linker, &format!("{flags} routines.o -o routines.exe"));
        let program = build_folder.program("routines.exe");
        let resolved = program.frames(program.address("root")..=program.address("finish"));
        let mut names = runs(&resolved);
        // A Mach-O does not say that a label named after data is no function.
        names.retain(|name| format != "macho64" || name != "table.after_data");
        assert_eq!(names, ["root", "a_private_routine", "finish"], "{format}");
    }
}

#[test]
fn a_kernel_turned_into_an_elf32_reads_as_it_was_linked() {
    let build_folder = BuildFolder::default();
    let places = [
        ("0x100000", "-g"),
        ("0x80100000", "-g -gz"),
        ("0xffffffff80100000", "-g"),
        ("0xffffffff80100000", ""),
        ("0xffff800000100000", "-g"),
    ];
    for (address, flags) in places {
        let sources = "walked.c library.c -O2 -fno-omit-frame-pointer -mcmodel=large";
        let linked = build_folder.kernel(
            X86,
            "linked",
            &format!("{sources} {flags} -Wl,-Ttext-segment={address}"),
        );
        let header = Dump::default().with(Record::Header(linked.header(X86, 0)));
        let starts = ["root", "library_call", "crowded"].map(|name| linked.address(name));
        for dump in [header.pcs(starts), Dump::default().pcs(linked.section(".text"))] {
            let expected = dump.resolve(&[&linked.path]);
            assert!(expected.names().contains(&"crowded".into()));
            for format in ["elf32-i386", "elf32-x86-64"] {
                build_folder.write("boot/linked", "");
                build_folder.run(X86.tool("objcopy"), &format!("-O {format} linked boot/linked"));
                let found = dump.resolve(&[&build_folder.path("boot/linked")]);
                let places = |resolved: &Resolved| -> Vec<_> {
                    resolved.stacks.iter().flatten().map(|at| (at.address, at.line)).collect()
                };
                assert_eq!(found.names(), expected.names(), "{address} {flags} {format}");
                assert_eq!(
                    (places(&found), &found.findings),
                    (places(&expected), &expected.findings)
                );
            }
        }
    }
}

#[test]
fn a_position_independent_kernel_turned_into_an_elf32_is_read() {
    let build_folder = BuildFolder::default();
    build_folder
        .run(X86.tool("gcc"), "start.S named.c -O2 -g -fPIE -static-pie -nostdlib -o kernel");
    let linked = build_folder.program("kernel");
    build_folder.run(X86.tool("objcopy"), "-O elf32-i386 kernel");
    let dump = Dump::default().with(Record::Header(linked.header(X86, 0)));
    has_inlined_call(dump, linked.symbol("outer"), &[&linked.path]);
}

#[test]
fn a_real_i386_kernel_is_not_taken_for_one_that_was_turned_into_an_elf32() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(Target::I386, "kernel", "walked.c library.c -O2 -g");
    let dump = Dump::default().with(Record::Header(kernel.header(X86, 0)));
    let refusal = dump.try_resolve(&[&kernel.path]).err();
    assert!(refusal.as_ref().is_some_and(|it| it.starts_with("wrong architecture")), "{refusal:?}");
}

#[track_caller]
fn has_no_ghosts(program: &Program, build: &str) {
    assert!(program.object().symbol_by_name("ghost_1").is_none(), "{build}");
    let resolved = program.frames(program.section(".text"));
    for frame in resolved.stacks.iter().flatten() {
        let is_ghost_line = frame.file.as_ref().is_some_and(|file| file.ends_with("discarded.c"));
        let is_ghost = frame.name.contains("ghost") || is_ghost_line || frame.line > Some(100);
        assert!(!is_ghost, "{build}: {frame:?}");
    }
    has_inlined_call(Dump::default(), program.symbol("outer"), &[&program.path]);
}

#[test]
fn discarded_functions_never_name_live_code() {
    let build_folder = BuildFolder::default();
    // The discarded code is in a unit of its own, and again in the one that has the live code.
    let again = "#define ghost_short ghost_5\n#define ghost_1 ghost_6\n#define ghost_2 ghost_7\n\
                 #define ghost_3 ghost_8\n#define ghost_4 ghost_9\n";
    build_folder
        .write("mixed.c", &format!("{again}#include \"discarded.c\"\n#include \"named.c\"\n"));
    let sections = ".text : { *(.text.outer) *(.text*) } .eh_frame : { *(.eh_frame) }";
    build_folder.write("zero.ld", &format!("SECTIONS {{ . = 0; {sections} }}"));
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        build_folder.gcc(X86, &format!("{version} -O2 -fPIE -c discarded.c"));
        build_folder.gcc(X86, &format!("{version} -O2 -fPIE -c mixed.c -ffunction-sections"));
        let objects = "-nostdlib -Wl,--gc-sections,-e,root discarded.o mixed.o -o program";
        let at_zero = "-static -Wl,--build-id=none,-T,zero.ld";
        let links = ["bfd", "gold", "lld"].map(|linker| [(linker, "-pie"), (linker, at_zero)]);
        for (linker, place) in links.concat().into_iter().chain([("mold", "-pie")]) {
            build_folder.run(X86.tool("gcc"), &format!("-fuse-ld={linker} {place} {objects}"));
            let program = build_folder.program("program");
            assert_eq!(program.address("outer") == 0, place == at_zero);
            has_no_ghosts(&program, &format!("{version} {linker} {place}"));
        }
    }
}

#[test]
fn assembly_at_address_0_keeps_its_names_and_lines() {
    for target in [X86, Target::AARCH64, Target::RISCV64] {
        let build_folder = BuildFolder::default();
        let flags = "-O2 -g -ffunction-sections -Wl,--gc-sections,-T,zero.ld";
        build_folder
            .write("zero.ld", "ENTRY(_start) SECTIONS { . = 0; .text : { *(.text) *(.text*) } }");
        let kernel = build_folder.kernel(target, "kernel", &format!("discarded.c named.c {flags}"));
        has_no_ghosts(&kernel, target.qemu);
        let first = &kernel.frames([0]).stacks[0];
        assert_eq!(stacks::names(first), "_start");
        assert!(first[0].file.as_ref().unwrap().ends_with("start.S"), "{first:?}");
    }
}

/// Checks the name of the stub that each of `root`'s direct calls goes to, as `objdump` finds them.
#[track_caller]
fn calls_stubs(mut objdump: Command, library: &Program, expected: &[&str], build: &str) {
    objdump.args(["--disassemble=root", "--no-show-raw-insn"]).arg(&library.path);
    let listing = String::from_utf8(objdump.output().unwrap().stdout).unwrap();
    let calls = listing.lines().filter(|line| !line.contains("get_pc_thunk"));
    let targets = calls.filter_map(|line| match Vec::from_iter(line.split_whitespace())[..] {
        [_, "call" | "bl", target, ..] => u64::from_str_radix(target, 16).ok(),
        _ => None,
    });
    let names = runs(&library.frames(targets.flat_map(|target| [target, target + 5])));
    assert_eq!(names, expected, "{build}");
}

#[test]
fn call_stubs_are_named_after_their_callees() {
    let build_folder = BuildFolder::default();
    let all = ["imported@plt", "also_pointed_at@plt", "chosen@plt", "shape(int)@plt"];
    let ibt = "-fcf-protection -Wl,-z,ibtplt";
    let builds = [
        (X86, ""),
        (X86, "-Wl,-z,now"),
        (X86, ibt),
        (X86, "-fuse-ld=gold"),
        (X86, "-fuse-ld=lld"),
        (X86, "-fuse-ld=lld -fcf-protection -Wl,-z,force-ibt"),
        (X86, "-fuse-ld=mold"),
        (X86, "-m32"),
        (X86, &format!("-m32 {ibt}")),
        (Target::AARCH64, ""),
        (Target::AARCH64, "-mbranch-protection=standard -Wl,-z,force-bti,-z,pac-plt"),
    ];
    for (target, flags) in builds {
        build_folder.run(
            target.tool("gcc"),
            &format!("calls.c -O1 -shared -fPIC -nostdlib {flags} -o calls.so"),
        );
        let library = build_folder.program("calls.so");
        calls_stubs(target.tool("objdump"), &library, &all, flags);
        if flags == ibt {
            // A first call goes on to a second stub, which calls the loader.
            let names = BTreeSet::from_iter(library.frames(library.section(".plt")).names());
            assert!(names.contains(all[0]) && names.contains(all[3]), "{names:?}");
            assert!(!library.section(".plt.got").is_empty());
        }
    }
}

#[test]
fn call_stubs_are_named_on_risc_v_on_macos_and_in_a_static_program() {
    let build_folder = BuildFolder::default();
    let stubs = |name: &str, section: &str| {
        let program = build_folder.program(name);
        let frames = program.frames(program.section(section)).stacks.concat();
        let named = frames.into_iter().filter(|frame| frame.kind == FrameKind::Function);
        Vec::from_iter(named.map(|frame| frame.name.to_string()).collect::<BTreeSet<_>>())
    };
    build_folder.run(zig(), "cc -target riscv64-linux-musl -O1 -fPIC -c calls.c -o riscv.o");
    build_folder.run(zig(), "ld.lld -shared riscv.o -o riscv.so");
    assert_eq!(
        stubs("riscv.so", ".plt"),
        ["also_pointed_at@plt", "imported@plt", "shape(int)@plt"]
    );

    build_folder.run(zig(), "cc -target aarch64-macos -O1 -c calls.c -o mac.o");
    let flags = "-dynamic -fno-compiler-rt -fno-ubsan-rt -fallow-shlib-undefined";
    build_folder
        .run(zig(), &format!("build-lib -target aarch64-macos {flags} mac.o -femit-bin=mac.dylib"));
    assert_eq!(
        stubs("mac.dylib", "__stubs"),
        ["also_pointed_at@stub", "imported@stub", "shape(int)@stub"]
    );

    build_folder.write("main.c", "int main(void) { return 0; }");
    build_folder.run(X86.tool("gcc"), "main.c -static -o static");
    let names = stubs("static", ".plt");
    assert!(
        names.contains(&"memcpy@plt".into()) && names.contains(&"strlen@plt".into()),
        "{names:?}"
    );
}

#[test]
fn every_cxx_name_that_cxxfilt_reads_is_demangled() {
    let build_folder = BuildFolder::default();
    let flags = "-std=c++20 -Wl,--whole-archive,-l:libstdc++.a,--no-whole-archive";
    build_folder.run(Command::new("g++"), &format!("templates.cpp {flags} -o templates"));
    let program = build_folder.program("templates");
    let object = program.object();
    let functions = object.symbols().filter(|symbol| symbol.kind() == object::SymbolKind::Text);
    let mangled =
        functions.filter(|symbol| symbol.size() > 0 && symbol.name().unwrap().starts_with("_Z"));
    let names = program.frames(mangled.map(|symbol| symbol.address())).names();
    assert!(names.len() > 4000, "{}", names.len());
    let unread =
        names.iter().filter(|name| name.starts_with("_Z") || name.contains("dynamic_cast<"));
    assert_eq!(Vec::from_iter(unread), [""; 0]);
    for name in [
        "std::swap<Parcel>(Parcel&, Parcel&)",
        "usrD5<Parcel>(Parcel, Tag<Limits<Parcel>::is_small>)",
    ] {
        assert!(names.iter().any(|found| found == name), "{name}");
    }
}
