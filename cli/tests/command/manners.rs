//! How the command behaves among pipes, terminals and shells.

use std::io::{Read, Write};
use std::process::{Child, Stdio};

use crate::support::{Dump, Folder, assert_has};

fn piped(folder: &Folder, arguments: &str) -> Child {
    let mut command = folder.command(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Starts a report on a live console, and returns once a prompt has come through it.
fn at_a_prompt(folder: &Folder) -> Child {
    let mut child = piped(folder, "report - --console");
    let log = format!("booted\n{}$ ", Dump::usual().text());
    child.stdin.as_mut().unwrap().write_all(log.as_bytes()).unwrap();
    let mut passed = [0; 9];
    child.stderr.as_mut().unwrap().read_exact(&mut passed).unwrap();
    assert_eq!(&passed, b"booted\n$ ");
    child
}

#[test]
fn the_console_comes_through_before_the_input_ends() {
    let output = at_a_prompt(&Folder::with("")).wait_with_output().unwrap();
    assert_has(&String::from_utf8(output.stdout).unwrap(), &["standard input", "1,000 kept"]);
}

#[test]
#[cfg(unix)]
fn ctrl_c_on_a_pipeline_still_gives_the_report() {
    let folder = Folder::with("");
    let child = at_a_prompt(&folder);
    let interrupt = format!("kill -INT {}", child.id());
    assert!(std::process::Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
    assert_has(
        &String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap(),
        &["1,000 kept"],
    );
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let folder = Folder::of(&Dump::usual());
    for arguments in
        ["report log", "info log --json", "export log --format pprof", "completions zsh"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{arguments}: {output:?}");
    }
}

#[test]
fn colour_needs_a_terminal_or_a_wish_and_no_color_wins() {
    let folder = Folder::of(&Dump::usual());
    let has_colour = |variables: &[&str]| {
        let mut command = folder.command("report log");
        command
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn long_names_are_shortened_to_fit_and_whole_in_a_pipe() {
    let long = "<collections::Map<alloc::string::String, alloc::vec::Vec<u8>> as ops::Drop>::drop";
    let folder = Folder::of(&Dump::new().add(&format!("main > {long}"), 1000));
    assert_has(&folder.run("report log --full-names"), &[long]);
    let narrow = folder.run("report log --full-names --width 95");
    assert_has(&narrow, &["<collections::Map<…> as ops::Drop>::drop"]);
    assert!(narrow.lines().all(|line| line.chars().count() <= 95), "{narrow}");
}

#[test]
fn one_long_name_does_not_pad_the_other_rows() {
    let folder = Folder::of(&Dump::new().thread(1, &"x".repeat(400)).frame());
    assert_has(
        &folder.run("events log"),
        &[&format!("thread{}kind", " ".repeat(56)), &"x".repeat(400)],
    );
}

#[test]
fn help_and_completions_know_the_flags() {
    let folder = Folder::with("");
    assert_has(&folder.run("report --help"), &["Examples:", "--group-by"]);
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_has(&folder.run(&format!("completions {shell}")), &["slower-than"]);
    }
}

#[test]
#[cfg(unix)]
fn output_goes_through_links_and_keeps_permissions() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = Folder::of(&Dump::new().add("main", 1)).and("real", "old");
    fs::set_permissions(folder.path("real"), fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", folder.path("link.folded")).unwrap();
    folder.run("export log -o link.folded");
    assert_eq!(fs::read_to_string(folder.path("real")).unwrap(), "main 1\n");
    assert_eq!(fs::metadata(folder.path("real")).unwrap().permissions().mode() & 0o777, 0o640);
}
