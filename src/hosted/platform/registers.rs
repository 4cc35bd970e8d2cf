//! What a system gives of a stopped thread.

use crate::Registers;

const IS_X86: bool = cfg!(target_arch = "x86_64");
const COUNT: usize = if IS_X86 { 16 } else { 32 };

/// A thread's PC, and as many of its general registers as are known, by their DWARF numbers.
#[derive(Clone, Copy, Debug)]
pub struct ThreadRegisters {
    pc: usize,
    general: [usize; COUNT],
    known: u32,
}

impl ThreadRegisters {
    pub const SP: usize = if IS_X86 { 7 } else { 31 };
    pub const FP: usize = if IS_X86 { 6 } else { 29 };
    pub const LINK: Option<usize> = if IS_X86 { None } else { Some(30) };

    /// All that is known of a thread that is blocked on Linux.
    pub const fn at(pc: usize, sp: usize) -> Self {
        let mut general = [0; COUNT];
        general[Self::SP] = sp;
        Self { pc, general, known: 1 << Self::SP }
    }

    #[cfg_attr(target_os = "macos", allow(dead_code, reason = "its unwind data needs no others"))]
    pub const fn all(pc: usize, general: [usize; COUNT]) -> Self {
        Self { pc, general, known: u32::MAX }
    }

    pub fn pc(&self) -> usize {
        self.pc
    }

    pub fn sp(&self) -> usize {
        self.general[Self::SP]
    }

    pub fn get(&self, number: usize) -> Option<usize> {
        self.general.get(number).copied().filter(|_| self.known >> number & 1 != 0)
    }

    pub fn set(&mut self, number: usize, value: usize) {
        self.general[number] = value;
        self.known |= 1 << number;
    }
}

impl From<Registers> for ThreadRegisters {
    fn from(registers: Registers) -> Self {
        let mut all = Self::at(registers.pc(), registers.sp());
        all.set(Self::FP, registers.fp());
        if let Some(link) = Self::LINK {
            all.set(link, registers.link());
        }
        all
    }
}

/// One that is not known is 0.
impl From<&ThreadRegisters> for Registers {
    fn from(all: &ThreadRegisters) -> Self {
        let value = |number| all.get(number).unwrap_or(0);
        let link = ThreadRegisters::LINK.map_or(0, value);
        Self::new(all.pc, all.sp(), value(ThreadRegisters::FP), link, false)
    }
}

/// Which part of a stack was copied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Copied {
    /// The stack pointer, or a little below.
    pub start: usize,
    pub bytes: usize,
    /// There may be more stack than that.
    pub is_cut: bool,
}
