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
    let line = "mkdir out; tickprof record -o out/x -- sh -c 'mv out gone; ./program brief'; \
                tickprof report tmp/*/draft/x && rm -r tmp/*";
    let run = folder.run(line).succeeded();
    assert_says(&run, &["the samples are left in", "cannot write out/x"]);
    assert!(run.stdout.contains("early"), "{run:?}");
}

#[test]
fn a_file_that_is_no_recording_is_refused_under_any_name() {
    let folder = Folder::new();
    folder.run("echo disk > os.img; ln -s os.img soft; ln os.img hard").succeeded();
    for (before, flags, name) in [
        ("", "-o os.img", "os.img"),
        ("", "-o soft", "soft"),
        ("", "-o hard", "hard"),
        ("ln -s os.img profile.old.tickprof;", "", "profile.old.tickprof"),
        ("mv profile.old.tickprof profile.tickprof;", "", "profile.tickprof"),
    ] {
        let run = folder.run(&format!("{before} tickprof record {flags} -- echo ran"));
        assert!(!run.status.success() && run.stdout.is_empty(), "{flags}: {run:?}");
        assert_says(&run, &[&format!("{name} is not a recording")]);
    }
    assert_eq!(fs::read(folder.path("os.img")).unwrap(), b"disk\n");
}

#[test]
fn an_empty_file_is_replaced_and_links_and_pipes_are_written_through() {
    let folder = Folder::new();
    let line = "touch empty; ln empty twin; mkdir far; ln -s far/away link
                for name in empty link; do tickprof record -o $name ./program brief; done
                tickprof record -o /dev/stdout ./program brief | cat > piped
                for name in empty far/away piped; do tickprof report $name | grep -q early || exit; done
                test -L link && test ! -s twin";
    folder.run(line).succeeded();
}

#[test]
fn a_file_that_is_in_the_way_at_the_end_stays_and_so_does_the_recording() {
    let folder = Folder::new();
    for (flags, in_the_way, ending, written) in [
        ("-o made", "made", "true", "made.new.tickprof"),
        ("", "profile.failed.tickprof", "false", "profile.failed-2.tickprof"),
        ("", "profile.old.tickprof", "true", "profile.new.tickprof"),
    ] {
        let command = format!("sh -c './program brief; echo disk > {in_the_way}; {ending}'");
        let record = format!("tickprof record {flags} --rate 200 -- {command}");
        let run = folder.run(&format!("tickprof record -o {RECORDING} ./program longer; {record}"));
        assert_says(&run, &[&format!("wrote {written}")]);
        assert_eq!(fs::read(folder.path(in_the_way)).unwrap(), b"disk\n");
        assert!(folder.run(&format!("tickprof report {written}")).stdout.contains("early"));
        assert_eq!(folder.folded(&[]).under(&["early"]), 0);
    }
}

#[test]
fn no_file_is_more_open_than_the_one_whose_place_it_takes() {
    let folder = Folder::new();
    let line = "umask 022; record() { tickprof record --rate 200 -- \"$@\"; }
                record ./program brief; stat -c %a profile.tickprof; chmod 600 profile.tickprof
                record ./program brief; record ./program mistyped; stat -c %a *.tickprof
                chmod 644 profile.tickprof; record ./program brief; stat -c %a profile.old.tickprof";
    assert_eq!(folder.run(line).succeeded().stdout, "644\n600\n600\n600\n600\n");
}

#[test]
fn recordings_that_end_together_are_all_kept() {
    for flags in ["", "-o profile.tickprof"] {
        let folder = Folder::new();
        // Each has begun before any ends.
        let command =
            "./program brief; touch $0.done; until [ -e a.done -a -e b.done -a -e c.done ]";
        let record = format!("tickprof record {flags} -- sh -c '{command}; do :; done' $name");
        folder.run(&format!("for name in a b c; do {record} & done; wait")).succeeded();
        let sums =
            folder.run("cksum profile* | cut -d' ' -f1 | sort -u | wc -l; ls profile* | wc -l");
        assert_eq!(sums.stdout, "3\n3\n", "{flags}");
    }
}

#[test]
fn a_recording_is_put_in_place_only_in_its_turn() {
    let line = "touch profile.tickprof.tickprof-lock; tickprof record ./program brief &
                until [ -s .tmp* ]; do sleep 0.01; done; sleep 0.2; ls profile.tickprof
                rm *-lock; wait; ls profile*";
    assert_eq!(Folder::new().run(line).succeeded().stdout, "profile.tickprof\n");
}
