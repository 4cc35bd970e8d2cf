//! A stack as a sample has it, and its parts in the kernel and in a user program.

use tickprof::format::{ELIDED, Flags, Marker, Sample, USER_ENTRY, split_at_user, stack_key};

/// The flags that say how a walk ended.
pub const ENDINGS: Flags =
    Flags::TRUNCATED.union(Flags::OUT_OF_BOUNDS).union(Flags::BROKEN).union(Flags::LOOSE_END);

/// Whether the work above `marker` may be nobody's that lies below it.
pub fn interrupts(marker: Marker) -> bool {
    matches!(marker, Marker::Interrupt | Marker::Trap)
}

/// The name of its frame.
pub fn marker_name(marker: Marker) -> &'static str {
    match marker {
        Marker::SystemCall => "[system call]",
        Marker::FirmwareCall => "[firmware call]",
        Marker::Fault => "[fault]",
        Marker::Interrupt => "[interrupt]",
        Marker::Trap => "[trap]",
        Marker::StackSwitch => "[stack switch]",
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct RawStack<'a> {
    pub pc: u64,
    /// Return addresses, leaf first; 0 marks an elided middle.
    pub callers: &'a [u64],
    /// 0 when there is none.
    pub link: u64,
    pub program: u64,
    pub generation: u64,
    pub flags: Flags,
}

impl<'a> RawStack<'a> {
    pub fn of(sample: &Sample<'a>) -> Self {
        let head = &sample.head;
        let (pc, link, program, generation, flags) =
            (head.pc, head.link, head.program, head.generation, head.flags);
        Self { pc, callers: sample.callers, link, program, generation, flags }
    }

    /// What a recording finds its names by, in the dump with this id.
    pub fn key(&self, dump: u32) -> u64 {
        let top = [self.pc, self.link, self.program, self.generation];
        stack_key(dump, top, self.flags, self.callers)
    }

    /// What `caller`, one of its own, marks. A kernel's own walk has none, but can hold any junk.
    pub fn marker(&self, caller: u64) -> Option<Marker> {
        Marker::of(caller).filter(|_| {
            !self.flags.intersects(Flags::FRAME_POINTERS | Flags::GUESSED | Flags::STACK_WORDS)
        })
    }

    /// Whether its program is only one that an interrupt has met.
    pub fn is_in_interrupt(&self) -> bool {
        self.callers.iter().filter_map(|&caller| self.marker(caller)).any(interrupts)
    }

    /// The user program that all of a part is in.
    pub fn user_program(&self) -> Option<u64> {
        self.flags.contains(Flags::USER).then_some(self.program)
    }

    /// Itself; or, inside a system call, the kernel's stack and then the user's.
    pub fn parts(&self) -> impl Iterator<Item = Self> + use<'a> {
        let (kernel, user) = match split_at_user(self.callers) {
            _ if self.flags.contains(Flags::USER) => (*self, None),
            (callers, Some(user)) => {
                let (callers, ending) = match callers {
                    [callers @ .., ELIDED] => (callers, Flags::OUT_OF_BOUNDS),
                    _ => (callers, Flags::empty()),
                };
                // Only the kernel's part can be kept as words.
                let flags = (self.flags | Flags::USER) - Flags::STACK_WORDS;
                let mut own = (self.flags - ENDINGS) | ending;
                if own.contains(Flags::STACK_WORDS) {
                    own.remove(Flags::FRAME_POINTERS);
                }
                (
                    Self { callers, flags: own, ..*self },
                    Some(Self {
                        pc: user.pc,
                        link: user.link,
                        callers: user.callers,
                        flags,
                        ..*self
                    }),
                )
            }
            // The limit on depth fell just where the user's stack began.
            ([callers @ .., USER_ENTRY] | [callers @ .., USER_ENTRY, _], None)
                if self.flags.contains(Flags::TRUNCATED) =>
            {
                (Self { callers, ..*self }, None)
            }
            _ => (*self, None),
        };
        [kernel].into_iter().chain(user)
    }

    /// The callers without the last, which is often junk.
    pub fn sure_callers(&self) -> &'a [u64] {
        match self.callers.split_last() {
            Some((_, callers)) if !self.flags.intersects(Flags::GUESSED | Flags::STACK_WORDS) => {
                callers
            }
            _ => &[],
        }
    }
}
