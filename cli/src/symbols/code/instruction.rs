//! Machine instructions, reduced to what they do to the stack frame and where they go next.

/// The registers that make a stack frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Register {
    Sp,
    Fp,
    Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = from + offset`
    Add { to: Register, from: Register, offset: i64 },
    /// `*(base + offset) = register`
    Store { register: Register, base: Register, offset: i64 },
    /// `register = *(base + offset)`
    Load { register: Register, base: Register, offset: i64 },
    /// The register gets a value that is not followed.
    Clobber(Register),
}

impl Effect {
    pub fn move_sp(offset: i64) -> Self {
        Self::Add { to: Register::Sp, from: Register::Sp, offset }
    }

    /// `to = from + offset`, where `None` is a register that is not followed.
    pub fn add(to: Option<Register>, from: Option<Register>, offset: i64) -> Option<Self> {
        let to = to?;
        Some(from.map_or(Self::Clobber(to), |from| Self::Add { to, from, offset }))
    }

    pub fn load(register: Option<Register>, base: Option<Register>, offset: i64) -> Option<Self> {
        let register = register?;
        Some(base.map_or(Self::Clobber(register), |base| Self::Load { register, base, offset }))
    }

    pub fn store(register: Option<Register>, base: Option<Register>, offset: i64) -> Option<Self> {
        Some(Self::Store { register: register?, base: base?, offset })
    }
}

/// What a call instruction says about the function that it calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Callee {
    At(u64),
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// Does nothing; also fills the space between blocks.
    Padding,
    /// May turn interrupts on.
    Unmask,
    /// Sleeps until an interrupt.
    Halt,
    Call(Callee),
    /// On RISC-V, a call through `t0` to a few shared instructions, which may be the prologue.
    Borrow(Callee),
    Jump(u64),
    Branch(u64),
    ComputedJump,
    Return,
    ReturnFromTrap,
    /// Traps, and seldom goes on.
    Stop,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u8,
    pub control: Control,
    pub effects: Vec<Effect>,
}

impl Instruction {
    pub fn new(
        length: u8,
        control: Control,
        effects: impl IntoIterator<Item = Option<Effect>>,
    ) -> Self {
        Self { length, control, effects: effects.into_iter().flatten().collect() }
    }
}

/// `width` bits of `word`, from bit `low` up.
pub fn field(word: u32, low: u32, width: u32) -> u32 {
    (word >> low) & ((1 << width) - 1)
}

/// `value` read as a two's complement number of `width` bits.
pub fn signed(value: u32, width: u32) -> i64 {
    i64::from(value) << (64 - width) >> (64 - width)
}
