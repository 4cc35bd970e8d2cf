//! This command under another name, run in place of a QEMU, which it then becomes.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use socket2::SockRef;

use super::{CommandLine, VARIABLE, announce};
use crate::record::program;

pub const NAME: &str = "record-qemu";

/// `arguments` are QEMU's file, and then its words from the zeroth on.
pub fn run(own_path: &Path, mut arguments: impl Iterator<Item = OsString>) -> Result<Infallible> {
    let (file, mut words) = (arguments.next().unwrap_or_default(), Vec::from_iter(arguments));
    let line = CommandLine::of_qemu(words.clone()).context("no QEMU was named")?;
    // If `record` is gone or does not want it, QEMU runs as it was asked to.
    let stream = line.has_machine().then(|| announce(own_path, &words).ok()).flatten();
    if let Some(stream) = &stream {
        SockRef::from(stream).set_cloexec(false)?;
        words = line.with_stub(stream.as_raw_fd());
    }
    let mut qemu = Command::new(&file);
    qemu.arg0(&words[0]).args(&words[1..]).env_remove(VARIABLE);
    program::leave_out(&mut qemu);
    Err(qemu.exec()).with_context(|| format!("cannot run {}", file.display()))
}
