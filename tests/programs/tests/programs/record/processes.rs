//! A command and its children, from their start to their end.

use std::fs;

use super::{Folder, assert_says, assert_time};

#[test]
fn a_script_and_its_children_make_one_file_that_needs_no_binary() {
    let folder = Folder::new();
    let script = "#!/bin/sh\nhere=$PWD; cd /; $here/program brief & $here/other longer; wait; cat";
    fs::write(folder.path("script"), script).unwrap();
    folder.run("cp program other; chmod +x script").succeeded();
    let run =
        folder.run("echo typed | tickprof record -- ./script && rm program other").succeeded();
    assert_eq!(run.stdout, "typed\n");
    assert_says(&run, &["compute [other]", "compute [program]", "next: `tickprof report`"]);
    assert!(!run.stderr.contains("CPU time, and only"), "{}", run.stderr);

    assert_time(&folder.folded(&[]), "early", 200);
    let other = folder.folded(&["--process", "other"]);
    assert_time(&other, "late", 400);
    assert_eq!(other.under(&["early"]), 0);
    let info = folder.info();
    assert_eq!((&info["whole"], &info["ending"]), (&true.into(), &"by_itself".into()));
}

#[test]
fn a_program_that_was_waiting_when_it_was_ended_is_compared_by_time() {
    let folder = Folder::new();
    let basis = |command: &str| {
        folder.run(&format!("tickprof record -o run -- sh -c '{command}; kill $$'"));
        let diff = folder.run("tickprof diff run run --json").succeeded().stdout;
        serde_json::from_str::<serde_json::Value>(&diff).unwrap()["basis"].take()
    };
    assert_eq!(basis("./program brief; sleep 1"), "per_run");
    assert_eq!(basis("sleep 1; ./program killed"), "shares");
}

#[test]
fn a_build_on_both_sides_is_not_in_the_verdict() {
    let folder = Folder::new();
    for (build, work) in [("brief", "longer"), ("longer", "brief")] {
        let command = format!("./program {build}; cp program app; ./app {work}");
        let run = folder.run(&format!("tickprof record -- sh -c '{command}'")).succeeded();
        assert_says(&run, &["built app before it ran it"]);
    }
    let diff = folder.run("tickprof diff").succeeded().stdout;
    assert!(diff.contains("faster") && diff.contains("program (the build"), "{diff}");
}

#[test]
fn a_program_of_one_side_and_the_one_that_started_it_are_not_in_the_verdict() {
    let folder = Folder::new();
    folder.run("cp program compiler").succeeded();
    folder.run("tickprof record -- sh -c './program longer; true'").succeeded();
    folder.run("tickprof record -- sh -c './compiler longer; ./program brief; true'").succeeded();
    let diff = folder.run("tickprof diff --fail-over 5%").succeeded().stdout;
    assert!(diff.contains("faster") && diff.contains("compiler (new only"), "{diff}");
}

#[test]
fn the_rate_and_the_clock_reach_the_program() {
    let folder = Folder::new();
    folder.run("TICKPROF_RATE=7 tickprof record --rate 200 --clock wall -- sleep 0.3").succeeded();
    let info = folder.info();
    assert_eq!((&info["rate_asked"], &info["clock"]), (&200.into(), &"wall".into()));
    assert!(folder.folded(&[]).under(&["nanosleep"]) >= 250_000);
}

#[test]
fn a_child_that_is_killed_keeps_its_samples() {
    let folder = Folder::new();
    folder.run("tickprof record -- sh -c './program killed; true'").succeeded();
    let kept = folder.folded(&[]).under(&["main", "early"]);
    assert!((200_000..=360_000).contains(&kept), "{kept} µs");
}

#[test]
fn a_dump_that_a_signal_completes_says_that_its_run_was_interrupted() {
    let folder = Folder::new();
    let record =
        "TICKPROF_FLUSH_ON_SIGNALS=1 tickprof record -- sh -c './program terminated; true'";
    folder.run(record).succeeded();
    let info = folder.info();
    assert_eq!((&info["whole"], &info["ending"]), (&true.into(), &"interrupted".into()));
}

#[test]
fn a_duration_ends_every_process_and_leaves_whole_dumps() {
    let folder = Folder::new();
    let run = folder.run("tickprof record --duration 0.5s -- sh -c './program stubborn; true'");
    let run = run.succeeded();
    let process = run.stdout.trim().strip_prefix("pid=").unwrap();
    let state = fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
    assert!(state.is_empty() || state.contains(") Z "), "{state}");
    let info = folder.info();
    assert_eq!((&info["whole"], &info["stopped"]), (&true.into(), &"limit".into()));
    assert!(folder.folded(&[]).under(&["late"]) > 0);
}

#[test]
fn a_child_that_outlives_the_command_runs_on_unrecorded_and_undisturbed() {
    let folder = Folder::new();
    let child =
        "touch began; read go < pipe; ls /proc/$$/task | wc -l; ./program brief; echo ended";
    fs::write(folder.path("child"), child).unwrap();
    let command = "sh child 2>&1 & until [ -e began ]; do :; done; ./program longer";
    let line = format!("mkfifo pipe; tickprof record -- sh -c '{command}' && echo go > pipe");
    let run = folder.run(&line).succeeded();
    // The profiler's threads are gone, and neither it nor the loader has a complaint.
    assert_eq!(run.stdout, "1\nended\n");
    assert_says(&run, &["has left 1 process running"]);
    let info = folder.info();
    assert_eq!(
        (&info["whole"], &info["warnings"][0]["kind"]),
        (&true.into(), &"left_running".into())
    );
    assert_eq!(folder.folded(&[]).under(&["early"]), 0);
}

#[test]
fn time_in_a_child_that_left_no_dump_is_pointed_out() {
    let folder = Folder::new();
    let run =
        folder.run("tickprof record -- sh -c './program brief; env -i ./program longer; true'");
    assert_says(&run.succeeded(), &["of CPU time, and only", "cleared environment"]);
    for reader in ["report", "info", "export -o copy.tickprof", "report copy.tickprof"] {
        let run = folder.run(&format!("tickprof {reader} >&2"));
        assert_says(&run.succeeded(), &["of CPU time, and only", "cleared environment"]);
    }
}

#[test]
fn a_command_is_repeated_into_one_recording_whose_runs_diff_takes_apart() {
    let folder = Folder::new();
    folder.run("tickprof record --repeat 3 -- ./program brief").succeeded();
    assert_time(&folder.folded(&[]), "early", 600);
    assert_eq!(folder.info()["repetitions"], serde_json::json!([1, 2, 3]));

    // The third run ends otherwise, and is the last.
    let script = "./program longer; echo >>runs; test $(wc -l <runs) != 3";
    let run = folder.run(&format!("tickprof record --repeat 9 -- sh -c '{script}'"));
    assert_eq!(run.status.code(), Some(1));
    assert_says(&run, &["run 3 did not end as the first did"]);
    assert_time(&folder.folded(&[]), "late", 800);

    folder.run("tickprof record --repeat 2 -o new -- ./program longer").succeeded();
    let compared = folder.run("tickprof diff profile.old.tickprof new").succeeded().stdout;
    let runs = compared.lines().filter(|line| line.starts_with("old ") || line.starts_with("new "));
    assert!(
        runs.count() == 5 && compared.contains("slower") && compared.contains("between runs (±)"),
        "{compared}"
    );
}
