//! Telling a later build from the one that ran: by the samples' checks of the code, and by its age.

use std::collections::BTreeSet;
use std::time::SystemTime;

use tickprof::format::CodeCheck;

use crate::model::sampled_addresses::Evidence;
use crate::model::warning::Warning;
use crate::symbols::binary::Binary;

/// A sample checks only one of its frames, so fewer than this may well have missed a change.
const ENOUGH_SAMPLES: u64 = 32;

/// What speaks for and against a binary's code.
#[derive(Default)]
pub struct CodeChecks {
    /// The starts of the functions that were checked, and of those among them whose code differs.
    checked: BTreeSet<u64>,
    differing: BTreeSet<u64>,
    /// Whether its file was written after the dump's.
    is_newer: bool,
    are_enough: bool,
}

impl CodeChecks {
    pub fn of(
        evidence: &Evidence,
        dump_written: Option<SystemTime>,
        binary: &Binary,
        bias: u64,
        was_loaded: impl Fn(u64) -> bool,
    ) -> Self {
        let is_newer =
            dump_written.is_some_and(|written| binary.file.build.version.modified > written);
        let (mut found, code) = (Self { is_newer, ..Self::default() }, binary.file.code());
        for (&(address, check), _) in evidence.checks.iter().filter(|(_, seen)| was_loaded(**seen))
        {
            let start = CodeCheck::start(address).wrapping_sub(bias);
            // What lies beside the code may be data, and change.
            let own = code.iter().find_map(|&(section, bytes)| {
                let bytes = bytes.get(usize::try_from(start.checked_sub(section)?).ok()?..)?;
                CodeCheck::new(check.frame(), |offset| bytes.get(offset..)?.first_chunk().copied())
            });
            let Some(own) = own else { continue };
            let function = binary.facts(address.wrapping_sub(bias)).function_start.unwrap_or(start);
            found.checked.insert(function);
            found.differing.extend((own != check).then_some(function));
        }
        found.are_enough = evidence.checked_samples >= ENOUGH_SAMPLES && !found.checked.is_empty();
        found
    }

    pub fn all_agree(&self) -> bool {
        self.differing.is_empty()
    }

    /// A kernel may patch some of its own code, so a difference alone refutes only if it is wide.
    pub fn refute(&self) -> bool {
        let differing = self.differing.len();
        (differing >= 1 && self.is_newer) || (differing >= 2 && 2 * differing >= self.checked.len())
    }

    /// What is to be said of a binary that is used, though no id proves it.
    pub fn doubt(&self, binary: &Binary) -> Option<Warning> {
        let path = binary.file.path.display().to_string();
        let Some(&first) = self.differing.first() else {
            return (self.is_newer && !self.are_enough).then_some(Warning::NewerBinary { path });
        };
        let name = binary.sources(first).pop().and_then(|source| source.name);
        let function = name.unwrap_or_else(|| format!("{first:#x}"));
        Some(Warning::CodeDiffers { path, function })
    }
}
