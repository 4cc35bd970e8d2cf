//! A child that cannot take the library runs as it does without it.

use std::fs;

use testkit::Finished;

use super::{Folder, assert_time};
use crate::harness::compile;

#[rustfmt::skip]
const WAYS: [&str; 15] = [
    "execv", "execve", "execvp", "execvpe", "execl", "execlp", "execle", "fexecve", "execveat",
    "vfork", "posix_spawn", "posix_spawnp", "system", "popen", "large_environment",
];
const PRELOADED: &str = "TICKPROF_OUT=out.tickprof LD_PRELOAD=$TICKPROF_LIBRARY";

/// It has `parent`, `child` as `compiler` builds it, and two scripts in a row that lead to that.
fn family(compiler: &str) -> Folder {
    let folder = Folder::new();
    compile("parent", &folder.path("parent"), &[]);
    fs::write(folder.path("child.c"), include_str!("../../../c/child.c")).unwrap();
    let scripts = "echo '#! ./child' >inner; echo '#!./inner' >outer; chmod +x inner outer";
    folder.run(&format!("{scripts}; {compiler} child.c -o child")).succeeded();
    folder
}

/// Runs `line`, which must succeed without a word on standard error.
#[track_caller]
fn printed(folder: &Folder, line: &str) -> String {
    let run = folder.run(line).succeeded();
    assert_eq!(run.stderr, "", "{line}");
    run.stdout.trim().to_owned()
}

/// What the child finds in `LD_PRELOAD`, which must be the same however it was started.
#[track_caller]
fn list_of_child(folder: &Folder) -> String {
    let list = printed(folder, &format!("{PRELOADED} sh -c ./child"));
    for way in WAYS {
        for file in ["child", "inner"] {
            assert_eq!(
                printed(folder, &format!("{PRELOADED} ./parent {way} {file}")),
                list,
                "{way}"
            );
        }
    }
    list
}

#[test]
fn a_child_with_our_loader_or_with_none_keeps_the_library() {
    for compiler in ["cc", "cc -static-pie"] {
        let folder = family(compiler);
        let list = list_of_child(&folder);
        assert_eq!(list, printed(&folder, "echo $TICKPROF_LIBRARY"));
        let loader = "$(ldd parent | grep -o '/[^ ]*/ld-linux[^ ]*')";
        assert_eq!(printed(&folder, &format!("{PRELOADED} {loader} ./parent execv child")), list);
    }
}

#[test]
fn a_musl_child_ignores_the_library_and_passes_it_on() {
    let folder = family("musl-gcc");
    assert!(list_of_child(&folder).starts_with("${ORIGIN}/../"));
    folder.run("tickprof record -- sh -c './child /usr/bin/env ./program brief'").succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn a_musl_program_runs_although_nothing_of_ours_saw_it_start() {
    let folder = family("musl-gcc");
    for command in ["./child", "./parent syscall child"] {
        assert!(printed(&folder, &format!("{PRELOADED} {command}")).ends_with("/libtickprof.so"));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_child_gets_only_the_user_s_own_libraries() {
    let folder = family("cc -m32 -nostdlib -Wl,--no-as-needed /lib32/libc.so.6");
    assert_eq!(list_of_child(&folder), "no list");
    for (list, left) in [
        ("libm.so.6:$TICKPROF_LIBRARY", "libm.so.6"),
        ("$TICKPROF_LIBRARY libm.so.6", "libm.so.6"),
        ("libm.so.6 $TICKPROF_LIBRARY:libdl.so.2", "libm.so.6:libdl.so.2"),
    ] {
        assert_eq!(printed(&folder, &format!("LD_PRELOAD=\"{list}\" sh -c ./child")), left);
    }
    let line = format!("{PRELOADED} ./parent execv outer");
    assert_eq!(printed(&folder, &line), "no list");
}

#[test]
fn a_child_with_another_glibc_runs_without_the_library() {
    // A glibc of another build, in which no version has the name that the library asks for.
    let folder = family("cc -Wl,--dynamic-linker=./loader,-rpath,.");
    let copy = "cp $(ldd parent | grep -o '/[^ ]*/ld-linux[^ ]*') loader
                cp $(ldd parent | grep -o '/[^ ]*/libc.so.6') .
                sed -i s/GLIBC_2/OTHER_2/g loader libc.so.6 child";
    folder.run(copy).succeeded();
    let mut loader = fs::read(folder.path("loader")).unwrap();
    let build_id = loader.windows(8).position(|note| note == b"\x03\0\0\0GNU\0").unwrap() + 8;
    loader[build_id] ^= 1;
    fs::write(folder.path("loader"), loader).unwrap();
    assert!(!folder.run(&format!("{PRELOADED} ./child")).status.success());
    assert_eq!(list_of_child(&folder), "no list");
    assert_eq!(printed(&folder, &format!("{PRELOADED} sh -c './loader ./child'")), "no list");
}

#[test]
fn a_child_that_cannot_find_the_library_gets_no_message() {
    let folder = family("cc");
    let preloaded = "cp $TICKPROF_LIBRARY .; LD_PRELOAD=./libtickprof.so";
    for before in ["cd /", "rm libtickprof.so"] {
        let line = format!("{preloaded} sh -c '{before}; printenv LD_PRELOAD || echo no list'");
        assert_eq!(printed(&folder, &line), "no list");
    }
}

#[test]
fn as_root_a_child_in_a_chroot_or_of_another_user_gets_no_message() {
    let folder = family("cc");
    let needed = "cp --parents $(ldd child | grep -o '/[^ ]*') .";
    assert_eq!(
        printed(&folder, &format!("{needed}; {PRELOADED} ./parent chroot child")),
        "no list"
    );
    // Now it has the library, but not all that that needs.
    let line = format!("cp --parents $TICKPROF_LIBRARY .; {PRELOADED} ./parent chroot child");
    assert_eq!(printed(&folder, &line), "no list");

    let private = "chmod 755 . child; install -m600 $TICKPROF_LIBRARY .";
    let line = format!("{private}; LD_PRELOAD=$PWD/libtickprof.so ./parent setuid child");
    assert_eq!(printed(&folder, &line), "");
}

#[test]
fn as_root_from_outside_a_child_of_any_program_that_changes_its_root_gets_no_message() {
    let folder = family("cc -Wl,--no-as-needed -lm");
    folder.run("cp --parents $(ldd child | grep -o '/[^ ]*') .").succeeded();
    let record = "LD_PRELOAD=libm.so.6 tickprof record --outside --";
    for way in ["chroot", "chroot_with_a_copy"] {
        let run = folder.run(&format!("{record} ./parent {way} child")).succeeded();
        assert!(!run.stderr.contains("ld.so"), "{}", run.stderr);
        assert_eq!(run.stdout.trim_end_matches([':', '\n']), "libm.so.6");
    }
    let run = folder.run(&format!("{record} ./parent execve child")).succeeded();
    assert!(run.stdout.ends_with("catcher.so\n"), "{run:?}");
}

/// Runs a scenario of `c/starting.c`. Each of its children prints its list.
#[track_caller]
fn starting(scenario: &str) -> Finished {
    let folder = family("cc -static");
    // Binding a symbol at its first call would take more stack than all else.
    compile("starting", &folder.path("starting"), &["-Wl,-z,now"]);
    let others = "musl-gcc child.c -o foreign; echo '#!/bin/true' >script; chmod +x script";
    folder.run(&format!("{others}; {PRELOADED} ./starting {scenario}")).succeeded()
}

#[test]
fn a_child_s_seccomp_filter_ends_the_checks_in_that_child_alone() {
    let lists = starting("filters_its_children").stdout;
    let are_changed: Vec<bool> = lists.lines().map(|list| list.starts_with("${ORIGIN}")).collect();
    assert_eq!(are_changed, [false, false, false, false, false, false, true, true]);
}

#[test]
fn a_process_with_a_seccomp_filter_starts_one_child_after_another() {
    assert_eq!(starting("filters_itself").stdout.lines().count(), 3);
}

#[test]
fn exec_takes_little_stack() {
    let sizes = starting("measures_its_stack").stderr;
    let sizes: Vec<u32> = sizes.lines().map(|bytes| bytes.parse().unwrap()).collect();
    assert!(sizes.len() == 6 && sizes.iter().all(|&bytes| bytes < 1536), "{sizes:?}");
}

#[test]
fn a_pipe_that_may_be_executed_is_not_opened() {
    starting("starts_a_pipe");
}

#[test]
fn a_program_that_starts_itself_keeps_its_lock_on_its_file() {
    starting("locks_itself");
}

#[test]
fn a_lack_of_descriptors_leaves_the_list_alone() {
    starting("runs_out_of_descriptors");
}
