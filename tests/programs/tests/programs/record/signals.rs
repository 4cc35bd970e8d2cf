//! Exit statuses, signals and the terminal pass through.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, ExitStatus};
use std::ptr;

use super::{Folder, assert_time};
use crate::harness::LIMIT;

/// A command line that leads a session on a terminal of its own.
struct Terminal {
    leader: Child,
    master: File,
    shown: String,
}

impl Terminal {
    fn run(folder: &Folder, line: &str) -> Self {
        let (mut master, mut slave) = (0, 0);
        // SAFETY: both numbers are valid to write, and are new descriptors on success.
        let (master, slave) = unsafe {
            let opened =
                libc::openpty(&mut master, &mut slave, ptr::null_mut(), ptr::null(), ptr::null());
            assert_eq!(opened, 0);
            for descriptor in [master, slave] {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            (File::from_raw_fd(master), OwnedFd::from_raw_fd(slave))
        };
        let mut shell = folder.shell(line);
        shell.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: the hook only makes system calls.
        unsafe {
            shell.pre_exec(|| {
                // A test that runs in the background inherits it as ignored.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::setsid();
                libc::ioctl(0, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        Self { leader: shell.env("TERM", "xterm").spawn().unwrap(), master, shown: String::new() }
    }

    /// Returns what was shown before `text`, since the last call.
    #[track_caller]
    fn read_up_to(&mut self, text: &str) -> String {
        while !self.shown.contains(text) {
            let mut ready =
                libc::pollfd { fd: self.master.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: that is one valid entry.
            let is_ready = unsafe { libc::poll(&mut ready, 1, LIMIT.as_millis() as i32) } == 1;
            let mut piece = [0; 4096];
            let length = if is_ready { self.master.read(&mut piece).unwrap_or(0) } else { 0 };
            assert!(length > 0, "no {text:?} in {:?}", self.shown);
            self.shown += &String::from_utf8_lossy(&piece[..length]);
        }
        let (before, after) =
            self.shown.split_once(text).map(|(a, b)| (a.into(), b.into())).unwrap();
        self.shown = after;
        before
    }

    fn type_in(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    /// `sign` is 1 for the leader alone, and -1 for its group.
    fn signal(&self, sign: i32, signal: i32) {
        // SAFETY: takes plain numbers.
        assert_eq!(unsafe { libc::kill(sign * self.leader.id().cast_signed(), signal) }, 0);
    }

    fn status(&mut self) -> ExitStatus {
        self.read_up_to("wrote profile.tickprof");
        self.leader.wait().unwrap()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.leader.kill().and_then(|()| self.leader.wait());
    }
}

#[test]
fn the_command_s_status_is_ours() {
    let folder = Folder::new();
    assert_eq!(folder.run("tickprof record -- true").status.code(), Some(0));
    assert_eq!(folder.run("tickprof record -- sh -c 'exit 42'").status.code(), Some(42));
    let run = folder.run("exec tickprof record -- sh -c 'kill -USR2 $$'");
    assert_eq!(run.status.signal(), Some(libc::SIGUSR2));
}

#[test]
fn the_command_gets_each_signal_once_however_it_is_sent() {
    let folder = Folder::new();
    for scenario in ["counting", "in_own_group"] {
        let mut terminal =
            Terminal::run(&folder, &format!("exec tickprof record ./program {scenario}"));
        terminal.read_up_to("ready");
        terminal.type_in("\x03");
        terminal.read_up_to("heard");
        terminal.signal(1, libc::SIGUSR1);
        terminal.read_up_to("heard");
        terminal.signal(-1, libc::SIGUSR1);
        terminal.read_up_to("heard");
        terminal.signal(1, libc::SIGTERM);
        terminal.read_up_to("int=");
        assert_eq!(terminal.read_up_to("\r\n"), "1 usr1=2 term=1", "{scenario}");
        assert!(terminal.status().success());
    }
}

#[test]
fn a_signal_that_is_ignored_stays_so() {
    let line = "trap '' HUP; tickprof record -- sh -c 'kill -HUP $$ $PPID; echo alive'";
    assert_eq!(Folder::new().run(line).succeeded().stdout, "alive\n");
}

#[test]
fn a_script_that_started_it_with_an_ampersand_can_interrupt_it() {
    let folder = Folder::new();
    let wait_for = |word| format!("until grep -q {word} out; do sleep 0.01; done");
    let (ready, heard) = (wait_for("ready"), wait_for("heard"));
    let line = format!(
        "tickprof record ./program counting > out & {ready}; kill -INT $!; {heard}; kill $!; wait $!"
    );
    let said = folder.run(&format!("{line} && cat out")).succeeded().stdout;
    assert_eq!(said, "ready\nheard\nint=1 usr1=0 term=1\n");
    // It caught the signal, and exited as if it were done.
    assert_eq!(folder.info()["ending"], "interrupted");

    // The command has inherited it as ignored, so it is `record` that ends it.
    let command = "sh -c 'kill -INT $$; ./program brief; echo ready; ./program endless'";
    let line = format!("rm out; tickprof record {command} > out & {ready}; kill -INT $!; wait $!");
    folder.run(&line).succeeded();
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn ctrl_c_ends_the_command_and_keeps_its_samples() {
    let folder = Folder::new();
    let line = "exec tickprof record -- sh -c './program brief; echo asking; read word; echo \"<$word>\"; read _'";
    let mut terminal = Terminal::run(&folder, line);
    terminal.read_up_to("asking");
    terminal.type_in("answer\n");
    terminal.read_up_to("<answer>");
    // The progress is in the title, with the samples so far.
    terminal.read_up_to("\x1b]2;tickprof: ");
    while terminal.read_up_to(" samples\x07").ends_with(" 0") {}
    terminal.type_in("\x03");
    terminal.read_up_to("\x1b[23;2t");
    assert_eq!(terminal.status().signal(), Some(libc::SIGINT));
    assert_time(&folder.folded(&[]), "early", 200);
}

#[test]
fn a_raw_terminal_gets_only_a_title_and_is_restored_after_a_kill() {
    let folder = Folder::new();
    let mut terminal = Terminal::run(&folder, "exec tickprof record ./program raw");
    terminal.read_up_to("<");
    let meanwhile = terminal.read_up_to(">").replace("\x1b[22;2t", "");
    let is_title =
        |text: &str| text.starts_with("\x1b]2;") && !text[1..].contains(char::is_control);
    assert!(meanwhile.split_terminator('\x07').all(is_title), "{meanwhile:?}");
    assert!(terminal.read_up_to("\n").ends_with('\r'));
    assert_eq!(terminal.status().signal(), Some(libc::SIGKILL));
}

#[test]
fn a_command_in_a_group_of_its_own_gets_the_terminal_and_can_be_suspended() {
    let folder = Folder::new();
    let command = "timeout 80 sh -c 'read word; echo \"<$word>\"; read word; echo \"<$word>\"'";
    std::fs::write(folder.path("job"), format!("tickprof record {command}; echo back; read _; fg"))
        .unwrap();
    let mut terminal = Terminal::run(&folder, "exec bash -m job");
    terminal.type_in("one\n");
    terminal.read_up_to("<one>");
    terminal.type_in("\x1a");
    terminal.read_up_to("back");
    terminal.type_in("\ntwo\n");
    terminal.read_up_to("<two>");
    assert!(terminal.status().success());
}
