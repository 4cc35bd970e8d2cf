//! Keeping `-o` from replacing what the command reads.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use crate::input::magic::is_binary;
use crate::symbols::split_program;

/// Refuses an `output` that is one of `dumps` or `binaries`, as the user gave them.
pub fn check<'a>(
    output: Option<&Path>,
    dumps: impl IntoIterator<Item = &'a PathBuf>,
    binaries: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    // Only a plain file is replaced.
    let Some(output) = output.filter(|path| *path != Path::new("-") && path.is_file()) else {
        return Ok(());
    };
    let target = fs::canonicalize(output).ok();
    let is_target = |path: &Path| fs::canonicalize(path).is_ok_and(|path| Some(path) == target);
    let is_dump =
        |path: &PathBuf| if path.as_os_str() == "-" { is_stdin(output) } else { is_target(path) };
    ensure!(
        !dumps.into_iter().any(is_dump)
            && !binaries.into_iter().any(|argument| is_target(split_program(argument).1)),
        "{} is also an input and would be overwritten: give -o another name",
        output.display()
    );
    // Binaries are also read because a dump names them or a folder holds them, so none is replaced.
    let mut start = Vec::new();
    let read = File::open(output).and_then(|file| file.take(4096).read_to_end(&mut start));
    ensure!(
        read.is_err() || !is_binary(&start),
        "{} is a program or a debug file and would be overwritten: give -o another name",
        output.display()
    );
    Ok(())
}

#[cfg(unix)]
fn is_stdin(path: &Path) -> bool {
    use std::os::fd::AsFd;
    use std::os::unix::fs::MetadataExt;

    let stdin = std::io::stdin().as_fd().try_clone_to_owned();
    match (stdin.and_then(|stdin| File::from(stdin).metadata()), fs::metadata(path)) {
        (Ok(stdin), Ok(file)) => (stdin.dev(), stdin.ino()) == (file.dev(), file.ino()),
        _ => false,
    }
}

/// Elsewhere, stable Rust does not tell which file a handle is of.
#[cfg(not(unix))]
fn is_stdin(_: &Path) -> bool {
    false
}
