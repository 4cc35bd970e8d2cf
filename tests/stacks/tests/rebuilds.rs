//! A binary that is overwritten while the command runs is read as it was.

use std::fs;

use stacks::{BuildFolder, Dump, Target, names};
use tickprof_cli::symbols::{Build, Executable, Extent, Symbolizer};

/// Adds a section of this many MiB, none of whose bytes is zero.
fn pad(build_folder: &BuildFolder, name: &str, section: &str, mebibytes: usize) {
    fs::write(build_folder.path("padding"), vec![0xa5; mebibytes << 20]).unwrap();
    let arguments = format!("--add-section {section}=padding {name}");
    build_folder.run(Target::X86_64.tool("objcopy"), &arguments);
}

fn kernel(build_folder: &BuildFolder, name: &str, flags: &str) -> Dump {
    let kernel =
        build_folder.kernel(Target::X86_64, name, &format!("walked.c library.c -g {flags}"));
    Dump::default().pcs([kernel.address("root")])
}

#[test]
fn a_file_that_was_opened_keeps_its_names_and_lines() {
    for mebibytes in [0, 10] {
        let build_folder = BuildFolder::default();
        let dump = kernel(&build_folder, "kernel", "-O2");
        kernel(&build_folder, "new", "-O0 -Wl,--defsym=impostor=root");
        pad(&build_folder, "kernel", ".debug_loc", mebibytes);
        let (path, new) = (build_folder.path("kernel"), build_folder.program("new").bytes);
        let before = dump.resolve(&[&path]).stacks;
        assert!(names(&before[0]) == "root" && before[0][0].line.is_some());

        let mut symbolizer = Symbolizer::new(std::slice::from_ref(&path)).unwrap();
        for content in [&new[..], &[]] {
            fs::write(&path, content).unwrap();
            assert_eq!(dump.resolve_with(&mut symbolizer).unwrap().stacks, before);
        }
    }
}

#[test]
fn a_copy_has_only_the_large_sections_that_are_needed_and_never_mixes_builds() {
    let build_folder = BuildFolder::default();
    kernel(&build_folder, "kernel", "-O2");
    pad(&build_folder, "kernel", ".debug_loc", 2);
    pad(&build_folder, "kernel", ".debug_addr", 1);
    let build = Build::at(&build_folder.path("kernel")).unwrap();
    let padding = |extent| {
        let bytes = build.copied(extent).ok()?.bytes();
        Some(bytes.iter().filter(|&&byte| byte == 0xa5).count() >> 20)
    };
    let extents = [Extent::Symbols, Extent::DebugInfo, Extent::Everything];
    assert_eq!(extents.map(padding), [Some(0), Some(1), Some(3)]);
    kernel(&build_folder, "kernel", "-O0");
    assert_eq!(extents.map(padding), [None; 3]);
}

#[test]
fn a_machine_that_starts_after_a_rebuild_is_compared_with_the_new_build() {
    let build_folder = BuildFolder::default();
    let builds = ["-O2", "-O0"].map(|flags| {
        kernel(&build_folder, "booted", flags);
        Executable::all(&[build_folder.path("booted")]).unwrap().pop().unwrap().code
    });
    assert_ne!(builds[0], builds[1]);
}
