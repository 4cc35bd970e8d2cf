//! Giving a stub to a QEMU that `sudo` starts.
//!
//! `sudo` closes descriptors and clears the environment, so that QEMU is told to connect to a socket in
//! our private folder. Nothing of ours runs as root, and any other command is left as it is.

use std::ffi::OsString;

use super::CommandLine;
use super::scripts::names_qemu;

pub const NAME: &str = "sudo";
/// These take no value, and leave the user and the working folder as they are without them.
const PLAIN_OPTIONS: [&str; 9] =
    ["--", "-A", "-E", "-H", "-S", "-k", "-n", "--non-interactive", "--preserve-env"];

/// Where in the `words` of a `sudo` the command starts, if that is a QEMU with a machine.
pub fn machine_in(words: &[OsString]) -> Option<(usize, CommandLine)> {
    let is_of_sudo = |word: &OsString| {
        let word = word.to_string_lossy();
        let option = word.split('=').next().unwrap_or_default();
        PLAIN_OPTIONS.contains(&option) || (word.contains('=') && !word.starts_with('-'))
    };
    let start = 1 + words.get(1..)?.iter().position(|word| !is_of_sudo(word))?;
    let line = match names_qemu(&words[start]) {
        true => CommandLine::of_qemu(words[start..].to_vec()),
        false => CommandLine::of(&words[start..]),
    };
    Some((start, line.filter(CommandLine::has_machine)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_machine_that_root_runs_in_this_folder_is_taken() {
        let start = |line: &str| {
            machine_in(&Vec::from_iter(line.split(' ').map(OsString::from))).map(|found| found.0)
        };
        assert_eq!(start("sudo qemu-system-i386 -m 8"), Some(1));
        assert_eq!(start("sudo -E --preserve-env=A B=c -- nice /bin/qemu-system-i386"), Some(5));
        for other in ["-u me qemu-kvm", "-i qemu-kvm", "-l qemu-kvm", "rm qemu-kvm", "qemu-kvm -h"]
        {
            assert_eq!(start(&format!("sudo {other}")), None, "{other}");
        }
    }
}
