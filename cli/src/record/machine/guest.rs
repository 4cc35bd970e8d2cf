//! What one CPU was doing at a stop: its code and its stack.

use tickprof::format::Flags;
use tickprof_unwind::arch::{Cpu, Privilege};

use super::interface::AddressSpace;
use super::locate::{CodeMatch, Locator};
use super::memory::GuestMemory;
use super::segments::{Segmented, narrowed};
use super::unwind::{GuestUnwinder, Stack};

pub struct Observation {
    pub cpu: Cpu,
    pub code: CodeMatch,
    /// Its code is unknown, and lies in ROM or flash.
    pub is_in_rom: bool,
    pub stack: Stack,
}

/// What is known of the code that a machine runs.
pub struct Guest {
    pub locator: Locator,
    unwinder: GuestUnwinder,
}

impl Guest {
    pub fn new(locator: Locator) -> Self {
        Self { locator, unwinder: GuestUnwinder::default() }
    }

    pub fn observe(&mut self, cpu: Cpu, space: &mut dyn AddressSpace) -> Observation {
        match Segmented::new(&cpu, space) {
            Some(mut segmented) => self.observe_in(cpu, &mut segmented),
            None => self.observe_in(cpu, space),
        }
    }

    fn observe_in(&mut self, mut cpu: Cpu, space: &mut dyn AddressSpace) -> Observation {
        let is_user = cpu.privilege == Privilege::User;
        let memory = GuestMemory { arch: cpu.frame.map(|of| of.arch), ..GuestMemory::new(space) };
        let mut code = self.locator.locate(&memory, cpu.pc, is_user);
        if cpu.x86.is_some_and(|x86| x86.is_16_bit) {
            let placement = code.placement().and_then(|of| self.locator.in_16_bits(&memory, of));
            let arch = placement.and_then(|of| self.locator.files[of.file].arch());
            cpu.frame = cpu.frame.zip(arch).map(|(frame, arch)| narrowed(frame, arch));
            code = placement.map_or(code, CodeMatch::Known);
        }
        let is_in_rom = code.placement().is_none()
            && !is_user
            && memory.space.borrow_mut().is_read_only(cpu.pc);
        let mut stack = self.unwinder.walk(&mut self.locator, &memory, &cpu, code.placement());
        if memory.is_cut.get() {
            stack.flags = stack.flags & Flags::FRAME_POINTERS | Flags::TRUNCATED;
        }
        Observation { cpu, code, is_in_rom, stack }
    }
}
