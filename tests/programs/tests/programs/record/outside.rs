//! Recording from outside, which is root's default.

use std::fs;
use std::process::Command;

use testkit::{Finished, repository, run_within, tickprof_path};

use super::{Folder, RECORDING, assert_near, assert_says, assert_time, said};
use crate::harness::{LIMIT, compile};

const NOBODY: &str = "setpriv --reuid 65534 --regid 65534 --clear-groups";

/// It also has `c/outside.c` built as `hard`.
fn folder() -> Folder {
    let folder = Folder::new();
    compile("outside", &folder.path("hard"), &[]);
    folder
}

/// With no setting that would ask for preloading.
#[track_caller]
fn run(folder: &Folder, line: &str) -> Finished {
    folder.run(&format!("unset TICKPROF_LIBRARY; {line}")).succeeded()
}

/// The folder becomes an ordinary user's, with a copy of the command.
fn run_as_user(folder: &Folder, line: &str) -> Finished {
    let setup = format!("cp {} .; chown -R 65534 .", tickprof_path().display());
    folder.run(&format!("unset TICKPROF_LIBRARY; {setup}; PATH=$PWD:$PATH {NOBODY} sh -c '{line}'"))
}

#[test]
fn as_admin_it_is_the_default_unless_a_setting_asks_for_preloading() {
    let folder = folder();
    for (line, source) in [
        ("tickprof record", "outside"),
        ("TICKPROF_RATE=500 tickprof record", "outside"),
        ("tickprof record --preload", "events"),
        ("TICKPROF_SOURCE=timers tickprof record", "timers"),
        ("TICKPROF_STACK_KIB=128 tickprof record", "events"),
    ] {
        run(&folder, &format!("{line} -- ./program brief"));
        let info = folder.info();
        assert_eq!((&info["source"], &info["whole"]), (&source.into(), &true.into()), "{line}");
        assert_eq!(info["rate_asked"], if line.contains("RATE") { 500 } else { 1000 });
        assert_time(&folder.folded(&[]), "early", 200);
    }
}

#[test]
fn as_admin_programs_that_cannot_be_preloaded_are_recorded_and_notice_nothing() {
    let folder = folder();
    folder.build("static", &["-static"]);
    let (source, header) =
        (repository().join("tests/programs/c"), repository().join("capi/include"));
    let (source, header) = (source.display(), header.display());
    run(&folder, &format!("chmod 755 .; musl-gcc -O2 -g -I{header} -o musl {source}/recorded.c"));
    for command in [
        "./static brief",
        "./musl brief",
        "env -i ./program brief",
        &format!("{NOBODY} ./program brief"),
        "unshare -Ur ./program brief",
        "unshare --pid --fork --mount-proc ./program brief",
        // Its file is only in its own namespace, or is gone before it runs.
        "unshare -m sh -c 'mount -t tmpfs none tmp; cp program tmp/inner; tmp/inner brief'",
        "sh -c 'cp program gone; exec 3<gone; rm gone; /dev/fd/3 brief'",
    ] {
        let finished = run(&folder, &format!("tickprof record -- {command}"));
        assert!(!finished.stderr.contains("ld.so"), "{command}: {}", finished.stderr);
        assert_time(&folder.folded(&[]), "early", 200);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn as_admin_the_catcher_needs_nothing_and_no_loader_complains_of_it() {
    let folder = folder();
    let list = run(&folder, "tickprof record -- printenv LD_PRELOAD").stdout;
    let library = list.trim().replace("$PLATFORM", "x86_64");
    let listing = run(&folder, &format!("readelf -dsW {library}")).stdout;
    let needed = listing.lines().filter(|line| line.contains("UND") && !line.contains("WEAK"));
    assert!(!listing.contains("NEEDED") && needed.count() == 1, "{listing}");
    folder.build("static", &["-static"]);
    folder.build("checked", &["-fsanitize=address"]);
    let children = "/lib32/libc.so.6 >/dev/null; ./checked brief; chroot / true; \
                    mkdir -p root/lib64; cp /lib64/ld-* root/lib64; cp program /lib/x86_64-linux-gnu/libc.so.6 root; \
                    LD_LIBRARY_PATH=/ /usr/sbin/chroot root /program brief";
    run(
        &folder,
        &format!("PATH=$PATH:/usr/sbin tickprof record -- sh -ec '({children}) 2>errors'"),
    );
    assert_eq!(fs::read_to_string(folder.path("errors")).unwrap(), "");
    assert_eq!(run(&folder, "tickprof record --as-program -- env").stdout.find("LD_PRELOAD"), None);
}

#[test]
fn as_admin_brief_threads_and_system_time_have_their_shares_and_stacks() {
    let folder = folder();
    let finished = run(&folder, "tickprof record --rate 2000 -- ./hard brief_threads");
    let folded = folder.folded(&[]);
    assert_near(folded.under(&["brief_thread", "brief"]), said(&finished, "brief"), &folded);
    assert_near(folded.under(&["main", "steady"]), said(&finished, "steady"), &folded);

    let finished = run(&folder, "tickprof record -- ./hard faults");
    let [all, user, kernel] =
        [&[][..], &["--mode", "user"], &["--mode", "kernel"]].map(|of| folder.folded(of));
    assert_near(all.under(&["main", "faulting"]), said(&finished, "faulting"), &all);
    assert!(kernel.under(&["main", "faulting", "handle_mm_fault"]) > 0, "{kernel:#?}");
    assert_eq!((user.under(&["handle_mm_fault"]), user.total() + kernel.total()), (0, all.total()));
}

#[test]
fn as_admin_a_stack_is_whole_across_untouched_pages_and_marked_where_the_copy_ends() {
    let folder = folder();
    assert_says(&run(&folder, "tickprof record -- ./hard large_stacks"), &["64 KiB"]);
    let folded = folder.folded(&[]);
    assert_near(folded.under(&["main", "roomy", "steady"]), 600_000.0, &folded);
    assert_eq!(folded.under(&["[truncated]", "deep", "brief"]), folded.under(&["brief"]));
}

#[test]
fn as_admin_generated_code_is_walked_and_named_by_its_map() {
    let folder = folder();
    let finished = run(&folder, "tickprof record -- ./hard generated");
    fs::remove_file(format!("/tmp/perf-{}.map", said(&finished, "pid"))).unwrap();
    let folded = folder.folded(&[]);
    assert_near(folded.under(&["main", "made at run time", "steady"]), 300_000.0, &folded);
}

#[test]
fn as_admin_a_container_s_map_is_found_in_its_own_tmp_and_never_in_ours() {
    let folder = Folder::new();
    fs::create_dir_all(folder.path("root/scratch")).unwrap();
    compile("outside", &folder.path("root/hard"), &["-static"]);
    let record =
        "PATH=$PATH:/usr/sbin tickprof record -- unshare --pid --fork chroot root /hard generated";
    let stranger =
        "echo 0 7fffffffffff stranger >/tmp/perf-1.map; touch -d tomorrow /tmp/perf-1.map";
    run(&folder, &format!("{stranger}; {record} && rm /tmp/perf-1.map"));
    let folded = folder.folded(&[]);
    assert!(folded.under(&["steady"]) > 0 && folded.under(&["stranger"]) == 0, "{folded:#?}");

    run(&folder, &format!("ln -s /scratch root/tmp; {record}"));
    let folded = folder.folded(&[]);
    assert_eq!(folded.under(&["made at run time", "steady"]), folded.under(&["steady"]));
}

#[test]
fn as_admin_many_processes_of_one_program_share_a_dump_and_stay_apart() {
    let folder = folder();
    let script = "for child in $(seq 400); do ./hard brief_process; done; ./hard generated";
    let finished = run(&folder, &format!("tickprof record -- sh -c '{script}'"));
    fs::remove_file(format!("/tmp/perf-{}.map", said(&finished, "pid"))).unwrap();
    let (folded, info) = (folder.folded(&["--process", "hard"]), folder.info());
    let count = |list: &str, key: &str| {
        info[list].as_array().unwrap().iter().filter(|of| of[key] == "hard").count()
    };
    assert_eq!((count("processes", "executable"), &info["whole"]), (401, &true.into()));
    assert!(count("dumps", "process_name") <= 202, "{}", info["dumps"]);
    assert_eq!(folded.under(&["main", "steady"]), folded.under(&["steady"]));
    assert_near(folded.under(&["brief_process", "steady"]), 800_000.0, &folded);
    assert_near(folded.under(&["made at run time", "steady"]), 300_000.0, &folded);
    // An `exec` that takes the old program's memory away cuts no stack.
    assert_eq!(folder.folded(&[]).under(&["[unknown]", "begin_new_exec"]), 0);
}

#[test]
fn as_admin_go_s_stacks_lack_no_caller_of_the_system_stack_and_end_at_their_roots() {
    let folder = Folder::new();
    let source = repository().join("tests/programs/go/collecting/main.go");
    let mut go = Command::new("go");
    go.arg("build").arg("-o").arg(folder.path("collecting")).arg(source);
    go.env("GOCACHE", repository().join("target/go")).env("GOPROXY", "off");
    run_within(&mut go, LIMIT).succeeded();
    let line = "tickprof record -- ./collecting >&2 && tickprof export --format folded";
    let (stacks, mut closures) = (run(&folder, line).stdout.replace(".abi0", ""), 0);
    for stack in stacks.lines() {
        assert!(!stack.contains("runtime.execute;runtime.mstart"), "{stack}");
        if let Some((outer, _)) =
            stack.split_once(";runtime.systemstack;runtime.gcBgMarkWorker.func")
        {
            assert!(outer.ends_with(";runtime.gcBgMarkWorker"), "{stack}");
            closures += 1;
        }
        assert!(!stack.contains("runtime.gcWriteBarrier;runtime.systemstack;"), "{stack}");
        assert!(
            !stack.contains("runtime.wbBufFlush.func") || stack.contains("runtime.wbBufFlush;")
        );
    }
    assert!(closures > 0, "{stacks}");
}

#[test]
fn as_admin_the_events_need_no_room_below_the_command_s_limit_on_descriptors() {
    let line =
        "ulimit -Sn 24; tickprof record --outside --clock wall -- sh -c 'ulimit -Sn; sleep 0.1'";
    assert_eq!(run(&Folder::new(), line).stdout, "24\n");
}

#[test]
fn as_admin_at_paranoia_2_what_overflows_a_ring_is_lost_and_keeps_its_time() {
    let folder = folder();
    let script = "kill -STOP $PPID; ./hard faults; kill -CONT $PPID";
    fs::write(folder.path("stopping"), script).unwrap();
    let line = "tickprof record --outside -- sh stopping";
    for runner in [run, run_as_user] {
        let (finished, folded) = (runner(&folder, line), folder.folded(&[]));
        assert_near(
            folded.total(),
            said(&finished, "faulting") + said(&finished, "steady"),
            &folded,
        );
        assert!(folder.info()["lost"].as_u64() > Some(400), "{}", folder.info());
        assert!(
            folded.under(&["[system time]"]) as f64 <= said(&finished, "faulting"),
            "{folded:#?}"
        );
    }
}

#[test]
fn as_admin_waits_that_are_shorter_than_a_period_have_their_share() {
    let folder = folder();
    let finished = run(&folder, "tickprof record --clock wall -- ./hard short_waits");
    let folded = folder.folded(&[]);
    assert_near(folded.under(&["main", "brief_wait"]), said(&finished, "brief_wait"), &folded);
    assert_near(folded.total(), said(&finished, "all"), &folded);
}

#[test]
fn as_admin_a_program_s_own_profiler_takes_over_and_no_time_counts_twice() {
    let folder = folder();
    folder.build("linked", &["-DLINKED", "-l:libtickprof.a"]);
    for before in ["", "unshare --pid --fork --mount-proc"] {
        run(&folder, &format!("tickprof record -- {before} ./linked labeled"));
        assert_time(&folder.folded(&[]), "early", 200);
        assert_time(&folder.folded(&[]), "late", 400);
        assert_time(&folder.folded(&["--label", "request"]), "late", 400);
    }
}

/// Records a server with `options`, beside a busy process that is no part of it. Both must run on.
fn attaching(options: &str) -> String {
    format!(
        "mkfifo in out; ./hard server <in >out & server=$!; exec 3>in; read ready <out; \
         timeout 60 ./program endless & other=$!; tickprof record --pid $server --duration 1s {options}; \
         status=$?; kill $other; exec 3>&-; wait $server && exit $status"
    )
}

#[test]
fn as_admin_a_running_process_is_recorded_alone_and_runs_on() {
    let folder = folder();
    run(&folder, &attaching("--clock wall"));
    let (folded, info) = (folder.folded(&[]), folder.info());
    let length = info["duration_seconds"].as_f64().unwrap() * 1e6;
    for frames in [&["main", "server"][..], &["idle_thread"], &["busy_thread"]] {
        assert_near(folded.under(frames), length, &folded);
    }
    assert_eq!(
        (info["processes"].as_array().unwrap().len(), &info["ending"]),
        (1, &"limit".into())
    );

    let failed = folder.run("tickprof record --pid 4194305");
    assert_says(&failed, &["there is no process 4194305"]);
}

#[test]
fn as_admin_at_paranoia_2_an_ordinary_user_preloads_unless_that_cannot_be_done() {
    let folder = folder();
    folder.build("static", &["-static"]);
    for (line, source) in [("./program brief", "events"), ("./static brief", "outside")] {
        run_as_user(&folder, &format!("tickprof record -- {line}")).succeeded();
        assert_eq!(folder.info()["source"], source);
        assert_time(&folder.folded(&[]), "early", 200);
    }
    fs::remove_file(folder.path(RECORDING)).unwrap();
    let refused = run_as_user(&folder, "tickprof record --outside --clock wall -- ./program brief");
    assert_says(&refused, &["the wall clock needs", "perf_event_paranoid=1"]);
    assert!(!refused.status.success() && !folder.path(RECORDING).exists());
}

#[test]
fn as_admin_at_paranoia_2_an_ordinary_user_gets_rows_for_what_has_no_stacks() {
    let folder = folder();
    // With as little memory to lock as old systems give.
    let line = "ulimit -l 64; tickprof record --outside -- ./hard faults";
    let finished = run_as_user(&folder, line).succeeded();
    assert_says(&finished, &["system time has no stacks", "perf_event_paranoid=1"]);
    let folded = folder.folded(&[]);
    let found = folded.under(&["main", "faulting"]) + folded.under(&["[system time]"]);
    assert_near(found, said(&finished, "faulting"), &folded);
    assert_eq!(folder.folded(&["--mode", "kernel"]).total(), folded.under(&["[system time]"]));

    let finished =
        run_as_user(&folder, "tickprof record --outside -- ./hard brief_threads").succeeded();
    let folded = folder.folded(&[]);
    assert_near(folded.total(), said(&finished, "brief") + said(&finished, "steady"), &folded);

    run_as_user(&folder, &attaching("")).succeeded();
    let folded = folder.folded(&[]);
    assert!(
        folded.under(&["busy_thread", "steady"]) > 0 && folded.under(&["late"]) == 0,
        "{folded:#?}"
    );
}
