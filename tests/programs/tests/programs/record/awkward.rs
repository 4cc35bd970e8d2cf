//! Programs in whose way a preloaded profiler could stand.

use testkit::repository;

use super::{Folder, assert_near, assert_says, assert_time, said};
use crate::harness::compile;

fn folder() -> Folder {
    let folder = Folder::new();
    compile("awkward", &folder.path("awkward"), &[]);
    folder
}

#[test]
fn a_program_that_blocks_the_signal_is_sampled_and_keeps_its_own() {
    let folder = folder();
    for scenario in ["blocks_everything", "reads_the_signal"] {
        folder
            .run(&format!("./awkward {scenario} && tickprof record -- ./awkward {scenario}"))
            .succeeded();
        assert_time(&folder.folded(&[]), "early", 300);
    }
}

#[test]
fn a_mask_that_blocks_everything_does_to_a_program_s_own_signal_what_it_does_alone() {
    let folder = folder();
    for scenario in ["blocks_its_own_handler", "lets_everything_in"] {
        folder
            .run(&format!("./awkward {scenario} && tickprof record -- ./awkward {scenario}"))
            .succeeded();
    }
}

#[test]
fn time_without_samples_is_counted_although_the_dump_has_no_end() {
    let folder = folder();
    compile("awkward", &folder.path("linked"), &["-DLINKED", "-l:libtickprof.a"]);
    folder.run("TICKPROF_OUT=profile.tickprof ./linked is_killed_after_brief_threads");
    assert_eq!(folder.info()["whole"], false);
    let folded = folder.folded(&[]);
    assert!(folded.total() >= 300_000, "{folded:#?}");
}

#[test]
fn as_admin_a_sandbox_that_shows_the_library_is_recorded() {
    let folder = folder();
    let family =
        "sh -c './program brief & ./program brief; wait; ! touch tmp/*/dumps/on 2>/dev/null'";
    for sandbox in ["", "--unshare-all --tmpfs $TMPDIR --remount-ro $TMPDIR"] {
        let bwrap = format!("bwrap --ro-bind / / --dev /dev {sandbox}");
        let run = folder.run(&format!("tickprof record -- {bwrap} {family}")).succeeded();
        assert!(!run.stderr.contains("cannot") && !run.stderr.contains("is in the"), "{run:?}");
        assert_time(&folder.folded(&[]), "early", 400);
    }
    assert_eq!(folder.run("find cache -name '.tmp*'").stdout, "");

    let bwrap = "bwrap --ro-bind / / --unshare-pid --tmpfs $TMPDIR";
    folder.run(&format!("tickprof record --duration 1s -- {bwrap} ./program endless")).succeeded();
    assert_eq!(folder.info()["whole"], true);
}

#[test]
fn as_admin_a_process_in_a_pid_namespace_is_not_taken_for_its_namesake() {
    let line =
        "tickprof record -- unshare -pf sh -c './program brief; sh -c \"kill -9 \\$\\$\"; true'";
    let run = folder().run(line).succeeded();
    assert!(!run.stderr.contains("has left"), "{}", run.stderr);
}

#[test]
fn as_admin_a_program_changes_its_namespaces_and_is_sampled_in_them() {
    let folder = folder();
    folder.run("tickprof record -- ./awkward changes_namespaces").succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
    assert_time(&folder.folded(&[]), "late", 400);
    for before in ["unshare -Ur", "nsenter -t $$ -m -w", "unshare -pf", "unshare -pf --mount-proc"]
    {
        let run = folder.run(&format!("tickprof record -- {before} ./program brief")).succeeded();
        assert!(
            !run.stderr.contains("cannot") && !run.stderr.contains("has left"),
            "{before}: {}",
            run.stderr
        );
        assert_time(&folder.folded(&[]), "early", 200);
    }
}

#[test]
fn an_idle_program_s_profiler_sleeps_until_there_is_work() {
    let folder = folder();
    let run = folder.run("tickprof record -- ./awkward idles").succeeded();
    // At their usual pace, the two threads would wake 400 times.
    assert!(said(&run, "switches") <= 20.0, "{}", run.stdout);
    let folded = folder.folded(&[]);
    assert_time(&folded, "early", 200);
    assert_near(folded.under(&["work_late"]), 200_000.0, &folded);
}

#[test]
fn system_time_is_the_kernel_s_mode() {
    let folder = folder();
    for source in ["auto", "timers"] {
        let line = "tickprof record -- sh -c 'dd if=/dev/urandom of=/dev/null bs=1M count=150; ./program brief'";
        folder.run(&format!("TICKPROF_SOURCE={source} {line}")).succeeded();
        let [user, kernel] = ["user", "kernel"].map(|mode| folder.folded(&["--mode", mode]));
        assert_time(&user, "early", 200);
        assert!(kernel.under(&["read"]) > 10 * user.under(&["read"]), "{kernel:#?} {user:#?}");
    }
}

#[test]
fn with_perf_events_an_old_kernel_gets_no_timers() {
    let folder = folder();
    let line = "setarch --uname-2.6 tickprof record -- sh -c './program brief; exec cat /proc/self/timers'";
    let run = folder.run(line).succeeded();
    assert_says(&run, &["would cut calls short"]);
    assert_eq!(run.stdout, "");
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn as_admin_go_s_stacks_are_whole_and_its_end_is_there_in_both_ways() {
    let folder = folder();
    let (source, cache) =
        (repository().join("tests/programs/go/collecting/main.go"), repository().join("target/go"));
    let build = format!("GOCACHE={} GOPROXY=off go build -o", cache.display());
    let source = source.display();
    folder
        .run(&format!(
            "{build} static {source} && {build} dynamic -ldflags=-linkmode=external {source}"
        ))
        .succeeded();
    for command in ["--preload -- ./dynamic", "--outside -- ./dynamic", "--outside -- ./static"] {
        folder.run(&format!("tickprof record {command}")).succeeded();
        let folded = folder.folded(&[]);
        assert_eq!(folder.info()["ending"], "by_itself", "{command}");
        let cut = folded.under(&["[unknown]"]) + folded.under(&["[truncated]"]);
        assert!(cut * 50 < folded.total(), "{command}: {folded:#?}");
        assert!(
            folded.under(&["runtime.goexit*", "runtime.systemstack*", "runtime.gcDrain"]) > 0,
            "{command}: {folded:#?}"
        );
        assert!(folded.under(&["main.main", "main.last"]) > 0, "{command}: {folded:#?}");
    }
}
