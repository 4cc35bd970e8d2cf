//! Telling firmware from the kernel, by what runs.

use tickprof_unwind::arch::Privilege;

use super::guest::Observation;
use super::locate::CodeMatch;
use crate::Set;
use crate::symbols::Executable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
}

impl Modes {
    pub fn new(start: &Start, files: &[Executable]) -> Self {
        Self {
            is_booting: start.is_at_reset && files.iter().any(|file| !file.is_module()),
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
            self.is_booting |= self.has_run_kernel;
            (self.has_paged, self.has_run_kernel) = (false, false);
            self.resets += 1;
        }
        is_reset
    }

    pub fn classify(&mut self, seen: &Observation, files: &[Executable]) -> Mode {
        let cpu = &seen.cpu;
        let is_real_mode = cpu.x86.is_some_and(|x86| x86.is_real_mode);
        let is_machine_mode = cpu.privilege == Privilege::Machine;
        self.has_supervisor |= cpu.privilege == Privilege::Kernel || cpu.is_above_kernel;
        // A kernel that only polls its console may never be met in its own code.
        if let (None, Some(kernel)) = (seen.code.placement(), seen.stack.caller_of_firmware()) {
            self.kernels.insert(kernel);
            (self.has_supervisor, self.is_booting, self.has_run_kernel) = (true, false, true);
            return Mode::Firmware;
        }
        let file = match seen.code {
            _ if cpu.privilege == Privilege::User => {
                self.is_booting = false;
                return Mode::User;
            }
            // A boot loader has modules too.
            CodeMatch::Known(placement) if !files[placement.file].is_module() => placement.file,
            CodeMatch::Firmware => return Mode::Firmware,
            _ if seen.is_in_rom || is_real_mode || cpu.is_in_bios() => return Mode::Firmware,
            CodeMatch::Rebuilt(file) => file,
            _ if self.is_booting || (is_machine_mode && !self.has_run_kernel) => return Mode::Boot,
            CodeMatch::Unknown if is_machine_mode && self.has_supervisor => return Mode::Firmware,
            CodeMatch::Known(_) | CodeMatch::Unknown => return Mode::Kernel,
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
}
