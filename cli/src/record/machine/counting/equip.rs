//! Giving the plugin to a QEMU that is about to start.
//!
//! That may be done by another process, so the recording's private folder says what is wanted.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::super::CommandLine;
use crate::record::{Options, cache};

/// Empty if this command was built without it.
const EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/plugin"));
/// A link to the plugin, and a file that is there if it is to count.
const PLUGIN: &str = "plugin.so";
const COUNTS: &str = "counts";
const FLAGS: &str = "--clock instructions, --start-at and --stop-at need";

/// Prepares the folder, if `options` need the plugin.
pub fn prepare(options: &Options<'_>) -> Result<()> {
    if !options.needs_plugin() {
        return Ok(());
    }
    ensure!(
        !EMBEDDED.is_empty(),
        "{FLAGS} a plugin that this command lacks: `cargo install` has it"
    );
    let cached = cache::install(&[(PLUGIN.into(), EMBEDDED.into())], &options.folder.join("cache"));
    let cached = cached.context("cannot unpack the plugin for QEMU")?;
    symlink(cached.join(PLUGIN), options.folder.join(PLUGIN))?;
    if options.counts {
        fs::write(options.folder.join(COUNTS), "")?;
    }
    Ok(())
}

/// `line`, with what the recording in `folder` needs. `qemu` runs its program with no options.
pub fn equip(line: CommandLine, mut qemu: Command, folder: &Path) -> Result<CommandLine> {
    let folder = std::path::absolute(folder)?;
    if !folder.join(PLUGIN).exists() || !line.has_machine() {
        return Ok(line);
    }
    let answer = qemu.args(["-plugin", "none", "-version"]).output();
    let answer = answer.with_context(|| format!("cannot run {}", line.name()))?;
    let interface = interface(&String::from_utf8_lossy(&answer.stdout));
    let interface = interface.filter(|_| answer.status.success()).with_context(|| {
        format!(
            "{FLAGS} a QEMU with plugins, and {} has none ({}): use Debian's or Ubuntu's, or build \
             one with --enable-plugins",
            line.name(),
            String::from_utf8_lossy(&answer.stderr).lines().next().unwrap_or("it says nothing")
        )
    })?;
    let named: PathBuf = folder.join(format!("{interface}.so"));
    // An earlier machine may have made it.
    _ = symlink(PLUGIN, &named);
    let socket = tempfile::Builder::new().prefix("plugin-").tempfile_in(&folder)?.keep()?.1;
    line.with_plugin(&named, &socket.with_extension("socket"), folder.join(COUNTS).exists())
}

/// A version of the plugins' interface that QEMU takes, by what `-version` prints.
fn interface(text: &str) -> Option<u32> {
    let numbers = text.split_once(" version ")?.1.split(|letter: char| !letter.is_ascii_digit());
    let version: Vec<u32> = numbers.take(3).map_while(|number| number.parse().ok()).collect();
    // A release's candidates have the number of the one before, and end in 90 or more.
    Some([([8, 2, 90], 2), ([11, 0, 90], 7)].iter().fold(1, |older, (since, interface)| {
        if version[..] >= since[..] { *interface } else { older }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_version_gets_an_interface_that_it_takes() {
        let of = |version| interface(&format!("QEMU emulator version {version} (Debian 1:9)\n"));
        let versions = ["7.2.19", "8.2.2", "9.0.0", "10.0.2", "11.0.1", "11.0.92", "11.1.3"];
        assert_eq!(versions.map(of), [1, 1, 2, 2, 2, 7, 7].map(Some));
        assert_eq!(interface(""), None);
    }
}
