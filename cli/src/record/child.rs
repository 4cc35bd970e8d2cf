//! The command that is recorded, which shares our terminal and gets our signals.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{fmt, thread};

use anyhow::{Context, Result, ensure};

use super::system::guard::Guard;
use super::system::{Job, Signals, process};

/// The process and its descendants are ended when this is dropped, and if we are killed.
pub struct Child {
    process: std::process::Child,
    signals: Signals,
    job: Job,
    /// Until the process has ended, and its id may become another's.
    guard: Option<Guard>,
}

impl Child {
    pub fn spawn(command: &mut Command, signals: &Signals) -> Result<Self> {
        ensure!(!signals.asked_to_stop(), "interrupted before the command had started");
        let (job, guard) = (Job::new(), Some(Guard::of_command(command)?));
        signals.bequeath(command);
        let process = command.spawn().map_err(|cause| NotStarted {
            name: command.get_program().display().to_string(),
            cause,
        })?;
        signals.pass_on_to(Some(process.id()));
        Ok(Self { process, signals: signals.clone(), job, guard })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// How it ended, if it has. It waits only while the user has the job suspended.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        let status = self.process.try_wait().context("cannot wait for the command")?;
        match status {
            Some(status) => {
                self.signals.pass_on_to(None);
                self.guard = None;
                self.job.end(status.code().is_none());
            }
            None => self.job.follow(self.id()),
        }
        Ok(status)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        loop {
            match self.status()? {
                Some(status) => return Ok(status),
                None => thread::sleep(Duration::from_millis(5)),
            }
        }
    }

    /// Asks it and its descendants to end, kills those that will not, and waits for it.
    pub fn end(&mut self) -> Result<ExitStatus> {
        if let Some(status) = self.status()? {
            return Ok(status);
        }
        process::end_family(self.id(), || _ = self.status());
        self.process.kill().context("cannot end the command")?;
        self.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

#[derive(Debug)]
pub struct NotStarted {
    name: String,
    cause: io::Error,
}

impl NotStarted {
    /// As a shell's.
    pub fn exit_code(&self) -> u8 {
        if self.cause.kind() == ErrorKind::NotFound { 127 } else { 126 }
    }
}

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, cause } = self;
        let (is_here, has_folder) = (Path::new(name).is_file(), name.contains(['/', '\\']));
        write!(f, "cannot run {name}: ")?;
        match cause.kind() {
            ErrorKind::NotFound if which::which(name).is_ok() => {
                write!(f, "its interpreter is missing; check its #! line, or the system it is for")
            }
            ErrorKind::NotFound if is_here && !has_folder => {
                write!(f, "it is not on the PATH; for the file in this folder, write ./{name}")
            }
            ErrorKind::NotFound if name.contains(' ') => {
                write!(f, "command not found; give its arguments as words of their own")
            }
            ErrorKind::NotFound => write!(f, "command not found; check its name, or install it"),
            ErrorKind::PermissionDenied => {
                write!(f, "{cause}; check that it is an executable file")
            }
            _ => write!(f, "{cause}"),
        }
    }
}

impl std::error::Error for NotStarted {}
