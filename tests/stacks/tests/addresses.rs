//! Every address goes to the code that was there, or to none.

use std::path::PathBuf;

use stacks::{BuildFolder, Dump, Program, Target, single_step};
use tickprof::format::{
    Code, CodeMove, CodeRetire, Flags, Header, Module, Record, SampleHead, SourceLine, Unload,
};
use tickprof_cli::symbols::FrameKind;

const X86: Target = Target::X86_64;
const WALKED: &str = "walked.c library.c -O2 -fno-omit-frame-pointer";

fn booted(kernel: &Program, bias: u64) -> Dump {
    Dump::default().with(Record::Header(kernel.header(X86, bias)))
}

fn at(pc: u64) -> SampleHead {
    SampleHead { pc, ..Default::default() }
}

fn walked(pc: u64) -> SampleHead {
    SampleHead { flags: Flags::FRAME_POINTERS, ..at(pc) }
}

#[test]
fn one_elf_is_named_at_any_base_and_firmware_is_foreign() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "named.c -O2");
    for bias in [0, 0xffff_ff80_0000_0000, 0x10_0000u64.wrapping_neg(), 0x1230] {
        let pcs = [kernel.address("outer").wrapping_add(bias), 0xfffc_1234];
        let resolved = booted(&kernel, bias).pcs(pcs).resolve(&[&kernel.path]);
        assert_eq!(resolved.names(), ["outer", "[foreign 0xfffc1234]"]);
        assert_eq!(resolved.stacks[0][0].address, kernel.address("outer"));
        assert_eq!((resolved.stacks[1][0].kind, resolved.kinds()), (FrameKind::Foreign, vec![]));
    }
}

#[test]
fn a_kernel_is_picked_from_among_files_and_a_rebuilt_one_is_refused() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "named.c -O2");
    build_folder.gcc(X86, "named.c start.S -O2 -DPADDING=100 -o rebuilt");
    build_folder.run(X86.tool("strip"), "kernel -o stripped");
    build_folder.run(X86.tool("objcopy"), "--only-keep-debug kernel kernel.debug");
    let [rebuilt, stripped, debug] =
        ["rebuilt", "stripped", "kernel.debug"].map(|name| build_folder.path(name));
    let outer = kernel.address("outer");
    let dump = booted(&kernel, 0x20_0000).pcs([outer + 0x20_0000]);

    assert_eq!(dump.resolve(&[&rebuilt, &kernel.path]).names(), ["outer"]);
    assert_eq!(dump.resolve(&[&debug]).names(), ["outer"]);
    assert_eq!(dump.resolve(&[&stripped, &debug]).names(), ["outer"]);
    assert_eq!(dump.resolve(&[&stripped]).names(), [format!("{outer:#x} [stripped]")]);
    let resolved = dump.resolve(&[&rebuilt]);
    assert_eq!(resolved.names(), [format!("{:#x}", outer + 0x20_0000)]);
    assert!(resolved.message("wrong_binary").contains("rebuilt is not the binary"));
    assert!(dump.resolve(&[]).message("missing_binary").contains("--elf"));

    let with_id = Header { build_id: b"id".into(), ..kernel.header(X86, 0) };
    let resolved =
        Dump::default().with(Record::Header(with_id)).pcs([outer]).resolve(&[&kernel.path]);
    assert_eq!(resolved.kinds(), ["wrong_binary"]);
}

#[test]
fn a_rebuilt_kernel_whose_marks_have_not_moved_is_noticed_by_its_code() {
    for target in [X86, Target::AARCH64, Target::RISCV64] {
        let build_folder = BuildFolder::default();
        let pinned = format!("{WALKED} -Wl,-Ttext=0x500000,-Tdata=0x600000 -fno-reorder-functions");
        let kernel = build_folder.kernel(target, "kernel", &pinned);
        let rebuilt = build_folder.kernel(target, "rebuilt", &format!("{pinned} -Og"));
        assert_eq!(kernel.header(target, 0), rebuilt.header(target, 0));
        let dump = Dump::default().with(Record::Header(kernel.header(target, 0)));
        let dump = dump.walked(target.architecture, &single_step(target, &kernel));
        let resolved = dump.resolve(&[&rebuilt.path]);
        assert!(resolved.message("wrong_binary").contains("do not fit"));
    }
}

#[test]
fn files_that_cannot_be_used_are_errors_with_a_mend() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "named.c -O2");
    build_folder.kernel(Target::RISCV64, "riscv", "named.c -O2");
    build_folder.gcc(X86, "-c named.c");
    std::fs::write(build_folder.path("cut"), &kernel.bytes[..100]).unwrap();
    for (name, message) in [
        ("riscv", "is for riscv64, but the dump was taken on x86_64"),
        ("named.c", "is not an ELF, PE, Mach-O or PDB file"),
        ("named.o", "is an object file"),
        ("cut", "is damaged"),
        ("absent", "cannot read"),
    ] {
        let error = booted(&kernel, 0).try_resolve(&[&build_folder.path(name)]).err().expect(name);
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[test]
fn junk_is_trimmed_from_the_root_and_an_interrupted_pc_is_not_junk() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "labels.S");
    let [framed, next, handled, anchor] =
        ["framed", "next", "handled", "anchor"].map(|name| kernel.address(name));
    let truncated = SampleHead { flags: Flags::FRAME_POINTERS | Flags::TRUNCATED, ..at(framed) };
    let dump = booted(&kernel, 0)
        .sample(walked(framed), &[next, 0x7c04, 0x1234])
        .sample(walked(framed), &[next, anchor])
        .sample(walked(framed), &[next, framed])
        .sample(walked(framed), &[next, kernel.address("stale")])
        .sample(walked(framed), &[0xfffc_1234, next])
        .sample(walked(framed), &[handled, framed, next])
        .sample(walked(framed), &[handled, next, next])
        .sample(walked(framed), &[next, 0, next])
        .sample(truncated, &[next]);
    let expected = [
        "next < ends_in_call",
        "next < ends_in_call",
        "next < ends_in_call",
        "next < ends_in_call",
        "next < [foreign 0xfffc1234] < ends_in_call",
        "next < handler < next < ends_in_call",
        "next < handler < next < [unknown] < ends_in_call",
        "next < ends_in_call < [elided] < ends_in_call",
        "next < ends_in_call < [truncated]",
    ];
    assert_eq!(dump.resolve(&[&kernel.path]).names(), expected);
}

fn module(file: &Program, start: u64, generation: u64, program: u64) -> Record<'_> {
    let (path, size) =
        (file.path.to_str().unwrap().as_bytes().into(), file.extent().count() as u64);
    Record::Module(Module {
        generation,
        program,
        start,
        end: start + size,
        path,
        ..Default::default()
    })
}

#[test]
fn an_address_is_never_given_the_name_of_a_library_that_came_before_or_after() {
    const START: u64 = 0x7000_0000;
    let build_folder = BuildFolder::default();
    let [first, second] = ["first", "second"]
        .map(|name| build_folder.kernel(X86, name, &format!("named.c -O2 -Douter={name}")));
    let pc = START + first.address("first") - first.extent().start;
    let dump = booted(&first, 0)
        .with(module(&second, START, 4, 0))
        .with(Record::Unload(Unload { generation: 3, program: 0, start: START }))
        .with(module(&first, START, 1, 0))
        .with(module(&first, START, 1, 0));
    let dump =
        (0..6).fold(dump, |dump, generation| dump.sample(SampleHead { generation, ..at(pc) }, &[]));
    let foreign = &format!("[foreign {pc:#x}]");
    assert_eq!(
        dump.resolve(&[&first.path]).names(),
        [foreign, "first", "first", foreign, "second", "second"]
    );
}

#[test]
fn programs_at_one_address_are_told_apart() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "named.c -O2 -Wl,-Ttext=0x80000");
    let [one, two] = [("one", "-O2"), ("two", "-Og")].map(|(name, level)| {
        build_folder.kernel(X86, name, &format!("{WALKED} {level} -Dleaf=leaf_of_{name}"))
    });
    let [first, second] =
        [&one, &two].map(|file| Dump::default().walked(X86.architecture, &single_step(X86, file)));
    let dump = second.as_program(2, first.as_program(1, booted(&kernel, 0)));
    let tied = [(1, &one), (2, &two)]
        .map(|(id, file)| PathBuf::from(format!("{id}={}", file.path.display())));

    let expected = dump.resolve(&[&kernel.path, &tied[0], &tied[1]]).names();
    for name in ["leaf_of_one < root < _start", "leaf_of_two < root < _start"] {
        assert!(expected.contains(&name.into()), "{expected:?}");
    }
    assert_eq!(dump.resolve(&[&two.path, &one.path, &kernel.path]).names(), expected);
    let recorded = dump.clone().with(module(&one, one.extent().start, 0, 1));
    let path = b"/bin/two".into();
    let recorded = recorded.with(Record::Module(Module { program: 2, path, ..Default::default() }));
    assert_eq!(recorded.resolve(&[&kernel.path, &two.path]).names(), expected);

    let resolved = dump.resolve(&[&kernel.path, &one.path]);
    assert!(resolved.message("missing_binary").contains("--elf 2=PATH"));
    assert!(resolved.stacks.last().unwrap().iter().all(|frame| &*frame.module == "[program 2]"));
}

#[test]
fn generated_code_keeps_its_name_as_it_moves_and_loses_it_when_retired() {
    let lines = [SourceLine { offset: 0, line: 10 }, SourceLine { offset: 8, line: 11 }];
    let code = |generation, start, name: &'static str| {
        let (name, file, lines) = (name.as_bytes().into(), b"game.lua".into(), lines[..].into());
        Record::Code(Code { generation, start, size: 16, name, file, lines })
    };
    let records = [
        code(1, 0x1000, "update"),
        Record::CodeMove(CodeMove { generation: 2, from: 0x1000, to: 0x2000 }),
        code(3, 0x0ff8, "draw"),
        Record::CodeRetire(CodeRetire { generation: 4, start: 0x2000 }),
    ];
    let mut dump = records.into_iter().rev().fold(Dump::default(), Dump::with);
    for generation in 0..5 {
        dump = dump.sample(SampleHead { generation, ..at(0x1004) }, &[0x2010]);
    }
    let resolved = dump.resolve(&[]);
    let expected =
        ["0x1004 < 0x2010", "update < 0x2010", "0x1004 < update", "draw < update", "draw < 0x2010"];
    assert_eq!(resolved.names(), expected);
    let places = [&resolved.stacks[1][0], &resolved.stacks[3][0]]
        .map(|frame| (frame.file.as_deref(), frame.line));
    assert_eq!(places, [(Some("game.lua"), Some(10)), (Some("game.lua"), Some(11))]);
}

#[test]
fn an_unoptimized_build_is_noticed() {
    let build_folder = BuildFolder::default();
    for (level, expected) in [("0", true), ("1", false), ("s", false)] {
        let c = build_folder.kernel(X86, "c", &format!("named.c -g -O{level}"));
        let rust = build_folder.rust_kernel(X86, "rust", &format!("-C opt-level={level}"));
        for kernel in [c, rust] {
            let kinds =
                booted(&kernel, 0).pcs([kernel.address("root")]).resolve(&[&kernel.path]).kinds();
            assert_eq!(
                kinds.contains(&"unoptimized".into()),
                expected,
                "{:?} {level}",
                kernel.path
            );
        }
    }
}

#[test]
fn a_pile_where_interrupts_come_on_is_noticed_and_a_sleep_is_not_one() {
    for target in [X86, Target::AARCH64, Target::RISCV64] {
        let build_folder = BuildFolder::default();
        let kernel = build_folder.kernel(target, "kernel", "unmasking.S");
        let samples =
            |label, count, flags| SampleHead { count, flags, ..at(kernel.address(label)) };
        let asleep = Dump::default().sample(samples("woken", 60, Flags::empty()), &[]);
        assert_eq!(asleep.resolve(&[&kernel.path]).kinds(), [""; 0]);

        let piled = asleep.sample(samples("pile", 40, Flags::empty()), &[]);
        // The share is of the samples that were not asleep.
        let resolved = piled.resolve(&[&kernel.path]);
        let message = resolved.message("interrupt_pile_up");
        assert!(
            message.starts_with("100%") && message.contains("in root") && message.contains("NMI")
        );
        let by_nmi = piled.sample(samples("root", 1, Flags::MASKED), &[]);
        assert_eq!(by_nmi.resolve(&[&kernel.path]).kinds(), [""; 0]);
    }
}
