//! `.ARM.exidx` and `.ARM.extab`, which 32-bit Arm has in place of `.eh_frame`.
//!
//! An entry says how to leave a function's body. It is wrong in the prologue and the epilogue.

use crate::arch::arm::ARM;
use crate::{Memory, Offsets, Region, Rule};

const CANNOT_UNWIND: u32 = 1;
/// Marks a word that has the instructions in it, and is no pointer.
const COMPACT: u32 = 1 << 31;

pub struct ArmIndex<'a> {
    pub index: Region<'a>,
    /// What the binary loads. Entries that are too long for the index lie somewhere in it.
    pub loaded: Vec<Region<'a>>,
}

/// Where the word at `address` points, by its lower 31 bits.
fn relative(address: u64, word: u32) -> u64 {
    ARM.add(address, ((word << 1).cast_signed() >> 1).into())
}

impl ArmIndex<'_> {
    /// Where an entry's code starts. Linkers give neighbours that unwind alike one entry.
    fn start(&self, entry: u64) -> u64 {
        let at = self.index.0.wrapping_add(8 * entry);
        relative(at, self.index.word(at, 4).unwrap_or(0) as u32) & !1
    }

    pub fn rule(&self, address: u64) -> Rule {
        let (mut after, mut end) = (0, self.index.1.len() as u64 / 8);
        while after < end {
            let middle = after.midpoint(end);
            if self.start(middle) <= address { after = middle + 1 } else { end = middle }
        }
        let offsets = after.checked_sub(1).and_then(|entry| run(self.instructions(entry)?));
        offsets.map_or(Rule::Missing, Rule::Offsets)
    }

    fn instructions(&self, entry: u64) -> Option<impl Iterator<Item = u8>> {
        let word_at = move |at: u64| self.loaded.word(at, 4).map(|word| word as u32);
        let mut at = self.index.0.wrapping_add(8 * entry + 4);
        let mut word =
            Some(self.index.word(at, 4)? as u32).filter(|&word| word != CANNOT_UNWIND)?;
        if word & COMPACT == 0 {
            at = relative(at, word);
            word = word_at(at)?;
        }
        // The bytes of this word that are no instructions, and how many more words there are.
        let (skipped, more) = match word >> 24 {
            0x80 => (1, 0),
            0x81 | 0x82 => (2, word >> 16 & 0xff),
            0x83.. => return None,
            // It points at a language's own routine. Those of GCC and LLVM go on like this.
            _ => {
                at = at.wrapping_add(4);
                word = word_at(at)?;
                (1, word >> 24)
            }
        };
        let rest =
            (1..=more).map_while(move |index| word_at(at.wrapping_add(4 * u64::from(index))));
        Some([word].into_iter().chain(rest).flat_map(u32::to_be_bytes).skip(skipped))
    }
}

/// Each instruction undoes a step of the prologue.
fn run(mut code: impl Iterator<Item = u8>) -> Option<Offsets> {
    let (mut base, mut distance, mut slots) = (ARM.sp, 0, [None; 16]);
    while let Some(byte) = code.next() {
        let low = |bits: u32| i64::from(byte) & ((1 << bits) - 1);
        let (mut popped, mut skipped) = (0_i64, 0);
        match byte {
            0x00..=0x3f => skipped = 4 * low(6) + 4,
            0x40..=0x7f => skipped = -4 * low(6) - 4,
            // With no register at all, it refuses to unwind.
            0x80..=0x8f => {
                popped = Some(low(4) << 12 | i64::from(code.next()?) << 4).filter(|&of| of != 0)?
            }
            0x90..=0x9f if slots == [None; 16] => (base, distance) = (byte & 15, 0),
            0xa0..=0xaf => popped = ((2 << low(3)) - 1) << 4 | (low(4) & 8) << 11,
            0xb0 => break,
            0xb1 => popped = code.next()?.into(),
            0xb2 => skipped = 0x204 + 4 * number(&mut code)?,
            // Registers of the FPU. An old format has one word more.
            0xb3 => skipped = 8 * i64::from(code.next()? & 15) + 12,
            0xb8..=0xbf => skipped = 8 * low(3) + 12,
            0xc8 | 0xc9 => skipped = 8 * i64::from(code.next()? & 15) + 8,
            0xd0..=0xd7 => skipped = 8 * low(3) + 8,
            // The signature of the return address, and what it was made with.
            0xb4 => skipped = 4,
            0xb5 => {}
            _ => return None,
        }
        for register in (0..16).filter(|register| popped >> register & 1 == 1) {
            slots[register] = Some(distance);
            distance += 4;
        }
        distance += skipped;
    }
    let mut offsets = Offsets::new(base, distance)?;
    for (register, slot) in (0..).zip(slots).filter(|&(register, _)| register != 12) {
        slot.map_or(Some(()), |slot| offsets.save(ARM, register, slot - distance))?;
    }
    Some(offsets)
}

/// In LEB128.
fn number(code: &mut impl Iterator<Item = u8>) -> Option<i64> {
    let mut value = 0;
    for (shift, byte) in (0..35).step_by(7).zip(code) {
        value |= i64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(base: u8, distance: i64, saved: &[(u8, i64)]) -> Rule {
        let mut offsets = Offsets::new(base, distance).unwrap();
        saved.iter().for_each(|&(register, at)| offsets.save(ARM, register, at).unwrap());
        Rule::Offsets(offsets)
    }

    #[test]
    fn each_form_of_entry_gives_its_rule() {
        // Functions at 0x100, 0x200 and so on; the index at 0x1000, and the table at 0x2000.
        let entries = [0x8001_a9b0, CANNOT_UNWIND, 0x2000 - 0x1014, 0x2008 - 0x101c, 0x8080_00b0];
        let start = |index: u32| (0x100 * (index + 1)).wrapping_sub(0x1000 + 8 * index) & !COMPACT;
        let bytes =
            |words: &[u32]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
        let index = bytes(&Vec::from_iter((0..).zip(entries).flat_map(|(at, of)| [start(at), of])));
        let table = bytes(&[0x8101_b281, 0x01c9_81a8, 0x1234, 0x0197_4084, 0x08b0_b0b0]);
        let index = ArmIndex { index: (0x1000, &index), loaded: vec![(0x2000, &table)] };
        assert_eq!(index.rule(0xff), Rule::Missing);
        assert_eq!(index.rule(0x100), offsets(13, 20, &[(4, -12), (5, -8), (14, -4)]));
        assert_eq!(index.rule(0x2ff), Rule::Missing);
        assert_eq!(index.rule(0x300), offsets(13, 0x204 + 4 * 129 + 16 + 8, &[(4, -8), (14, -4)]));
        assert_eq!(index.rule(0x400), offsets(7, 4, &[(7, -8), (14, -4)]));
        assert_eq!(index.rule(0x500), Rule::Missing, "it refuses");
    }
}
