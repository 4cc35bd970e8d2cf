//! Job control for a command that the shell does not know of.

use std::mem::zeroed;

use libc::{STDIN_FILENO, pid_t};

use super::signals::action_of;
use super::terminal::modes;

pub struct Job {
    modes: Option<libc::termios>,
    /// The command's own process group, once that has been given the terminal.
    lent_to: Option<pid_t>,
}

impl Job {
    /// Before the command starts.
    pub fn new() -> Self {
        Self { modes: modes(STDIN_FILENO), lent_to: None }
    }

    /// Does for a running command what the shell would do if it had started it.
    pub fn follow(&mut self, command: u32) {
        let command = command.cast_signed();
        // SAFETY: zero is the default action, and the rest are plain numbers.
        unsafe {
            let foreground = libc::tcgetpgrp(STDIN_FILENO);
            // `timeout` makes a group of its own, which as a shell's job it would have been already.
            if foreground == libc::getpid() && libc::getpgid(command) == command {
                libc::tcsetpgrp(STDIN_FILENO, command);
                libc::killpg(command, libc::SIGCONT);
                self.lent_to = Some(command);
            } else if foreground > 0 && !self.is_suspended_along() && is_suspended(command) {
                // The shell takes the terminal back only when this process stops.
                self.take_back();
                let mut caught = zeroed();
                libc::sigaction(libc::SIGTSTP, &zeroed(), &mut caught);
                libc::raise(libc::SIGTSTP);
                libc::sigaction(libc::SIGTSTP, &caught, std::ptr::null_mut());
                libc::killpg(libc::getpgid(command), libc::SIGCONT);
            }
        }
    }

    /// Whether a Ctrl-Z reaches a handler of ours too, which suspends this process in its own time.
    fn is_suspended_along(&self) -> bool {
        self.lent_to.is_none() && action_of(libc::SIGTSTP) != libc::SIG_DFL
    }

    /// A command that was killed had no chance to restore the terminal's modes.
    pub fn end(&mut self, was_killed: bool) {
        self.take_back();
        if let Some(saved) = self.modes.filter(|_| was_killed && modes(STDIN_FILENO).is_some()) {
            // SAFETY: `saved` is valid to read.
            unsafe { libc::tcsetattr(STDIN_FILENO, libc::TCSANOW, &saved) };
        }
    }

    fn take_back(&mut self) {
        // SAFETY: zero is a valid set, and the rest are plain numbers. From the background, the call
        // would stop this process unless `SIGTTOU` is blocked.
        unsafe {
            if self.lent_to.take().is_some_and(|group| group == libc::tcgetpgrp(STDIN_FILENO)) {
                let (mut blocked, mut before) = (zeroed(), zeroed());
                libc::sigaddset(&mut blocked, libc::SIGTTOU);
                libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
                libc::tcsetpgrp(STDIN_FILENO, libc::getpgrp());
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            }
        }
    }
}

/// Whether the child has stopped for job control, which a debugger's `SIGSTOP` is not.
fn is_suspended(child: pid_t) -> bool {
    // SAFETY: zero is a valid `siginfo_t`, it is valid to write, and the field is a plain number.
    unsafe {
        let mut stop: libc::siginfo_t = zeroed();
        libc::waitid(libc::P_PID, child.cast_unsigned(), &mut stop, libc::WSTOPPED | libc::WNOHANG);
        [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&stop.si_status())
    }
}
