//! Code in memory, instruction by instruction.

use std::iter::successors;
use std::ops::Range;

use super::{Control, Effect, Instruction, Marks, Target};
use crate::{Arch, Memory, Region};

/// With what a Thumb `it` has to know of those that follow.
const LONGEST_INSTRUCTION: usize = 16;
/// How many instructions a stub has, and how many stubs lie between a call and a function.
const LONGEST_STUB: usize = 6;
const MOST_STUBS: usize = 4;

pub struct Text<M> {
    pub arch: &'static Arch,
    pub memory: M,
    pub marks: Marks,
}

impl<M: Memory> Text<M> {
    /// One with a single instruction set.
    pub fn new(arch: &'static Arch, memory: M) -> Self {
        Self { arch, memory, marks: Marks::default() }
    }

    /// The instruction set at `address`. `None` for data that is marked as such.
    pub fn arch_at(&self, address: u64) -> Option<&'static Arch> {
        let mark = if cfg!(feature = "arm") { self.marks.at(address) } else { None };
        mark.unwrap_or(Some(self.arch))
    }

    /// The same code, with the registers of the function at `address`.
    pub(crate) fn as_at(&self, address: u64) -> Text<&M> {
        let arch = self.arch_at(address).unwrap_or(self.arch);
        Text { arch, memory: &self.memory, marks: self.marks }
    }

    pub fn holds(&self, address: u64) -> bool {
        self.memory.read(address, &mut [0]) == 1
    }

    fn decode_alone(&self, address: u64) -> Option<Instruction> {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.memory.read(address, &mut bytes);
        let instruction = match self.arch_at(address) {
            Some(arch) => (arch.decode)(&bytes[..length], address),
            // Only a call runs into data: of a routine that takes it for a jump table.
            None => (length > 0).then(|| Instruction::new(2, Control::Jump(Target::Computed), [])),
        };
        instruction.filter(|_| address.is_multiple_of(self.arch.alignment))
    }

    pub fn decode(&self, address: u64) -> Option<Instruction> {
        let mut instruction = self.decode_alone(address)?;
        // A far call or jump takes the upper part of its target from the instruction before.
        if let Control::Call(target) | Control::Borrow(target) | Control::Jump(target) =
            &mut instruction.control
            && let (Target::Register(base, offset), 4) = (*target, instruction.length)
            && let Some(before) = self.decode_alone(address.wrapping_sub(4))
            && let Some(Effect::Set { register, value }) = before.effects().next()
            && register == base
        {
            *target = Target::Address(self.arch.add(value, offset.into()));
        }
        Some(instruction)
    }

    /// The instruction at `address` as an assembler takes it.
    #[cfg(feature = "print")]
    pub fn print(&self, address: u64) -> Option<String> {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.memory.read(address, &mut bytes);
        (self.arch_at(address)?.print)(&bytes[..length])
    }

    /// The instructions that start in `range` with their addresses, up to the first that is none.
    pub fn instructions(&self, range: Range<u64>) -> impl Iterator<Item = (u64, Instruction)> {
        let Range { start, end } = range;
        let at =
            move |address: u64| (address < end).then(|| Some((address, self.decode(address)?)))?;
        successors(at(start), move |(address, last)| at(address.checked_add(last.length.into())?))
    }

    /// Whether `instruction`, at `address`, is of the kind that pads code to an alignment.
    pub fn is_filler(&self, address: u64, instruction: &Instruction) -> bool {
        matches!(instruction.control, Control::Padding | Control::Stop)
            || self.memory.word(address, 2) == Some(0)
    }

    /// The call that would return to `address`, if there is one.
    pub fn call_before(&self, address: u64) -> Option<Target> {
        self.arch.call_lengths.iter().find_map(|&length| {
            let instruction = self.decode(address.checked_sub(length)?)?;
            match instruction.control {
                _ if u64::from(instruction.length) != length => None,
                // Where an instruction can start at any byte, others' parts often read as a call.
                Control::Call(Target::Address(to))
                    if self.arch.alignment == 1 && !self.holds(to) =>
                {
                    None
                }
                Control::Call(target) => Some(target),
                _ => None,
            }
        })
    }

    /// Whether this is the code that a Linux signal handler returns to.
    pub fn is_signal_return(&self, address: u64) -> bool {
        let mut bytes = [0; LONGEST_INSTRUCTION];
        let length = self.memory.read(address, &mut bytes);
        self.arch.signal_frame.as_ref().is_some_and(|of| bytes[..length].starts_with(of.way_back))
    }

    /// Where the code at `address` jumps to, if it does nothing else.
    pub fn stub_target(&self, address: u64) -> Option<Target> {
        let (mut page, mut slot) = (None, None);
        for (_, instruction) in self.instructions(address..u64::MAX).take(LONGEST_STUB) {
            match (instruction.control, instruction.effects().next(), page) {
                (Control::Jump(target) | Control::Borrow(target), ..) => {
                    return match (target, slot) {
                        (Target::Register(base, 0), Some((register, at))) if base == register => {
                            Some(Target::Slot(at))
                        }
                        _ => slot.is_none().then_some(target),
                    };
                }
                (_, Some(Effect::Set { register, value }), None) => page = Some((register, value)),
                (_, Some(Effect::Load { register, base, offset }), Some((holder, value)))
                    if base == holder =>
                {
                    slot = Some((register, self.arch.add(value, offset)));
                }
                (Control::LandingPad, ..) => {}
                (Control::Next, ..) if slot.is_some() => {}
                _ => return None,
            }
        }
        None
    }

    /// Where a call or a jump ends up, past stubs that only jump on.
    pub(crate) fn destination(&self, mut target: Target) -> Option<u64> {
        for _ in 0..MOST_STUBS {
            let address = match target {
                Target::Address(address) => address,
                Target::Slot(slot) => self.memory.word(slot, self.arch.word)?,
                Target::InTable(_) | Target::Register(..) | Target::Computed => return None,
            };
            let Some(next) = self.stub_target(address) else {
                return self.holds(address).then_some(address);
            };
            target = next;
        }
        None
    }

    /// Where the function at `start` ends, at `limit` or before: after the first instruction that
    /// does not go on, and that no branch has passed.
    pub fn end_of_function(&self, start: u64, limit: u64) -> u64 {
        let (mut end, mut furthest_target) = (start, start);
        for (address, instruction) in self.instructions(start..limit) {
            end = address.saturating_add(instruction.length.into());
            match instruction.control {
                Control::Branch(target) if target < limit => {
                    furthest_target = furthest_target.max(target);
                }
                Control::Jump(_) | Control::Return | Control::Stop if end > furthest_target => {
                    break;
                }
                _ => {}
            }
        }
        end.min(limit)
    }
}

impl Text<Vec<Region<'_>>> {
    /// The target of everything that reads as a direct call, wherever it starts.
    pub fn call_targets(&self) -> impl Iterator<Item = u64> {
        let starts = self.memory.iter().flat_map(|&(start, bytes)| {
            let offsets = (0..bytes.len()).step_by(self.arch.alignment as usize);
            let offsets = offsets.filter(|&offset| (self.arch.may_be_call)(&bytes[offset..]));
            offsets.map(move |offset| start.wrapping_add(offset as u64))
        });
        starts.filter_map(|address| match self.decode(address)?.control {
            Control::Call(Target::Address(target)) => Some(target),
            _ => None,
        })
    }
}
