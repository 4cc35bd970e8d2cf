//! Getting the profiler into a program, and saying so where that cannot be done.

use std::fs;

use super::{Folder, RECORDING, assert_says, assert_time};
use crate::harness::shared_library;

const LINKED: [&str; 2] = ["-DLINKED", "-l:libtickprof.a"];

#[test]
fn a_static_program_is_refused_with_what_to_do_instead() {
    let folder = Folder::new();
    folder.build("static", &["-static"]);
    folder.build("static-pie", &["-static-pie"]);
    fs::write(folder.path("script"), "#!./static brief\n").unwrap();
    for command in ["./static brief", "./static-pie brief", "./script"] {
        let run = folder.run(&format!("chmod +x script; tickprof record --preload -- {command}"));
        assert_eq!(run.status.code(), Some(1));
        assert_says(&run, &["is statically linked", "--outside", "tickprof_init"]);
        assert!(run.stderr.lines().last().unwrap().contains("statically"), "{}", run.stderr);
    }
    assert!(!folder.path(RECORDING).exists());
}

#[test]
fn as_root_a_set_uid_program_is_refused_unless_it_is_the_user_s_own() {
    let folder = Folder::new();
    folder.run("chmod u+s program; tickprof record -- ./program brief").succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
    let run = folder
        .run("chown 1 program; chmod u+s program; tickprof record --preload -- ./program brief");
    assert_eq!(run.status.code(), Some(1));
    assert_says(&run, &["is set-uid", "Record a plain copy"]);
}

#[test]
fn a_program_s_own_profiler_takes_over_and_no_time_counts_twice() {
    let folder = Folder::new();
    let rpath = format!("-Wl,-rpath,{}", shared_library().parent().unwrap().display());
    for flags in [&LINKED[..], &["-DLINKED", "-ltickprof", &rpath]] {
        folder.build("linked", flags);
        folder.run("tickprof record -o profile.tickprof -- ./linked labeled").succeeded();
        let all = folder.folded(&[]);
        assert_time(&all, "early", 200);
        assert_time(&all, "late", 400);
        assert_time(&folder.folded(&["--label", "request"]), "late", 400);
        assert_eq!(folder.run("ls *.tickprof").stdout, "profile.tickprof\n");
    }
}

#[test]
fn a_static_program_that_links_tickprof_is_recorded() {
    let folder = Folder::new();
    folder.build("linked", &[&LINKED[..], &["-static"]].concat());
    folder.run("tickprof record -- ./linked brief").succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn the_user_s_own_preloading_stays_and_a_sanitizer_accepts_ours() {
    let folder = Folder::new();
    let line = "LD_PRELOAD=\"libm.so.6 $TICKPROF_LIBRARY\" tickprof record -- printenv LD_PRELOAD";
    let list = folder.run(line).succeeded().stdout;
    let ours = list.trim().strip_prefix("libm.so.6:").unwrap();
    assert!(
        ours.starts_with(folder.path("cache").to_str().unwrap()) && !ours.contains(':'),
        "{list}"
    );

    folder.build("checked", &["-fsanitize=address"]);
    folder.run("tickprof record -- ./checked brief").succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn the_library_is_unpacked_only_where_nobody_else_can_replace_it() {
    let folder = Folder::new();
    let preloaded = |before: &str| {
        let run = folder.run(&format!("{before} tickprof record -- printenv LD_PRELOAD"));
        run.succeeded().stdout.trim().to_owned()
    };
    let cached = preloaded("umask 0;");
    assert_eq!(folder.run("find cache ! -type l -perm /077").stdout, "");
    fs::write(&cached, "damaged").unwrap();
    assert_eq!(preloaded(""), cached);
    assert!(fs::read(&cached).unwrap() == fs::read(shared_library()).unwrap());

    for before in ["chmod 777 cache;", "XDG_CACHE_HOME=\"$PWD/a space\""] {
        assert!(preloaded(before).starts_with(folder.path("tmp").to_str().unwrap()), "{before}");
    }
}
