//! Telling firmware from the kernel, and the build that runs from another.

use std::collections::BTreeMap;

use tickprof_unwind::arch::Privilege;

use super::guest::Observation;
use super::locate::CodeMatch;
use crate::Set;
use crate::symbols::Executable;

/// So many busy samples in unknown code, and none in any binary, mean that the binaries are wrong.
const MANY_UNKNOWN: u64 = 100;
/// So many at a binary's addresses and not in its code, if that is also this part of all.
const MANY_DIFFERENT: u64 = 5;
const DIFFERENT_PERCENT: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    User,
    Kernel,
    Firmware,
    /// Unknown code before the kernel's first. What runs later [settles](Modes::settle) whose it is.
    Boot,
}

/// What is known of a machine before it runs.
#[derive(Default)]
pub struct Start {
    /// The file that QEMU was told to boot.
    pub kernel: Option<usize>,
    pub is_at_reset: bool,
}

#[derive(Default)]
pub struct Modes {
    /// A CPU has run a kernel below machine mode, which leaves that mode to the firmware.
    has_supervisor: bool,
    is_booting: bool,
    /// The files that are a kernel, or part of one.
    kernels: Set<usize>,
    /// Whether, since its last reset, the first CPU has run such a file, and has had paging on.
    has_run_kernel: bool,
    has_paged: bool,
    pub resets: u64,
    /// Samples by the file that they were in, and by the one whose addresses alone they had.
    matched: BTreeMap<usize, u64>,
    rebuilt: BTreeMap<usize, u64>,
    covered: BTreeMap<usize, u64>,
    unknown: u64,
}

impl Modes {
    pub fn new(start: &Start, files: &[Executable]) -> Self {
        Self {
            is_booting: start.is_at_reset && !files.is_empty(),
            kernels: Set::from_iter(start.kernel),
            ..Self::default()
        }
    }

    pub fn is_booting(&self) -> bool {
        self.is_booting
    }

    /// Whether a kernel's code, of whatever build, has been seen since the last reset.
    pub fn has_run_kernel(&self) -> bool {
        self.has_run_kernel
    }

    /// The file that QEMU booted, or else the first that was seen to be a kernel.
    pub fn kernel(&self) -> Option<usize> {
        self.kernels.first().copied()
    }

    /// Takes the first CPU's observation, and says whether a PC has been reset since its last.
    pub fn notice_reset(&mut self, first: &Observation) -> bool {
        let Some(x86) = first.cpu.x86 else { return false };
        // A kernel that calls the BIOS does so in real mode, and keeps its page tables.
        let had_booted = self.has_paged || (self.has_run_kernel && !x86.is_real_mode);
        let is_in_bios = first.cpu.is_in_bios();
        // UEFI has page tables from the start, and runs from flash only at boot.
        let is_reset = had_booted
            && if is_in_bios {
                !x86.has_page_tables
            } else {
                first.is_in_rom && self.has_run_kernel
            };
        self.has_paged |= x86.is_paging;
        if is_reset {
            (self.has_paged, self.has_run_kernel) = (false, false);
            self.is_booting = !self.matched.is_empty();
            self.resets += 1;
        }
        is_reset
    }

    pub fn classify(&mut self, seen: &Observation, files: &[Executable]) -> Mode {
        let cpu = &seen.cpu;
        if let CodeMatch::Known(placement) = seen.code {
            *self.matched.entry(placement.file).or_default() += 1;
        }
        let is_real_mode = cpu.x86.is_some_and(|x86| x86.is_real_mode);
        let is_machine_mode = cpu.privilege == Privilege::Machine;
        self.has_supervisor |= cpu.privilege == Privilege::Kernel;
        let file = match seen.code {
            _ if cpu.privilege == Privilege::User => {
                self.is_booting = false;
                return Mode::User;
            }
            CodeMatch::Known(placement) => placement.file,
            _ if seen.is_in_rom || is_real_mode || cpu.is_in_bios() => return Mode::Firmware,
            CodeMatch::Rebuilt(file) => {
                *self.rebuilt.entry(file).or_default() += 1;
                file
            }
            CodeMatch::Unknown => {
                let covers = |file: &Executable| file.is_named && file.has_code_at(cpu.pc);
                let covering = files.iter().position(covers);
                if is_machine_mode && self.has_supervisor && covering.is_none() {
                    return Mode::Firmware;
                }
                covering.into_iter().for_each(|file| *self.covered.entry(file).or_default() += 1);
                self.unknown += u64::from(!cpu.is_halted);
                let is_early = self.is_booting || (is_machine_mode && !self.has_run_kernel);
                return if is_early { Mode::Boot } else { Mode::Kernel };
            }
        };
        if is_machine_mode && !self.kernels.is_empty() && !self.kernels.contains(&file) {
            return Mode::Firmware;
        } else if !is_machine_mode {
            self.kernels.insert(file);
        }
        (self.is_booting, self.has_run_kernel) = (false, true);
        Mode::Kernel
    }

    /// The mode of a sample of [`Mode::Boot`], by all that has been seen since.
    pub fn settle(&self, privilege: Privilege) -> Mode {
        let is_above_kernel = privilege == Privilege::Machine && self.has_supervisor;
        let is_firmware = self.has_run_kernel || self.resets > 0 || is_above_kernel;
        if is_firmware { Mode::Firmware } else { Mode::Kernel }
    }

    /// A file that was given for the kernel, and is not what ran.
    pub fn wrong_file(&self, files: &[Executable]) -> Option<usize> {
        let most = |counts: &BTreeMap<usize, u64>| {
            let (&file, &samples) = counts.iter().max_by_key(|(_, samples)| **samples)?;
            let matched = self.matched.get(&file).unwrap_or(&0);
            (samples >= MANY_DIFFERENT && samples * 100 >= matched * DIFFERENT_PERCENT)
                .then_some(file)
        };
        // A boot loader may run at the kernel's addresses, so these count only if nothing fitted.
        let unseen = || {
            let named = self.kernel().or(files.iter().position(|file| file.is_named));
            most(&self.covered).or(named.filter(|_| self.unknown >= MANY_UNKNOWN))
        };
        most(&self.rebuilt).or_else(|| unseen().filter(|_| self.matched.is_empty()))
    }
}
