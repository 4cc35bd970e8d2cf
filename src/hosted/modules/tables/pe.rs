//! A PE image's function table, on x86_64.
//!
//! The tables describe prologues only. An epilogue has to be recognized in the code, and played out.

use core::ops::Range;

use pe_unwind_info::x86_64::{
    Register, UnwindInfo, UnwindInfoTrailer, UnwindOperation as Operation,
};

use super::Tables;
use crate::hosted::capture::StackCopy;
use crate::hosted::modules::frame::{self, Frame, Offsets, Place, Rule, Stop};
use crate::hosted::modules::machine::{self, Instruction, Target, WORD, arch};
use crate::hosted::modules::memory::{Memory, Reader};

const ENTRY_BYTES: usize = 12;
/// The most that one function's unwind information can take.
const INFO_BYTES: usize = 4 + 2 * 256 + ENTRY_BYTES;
/// Bounds every chain of entries or of jumps.
const MOST_LINKS: usize = 32;

pub struct PeTables {
    base: usize,
    /// Where the function table lies.
    functions: Range<usize>,
    reader: Reader,
}

/// The stack pointer, and where registers are saved, as a frame is taken down step by step.
struct Teardown {
    /// The stack pointer is this register's first value, plus `offset`.
    base: u8,
    offset: i64,
    /// By register, as offsets from the same value.
    saved: [Option<i64>; arch::REGISTERS],
    /// Whether it has come to a frame that the processor pushed, for an exception.
    is_at_machine_frame: bool,
}

impl Teardown {
    fn new() -> Self {
        Self { base: arch::SP, offset: 0, saved: [None; _], is_at_machine_frame: false }
    }

    fn pop(&mut self, register: u8) {
        self.saved[usize::from(register)] = Some(self.offset);
        self.offset += WORD as i64;
    }

    /// Takes the stack pointer from another register, and says that it held `offset` until now.
    fn rebase(&mut self, base: u8, offset: i64) {
        for saved in self.saved.iter_mut().flatten() {
            *saved += offset - self.offset;
        }
        (self.base, self.offset) = (base, offset);
    }

    fn offsets(&self) -> Option<Offsets> {
        let callers_sp = self.offset + WORD as i64;
        let mut offsets =
            Offsets::new(self.base, callers_sp).filter(|_| !self.is_at_machine_frame)?;
        offsets.save(arch::RETURN_ADDRESS, -(WORD as i64))?;
        for (register, at) in self.slots() {
            offsets.save(register, at - callers_sp)?;
        }
        Some(offsets)
    }

    fn slots(&self) -> impl Iterator<Item = (u8, i64)> {
        (0..).zip(self.saved).filter_map(|(register, at)| Some((register, at?)))
    }
}

fn number(register: Register) -> u8 {
    arch::DWARF_NUMBERS[register as usize]
}

impl PeTables {
    pub fn new(base: usize, functions: Range<usize>, reader: Reader) -> Self {
        Self { base, functions, reader }
    }

    /// The addresses of a function's start, its end and its unwind information.
    fn entry_at(&self, memory: &Memory<'_>, address: usize) -> Option<[usize; 3]> {
        let entry = memory.bytes::<ENTRY_BYTES>(address)?;
        let fields = entry.as_chunks().0;
        Some([0, 1, 2].map(|field| self.base + u32::from_le_bytes(fields[field]) as usize))
    }

    /// The entry that covers `address`. Leaves have none; the outer `None` is a failure to read.
    fn find(&self, memory: &Memory<'_>, address: usize) -> Option<Option<[usize; 3]>> {
        let mut rest = 0..self.functions.len() / ENTRY_BYTES;
        while !rest.is_empty() {
            let middle = rest.start + rest.len() / 2;
            match self.entry_at(memory, self.functions.start + middle * ENTRY_BYTES)? {
                [start, ..] if address < start => rest.end = middle,
                [_, end, _] if address >= end => rest.start = middle + 1,
                entry => return Some(Some(entry)),
            }
        }
        Some(None)
    }

    fn teardown(&self, place: Place) -> Option<Teardown> {
        let memory = self.reader.memory();
        let Place::Before(mut pc) = place else {
            // A function that calls another must have an entry, though a stack probe may break that.
            let entry = self.find(&memory, place.instruction())??;
            return self.undo_prologue(&memory, entry, place.pc());
        };
        // A jump changes no frame, so its target says whether it stays in the function or leaves.
        for _ in 0..MOST_LINKS {
            match arch::decode(&memory, pc) {
                Some((Instruction::Jump(Target::Address(target)), _)) => pc = target,
                _ => break,
            }
        }
        match self.find(&memory, pc)? {
            Some(entry) => epilogue(&memory, pc).or_else(|| self.undo_prologue(&memory, entry, pc)),
            None => Some(Teardown::new()),
        }
    }

    fn undo_prologue(&self, memory: &Memory<'_>, entry: [usize; 3], pc: usize) -> Option<Teardown> {
        let [start, _, mut address] = entry;
        let (mut teardown, mut done) = (Teardown::new(), pc - start);
        let mut buffer = [0; INFO_BYTES];
        for _ in 0..MOST_LINKS {
            let info = read_info(memory, address, &mut buffer)?;
            // Version 2 lists the epilogues first, with numbers that are no offsets in the prologue.
            let operations = info.unwind_operations().filter(|(after, operation)| {
                usize::from(*after) <= done && !matches!(operation, Operation::EpilogInformation(_))
            });
            undo(&mut teardown, &info, operations.map(|(_, operation)| operation))?;
            let Some(UnwindInfoTrailer::ChainedUnwindInfo { chained }) = info.trailer() else {
                return Some(teardown);
            };
            (address, done) = (self.base + chained.unwind_info_address.get() as usize, usize::MAX);
        }
        None
    }
}

fn read_info<'a>(
    memory: &Memory<'_>,
    address: usize,
    buffer: &'a mut [u8; INFO_BYTES],
) -> Option<UnwindInfo<'a>> {
    const IS_CHAINED: u8 = 4 << 3;
    let [flags, _, codes, _] = memory.bytes(address)?;
    let end = 4 + 2 * usize::from(codes);
    let chained = if flags & IS_CHAINED == 0 { 0 } else { ENTRY_BYTES };
    // The chained entry is aligned to four bytes, but the parser looks for it right after the codes.
    memory.fill(address, &mut buffer[..end])?;
    memory.fill(address + end.next_multiple_of(4), &mut buffer[end..end + chained])?;
    UnwindInfo::parse(&buffer[..end + chained])
}

fn undo(
    teardown: &mut Teardown,
    info: &UnwindInfo<'_>,
    operations: impl Iterator<Item = Operation>,
) -> Option<()> {
    // Registers that were stored, not pushed, lie at offsets from the bottom of the fixed frame.
    let mut stored = [None; arch::REGISTERS];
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
                teardown.offset += i64::from(error_code) * WORD as i64;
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
fn epilogue(memory: &Memory<'_>, pc: usize) -> Option<Teardown> {
    const REX_W: u8 = 0x48;
    let mut teardown = Teardown::new();
    for (address, instruction) in machine::instructions(memory, pc..usize::MAX).take(MOST_LINKS) {
        match instruction {
            Instruction::AddToSp(bytes @ 0..) if address == pc => teardown.offset = bytes as i64,
            Instruction::SetSp { base, offset } if address == pc => {
                teardown.rebase(base, offset as i64);
            }
            Instruction::Pop(register) => teardown.pop(register),
            Instruction::Return | Instruction::Jump(Target::Slot(_)) => return Some(teardown),
            // Compilers tell a tail call from a `switch` by a prefix that has no other effect.
            Instruction::Jump(Target::Computed) if address == pc => {
                let [prefix] = memory.bytes(pc)?;
                return (prefix & 0xf8 == REX_W).then_some(teardown);
            }
            // Without a pop, this may be the end of an `alloca`'s scope, and a jump within the function.
            Instruction::Jump(_) if teardown.base == arch::SP || teardown.slots().count() > 0 => {
                return (address != pc).then_some(teardown);
            }
            _ => return None,
        }
    }
    None
}

impl Tables for PeTables {
    fn rule(&mut self, place: Place) -> Rule {
        match self.teardown(place) {
            Some(teardown) => teardown.offsets().map_or(Rule::Complex(0), Rule::Offsets),
            None => Rule::Missing,
        }
    }

    fn follow(&mut self, _: u32, frame: &Frame, stack: &StackCopy<'_>) -> Result<Frame, Stop> {
        let teardown = self.teardown(frame.place).ok_or(Stop::Broken)?;
        let base = frame.get(teardown.base)?;
        let read = |offset: i64| frame::read(stack, base.wrapping_add_signed(offset as isize));
        let (mut caller, pc) = (*frame, read(teardown.offset)?);
        for (register, at) in teardown.slots() {
            caller.set(register, read(at).ok());
        }
        if !teardown.is_at_machine_frame {
            return caller
                .returned_to(pc, base.wrapping_add_signed(teardown.offset as isize) + WORD);
        }
        caller.set(arch::SP, Some(read(teardown.offset + 3 * WORD as i64)?));
        caller.place = Place::Before(pc);
        Ok(caller)
    }
}
