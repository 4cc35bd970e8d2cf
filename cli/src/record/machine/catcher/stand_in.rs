//! This command under another name, run in place of a QEMU, which it then becomes.

use std::convert::Infallible;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{CommandLine, VARIABLE, announce, sudo, tell};
use crate::record::machine::counting::equip::equip;
use crate::record::machine::socket;
use crate::record::program;

pub const NAME: &str = "record-qemu";
/// The longest path of a socket that all systems take.
const LONGEST_ADDRESS: usize = 100;

/// `arguments` are the file of QEMU or of `sudo`, and then its words from the zeroth on.
pub fn run(own_path: &Path, mut arguments: impl Iterator<Item = OsString>) -> Result<Infallible> {
    let (file, words) = (arguments.next().unwrap_or_default(), Vec::from_iter(arguments));
    let line = CommandLine::of_qemu(words.clone()).context("no QEMU was named")?;
    let program = || {
        let mut command = Command::new(&file);
        program::leave_out(command.arg0(&words[0]).env_remove(VARIABLE));
        command
    };
    let caught = if Path::new(&file).ends_with(sudo::NAME) {
        behind_sudo(own_path, &words)?.map(|words| with_words(program(), &words))
    } else {
        let line = equip(line, program(), &own_path.with_file_name(""))?;
        let sockets = line.has_machine().then(|| announce(own_path, line.words()).ok()).flatten();
        sockets.map(|[stub, monitor]| socket::command(&line, &program, stub, monitor))
    };
    // If `record` is gone or does not want it, QEMU runs as it was asked to.
    let mut command = caught.unwrap_or_else(|| with_words(program(), &words));
    Err(command.exec()).with_context(|| format!("cannot run {}", file.display()))
}

fn with_words(mut command: Command, words: &[OsString]) -> Command {
    command.args(&words[1..]);
    command
}

/// The `words` of a `sudo`, with a stub for its QEMU.
fn behind_sudo(own_path: &Path, words: &[OsString]) -> Result<Option<Vec<OsString>>> {
    let Some((start, line)) = sudo::machine_in(words) else { return Ok(None) };
    let (qemu, name) =
        (Command::new(line.name().to_string()), format!("stub-{}", std::process::id()));
    let (line, path) =
        (equip(line, qemu, &own_path.with_file_name(""))?, own_path.with_file_name(&name));
    let path = path.to_str().filter(|path| path.len() <= LONGEST_ADDRESS);
    let path = path.filter(|_| tell(own_path, &name, line.words()).is_ok());
    // A comma in a value is written twice.
    let stub = path.map(|path| line.with_stub(&format!("path={}", path.replace(',', ",,"))));
    Ok(stub.map(|line| [&words[..start], &line].concat()))
}
