//! What an architecture says of its traps.
//!
//! Registers below 32 are the general ones. Those named here follow, and then the architecture's own.

use super::run::Run;
use crate::arch::Privilege;
use crate::code::Effect;
use crate::{Arch, Memory};

pub(crate) const TEMPORARY: u8 = 32;
/// Not zero if the branch is taken.
pub(crate) const CONDITION: u8 = 33;
/// Where a computed jump or call leads.
pub(crate) const TARGET: u8 = 34;
/// The architecture's number for the level of privilege.
pub(crate) const LEVEL: u8 = 35;
/// The first of the four that translate addresses now, as in [`Paging`](crate::arch::Paging).
pub(crate) const TABLES: u8 = 36;
pub(crate) const FIRST_OWN: u8 = 40;
pub(crate) const REGISTERS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    SystemCall,
    FirmwareCall,
    Fault,
    Interrupt,
    Unknown,
}

/// Memory that can also be read through other page tables than the CPU's.
pub trait Space: Memory {
    fn use_tables(&self, registers: [u64; 4]);
}

pub(crate) struct TrapModel {
    /// What an instruction does, from its bytes and address, where its effects do not say enough.
    /// The address of Thumb code is odd.
    pub operations: fn(&[u8], u64) -> Option<Vec<Operation>>,
    /// Registers that no function changes, such as a pointer to the CPU's own data.
    pub fixed: &'static [u8],
    /// The register in which a few shared instructions get their return address.
    pub borrows_by: Option<u8>,
    /// Where the CPU keeps what it knows of a trap to this level.
    pub held: fn(u64) -> Held,
    /// Where traps to this level arrive, given the value of [`Held::vectors`].
    pub vectors: fn(u64, &dyn Memory) -> Vec<Vector>,
    /// Does what the return from a trap does, and gives the next address. [`TEMPORARY`] is as that
    /// instruction's operations leave it: 0 for the usual one, and more for one that only ends system calls.
    pub resume: fn(&mut Run<'_>) -> Option<Resumed>,
    /// Whether the CPU itself changes the stack pointer at a trap from a program.
    pub switches_stack: bool,
    /// Whether the vectors are known only a while after they have been set.
    pub learns_vectors_late: bool,
}

/// Numbers of registers.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    pub vectors: u8,
    /// The interrupted address, unless the CPU pushes it.
    pub pc: Option<u8>,
    /// For an architecture whose vectors do not tell the kinds apart, with what reads it.
    pub cause: Option<(u8, KindOfCause)>,
}

/// It is given the bytes in a word too. Every call is a [`Kind::SystemCall`] to it.
type KindOfCause = fn(u64, u64) -> Kind;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Vector {
    pub address: u64,
    /// `None` if all kinds arrive here.
    pub kind: Option<Kind>,
    /// The number of the system call instruction that also leads here.
    pub call: Option<u8>,
    /// How many bytes the CPU pushes that its return does not take off.
    pub pushed: u8,
}

#[derive(Clone, Copy)]
pub(crate) struct Resumed {
    pub pc: u64,
    pub privilege: Privilege,
}

/// A CPU's registers beside the general ones, as far as they are known.
#[derive(Clone, Copy)]
pub struct System {
    pub(crate) model: &'static TrapModel,
    values: [Option<u64>; REGISTERS - 32],
}

impl System {
    pub(crate) fn new(model: &'static TrapModel, level: u64, tables: [u64; 4]) -> Self {
        let mut system = Self { model, values: [None; REGISTERS - 32] };
        system.set(LEVEL, Some(level));
        (TABLES..).zip(tables).for_each(|(register, value)| system.set(register, Some(value)));
        system
    }

    pub(crate) fn get(&self, register: u8) -> Option<u64> {
        self.values[usize::from(register) - 32]
    }

    pub(crate) fn set(&mut self, register: u8, value: Option<u64>) {
        self.values[usize::from(register) - 32] = value;
    }

    pub(crate) fn level(&self) -> u64 {
        self.get(LEVEL).unwrap_or(0)
    }

    pub(crate) fn held(&self) -> Held {
        (self.model.held)(self.level())
    }

    /// Whether the CPU shows that this level has taken no trap since its reset.
    pub(crate) fn is_untouched(&self) -> bool {
        let Held { pc, cause, .. } = self.held();
        [pc, cause.map(|of| of.0)].iter().all(|of| of.and_then(|of| self.get(of)) == Some(0))
    }

    /// What the CPU holds is of one trap, and not of the one that this has interrupted.
    pub(crate) fn forget(&mut self, held: Held) {
        held.pc.into_iter().chain(held.cause.map(|of| of.0)).for_each(|of| self.set(of, None));
    }

    pub fn tables(&self) -> [u64; 4] {
        [0, 1, 2, 3].map(|index| self.get(TABLES + index).unwrap_or(0))
    }

    /// The register that says where traps arrive, for a stub that does not show it.
    pub fn set_vectors(&mut self, value: u64) {
        self.set(self.held().vectors, Some(value));
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Operand {
    Register(u8),
    Constant(i64),
    Unknown,
}

#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "arm"), allow(dead_code, reason = "only Arm needs them all"))]
pub(crate) enum Operation {
    /// `to = from + offset`
    Add {
        to: u8,
        from: Operand,
        offset: i64,
    },
    /// It is unknown unless both are known.
    Compute {
        to: u8,
        left: Operand,
        right: Operand,
        by: fn(u64, u64) -> u64,
    },
    /// As `Compute`, but a second one takes the first back. OpenSBI chooses its stack so.
    Xor {
        to: u8,
        left: Operand,
        right: Operand,
    },
    /// The bytes are extended with zeros.
    Load {
        to: u8,
        base: Operand,
        offset: i64,
        bytes: u8,
    },
    Store {
        from: Operand,
        base: Operand,
        offset: i64,
        bytes: u8,
    },
    /// What the others cannot say, such as a change of register banks.
    Special(fn(&mut Run<'_>)),
}

impl Operation {
    pub fn copy(to: u8, from: Operand) -> Self {
        Self::Add { to, from, offset: 0 }
    }

    pub fn writes(self, register: u8) -> bool {
        matches!(self, Self::Add { to, .. } | Self::Compute { to, .. } | Self::Xor { to, .. } | Self::Load { to, .. } if to == register)
    }

    /// Whether it copies `register`.
    pub fn reads(self, register: u8) -> bool {
        matches!(self, Self::Add { from: Operand::Register(from), .. } if from == register)
    }

    pub fn of(effect: Effect, arch: &Arch) -> Option<Self> {
        use Operand::{Constant, Register, Unknown};
        let bytes = arch.word as u8;
        Some(match effect {
            Effect::Add { to, from, offset } => Self::Add { to, from: Register(from), offset },
            Effect::Store { register, base, offset } => {
                Self::Store { from: Register(register), base: Register(base), offset, bytes }
            }
            Effect::Load { register, base, offset } => {
                Self::Load { to: register, base: Register(base), offset, bytes }
            }
            Effect::Set { register, value } => Self::copy(register, Constant(value as i64)),
            Effect::Clobber(register) => Self::copy(register, Unknown),
            Effect::PushConstant(value) => {
                Self::Store { from: Constant(value), base: Register(arch.sp), offset: 0, bytes }
            }
            Effect::Compare(_) | Effect::SwitchStack => return None,
        })
    }
}
