//! Functions of one name are told apart, and the copies of one function are not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::process::Command;

use object::{Object, ObjectSection};
use stacks::{BuildFolder, Program, Target};
use tickprof_cli::symbols::NamedFrame;

const X86: Target = Target::X86_64;

/// A frame's name, and the file and rank of its definition.
fn identity(frame: &NamedFrame) -> String {
    match &frame.definition {
        Some(definition) => format!("{} {} {}", frame.name, definition.file, definition.rank),
        None => frame.name.to_string(),
    }
}

/// For each number that the program stores, the one function that stores it wherever it does.
#[track_caller]
fn storers(program: &Program) -> BTreeMap<u8, String> {
    let object = program.object();
    let text = object.section_by_name(".text").unwrap();
    let places = text.data().unwrap().windows(4).zip(text.address()..);
    let mut found: BTreeMap<u8, BTreeSet<String>> = BTreeMap::new();
    for (bytes, address) in places.filter(|(bytes, _)| bytes[1..] == [0xab, 0xa1, 0x5c]) {
        let stack = program.frames([address]).stacks.remove(0);
        let below = stack.iter().rposition(|frame| frame.name.ends_with("store"));
        let storer = &stack[below.map_or(0, |index| index + 1)];
        found.entry(bytes[0]).or_default().insert(identity(storer));
    }
    // Number 0 is stored by a macro, in many functions.
    found.remove(&0);
    let only = |(number, mut all): (u8, BTreeSet<String>)| {
        assert_eq!(all.len(), 1, "{all:?}");
        (number, all.pop_first().unwrap())
    };
    found.into_iter().map(only).collect()
}

fn rust_storers(build_folder: &BuildFolder, flags: &str) -> Vec<String> {
    let common = "namesakes.rs --edition 2024 -O -C relocation-model=static -C link-arg=-eroot";
    build_folder
        .run(Command::new("rustc"), &format!("{common} --target x86_64-unknown-none {flags}"));
    storers(&build_folder.program("namesakes")).into_values().collect()
}

#[test]
fn line_tables_alone_tell_rust_functions_apart_also_after_an_edit_elsewhere() {
    let expected = [
        "poll namesakes.rs 0",
        "poll namesakes.rs 1",
        "poll elsewhere.rs 0",
        "namesakes::both_ways",
        "namesakes::root::{{closure}} namesakes.rs 0",
        "namesakes::root::{{closure}} namesakes.rs 1",
    ];
    assert_eq!(rust_storers(&BuildFolder::default(), "-C debuginfo=line-tables-only"), expected);

    let edited = BuildFolder::default();
    let source = fs::read_to_string(edited.path("namesakes.rs")).unwrap();
    edited.write("namesakes.rs", &source.replace("\nimpl", "\n\n\n\nimpl"));
    let flags = "-C debuginfo=line-tables-only -C codegen-units=4";
    assert_eq!(rust_storers(&edited, flags), expected);
}

#[test]
fn whole_rust_names_need_a_definition_only_for_closures() {
    assert_eq!(
        rust_storers(&BuildFolder::default(), "-g"),
        [
            "namesakes::Disk::poll",
            "namesakes::Keyboard::poll",
            "namesakes::elsewhere::poll",
            "namesakes::both_ways",
            "namesakes::root::{{closure}} namesakes.rs 0",
            "namesakes::root::{{closure}} namesakes.rs 1",
        ]
    );
}

#[test]
fn private_cxx_functions_have_their_paths_and_files() {
    let build_folder = BuildFolder::default();
    fs::copy(build_folder.path("namesakes.cpp"), build_folder.path("other.cpp")).unwrap();
    build_folder.gcc(X86, "-O2 -g -c other.cpp -DNUMBER=16 -DROOT=other");
    let kernel =
        build_folder.kernel(X86, "kernel", "-O2 -g other.o namesakes.cpp -DNUMBER=0 -DROOT=root");
    let found: Vec<_> = storers(&kernel).into_values().collect();
    let expected = [("namesakes", "root"), ("other", "other")].map(|(file, root)| {
        [
            format!("disk::poll {file}.cpp 0"),
            format!("disk::poll {file}.cpp 1"),
            format!("(anonymous namespace)::helper() {file}.cpp 0"),
            format!("{root}::{{lambda}}::operator() {file}.cpp 0"),
            format!("{root}::{{lambda}}::operator() {file}.cpp 1"),
        ]
    });
    assert_eq!(found, expected.concat());
}

/// Builds each file in its own directory, as a recursive `make` does.
fn c_storers(files: [&str; 2], flags: &str) -> Vec<String> {
    let build_folder = BuildFolder::default();
    let store = "*(volatile unsigned *)0x1000 = 0x5ca1ab00";
    let header =
        format!("static inline __attribute__((always_inline)) void lock(void) {{ {store} + 3; }}");
    build_folder.write("include/lock.h", &header);
    for (number, file) in (1..).zip(files) {
        let source = format!(
            "#include \"../include/lock.h\"\n\
             static __attribute__((noipa)) void setup(void) {{ {store} + {number}; }}\n\
             void start_{number}(void) {{ setup(); {} }}",
            if flags.is_empty() { "" } else { "lock();" }
        );
        build_folder.write(file, &source);
        let (directory, name) = file.split_once('/').unwrap();
        let mut gcc = X86.tool("gcc");
        gcc.current_dir(build_folder.path(directory)).args(flags.split_whitespace());
        stacks::run(gcc.args(["-O2", "-c", name, "-o", &format!("../{number}.o")]));
    }
    storers(&build_folder.kernel(X86, "kernel", "1.o 2.o -Droot=start_1")).into_values().collect()
}

#[test]
fn static_c_functions_are_told_apart_by_their_files() {
    let expected = ["setup fs/init.c 0", "setup mm/init.c 0", "lock include/lock.h 0"];
    assert_eq!(c_storers(["fs/init.c", "mm/init.c"], "-g"), expected);
    assert_eq!(c_storers(["fs/init.c", "mm/init.c"], "-gdwarf-4"), expected);
    assert_eq!(c_storers(["fs/disk.c", "mm/page.c"], ""), ["setup disk.c 0", "setup page.c 0"]);
}

#[test]
fn the_cold_part_of_a_function_is_that_function() {
    let build_folder = BuildFolder::default();
    build_folder.write(
        "parts.c",
        "#define STORE *(volatile unsigned *)0x1000 = 0x5ca1ab01\n\
         __attribute__((cold, noipa)) void fail(void) {}\n\
         void root(int bad) { if (bad) { fail(); STORE; fail(); } STORE; }",
    );
    for (flags, expected) in [("-g", "root parts.c 0"), ("", "root")] {
        let kernel = build_folder.kernel(X86, "kernel", &format!("parts.c -O2 {flags}"));
        assert!(!kernel.symbol("root.cold").is_empty());
        assert_eq!(storers(&kernel)[&1], expected);
    }
}
