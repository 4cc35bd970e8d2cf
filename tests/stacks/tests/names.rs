//! Names, inlined calls and lines, from ELF, PE and Mach-O files and their debug files.

use std::fs;
use std::ops::Range;
use std::process::Command;

use object::{ExportTarget, Object};
use stacks::{
    BuildFolder, Dump, LOADED_AT, Program, Target, has_inlined_call, loaded, process, process_with,
    split_library, zig,
};
use tickprof::format::{ANCHOR, Architecture, Header, Record, SampleHead};
use tickprof_cli::symbols::FrameKind;

const X86: Target = Target::X86_64;
#[test]
fn dwarf_gives_inlined_calls_and_lines_on_every_architecture() {
    for target in [X86, Target::I386, Target::AARCH64, Target::RISCV64, Target::RISCV32] {
        let build_folder = BuildFolder::default();
        let kernel = build_folder.kernel(target, "kernel", "named.c -O2 -g -gz");
        let dump = Dump::default().with(Record::Header(kernel.header(target, 0)));
        has_inlined_call(dump, kernel.symbol("outer"), &[&kernel.path]);
    }
}

#[test]
fn the_symbol_table_names_what_has_no_dwarf() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "shapes.cpp -O2");
    let area = kernel.address("_ZN5shape4RingIiE4areaEi");
    let resolved = Dump::default().pcs([area, kernel.address("root")]).resolve(&[&kernel.path]);
    assert_eq!(resolved.names(), ["shape::Ring<int>::area(int)", "root"]);
    assert_eq!((&*resolved.stacks[0][0].module, resolved.stacks[0][0].line), ("kernel", None));
}

#[test]
fn rust_names_are_whole_in_both_manglings_and_with_line_tables_alone() {
    let build_folder = BuildFolder::default();
    for flags in ["-C debuginfo=line-tables-only", "-g -C symbol-mangling-version=v0", ""] {
        let kernel = build_folder.rust_kernel(X86, "kernel", &format!("-O {flags}"));
        let resolved = Dump::default().pcs(kernel.extent()).resolve(&[&kernel.path]);
        let in_leaf = || {
            resolved.stacks.iter().filter(|stack| &*stack.last().unwrap().name == "walked::leaf")
        };
        assert!(in_leaf().count() > 0, "{flags}");
        assert_eq!(
            in_leaf().any(|stack| stack[0].name.contains("wrapping_mul")),
            !flags.is_empty()
        );
    }
}

#[test]
fn labels_reach_to_the_next_symbol_and_functions_to_their_end() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "labels.S");
    let gap = kernel.symbol("sized").end;
    let pcs = [kernel.address("root"), kernel.address("again") + 1, kernel.address("inside"), gap];
    let resolved = Dump::default().pcs(pcs).resolve(&[&kernel.path]);
    assert_eq!(resolved.names(), ["root", "again", "sized", &format!("{gap:#x} [kernel]")]);
    assert_eq!(resolved.stacks[3][0].kind, FrameKind::Unnamed);
}

#[test]
fn a_return_address_is_named_after_its_call() {
    let build_folder = BuildFolder::default();
    let kernel = build_folder.kernel(X86, "kernel", "labels.S");
    let next = kernel.address("next");
    let dump = Dump::default().sample(SampleHead { pc: next, ..Default::default() }, &[next]);
    assert_eq!(dump.resolve(&[&kernel.path]).names(), ["next < ends_in_call"]);
}

#[test]
fn a_stripped_library_names_its_exports_and_gives_each_other_function_one_row() {
    let build_folder = BuildFolder::default();
    let library = split_library(&build_folder, "0xabcd");
    let (outer, hidden) = (library.address("outer"), library.address("hidden"));
    let dump = process_with(&build_folder, "stripped.so", &[0xab, 0xcd]);
    let pcs = [outer, outer + 1, hidden, library.symbol("hidden").end - 1];
    let resolved = dump.pcs(pcs.map(|pc| LOADED_AT + pc)).resolve(&[]);
    let unnamed = format!("{hidden:#x} [stripped.so]");
    assert_eq!(resolved.names(), ["outer", "outer", &unnamed, &unnamed]);
    assert_eq!(resolved.stacks[3][0].address, pcs[3]);
    assert!(resolved.message("stripped").contains("stripped.so is stripped, so 50%"));
}

#[test]
fn a_debug_file_is_found_by_build_id() {
    let build_folder = BuildFolder::default();
    let outer = loaded(split_library(&build_folder, "0xabcd").address("outer"), 0);
    fs::create_dir_all(build_folder.path("debug/.build-id/ab")).unwrap();
    fs::rename(build_folder.path("named.debug"), build_folder.path("debug/.build-id/ab/cd.debug"))
        .unwrap();
    for binary in ["stripped.so", "gone.so"] {
        for given in ["debug", "debug/.build-id/ab/cd.debug"] {
            let dump = process_with(&build_folder, binary, &[0xab, 0xcd]);
            has_inlined_call(dump, outer.clone(), &[&build_folder.path(given)]);
        }
    }
}

#[test]
fn a_debug_file_is_found_by_its_link_unless_it_has_changed() {
    let build_folder = BuildFolder::default();
    let library = split_library(&build_folder, "none");
    build_folder.run(X86.tool("objcopy"), "--add-gnu-debuglink=named.debug stripped.so");
    let dump = process_with(&build_folder, "stripped.so", &[]);
    has_inlined_call(dump.clone(), loaded(library.address("outer"), 0), &[]);

    let debug = build_folder.program("named.debug");
    fs::write(debug.path, [debug.bytes, vec![0]].concat()).unwrap();
    let resolved = dump.pcs([LOADED_AT + library.address("hidden")]).resolve(&[]);
    assert_eq!(resolved.kinds(), ["stripped"]);
}

#[test]
fn a_binary_that_has_moved_is_found_and_one_that_was_rebuilt_is_refused() {
    let build_folder = BuildFolder::default();
    let library = split_library(&build_folder, "0xabcd");
    let outer = loaded(library.address("outer"), 0);
    let moved = process_with(&build_folder, "old/name.so", &[0xab, 0xcd]);
    has_inlined_call(moved.clone(), outer.clone(), &[&library.path]);
    has_inlined_call(moved.clone(), outer.clone(), &[&build_folder.path("")]);
    let resolved = moved.pcs([outer.start]).resolve(&[]);
    assert!(resolved.message("missing_binary").contains("old/name.so was not found"));

    let resolved = process_with(&build_folder, "whole.so", &[0x12]).pcs([outer.start]).resolve(&[]);
    assert_eq!(resolved.names(), [format!("{:#x} [whole.so]", library.address("outer"))]);
    assert!(resolved.message("wrong_binary").contains("build id differs"));
}

#[test]
fn an_architecture_whose_code_cannot_be_read_is_still_matched_and_named() {
    let build_folder = BuildFolder::default();
    let marks = format!(
        "#include \"named.c\"\nconst char anchor[] = {{{}}}; void tickprof_landmark(void) {{}}",
        ANCHOR.map(|byte| byte.to_string()).join(",")
    );
    fs::write(build_folder.path("marks.c"), marks).unwrap();
    build_folder.run(zig(), "cc -target thumb-freestanding-eabi -mcpu=cortex_m4 -O2 -g -fno-unwind-tables -c marks.c -o marks.o");
    build_folder.run(zig(), "ld.lld marks.o -e root -o kernel");
    let kernel = build_folder.program("kernel");
    let header = Header { architecture: Architecture::Other, ..kernel.header(X86, 0) };
    let outer = kernel.symbol("outer");
    has_inlined_call(
        Dump::default().with(Record::Header(header)),
        outer.start - 1..outer.end - 1,
        &[&kernel.path],
    );
}

/// A PE file's build id, and the addresses of `outer` once loaded.
fn pe_facts(library: &Program) -> (Vec<u8>, Range<u64>) {
    let object = library.object();
    let pdb = object.pdb_info().unwrap().expect("a CodeView record");
    let mut exports = object.exports().unwrap().map(Result::unwrap);
    let outer = exports.find(|export| export.name().into_name() == Some(b"outer")).unwrap();
    let ExportTarget::Address { address } = outer.target() else { panic!("outer has no address") };
    (
        [&pdb.guid()[..], &pdb.age().to_le_bytes()].concat(),
        loaded(address, object.relative_address_base()),
    )
}

#[test]
fn a_pe_file_is_named_from_dwarf_or_else_its_exports() {
    let build_folder = BuildFolder::default();
    let mingw = |tool| Command::new(format!("x86_64-w64-mingw32-{tool}"));
    let flags = "-O2 -g -shared -nostdlib -fno-toplevel-reorder -Wl,--build-id,-e,root";
    build_folder.run(mingw("gcc"), &format!("named.c {flags} -o named.dll"));
    build_folder.run(mingw("strip"), "named.dll -o stripped.dll");
    let library = build_folder.program("named.dll");
    let (build_id, outer) = pe_facts(&library);
    let dump = process(Architecture::X86_64, r"C:\app\named.dll", &build_id);
    has_inlined_call(dump.clone(), outer.clone(), &[&library.path]);

    let hidden = library.address("hidden");
    let start = loaded(hidden, library.object().relative_address_base()).start;
    let pcs = [outer.start + 1, start, start + 6];
    let resolved = dump.pcs(pcs).resolve(&[&build_folder.path("stripped.dll")]);
    let unnamed = format!("{hidden:#x} [named.dll]");
    assert_eq!(resolved.names(), ["outer", &unnamed, &unnamed]);
}

#[test]
fn a_pe_file_is_named_from_its_pdb() {
    let build_folder = BuildFolder::default();
    build_folder
        .run(zig(), "cc -target x86_64-windows-gnu -O2 -g -gcodeview -c named.c -o named.obj");
    build_folder
        .run(zig(), "lld-link named.obj -dll -noentry -debug -out:named.dll -pdbaltpath:named.pdb");
    let library = build_folder.program("named.dll");
    let (build_id, outer) = pe_facts(&library);
    let dump = process(Architecture::X86_64, r"C:\app\named.dll", &build_id);
    has_inlined_call(dump.clone(), outer.clone(), &[&library.path]);
    has_inlined_call(dump.clone(), outer.clone(), &[&build_folder.path("named.pdb")]);

    // A leaf has no unwind data to say where it ends, and `outer` is the only name before `hidden`.
    let with_pdb = dump.clone().pcs(outer.start..outer.start + 256).resolve(&[&library.path]);
    fs::remove_file(build_folder.path("named.pdb")).unwrap();
    let without = dump.pcs(outer.start..outer.start + 256).resolve(&[&library.path]);
    assert!(
        with_pdb.names().contains(&"hidden".into()) && without.names().contains(&"root".into())
    );
    for (known, guessed) in with_pdb.stacks.iter().zip(&without.stacks) {
        let (known, guessed) = (known.last().unwrap(), &guessed[0]);
        assert!(guessed.kind == FrameKind::Unnamed || guessed.name == known.name, "{guessed:?}");
    }
}

#[test]
fn a_mach_o_file_is_named_from_its_symbols_or_its_dsym_even_when_fat() {
    let build_folder = BuildFolder::default();
    let slices = [("x86_64", Architecture::X86_64), ("aarch64", Architecture::Aarch64)];
    let libraries = slices.map(|(name, _)| {
        build_folder.run(zig(), &format!("cc -target {name}-macos -O2 -g -c named.c -o {name}.o"));
        let flags = "-dynamic -fno-compiler-rt -fno-ubsan-rt -fno-strip";
        build_folder.run(
            zig(),
            &format!("build-lib -target {name}-macos {flags} {name}.o -femit-bin={name}.dylib"),
        );
        build_folder.program(&format!("{name}.dylib"))
    });
    let fat = build_folder.path("fat.dylib");
    fs::write(&fat, fat_binary(&libraries)).unwrap();

    for ((name, architecture), library) in slices.into_iter().zip(&libraries) {
        let uuid = library.object().mach_uuid().unwrap().unwrap();
        let dump = process(architecture, fat.to_str().unwrap(), &uuid);
        let [outer, hidden] = ["_outer", "_hidden"].map(|name| loaded(library.address(name), 0));
        let resolved = dump.clone().pcs([outer.start + 4, hidden.start]).resolve(&[]);
        let outermost = resolved.stacks.iter().map(|stack| &*stack.last().unwrap().name);
        assert_eq!(Vec::from_iter(outermost), ["outer", "hidden"]);

        build_folder.run(Command::new("dsymutil"), &format!("{name}.dylib -o {name}.dSYM"));
        fs::remove_file(build_folder.path(&format!("{name}.o"))).unwrap();
        has_inlined_call(dump, outer.clone(), &[]);
        let gone = process(architecture, "/Applications/gone.dylib", &uuid);
        has_inlined_call(gone, outer, &[&build_folder.path(&format!("{name}.dSYM"))]);
    }
}

fn fat_binary(slices: &[Program]) -> Vec<u8> {
    const ALIGNMENT: u32 = 14;
    let (mut header, mut bytes) = (vec![0xcafe_babe, slices.len() as u32], vec![0]);
    for slice in slices {
        bytes.resize(bytes.len().next_multiple_of(1 << ALIGNMENT), 0);
        let cpu = slice.bytes[4..12].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word));
        header.extend(cpu.chain([bytes.len() as u32, slice.bytes.len() as u32, ALIGNMENT]));
        bytes.extend(&slice.bytes);
    }
    let header: Vec<u8> = header.into_iter().flat_map(u32::to_be_bytes).collect();
    bytes[..header.len()].copy_from_slice(&header);
    bytes
}
