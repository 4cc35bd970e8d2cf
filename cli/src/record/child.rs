//! The command that is recorded, which shares our terminal and gets our signals.

use std::process::{self, Command, ExitStatus};

use anyhow::{Context, Result};

use super::Signals;

/// Dropping it ends the process, so that no error of ours leaves one behind.
pub struct Child {
    process: process::Child,
}

impl Child {
    pub fn spawn(command: &mut Command, _signals: &Signals) -> Result<Self> {
        let name = command.get_program().display().to_string();
        Ok(Self { process: command.spawn().with_context(|| format!("cannot run {name}"))? })
    }

    pub fn id(&self) -> u32 {
        self.process.id()
    }

    /// How it ended, if it has. Never waits.
    pub fn status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.process.try_wait()?)
    }

    pub fn wait(&mut self) -> Result<ExitStatus> {
        Ok(self.process.wait()?)
    }

    /// Asks it to end, kills it if it will not, and waits for it.
    pub fn end(&mut self) -> Result<ExitStatus> {
        self.process.kill()?;
        self.wait()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.end();
    }
}
