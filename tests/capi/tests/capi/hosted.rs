//! The hosted C library on Linux: linked statically, linked dynamically, and preloaded.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, Folded, repository, run_within, tickprof_json};

fn library() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| xtask::capi::build(None).unwrap())
}

#[track_caller]
fn run(command: &mut Command, folder: &TempDir) -> Finished {
    command.current_dir(folder).env("TICKPROF_OUT", "out.tickprof");
    run_within(command, Duration::from_secs(300)).succeeded()
}

fn compile(folder: &TempDir, link: &[&str]) -> PathBuf {
    let mut cc = Command::new("cc");
    cc.args(["-std=c99", "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pedantic", "-o", "program"]);
    cc.arg(repository().join("tests/hosted/c/program.c"))
        .arg("-I")
        .arg(library())
        .arg("-L")
        .arg(library());
    run(cc.args(link).arg(format!("-Wl,-rpath,{}", library().display())), folder);
    folder.path().join("program")
}

fn preloaded(program: impl AsRef<Path>, arguments: &[&str], folder: &TempDir) -> Finished {
    let mut command = Command::new(program.as_ref());
    let finished =
        run(command.args(arguments).env("LD_PRELOAD", library().join("libtickprof.so")), folder);
    assert_eq!(finished.stderr, "");
    finished
}

fn info(path: &Path) -> Value {
    tickprof_json(["info".as_ref(), "--json".as_ref(), path.as_os_str()])
}

fn profile(folder: &TempDir, options: &[&str]) -> Folded {
    let path = folder.path().join("out.tickprof");
    assert_eq!(info(&path)["whole"], true);
    Folded::export(&path, options)
}

#[test]
fn one_call_profiles_a_program_however_it_is_linked() {
    for link in [&["-l:libtickprof.a", "-lpthread", "-ldl"][..], &["-ltickprof"]] {
        let folder = TempDir::new().unwrap();
        let program = compile(&folder, link);
        let check = || {
            let folded = profile(&folder, &[]);
            assert!(
                folded.under(&["main", "wanted"]) * 10 > folded.sampled() * 9,
                "{link:?}: {folded:#?}"
            );
            assert_eq!(folded.under(&["unwanted"]), 0);
        };
        run(Command::new(&program).arg("one-call"), &folder);
        check();
        if link == ["-ltickprof"] {
            preloaded(&program, &["one-call"], &folder);
            check();
        }
    }
}

#[test]
fn every_hosted_function_works() {
    let folder = TempDir::new().unwrap();
    run(&mut Command::new(compile(&folder, &["-ltickprof"])), &folder);
    let folded = profile(&folder, &["--group-by", "phase"]);
    assert!(
        folded.under(&["[phase everywhere]", "main", "wanted"]) > 0
            && folded.under(&["unwanted"]) == 0
    );
    assert!(
        folded.under(&["[phase interpreting]", "script_function", "interpreter"]) > 0,
        "{folded:#?}"
    );
    assert!(profile(&folder, &["--label", "request"]).under(&["wanted"]) > 0);
    assert_eq!(profile(&folder, &["--measure", "bytes"]).under(&["main", "allocate"]), 50 << 20);
    let mixed = Folded::export(&folder.path().join("mixed.tickprof"), &[]);
    let whole = mixed.under(&["main", "script_caller", "evaluate", "interpreter"]);
    assert!(whole * 10 > mixed.under(&["main"]) * 8 && whole > 0, "{mixed:#?}");
    assert_eq!(info(&folder.path().join("mixed.tickprof"))["source"], "timers");
    for file in ["out.tickprof", "copy.tickprof"] {
        let info = info(&folder.path().join(file));
        assert!(
            ["events", "marks", "frames", "snapshots"].iter().all(|kind| info[kind] == 1),
            "{info:#}"
        );
    }
}

#[test]
fn the_test_program_calls_every_hosted_function() {
    let header = fs::read_to_string(library().join("tickprof.h")).unwrap();
    let program = fs::read_to_string(repository().join("tests/hosted/c/program.c")).unwrap();
    let declared = header
        .split_once("__STDC_HOSTED__")
        .unwrap()
        .1
        .lines()
        .filter(|line| line.starts_with(char::is_alphabetic));
    let names: Vec<&str> =
        declared.filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next()).collect();
    assert!(names.len() > 30, "{names:?}");
    assert_eq!(names.iter().find(|name| !program.contains(&format!("{name}("))), None);
}

#[test]
fn preloading_profiles_a_program_and_each_of_its_children() {
    let folder = TempDir::new().unwrap();
    let count = "i=0; while [ $i -lt 60000 ]; do i=$((i+1)); done";
    let script = format!("{count}; mkdir sub; cd sub; ({count}); bash -c '{count}'; echo $i");
    assert_eq!(preloaded("bash", &["-c", &script], &folder).stdout, "60000\n");
    assert!(profile(&folder, &[]).total() > 0);
    assert_eq!(fs::read_dir(folder.path().join("sub")).unwrap().count(), 0);
    let files = fs::read_dir(&folder)
        .unwrap()
        .map(|file| file.unwrap().path())
        .filter(|path| path.is_file());
    let samples: Vec<u64> = files.map(|path| info(&path)["samples"].as_u64().unwrap()).collect();
    // The shell, `mkdir`, the subshell and the second shell.
    assert!(
        samples.len() == 4 && samples.iter().filter(|&&samples| samples > 10).count() == 3,
        "{samples:?}"
    );
}

#[test]
fn a_preloaded_program_goes_on_when_its_profile_cannot_be_written() {
    let mut command = Command::new("echo");
    command
        .arg("hello")
        .env("LD_PRELOAD", library().join("libtickprof.so"))
        .env("TICKPROF_OUT", "/missing/out");
    let finished = run_within(&mut command, Duration::from_secs(60)).succeeded();
    assert!(finished.stdout == "hello\n" && finished.stderr.lines().count() == 1, "{finished:?}");
    assert!(finished.stderr.contains("/missing/out"));
}

#[test]
fn preloading_samples_a_worker_that_starts_with_every_signal_blocked() {
    let folder = TempDir::new().unwrap();
    let source = repository().join("tests/capi/tests/capi/worker.c");
    run(Command::new("cc").args(["-O2", "-pthread", "-o", "program"]).arg(source), &folder);
    preloaded(folder.path().join("program"), &[], &folder);
    let folded = profile(&folder, &[]);
    assert!(folded.under(&["worker"]) > 50_000, "{folded:#?}");
    assert_eq!(info(&folder.path().join("out.tickprof"))["lost"], 0);
}
