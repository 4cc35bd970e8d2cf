//! Debug information that is not in the binary: split off, compressed, left in objects, or served.

use std::fs;
use std::process::Command;

use object::Object;
use stacks::{
    BuildFolder, Dump, LOADED_AT, Program, Target, has_inlined_call, loaded, process, process_with,
    split_library, zig,
};
use tickprof::format::Architecture;

const X86: Target = Target::X86_64;

fn move_into(build_folder: &BuildFolder, file: &str, directory: &str) {
    fs::create_dir_all(build_folder.path(directory)).unwrap();
    fs::rename(build_folder.path(file), build_folder.path(directory).join(file)).unwrap();
}

#[test]
fn split_dwarf_is_read_from_dwo_files_or_a_package() {
    // Each packer fails on what the other's compiler makes of DWARF 5.
    for (compiler, version, packer) in
        [("gcc", 4, Some("dwp")), ("gcc", 5, None), ("clang", 5, Some("llvm-dwp"))]
    {
        let build_folder = BuildFolder::default();
        let compile = |files: &str| {
            build_folder.run(
                Command::new(compiler),
                &format!("-O2 -gdwarf-{version} -gsplit-dwarf -c {files}"),
            );
        };
        compile("library.c named.c");
        let kernel = build_folder.kernel(X86, "kernel", "library.o named.o");
        let outer = kernel.symbol("outer");
        has_inlined_call(Dump::default(), outer.clone(), &[&kernel.path]);

        // Where it was, there now is one of another build.
        move_into(&build_folder, "named.dwo", "moved");
        compile("named.c -DPADDING=8");
        let resolved = kernel.frames(outer.clone());
        assert!(resolved.names().iter().all(|name| name == "outer"));
        assert!(resolved.message("missing_debug_file").contains("named.dwo is gone"));

        for given in ["moved", "moved/named.dwo"] {
            has_inlined_call(
                Dump::default(),
                outer.clone(),
                &[&kernel.path, &build_folder.path(given)],
            );
        }
        let Some(packer) = packer else { continue };
        build_folder.run(Command::new(packer), "library.dwo moved/named.dwo -o packed.dwp");
        has_inlined_call(
            Dump::default(),
            outer.clone(),
            &[&kernel.path, &build_folder.path("packed.dwp")],
        );
        fs::rename(build_folder.path("packed.dwp"), build_folder.path("kernel.dwp")).unwrap();
        has_inlined_call(Dump::default(), outer, &[&kernel.path]);
    }
}

#[test]
fn a_dwo_file_of_rust_s_own_build_is_not_asked_for() {
    for (directory, expected) in
        [("/rustc/5980761", vec![]), ("/rustcraft", vec!["missing_debug_file"])]
    {
        let build_folder = BuildFolder::default();
        let flags = format!("-O2 -g -gsplit-dwarf -fdebug-prefix-map=/={directory}/");
        build_folder.run(Command::new("gcc"), &format!("{flags} -c named.c"));
        let kernel = build_folder.kernel(X86, "kernel", "named.o");
        fs::remove_file(build_folder.path("named.dwo")).unwrap();
        let resolved = kernel.frames(kernel.symbol("outer"));
        assert!(resolved.names().iter().all(|name| name == "outer"));
        assert_eq!(resolved.kinds(), expected, "{directory}");
    }
}

#[test]
fn rust_reads_the_same_with_split_dwarf() {
    let build_folder = BuildFolder::default();
    let names = |split: &str| {
        let common = "walked.rs --edition 2024 -O -g -C panic=abort -C link-arg=-nostartfiles";
        build_folder.run(
            Command::new("rustc"),
            &format!("{common} -C link-arg=-Wl,-eroot,--defsym=rust_eh_personality=0 -C split-debuginfo={split} -o {split}"),
        );
        let program = build_folder.program(split);
        let resolved = program.frames(program.section(".text"));
        assert_eq!(resolved.kinds(), [""; 0]);
        let frames = resolved.stacks.concat().into_iter().filter(|frame| frame.line.is_some());
        Vec::from_iter(frames.map(|frame| (frame.name, frame.line)))
    };
    let whole = names("off");
    assert!(whole.iter().any(|(name, _)| name.ends_with("::wrapping_mul")));
    assert_eq!(names("packed"), whole);
    assert_eq!(names("unpacked"), whole);
}

#[test]
fn what_dwz_took_out_is_read_from_its_supplement() {
    let build_folder = BuildFolder::default();
    let [first, _] =
        ["first", "second"].map(|name| build_folder.kernel(X86, name, "named.c -O2 -g"));
    build_folder.run(Command::new("dwz"), "-m shared.debug first second");
    assert!(build_folder.program("first").object().gnu_debugaltlink().unwrap().is_some());
    has_inlined_call(Dump::default(), first.symbol("outer"), &[&first.path]);
}

#[test]
fn a_compressed_symbol_table_names_a_stripped_library() {
    let build_folder = BuildFolder::default();
    let library = split_library(&build_folder, "0xabcd");
    build_folder.run(X86.tool("objcopy"), "--strip-all --keep-symbol=hidden named.debug mini");
    build_folder.run(Command::new("xz"), "mini");
    build_folder.run(X86.tool("objcopy"), "--add-section .gnu_debugdata=mini.xz stripped.so");
    let pcs = ["outer", "hidden"].map(|name| LOADED_AT + library.address(name));
    let resolved = process_with(&build_folder, "stripped.so", &[0xab, 0xcd]).pcs(pcs).resolve(&[]);
    assert_eq!(
        (resolved.names(), resolved.kinds()),
        (vec!["outer".into(), "hidden".into()], vec![])
    );
}

fn mach_o_process(architecture: Architecture, library: &Program) -> Dump {
    let uuid = library.object().mach_uuid().unwrap().unwrap();
    process(architecture, library.path.to_str().unwrap(), &uuid)
}

#[test]
fn a_mach_o_without_a_dsym_is_named_from_its_object_files() {
    let builds = [
        ("x86_64", Architecture::X86_64, "named.o"),
        ("arm64", Architecture::Aarch64, "named.o"),
        ("arm64", Architecture::Aarch64, "libnamed.a"),
    ];
    for (name, architecture, input) in builds {
        let build_folder = BuildFolder::default();
        let compile = |flags: &str| {
            let target = name.replace("arm64", "aarch64");
            build_folder
                .run(zig(), &format!("cc -target {target}-macos -g {flags} -c named.c -o named.o"));
            build_folder.run(zig(), "ar --format=darwin rcs libnamed.a named.o");
        };
        compile("-O2");
        let flags = "-flavor darwin -dylib -all_load -platform_version macos 13 13";
        build_folder
            .run(Command::new("ld.lld"), &format!("{flags} -arch {name} {input} -o named.dylib"));
        let library = build_folder.program("named.dylib");
        let (dump, outer) =
            (mach_o_process(architecture, &library), loaded(library.address("_outer"), 0));
        has_inlined_call(dump.clone(), outer.clone(), &[]);

        move_into(&build_folder, input, "moved");
        compile("-O0");
        let resolved = dump.clone().pcs([outer.start + 8]).resolve(&[]);
        assert_eq!((resolved.names(), resolved.stacks[0][0].line), (vec!["outer".into()], None));
        assert!(resolved.message("missing_debug_file").contains(&format!("{input} is gone")));

        fs::remove_file(build_folder.path(input)).unwrap();
        has_inlined_call(dump, outer, &[&build_folder.path("moved")]);
    }
}

#[test]
fn rust_for_macos_reads_the_same_from_its_objects_as_from_a_dsym() {
    let build_folder = BuildFolder::default();
    let target = "--target aarch64-apple-darwin -C linker=rust-lld -C linker-flavor=ld64.lld";
    let flags = "-O -C debuginfo=line-tables-only -C codegen-units=4 -C split-debuginfo=unpacked";
    let library =
        "--crate-type cdylib -C panic=abort -C link-arg=-undefined -C link-arg=dynamic_lookup";
    build_folder.run(
        Command::new("rustc"),
        &format!("namesakes.rs --edition 2024 {target} {flags} {library} -o lib.dylib"),
    );
    let library = build_folder.program("lib.dylib");
    let from_objects = library.frames(library.section("__text").step_by(4));
    assert!(from_objects.names().contains(&"write_volatile<u32> < store < poll < root".into()));
    assert_eq!(from_objects.kinds(), [""; 0]);

    build_folder.run(Command::new("dsymutil"), "lib.dylib");
    assert_eq!(library.frames(library.section("__text").step_by(4)).stacks, from_objects.stacks);
}
