//! A function's instructions, with their lines, and names for where they lead.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};
use tickprof_unwind::Memory;
use tickprof_unwind::arch::arm;
use tickprof_unwind::code::{Control, Target};

use super::demangle::demangle;
use super::{Binary, LONGEST_ROUTINE, Text};
use crate::Set;
use crate::model::machine_code::{Body, Flow, Instruction, Place};

pub struct Disassembler {
    binary: Rc<Binary>,
    /// What the loader puts into each slot.
    relocations: OnceCell<HashMap<u64, (RelocationTarget, u64)>>,
}

impl Disassembler {
    pub fn new(binary: Rc<Binary>) -> Self {
        Self { binary, relocations: OnceCell::new() }
    }

    pub fn body(&self, address: u64) -> Option<Body> {
        let text = self.binary.text.as_ref().filter(|text| text.holds(address))?;
        let range = self.binary.extent_of_routine(address)?;
        if range.end - range.start > LONGEST_ROUTINE {
            return None;
        }
        let (mut texts, mut places) = (Set::<Rc<str>>::default(), Set::default());
        let mut index = |text: Option<String>| Some(texts.insert_full(text?.into()).0);
        let (mut at, mut instructions) = (range.start, Vec::new());
        while at < range.end && text.holds(at) {
            let sources = self.binary.sources(at).into_iter().rev();
            let place = sources.fold(None, |inlined_into, source| {
                let (function, file) = (index(source.name), index(source.file));
                let line = source.line.filter(|&line| line != 0);
                Some(places.insert_full(Place { function, file, line, inlined_into }).0)
            });
            let (instruction, callee) = self.instruction(text, at, &range);
            at = at.saturating_add(instruction.length.into());
            instructions.push(Instruction { callee: index(callee), place: place?, ..instruction });
        }
        if text.arch == arm::ARM {
            add_conditions(&mut instructions);
        }
        let (places, texts) = (Vec::from_iter(places), Vec::from_iter(texts));
        Some(Body { start: range.start, instructions, places, texts })
    }

    /// With the name of the other function that it leads to.
    fn instruction(
        &self,
        code: &Text,
        at: u64,
        body: &Range<u64>,
    ) -> (Instruction, Option<String>) {
        let decoded = code.decode(at);
        let length = decoded.map_or(code.arch.alignment as u8, |decoded| decoded.length);
        let (flow, target) = match decoded.map_or(Control::Next, |decoded| decoded.control) {
            Control::Call(target) | Control::Borrow(target) => (Flow::Call, Some(target)),
            Control::Jump(target) => (Flow::Jump, Some(target)),
            Control::Branch(to) => (Flow::Branch, Some(Target::Address(to))),
            Control::Return | Control::ReturnFromTrap | Control::Stop => (Flow::Leave, None),
            _ => (Flow::Next, None),
        };
        let mut text = decoded.and_then(|_| code.print(at)).unwrap_or_else(|| {
            let bits = code.memory.word(at, length.into()).unwrap_or(0);
            format!(".{length}byte {bits:#x}").replace(".1", ".")
        });
        let bare = |text| Instruction { length, text, flow, to: None, callee: None, place: 0 };
        let (to, callee) = match target {
            Some(Target::Address(to)) => {
                // What only may be skipped, as on Arm, has no distance to replace.
                let is_distance = |word: &str| word.starts_with(|c| "$-0123456789".contains(c));
                match text.rsplit_once(' ') {
                    Some((start, last)) if is_distance(last) => text.truncate(start.len()),
                    _ if text.starts_with('.') => text += " ;",
                    _ => return (bare(text), None),
                }
                match body.contains(&to) && (flow, to) != (Flow::Call, body.start) {
                    true => (Some(to - body.start), None),
                    false => (None, Some(self.name(to).unwrap_or_else(|| format!("{to:#x}")))),
                }
            }
            Some(Target::Slot(slot)) => {
                let callee = self.in_slot(slot, code.arch.word);
                text += if callee.is_some() { " ;" } else { "" };
                (None, callee)
            }
            _ => (None, None),
        };
        (Instruction { to, ..bare(text) }, callee)
    }

    fn name(&self, address: u64) -> Option<String> {
        let name = self.binary.sources(address).pop()?.name?;
        Some(match self.binary.table.find(address).map_or(0, |of| address - of.range.start) {
            0 => name,
            offset => format!("{name}+{offset:#x}"),
        })
    }

    /// The function that the loader puts there. What the file itself has there may change.
    fn in_slot(&self, slot: u64, word: u64) -> Option<String> {
        let object = self.binary.file.object.as_ref()?;
        let relocations = self.relocations.get_or_init(|| {
            let all = object.dynamic_relocations().into_iter().flatten();
            all.map(|(slot, of)| (slot, (of.target(), of.addend() as u64))).collect()
        });
        match relocations.get(&slot) {
            Some(&(RelocationTarget::Symbol(index), _)) => {
                let symbol = object.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
                Some(demangle(symbol.name().ok()?))
            }
            Some(&(_, address)) => self.name(address),
            None => {
                let table = object.section_by_name(".got")?;
                self.name((table.address(), table.data().ok()?).word(slot, word)?)
            }
        }
    }
}

/// Thumb's `it` gives up to four instructions a condition, which their own bits do not show.
fn add_conditions(instructions: &mut [Instruction]) {
    const OPPOSITES: [[&str; 2]; 8] = [
        ["eq", "ne"],
        ["hs", "lo"],
        ["cs", "cc"],
        ["mi", "pl"],
        ["vs", "vc"],
        ["hi", "ls"],
        ["ge", "lt"],
        ["gt", "le"],
    ];
    let conditions_of = |text: &str| -> Option<Vec<&'static str>> {
        let (more, first): (&str, &str) = text.strip_prefix("it")?.split_once(' ')?;
        let pair: &[&str; 2] = OPPOSITES.iter().find(|pair| pair.contains(&first))?;
        let each = |letter: char| pair[usize::from((pair[0] == first) != (letter == 't'))];
        Some(more.chars().rev().chain(['t']).map(each).collect())
    };
    // The next one's is last.
    let mut conditions: Vec<&str> = Vec::new();
    for Instruction { text, length, .. } in instructions {
        let Some(condition) = conditions.pop() else {
            conditions = conditions_of(text).unwrap_or_default();
            continue;
        };
        let (name, rest): (&str, &str) = text.split_at(text.find(['.', ' ']).unwrap_or(text.len()));
        // The short forms set no flags there.
        let name: &str = name.strip_suffix('s').filter(|_| *length == 2).unwrap_or(name);
        if !name.is_empty() {
            *text = format!("{name}{condition}{rest}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_instructions_after_an_it_have_its_conditions() {
        let cases = [
            (2, "itete lt", "itete lt"),
            (2, "adds r0, 0x1", "addlt r0, 0x1"),
            (4, "adds.w r0, r0, 0x1", "addsge.w r0, r0, 0x1"),
            (4, ".4byte 0x0", ".4byte 0x0"),
            (2, "bx lr", "bxge lr"),
            (2, "movs r0, 0x1", "movs r0, 0x1"),
        ];
        let (flow, to, callee) = (Flow::Next, None, None);
        let mut instructions = cases.map(|(length, text, _)| Instruction {
            length,
            text: text.into(),
            flow,
            to,
            callee,
            place: 0,
        });
        add_conditions(&mut instructions);
        assert_eq!(instructions.map(|of| of.text), cases.map(|of| of.2));
    }
}
