//! A PE image's function table, on x86_64.
//!
//! The tables describe prologues only. An epilogue has to be recognized in the code, and played out.

use std::ops::Range;

use pe_unwind_info::x86_64::{
    Register, UnwindInfo, UnwindInfoTrailer, UnwindOperation as Operation,
};

use crate::arch::x86::{DWARF_NUMBERS, X86_64};
use crate::code::{Control, Effect, Target, Text};
use crate::{Memory, Offsets, Place, Rule};

const WORD: i64 = 8;
const ENTRY_BYTES: usize = 12;
/// The most that one function's unwind information can take.
const INFO_BYTES: usize = 4 + 2 * 256 + ENTRY_BYTES;
/// Bounds every chain of entries or of jumps.
const MOST_LINKS: usize = 32;

pub struct Pe {
    pub base: u64,
    /// Where the function table lies.
    pub functions: Range<u64>,
}

/// The stack pointer, and where registers are saved, as a frame is taken down step by step.
struct Teardown {
    /// The stack pointer is this register's first value, plus `offset`.
    base: u8,
    offset: i64,
    /// By register, as offsets from the same value.
    saved: [Option<i64>; 16],
    /// Whether it has come to a frame that the processor pushed, for an exception.
    is_at_machine_frame: bool,
}

impl Teardown {
    fn new() -> Self {
        Self { base: X86_64.sp, offset: 0, saved: [None; 16], is_at_machine_frame: false }
    }

    fn pop(&mut self, register: u8) {
        self.saved[usize::from(register)] = Some(self.offset);
        self.offset += WORD;
    }

    /// Takes the stack pointer from another register, and says that it held `offset` until now.
    fn rebase(&mut self, base: u8, offset: i64) {
        for saved in self.saved.iter_mut().flatten() {
            *saved += offset - self.offset;
        }
        (self.base, self.offset) = (base, offset);
    }

    fn offsets(&self) -> Option<Offsets> {
        let mut offsets = Offsets::new(self.base, self.offset + WORD)?;
        offsets.save(X86_64, X86_64.return_address, -WORD)?;
        offsets.is_trap = self.is_at_machine_frame;
        if offsets.is_trap {
            offsets.save(X86_64, X86_64.sp, 2 * WORD)?;
        }
        for (register, at) in (0..).zip(self.saved) {
            // A pop into any other register only makes room.
            if let Some(at) = at.filter(|_| X86_64.saved.contains(&register)) {
                offsets.save(X86_64, register, at - self.offset - WORD)?;
            }
        }
        Some(offsets)
    }
}

fn number(register: Register) -> u8 {
    DWARF_NUMBERS[register as usize]
}

fn fill(text: &Text<impl Memory>, address: u64, buffer: &mut [u8]) -> Option<()> {
    (text.memory.read(address, buffer) == buffer.len()).then_some(())
}

impl Pe {
    pub fn rule(&self, text: &Text<impl Memory>, place: Place) -> Rule {
        self.teardown(text, place).and_then(|of| of.offsets()).map_or(Rule::Missing, Rule::Offsets)
    }

    /// The addresses of a function's start, its end and its unwind information.
    fn entry_at(&self, text: &Text<impl Memory>, address: u64) -> Option<[u64; 3]> {
        let field = |index: u64| Some(self.base + text.memory.word(address + 4 * index, 4)?);
        Some([field(0)?, field(1)?, field(2)?])
    }

    /// The entry that covers `address`. Leaves have none; the outer `None` is a failure to read.
    fn find(&self, text: &Text<impl Memory>, address: u64) -> Option<Option<[u64; 3]>> {
        let mut rest = 0..(self.functions.end - self.functions.start) / ENTRY_BYTES as u64;
        while !rest.is_empty() {
            let middle = rest.start.midpoint(rest.end);
            match self.entry_at(text, self.functions.start + middle * ENTRY_BYTES as u64)? {
                [start, ..] if address < start => rest.end = middle,
                [_, end, _] if address >= end => rest.start = middle + 1,
                entry => return Some(Some(entry)),
            }
        }
        Some(None)
    }

    fn teardown(&self, text: &Text<impl Memory>, place: Place) -> Option<Teardown> {
        let Place::Before(mut pc) = place else {
            // A function that calls another must have an entry, though a stack probe may break that.
            let entry = self.find(text, place.instruction())??;
            return self.undo_prologue(text, entry, place.pc());
        };
        // A jump changes no frame, so its target says whether it stays in the function or leaves.
        for _ in 0..MOST_LINKS {
            match text.decode(pc).map(|instruction| instruction.control) {
                Some(Control::Jump(Target::Address(target))) => pc = target,
                _ => break,
            }
        }
        match self.find(text, pc)? {
            Some(entry) => epilogue(text, pc).or_else(|| self.undo_prologue(text, entry, pc)),
            None => Some(Teardown::new()),
        }
    }

    fn undo_prologue(
        &self,
        text: &Text<impl Memory>,
        entry: [u64; 3],
        pc: u64,
    ) -> Option<Teardown> {
        let [start, _, mut address] = entry;
        let (mut teardown, mut done) = (Teardown::new(), pc - start);
        let mut buffer = [0; INFO_BYTES];
        for _ in 0..MOST_LINKS {
            let info = read_info(text, address, &mut buffer)?;
            // Version 2 lists the epilogues first, with numbers that are no offsets in the prologue.
            let operations = info.unwind_operations().filter(|(after, operation)| {
                u64::from(*after) <= done && !matches!(operation, Operation::EpilogInformation(_))
            });
            undo(&mut teardown, &info, operations.map(|(_, operation)| operation))?;
            let Some(UnwindInfoTrailer::ChainedUnwindInfo { chained }) = info.trailer() else {
                return Some(teardown);
            };
            (address, done) = (self.base + u64::from(chained.unwind_info_address.get()), u64::MAX);
        }
        None
    }
}

fn read_info<'a>(
    text: &Text<impl Memory>,
    address: u64,
    buffer: &'a mut [u8; INFO_BYTES],
) -> Option<UnwindInfo<'a>> {
    const IS_CHAINED: u8 = 4 << 3;
    let [flags, _, codes, _] = (text.memory.word(address, 4)? as u32).to_le_bytes();
    let end = 4 + 2 * usize::from(codes);
    let chained = if flags & IS_CHAINED == 0 { 0 } else { ENTRY_BYTES };
    // The chained entry is aligned to four bytes, but the parser looks for it right after the codes.
    fill(text, address, &mut buffer[..end])?;
    fill(text, address + end.next_multiple_of(4) as u64, &mut buffer[end..end + chained])?;
    UnwindInfo::parse(&buffer[..end + chained])
}

fn undo(
    teardown: &mut Teardown,
    info: &UnwindInfo<'_>,
    operations: impl Iterator<Item = Operation>,
) -> Option<()> {
    // Registers that were stored, not pushed, lie at offsets from the bottom of the fixed frame.
    let mut stored = [None; 16];
    let mut bottom = teardown.offset;
    for operation in operations {
        match operation {
            Operation::PopNonVolatile(register) => teardown.pop(number(register)),
            Operation::UnStackAlloc(bytes) => teardown.offset += i64::from(bytes),
            Operation::RestoreSPFromFP => {
                bottom = -i64::from(info.frame_register_offset());
                teardown.rebase(number(info.frame_register()?), bottom);
            }
            Operation::ReadNonVolatile(register, offset) => {
                // With a frame register that holds its own offset, this gives the bare number.
                let own = info.frame_register().map_or(0, |_| info.frame_register_offset());
                let offset = info.resolve_offset(|_| own.into(), offset);
                stored[usize::from(number(register))] = Some(offset as i64);
            }
            Operation::PopMachineFrame { error_code } => {
                teardown.offset += i64::from(error_code) * WORD;
                teardown.is_at_machine_frame = true;
            }
            _ => {}
        }
    }
    for (saved, stored) in teardown.saved.iter_mut().zip(stored) {
        *saved = stored.map(|offset| bottom + offset).or(*saved);
    }
    Some(())
}

/// What is left of the epilogue, if `pc` is in one.
fn epilogue(text: &Text<impl Memory>, pc: u64) -> Option<Teardown> {
    const REX_W: u64 = 0x48;
    let (mut teardown, sp) = (Teardown::new(), X86_64.sp);
    for (address, instruction) in text.instructions(pc..u64::MAX).take(MOST_LINKS) {
        let mut effects = instruction.effects();
        match (instruction.control, effects.next(), effects.next()) {
            (Control::Next, Some(Effect::Add { to, from, offset }), None)
                if address == pc && to == sp && (from != sp || offset >= 0) =>
            {
                teardown.rebase(from, offset);
            }
            (Control::Next, Some(Effect::Load { register, .. }), Some(_)) => teardown.pop(register),
            (Control::Return | Control::Jump(Target::Slot(_)), ..) => return Some(teardown),
            // Compilers tell a tail call from a `switch` by a prefix that has no other effect.
            (Control::Jump(Target::Computed), ..) if address == pc => {
                return (text.memory.word(pc, 1)? & 0xf8 == REX_W).then_some(teardown);
            }
            // Without a pop, this may be the end of an `alloca`'s scope, and a jump within the function.
            (Control::Jump(_), ..) if teardown.base == sp || teardown.saved != [None; 16] => {
                return (address != pc).then_some(teardown);
            }
            _ => return None,
        }
    }
    None
}
