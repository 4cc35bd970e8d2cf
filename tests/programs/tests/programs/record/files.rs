//! Where recordings go, and that no good one is lost.

use std::fs;

use super::{Folder, RECORDING, assert_says};

#[test]
fn the_last_two_recordings_are_kept_and_a_false_start_replaces_neither() {
    let folder = Folder::new();
    let read = |name: &str| fs::read(folder.path(name)).unwrap();
    folder.run("tickprof record -- ./program brief").succeeded();
    let first = read(RECORDING);
    assert_says(&folder.run("tickprof record -- ./program longer").succeeded(), &["tickprof diff"]);
    let second = read(RECORDING);
    assert_ne!(first, second);

    for (command, code, words) in [
        ("./program mistyped", 2, "too short to replace profile.tickprof"),
        ("-o profile.tickprof ./program mistyped", 2, "too short to replace profile.tickprof"),
        ("no-such-command", 127, "command not found"),
        ("program brief", 127, "write ./program"),
        ("./profile.tickprof", 126, "executable"),
    ] {
        let run = folder.run(&format!("tickprof record {command}"));
        assert_eq!(run.status.code(), Some(code), "{run:?}");
        assert_says(&run, &[words]);
    }
    assert_eq!((read("profile.old.tickprof"), read(RECORDING)), (first, second));
    let diff = folder.run("tickprof diff").succeeded().stdout;
    assert!(diff.contains("early") && diff.contains("late"), "{diff}");
}

#[test]
fn bad_flags_are_refused_before_the_run() {
    let folder = Folder::new();
    for (flags, words) in [
        ("-o missing/out", "cannot write missing/out"),
        ("-o tmp", "cannot write tmp"),
        ("-o program/out", "cannot write program/out"),
        ("-o program", "would be overwritten"),
        ("-o -", "give -o its name"),
        ("--elf missing.elf", "missing.elf"),
        ("--rate 0", "1..=10000"),
        ("--duration 5", "a unit"),
        ("--duration 0s", "from 1ms"),
        ("--gdb :1", "cannot be used with"),
    ] {
        let run = folder.run(&format!("tickprof record {flags} -- echo ran"));
        assert!(!run.status.success() && run.stdout.is_empty(), "{flags}: {run:?}");
        assert_says(&run, &[words]);
    }
    assert!(!folder.path(RECORDING).exists());
}

#[test]
fn the_samples_stay_if_the_output_s_folder_goes_during_the_run() {
    let folder = Folder::new();
    let line = "mkdir out; tickprof record -o out/x -- sh -c 'rmdir out; ./program brief'; \
                tickprof report tmp/*/draft/x && rm -r tmp/*";
    let run = folder.run(line).succeeded();
    assert_says(&run, &["the samples are left in", "cannot write out/x"]);
    assert!(run.stdout.contains("early"), "{run:?}");
}
