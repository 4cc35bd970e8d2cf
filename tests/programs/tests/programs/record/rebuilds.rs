//! Names come from the build that ran, whatever has become of its file.

use super::Folder;
use crate::harness::compile;

const IDS: [&str; 2] = ["-Wl,--build-id=sha1", "-Wl,--build-id=none"];

/// Has `old` and `new`, whose code is the same and whose names are not, and `other`, with other code.
fn with_builds(flags: &[&str]) -> Folder {
    let folder = Folder::new();
    for (name, level) in [("old", "-O2"), ("new", "-O2"), ("other", "-O0")] {
        let work = format!("-DWORK={name}_work");
        compile("rebuilt", &folder.path(name), &[flags, &[&work, level]].concat());
    }
    folder
}

/// Each build that `script` runs has samples under its own name, and no other build has.
#[track_caller]
fn assert_named(folder: &Folder, script: &str, builds: &[&str]) {
    let run = folder.run(&format!("tickprof record -- sh -c '{script}'")).succeeded();
    // The system's own tools, such as `cp`, may get a sample and be stripped.
    let lacks_names = |line: &str| line.contains("--elf") && !line.contains(": /usr/");
    assert!(!run.stderr.lines().any(lacks_names), "{script}: {}", run.stderr);
    let folded = folder.folded(&[]);
    let is_named = |build: &&str| folded.under(&["main", "run", &format!("{build}_work")]) > 0;
    let named = Vec::from_iter(["old", "new", "other"].into_iter().filter(is_named));
    assert_eq!(named, builds, "{script}: {folded:#?}");
}

#[test]
fn a_program_keeps_its_names_when_it_is_overwritten_replaced_or_deleted() {
    for id in IDS {
        let folder = with_builds(&[id]);
        assert_named(&folder, "cp old it; ./it; cp new it", &["old"]);
        assert_named(&folder, "cp old it; ./it it; cp other it", &["old"]);
        let script = "for build in old new other; do cp $build it; ./it; done; rm it";
        assert_named(&folder, script, &["old", "new", "other"]);
        // Reproducible builds all have one date.
        let script =
            "for build in old other; do cp $build it; touch -t 200101010000 it; ./it; done";
        assert_named(&folder, script, &["old", "other"]);
    }
}

#[test]
fn a_library_does_too() {
    for id in IDS {
        let folder = with_builds(&[id, "-DLIBRARY", "-shared", "-fPIC"]);
        folder.run("cp old libit.so").succeeded();
        let here = format!("-L{0} -Wl,-rpath,{0} -lit -DUSES_LIBRARY", folder.path("").display());
        compile("rebuilt", &folder.path("user"), &Vec::from_iter(here.split(' ')));
        assert_named(&folder, "./user; cp new libit.so; ./user; rm libit.so", &["old", "new"]);
    }
}

#[test]
fn a_debug_file_that_is_rebuilt_with_its_program_is_kept_with_it() {
    for id in IDS {
        let script = "for build in old other; do objcopy --only-keep-debug $build it.debug; \
                      objcopy --strip-all --add-gnu-debuglink=it.debug $build it; ./it; done; rm it*";
        assert_named(&with_builds(&[id]), script, &["old", "other"]);
    }
}

#[test]
fn a_dump_without_build_ids_takes_names_only_from_a_file_with_its_code() {
    // Without a segment of its own, the code follows headers that `strip` changes.
    let folder = with_builds(&[IDS[1], "-Wl,-z,noseparate-code"]);
    let profile = "strip old -o it; LD_PRELOAD=$TICKPROF_LIBRARY TICKPROF_OUT=dump ./it";
    folder.run(profile).succeeded();
    let report = |build| folder.run(&format!("cp {build} it; tickprof report dump")).succeeded();
    assert!(report("old").stdout.contains("old_work"));
    let words = Vec::from_iter(report("other").stdout.split_whitespace().map(String::from));
    let report = words.join(" ");
    assert!(report.contains("its code differs") && !report.contains("other_work"), "{report}");
}
