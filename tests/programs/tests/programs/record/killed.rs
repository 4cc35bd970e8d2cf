//! What is left when `record` itself is killed.

use std::fs;

use super::{Folder, RECORDING, assert_says};

/// Kills `record` once its partial recording shows `late`, and waits until it has cleaned up.
const KILL: &str = "
    until tickprof report *.partial.tickprof 2>/dev/null | grep -q late; do sleep 0.05; done
    kill -9 $record
    while [ -n \"$(ls tmp)\" ]; do sleep 0.05; done";

#[test]
fn the_samples_are_found_and_the_command_s_descendants_end() {
    let folder = Folder::new();
    folder.run("tickprof record -- ./program longer; chmod 600 profile.tickprof").succeeded();
    let before = fs::read(folder.path(RECORDING)).unwrap();
    // This returns only when no process holds its output open, and `endless` never ends by itself.
    let command = "sh -c './program brief; ./program endless; true'";
    folder.run(&format!("tickprof record -- {command} & record=$!; {KILL}")).succeeded();

    let report = folder.run("tickprof report").succeeded();
    assert_says(&report, &["profile.partial.tickprof is of a `record` that was killed"]);
    assert!(report.stdout.contains("early") && report.stdout.contains("late"), "{report:?}");
    assert_eq!(folder.run("stat -c %a profile.partial.tickprof").stdout, "600\n");
    assert!(fs::read(folder.path(RECORDING)).unwrap() == before);
    let named = folder.run("tickprof report ./profile.tickprof").succeeded();
    assert_says(&named, &["is later than"]);
    assert!(!named.stdout.contains("early"), "{named:?}");

    // The next run is the latest again, and leaves the killed one's samples alone.
    let next = folder.run("tickprof record -- ./program brief 2>/dev/null; tickprof report");
    assert!(next.stderr.is_empty() && !next.stdout.contains("late"), "{next:?}");
    assert_eq!(folder.run("ls *partial*").stdout, "profile.partial.tickprof\n");
}

#[test]
fn a_process_that_has_left_the_command_loses_its_profiler_and_runs_on() {
    let folder = Folder::new();
    let daemon = "until [ -e go ] && [ $(ls /proc/$$/task | wc -l) = 1 ]; do sleep 0.05; done
                  echo alone";
    fs::write(folder.path("daemon"), daemon).unwrap();
    let record = "tickprof record -o named -- sh -c '(sh daemon &); ./program endless'";
    let run = folder.run(&format!("{record} & record=$!; {KILL}; touch go")).succeeded();
    assert_eq!(run.stdout, "alone\n");
    assert!(folder.run("tickprof report named").succeeded().stdout.contains("late"));
}
