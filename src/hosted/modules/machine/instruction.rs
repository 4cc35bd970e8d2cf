//! An instruction, as far as it matters to unwinding.

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::hosted::modules) enum Target {
    Address(usize),
    /// To the address that is stored here.
    Slot(usize),
    Computed,
}

/// Registers have their DWARF numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "only x86_64's frames are read"))]
pub(in crate::hosted::modules) enum Instruction {
    Call(Target),
    Jump(Target),
    /// A conditional jump.
    Branch(usize),
    Return,
    /// Marks where an indirect call may arrive.
    LandingPad,
    Push,
    Pop(u8),
    AddToSp(isize),
    SetSp {
        base: u8,
        offset: isize,
    },
    /// Aligns the stack pointer, compares it or moves it by an amount that is computed.
    VarySp,
    /// Copies the stack pointer to the frame pointer.
    SetFp,
    Other,
}
