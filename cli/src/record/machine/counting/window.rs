//! The functions at whose entries a recording starts and stops.

use anyhow::{Result, bail};

use crate::symbols::Executable;

/// The names of `--start-at` and `--stop-at`.
#[derive(Clone, Copy, Default)]
pub struct Window<'a>(pub [Option<&'a str>; 2]);

impl Window<'_> {
    pub const FLAGS: [&'static str; 2] = ["--start-at", "--stop-at"];

    pub fn is_given(&self) -> bool {
        self.0 != [None; 2]
    }

    /// Fails for a name that none of `files` has.
    pub fn check(&self, files: &[Executable]) -> Result<()> {
        for (flag, name) in Self::FLAGS.iter().zip(self.0) {
            let Some(name) = name else { continue };
            if files.iter().all(|file| entries(file, name).is_empty()) {
                bail!(
                    "{flag}: no binary of this machine has a function `{name}`; name one that is \
                     not always inlined, and give its ELF with --elf if that lies elsewhere"
                );
            }
        }
        Ok(())
    }

    /// The file's own addresses at which it starts, and stops.
    pub fn edges_in(&self, file: &Executable) -> [Vec<u64>; 2] {
        self.0.map(|name| name.map_or(Vec::new(), |name| entries(file, name)))
    }
}

/// As in a report, `main [sh]` is the `main` of the binary `sh`.
fn entries(file: &Executable, name: &str) -> Vec<u64> {
    let own = format!(" [{}]", file.path().file_name().unwrap_or_default().display());
    file.binary().entries_of(name.strip_suffix(&own).unwrap_or(name))
}
