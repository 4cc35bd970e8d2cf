//! Machine instructions, reduced to what they do to general registers and where they go next.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// `to = from + offset`
    Add {
        to: u8,
        from: u8,
        offset: i64,
    },
    /// `*(base + offset) = register`
    Store {
        register: u8,
        base: u8,
        offset: i64,
    },
    /// `register = *(base + offset)`
    Load {
        register: u8,
        base: u8,
        offset: i64,
    },
    /// The register gets an address that the instruction alone gives.
    Set {
        register: u8,
        value: u64,
    },
    /// The register gets a value that is not followed.
    Clobber(u8),
    Compare(u8),
    /// This is now on top of the stack.
    PushConstant(i64),
    /// What the stack pointer has just got does not come from its old value.
    SwitchStack,
}

/// Where a call or a jump leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Address(u64),
    /// To the address that is stored here.
    Slot(u64),
    /// The same, at this offset in the library's table of slots.
    InTable(i64),
    /// To a register's value plus an offset.
    Register(u8, i32),
    Computed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Next,
    /// Does nothing; also fills the space between blocks.
    Padding,
    /// Marks where an indirect call may arrive.
    LandingPad,
    /// May turn interrupts on.
    Unmask,
    /// Sleeps until an interrupt.
    Halt,
    Call(Target),
    /// On RISC-V, a call through `t0` to a few shared instructions, which may be the prologue.
    Borrow(Target),
    Jump(Target),
    /// A conditional jump.
    Branch(u64),
    Return,
    ReturnFromTrap,
    /// Traps, and seldom goes on.
    Stop,
}

impl Control {
    /// Whether the next instruction is the one after it, and there is no more to say.
    pub fn is_plain(self) -> bool {
        matches!(self, Self::Next | Self::Padding | Self::LandingPad)
    }

    /// Where it jumps or branches to, if the instruction says.
    pub fn jumps_to(self) -> Option<u64> {
        let (Self::Jump(Target::Address(to)) | Self::Branch(to)) = self else { return None };
        Some(to)
    }
}

/// Registers that are stored or loaded in a row of 32-bit words, the lowest at `base + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct List {
    pub registers: u16,
    pub base: u8,
    pub offset: i8,
    pub loads: bool,
}

impl List {
    pub fn effects(self) -> impl Iterator<Item = Effect> {
        let Self { mut registers, base, offset, loads } = self;
        let mut next = i64::from(offset);
        std::iter::from_fn(move || {
            let has_more = cfg!(feature = "arm") && registers != 0;
            let (register, offset) =
                has_more.then_some((registers.trailing_zeros() as u8, next))?;
            (registers, next) = (registers & (registers - 1), next + 4);
            Some(match loads {
                true => Effect::Load { register, base, offset },
                false => Effect::Store { register, base, offset },
            })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub length: u8,
    pub control: Control,
    /// It comes before the other effects.
    pub(crate) list: List,
    pub(crate) effects: [Option<Effect>; 4],
}

impl Instruction {
    pub(crate) fn new(length: u8, control: Control, all: impl IntoIterator<Item = Effect>) -> Self {
        let mut all = all.into_iter().fuse();
        Self {
            length,
            control,
            list: List::default(),
            effects: std::array::from_fn(|_| all.next()),
        }
    }

    /// In the order that they happen.
    pub fn effects(&self) -> impl Iterator<Item = Effect> + use<> {
        self.list.effects().chain(self.effects.into_iter().flatten())
    }

    /// Whether it returns by the link register, or the top of the stack, and does nothing else.
    pub fn only_returns(&self) -> bool {
        self.control == Control::Return && self.effects().next().is_none()
    }
}
