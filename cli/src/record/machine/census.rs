//! Counting samples by file, to say which is the kernel, and which was given and is not what ran.

use std::collections::BTreeMap;

use super::guest::Observation;
use super::locate::CodeMatch;
use super::modes::Mode;
use crate::symbols::Executable;

/// So many busy samples in unknown code, and none in any binary, mean that the binaries are wrong.
const MANY_UNKNOWN: u64 = 100;
/// So many at a binary's addresses and not in its code, if that is also this part of all.
const MANY_DIFFERENT: u64 = 5;
const DIFFERENT_PERCENT: u64 = 2;

type Counts = BTreeMap<usize, u64>;

/// Modules are left out, since they need not run at all.
#[derive(Default)]
pub struct Census {
    /// By the files of a kernel's stack, by that of another build, and by one whose addresses alone
    /// a sample had.
    matched: Counts,
    rebuilt: Counts,
    covered: Counts,
    unknown: u64,
}

impl Census {
    pub fn add(&mut self, seen: &Observation, mode: Mode, files: &[Executable]) {
        let count = |counts: &mut Counts, file: usize| *counts.entry(file).or_default() += 1;
        let is_linked = |file: &usize| !files[*file].is_module();
        match seen.code {
            CodeMatch::Known(_) => {
                let linked =
                    seen.stack.placements.iter().flatten().map(|of| of.file).filter(is_linked);
                for file in linked {
                    *self.matched.entry(file).or_default() += u64::from(mode == Mode::Kernel);
                }
            }
            _ if mode == Mode::Firmware => {
                seen.stack
                    .caller_of_firmware()
                    .into_iter()
                    .for_each(|of| count(&mut self.matched, of));
            }
            _ if mode == Mode::User => {}
            CodeMatch::Rebuilt(file) => count(&mut self.rebuilt, file),
            CodeMatch::Firmware | CodeMatch::Unknown => {
                let covers = |file: &Executable| file.is_named && file.has_code_at(seen.cpu.pc);
                let covering = files.iter().position(covers).filter(is_linked);
                covering.into_iter().for_each(|file| count(&mut self.covered, file));
                self.unknown += u64::from(!seen.cpu.is_halted);
            }
        }
    }

    /// The one that is in most of the kernel's stacks. What QEMU booted may only have loaded it.
    pub fn kernel(&self) -> Option<usize> {
        most(&self.matched).filter(|(_, samples)| *samples > 0).map(|(file, _)| file)
    }

    /// A file that was given for the kernel, as `booted` was, and is not what ran.
    pub fn wrong_file(&self, booted: Option<usize>, files: &[Executable]) -> Option<usize> {
        let many = |counts: &Counts| {
            let (file, samples) = most(counts)?;
            let matched = self.matched.get(&file).unwrap_or(&0);
            (samples >= MANY_DIFFERENT && samples * 100 >= matched * DIFFERENT_PERCENT)
                .then_some(file)
        };
        // A boot loader may run at the kernel's addresses, so these count only if nothing fitted.
        let unseen = || {
            let named = booted.or(files.iter().position(|of| of.is_named && !of.is_module()));
            many(&self.covered).or(named.filter(|_| self.unknown >= MANY_UNKNOWN))
        };
        many(&self.rebuilt).or_else(|| unseen().filter(|_| self.matched.is_empty()))
    }
}

fn most(counts: &Counts) -> Option<(usize, u64)> {
    counts.iter().map(|(&file, &samples)| (file, samples)).max_by_key(|(_, samples)| *samples)
}
