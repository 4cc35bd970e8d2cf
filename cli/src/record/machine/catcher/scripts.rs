//! A folder for the front of `PATH`, with a script for each QEMU that is on it, and for `sudo`.
//!
//! A build may store the path that it finds there, as CMake does. So the folder lasts, and outside a
//! recording a script only runs its program.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};

use super::{VARIABLE, sudo};
use crate::record::cache;
use crate::record::machine::command_line::is_qemu;

/// These count only as links to a QEMU, since other programs have such names too.
const OTHER_NAMES: [&str; 2] = ["kvm", "qemu"];

/// Returns the folder, unless there is no QEMU. `temporary` is for want of a lasting one.
pub fn install(temporary: &Path) -> Result<Option<PathBuf>> {
    let found = on_path();
    let Some(first) = found.values().next() else { return Ok(None) };
    let sudo = which::which(sudo::NAME).ok().map(|file| (OsString::from(sudo::NAME), file));
    let all = found.iter().chain(sudo.iter().map(|(name, file)| (name, file)));
    let scripts = all.map(|(name, file)| (Path::new("bin").join(name), script(file)));
    let folder = cache::install(&Vec::from_iter(scripts), temporary)
        .context("cannot make the scripts that catch QEMU")?;
    // Makefiles find firmware from where `which` says that QEMU is. The link is usually there already.
    let _ = symlink(first.with_file_name("../share"), folder.join("share"));
    Ok(Some(folder.join("bin")))
}

/// Whether `command` runs a QEMU.
pub fn names_qemu(command: &OsStr) -> bool {
    let has_other_name = OTHER_NAMES.iter().any(|other| Path::new(command).ends_with(other));
    // Our own script may come first.
    let mut targets = std::iter::once_with(|| which::which_all(command)).flatten().flatten();
    is_qemu(command)
        || (has_other_name
            && targets.any(|file| file.canonicalize().is_ok_and(|of| is_qemu(of.as_os_str()))))
}

fn on_path() -> BTreeMap<OsString, PathBuf> {
    let folders = env::var_os("PATH").unwrap_or_default();
    let entries = env::split_paths(&folders).flat_map(fs::read_dir).flatten().flatten();
    let names = entries.map(|entry| entry.file_name()).filter(|name| names_qemu(name));
    names.filter_map(|name| Some((name.clone(), which::which(name).ok()?))).collect()
}

fn script(file: &Path) -> Vec<u8> {
    let file = shell_words::quote(&file.to_string_lossy()).into_owned();
    let text = format!(
        "#!/bin/sh\n\
         # Lets `tickprof record` catch a QEMU as it starts.\n\
         [ -x \"${VARIABLE}\" ] || exec {file} \"$@\"\n\
         unset TICKPROF_RECORD\n\
         exec \"${VARIABLE}\" {file} {file} \"$@\"\n"
    );
    text.into_bytes()
}
