//! `top`, and text that must fit, in a real terminal.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tickprof::format::{Flags, SampleHead};

use crate::support::{Dump, Folder, assert_has};

/// A tmux of its own, whose shell is in the folder.
struct Terminal(Folder);

impl Terminal {
    fn start(folder: Folder, command: &str) -> Self {
        let terminal = Self(folder);
        let script =
            format!("'{}' {command}; echo \"status $?\"; cat", env!("CARGO_BIN_EXE_tickprof"));
        terminal.tmux(&[
            "-f",
            "/dev/null",
            "-u",
            "new-session",
            "-d",
            "-x80",
            "-y24",
            "sh",
            "-c",
            &script,
        ]);
        terminal
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut tmux = Command::new("tmux");
        tmux.current_dir(self.0.path("")).env_remove("TMUX").args(["-S", "socket"]).args(arguments);
        tmux
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        crate::read(&mut self.command(arguments))
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// The screen once it has all of `words`, with single spaces between words.
    #[track_caller]
    fn shows(&self, words: &[&str]) -> String {
        let began = Instant::now();
        loop {
            let screen = self.tmux(&["-u", "capture-pane", "-p", "-J"]);
            let lines =
                screen.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" "));
            let screen = Vec::from_iter(lines).join("\n");
            if words.iter().all(|word| screen.contains(word)) {
                return screen;
            }
            assert!(began.elapsed() < Duration::from_secs(60), "no {words:?} in:\n{screen}");
            sleep(Duration::from_millis(50));
        }
    }

    fn append(&self, text: &str) {
        let mut file =
            File::options().create(true).append(true).open(self.0.path("serial")).unwrap();
        file.write_all(text.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        _ = self.command(&["kill-server"]).output();
    }
}

/// Adds `seconds` in which CPU 0 runs `stack` and CPU 1 is idle for three ticks in four.
fn run(mut dump: Dump, stack: &str, seconds: u64) -> Dump {
    for tick in 0..seconds * 1000 {
        let flags = if tick % 4 == 0 { Flags::USER } else { Flags::IDLE };
        let other = move |head: &mut SampleHead| (head.cpu, head.flags) = (1, flags);
        dump = dump.add(stack, 1);
        dump.now -= crate::support::INTERVAL;
        dump = dump.add_with("shell", 1, other);
    }
    dump
}

#[test]
fn top_follows_a_log_as_it_grows() {
    let dump = run(run(Dump::new(), "main > boot", 3), "main > serve > <b>\x1b[2J", 3).text();
    let lines = Vec::from_iter(dump.split_inclusive('\n'));
    // A line has 25 samples, and the names come first.
    let (early, late) = lines.split_at(lines.len() - 241);
    let terminal = Terminal::start(Folder::with(""), "top serial --last 2s");
    terminal.shows(&["waiting for the file"]);
    terminal.append("booting\r\n");
    terminal.shows(&["waiting for samples"]);

    // A line may arrive in pieces.
    let (start, rest) = late[0].split_at(40);
    terminal.append(&(early.concat() + start));
    let screen = terminal.shows(&["boot\n"]);
    assert_has(&screen, &["serial: x86_64 kernel", "cpu 0 100% █", "cpu 1 25% ▓", "\n80.0% ±"]);

    terminal.press("Space");
    terminal.shows(&["paused"]);
    terminal.append(&(rest.to_owned() + &late[1..].concat()));
    terminal.press("s");
    let screen = terminal.shows(&["(by total)"]);
    assert!(
        screen.find("main\n") < screen.find("shell\n") && !screen.contains("serve"),
        "{screen}"
    );
    terminal.press("Space");
    let screen = terminal.shows(&["the run has ended", r"<b>\x1b[2J"]);
    assert!(!screen.contains("boot") && !screen.contains("warning"), "{screen}");

    // The next run writes the file anew.
    fs::write(terminal.0.path("serial"), Dump::usual().text()).unwrap();
    assert!(!terminal.shows(&["45.0% ±3.1", "lex\n"]).contains("serve"));
    // Also where it is never seen to be shorter.
    let longer = run(Dump::new(), "main > anew", 1).text();
    let mut file = File::options().write(true).open(terminal.0.path("serial")).unwrap();
    assert!(longer.len() as u64 > file.metadata().unwrap().len());
    file.write_all(longer.as_bytes()).unwrap();
    let screen = terminal.shows(&["anew\n"]);
    assert!(!screen.contains("lex") && !screen.contains("warning"), "{screen}");
    terminal.tmux(&["resize-window", "-x", "20", "-y", "3"]);
    terminal.press("q");
    assert!(!terminal.shows(&["status 0"]).contains("anew"));
}

#[test]
fn errors_and_notes_fit_the_terminal() {
    let folder = Folder::of(&Dump::usual()).and("profile.partial.tickprof", "");
    let screen = Terminal::start(folder, "report").shows(&["status 1"]);
    assert_has(&screen, &["tickprof: profile.partial.tickprof is of", "error: "]);
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
}

#[test]
fn a_report_fits_its_terminal() {
    let name = "scheduler::pick_the_next_thread_to_run";
    let folder = Folder::of(&Dump::new().add(&format!("main > {name}"), 100));
    let screen = Terminal::start(folder, "report log").shows(&["status 0"]);
    assert_has(&screen, &["warning: with only 100 samples", name]);
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
}
