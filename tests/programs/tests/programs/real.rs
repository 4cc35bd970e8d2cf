//! Real programs print the same and end the same with the profiler as without it, at 10 kHz.

use std::process::Command;
use std::thread;
use std::time::Duration;

use tempfile::TempDir;
use testkit::{repository, run_within};

use crate::harness::{info, merged, profiles_in, shared_library};

const LIMIT: Duration = Duration::from_secs(1200);

/// Runs `script` after `prepare`, which is never profiled: without the profiler, and on each clock.
/// Returns the folder of the profiles on the `cpu` clock.
#[track_caller]
fn assert_unchanged(prepare: &str, script: &str) -> TempDir {
    let run = |clock: Option<&str>| {
        let (folder, profiles) = (TempDir::new().unwrap(), TempDir::new().unwrap());
        let bash = |script| {
            let mut bash = Command::new("bash");
            bash.args(["-euo", "pipefail", "-c", script]).current_dir(&folder);
            bash
        };
        run_within(&mut bash(prepare), LIMIT).succeeded();
        let mut command = bash(script);
        if let Some(clock) = clock {
            command
                .env("LD_PRELOAD", shared_library())
                .env("TICKPROF_OUT", profiles.path().join("out.tickprof"));
            command.env("TICKPROF_CLOCK", clock).env("TICKPROF_RATE", "10000");
        }
        let finished = run_within(&mut command, LIMIT);
        ((finished.status, finished.stdout, finished.stderr), profiles)
    };
    let [(plain, _), (on_cpu, profiles), (on_wall, wall_profiles)] = thread::scope(|scope| {
        let runs = [None, Some("cpu"), Some("wall")].map(|clock| scope.spawn(move || run(clock)));
        runs.map(|run| run.join().unwrap())
    });
    assert!(plain.0.success() && !plain.1.is_empty(), "{plain:?}");
    assert_eq!(on_cpu, plain);
    assert_eq!(on_wall, plain);
    for folder in [&profiles, &wall_profiles] {
        let has_samples =
            |profile: &std::path::PathBuf| info(profile)["samples"].as_u64() > Some(0);
        assert!(profiles_in(folder.path()).iter().any(has_samples));
    }
    profiles
}

#[test]
fn dd() {
    assert_unchanged(
        "",
        "dd if=/dev/urandom of=copy bs=1M count=100 status=noxfer; stat -c %s copy",
    );
}

#[test]
fn xz_with_two_threads() {
    let script = "xz -1 -T2 --block-size=1MiB <numbers | tee packed | xz -d | cmp - numbers; sha256sum packed";
    let folded = merged(assert_unchanged("seq 2000000 >numbers", script).path());
    assert!(folded.under(&["[never sampled]"]) * 10 < folded.total(), "{folded:#?}");
}

#[test]
fn git() {
    let prepare = "for file in $(seq 200); do seq $file 3000 >$file.txt; done";
    let script = "export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_DATE='1700000000 +0000' \
                      GIT_{AUTHOR,COMMITTER}_NAME=test GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.invalid
                  git init -q -b main; git add .; git commit -qm first
                  sed -i 's/7/seven/' *.txt; git commit -qam second; git gc -q --aggressive
                  git clone -q --no-local . .git/copy; cd .git/copy; git fsck; git log -p | sha256sum";
    assert_unchanged(prepare, script);
}

#[test]
fn a_shell_pipeline() {
    let script = "seq 600000 | rev | sort | gzip | gunzip | while read -r -N 100000 part; do echo ${#part}; done | uniq -c
                  start=$SECONDS; sleep 2; echo $((SECONDS - start >= 2))
                  /usr/bin/python3 -u -c 'for _ in range(100): sum(range(200000)); print(\"x\" * 500000)' | wc -c";
    assert_unchanged("", script);
}

/// Builds `go/main.go` as `built`, in a folder of its own.
fn build_go(mode: &str) -> TempDir {
    let (folder, mut go) = (TempDir::new().unwrap(), Command::new("go"));
    go.args(["build", "-buildmode", mode, "-o"]).arg(folder.path().join("built"));
    go.arg(repository().join("tests/programs/go/main.go"));
    go.env("GOCACHE", repository().join("target/go")).env("GOPROXY", "off").env("CGO_ENABLED", "1");
    run_within(&mut go, LIMIT).succeeded();
    folder
}

#[track_caller]
fn assert_go_unchanged(script: &str) {
    let folded = merged(assert_unchanged("", script).path());
    assert!(folded.under(&["main.spinInGo"]) > 800_000, "{folded:#?}");
}

#[test]
fn a_go_program_with_cgo() {
    let folder = build_go("exe");
    assert_go_unchanged(&format!("{}/built", folder.path().display()));
}

#[test]
fn a_go_library_that_python_opens() {
    let folder = build_go("c-shared");
    let call = format!("ctypes.CDLL('{}/built').Collect()", folder.path().display());
    assert_go_unchanged(&format!("/usr/bin/python3 -c \"import ctypes; {call}\""));
}

#[test]
fn python_s_own_tests() {
    // Each test's verdict, without the times. The one left out lists every open descriptor, and so
    // finds the profile's.
    let script = r"for module in io select signal threading subprocess; do
                       (/usr/bin/python3 -m test -v -i test_pass_fds_redirected test_$module >$module 2>&1 || true) &
                   done; wait
                   for module in io select signal threading subprocess; do
                       grep -E '^(FAIL|ERROR): |^OK|^FAILED' $module; grep -oE '^Ran [0-9]+ tests' $module
                   done";
    assert_unchanged("", script);
}
