//! This command under another name, run in place of a QEMU, which it then becomes.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CommandLine, VARIABLE, announce};
use crate::record::machine::socket;
use crate::record::program;

pub const NAME: &str = "record-qemu";

/// `arguments` are QEMU's file, and then its words from the zeroth on.
pub fn run(own_path: &Path, mut arguments: impl Iterator<Item = OsString>) -> Result<Infallible> {
    let (file, words) = (arguments.next().unwrap_or_default(), Vec::from_iter(arguments));
    let line = CommandLine::of_qemu(words.clone()).context("no QEMU was named")?;
    let program = || {
        let mut qemu = Command::new(&file);
        program::leave_out(qemu.arg0(&words[0]).env_remove(VARIABLE));
        qemu
    };
    // If `record` is gone or does not want it, QEMU runs as it was asked to.
    let mut qemu = program();
    match line.has_machine().then(|| announce(own_path, &words).ok()).flatten() {
        Some([stub, monitor]) => qemu = socket::command(&line, &program, stub, monitor),
        None => _ = qemu.args(&words[1..]),
    }
    Err(qemu.exec()).with_context(|| format!("cannot run {}", file.display()))
}
