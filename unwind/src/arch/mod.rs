//! All that is known of each architecture, one file to each. Registers have their DWARF numbers.

#[cfg(feature = "aarch64")]
pub mod aarch64;
mod cpu;
#[cfg(feature = "riscv")]
pub mod riscv;
#[cfg(feature = "x86")]
pub mod x86;

pub use self::cpu::{Cpu, CpuModel, Paging, Privilege, Registers, SecondStage, X86State};
use crate::code::Instruction;

pub struct Arch {
    pub name: &'static str,
    /// Bytes in an address.
    pub word: u64,
    /// How many general registers there are, with the return address.
    pub registers: u8,
    pub sp: u8,
    pub fp: u8,
    pub return_address: u8,
    /// Whether that is a real register. Otherwise a call pushes the address.
    pub has_link: bool,
    /// Whether its upper bits may hold a signature.
    pub signs_addresses: bool,
    /// What functions save for their callers, on any system. The return address comes first.
    pub(crate) saved: &'static [u8],
    /// Where a frame record starts, from the frame pointer. It holds the caller's, then the link.
    pub record: i64,
    pub(crate) signal_frame: Option<SignalFrame>,

    /// Instructions start at multiples of this.
    pub alignment: u64,
    /// The lengths that a call can have, the likeliest first.
    pub(crate) call_lengths: &'static [u64],
    /// A quick test that every direct call passes.
    pub(crate) may_be_call: fn(&[u8]) -> bool,
    /// Takes the instruction's bytes and its address.
    pub(crate) decode: fn(&[u8], u64) -> Option<Instruction>,
    /// The length of the instruction that sleeps, and whether it also wakes with interrupts off.
    pub halt_length: u64,
    pub wakes_masked: bool,
    /// Whether interrupts come on one instruction late.
    pub(crate) unmasks_late: bool,
}

/// What Linux leaves on the stack for a signal handler.
#[derive(Clone, Copy)]
pub(crate) struct SignalFrame {
    /// The code that the handler returns to.
    pub way_back: &'static [u8],
    /// How far above the stack pointer the interrupted registers then lie.
    pub offset: i64,
    /// Their order. The program counter follows.
    pub registers: &'static [u8],
}

impl Arch {
    /// `address + offset`, wrapping as the machine's words do.
    #[inline]
    pub fn add(&self, address: u64, offset: i64) -> u64 {
        address.wrapping_add_signed(offset) & u64::MAX >> (64 - 8 * self.word)
    }

    /// How many bytes a call puts on the stack.
    pub(crate) fn pushed_by_call(&self) -> i64 {
        if self.has_link { 0 } else { self.word as i64 }
    }
}

impl PartialEq for Arch {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::fmt::Debug for Arch {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name)
    }
}
