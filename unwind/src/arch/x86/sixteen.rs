//! 16-bit code. An instruction is the 32-bit one with its two prefixes for sizes turned over.

use super::{I386, protected_mode};
use crate::Arch;
use crate::code::Effect::{Add, Clobber, Load, Store};
use crate::code::{Control, Instruction, Target};

/// As GCC and Clang make it with `-m16`: calls and the stack are as wide as on i386.
pub const I386_IN_16_BITS: &Arch = &Arch {
    call_lengths: &[6, 3, 4, 5, 7, 8, 9],
    may_be_call: |bytes| bytes.starts_with(&[OPERAND_SIZE, CALL]),
    decode: |bytes, address| decode(bytes, address, 4),
    ..*I386
};

pub const I8086: &Arch = &Arch {
    word: 2,
    call_lengths: &[3, 2, 4, 5],
    decode: |bytes, address| decode(bytes, address, 2),
    ..*I386
};

const OPERAND_SIZE: u8 = 0x66;
const ADDRESS_SIZE: u8 = 0x67;
const CALL: u8 = 0xe8;
const RETURN: u8 = 0xc3;

/// Which of the two some code is, by the width of its returns.
pub fn of_code(code: &[u8]) -> &'static Arch {
    let returns = code.windows(2).filter(|pair| pair[1] == RETURN);
    let lead: i64 = returns.map(|pair| if pair[0] == OPERAND_SIZE { 3 } else { -1 }).sum();
    if lead > 0 { I386_IN_16_BITS } else { I8086 }
}

fn decode(bytes: &[u8], address: u64, word: i64) -> Option<Instruction> {
    const OTHER_PREFIXES: [u8; 9] = [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0xf0, 0xf2, 0xf3];
    let sizes = [OPERAND_SIZE, ADDRESS_SIZE];
    let is_prefix = |byte: &u8| sizes.contains(byte) || OTHER_PREFIXES.contains(byte);
    let (prefixes, rest) = bytes.split_at(bytes.iter().position(|byte| !is_prefix(byte))?);
    let number = |low: u8, high: u8| i64::from(i16::from_le_bytes([low, high]));
    // A jump wraps around within its segment.
    let near = |target: u64| address & !0xffff | target & 0xffff;
    let goes = |length: usize, distance: i64, control: fn(u64) -> Control| {
        let length = (prefixes.len() + length) as u8;
        let target = near(address.wrapping_add_signed(i64::from(length) + distance));
        Some(Instruction::new(length, control(target), []))
    };
    // The decoder takes all of these distances for 32 bits.
    match *rest {
        _ if prefixes.contains(&OPERAND_SIZE) => {}
        [CALL, low, high, ..] => {
            return goes(3, number(low, high), |to| Control::Call(Target::Address(to)));
        }
        [0xe9, low, high, ..] => {
            return goes(3, number(low, high), |to| Control::Jump(Target::Address(to)));
        }
        [0x0f, 0x80..=0x8f, low, high, ..] => return goes(4, number(low, high), Control::Branch),
        _ => {}
    }

    let kept = prefixes.iter().copied().filter(|byte| !sizes.contains(byte));
    let turned = sizes.into_iter().filter(|size| !prefixes.contains(size));
    let wide = Vec::from_iter(kept.chain(turned).chain(rest.iter().copied()));
    let added = wide.len() as i64 - bytes.len() as i64;
    let decoded = protected_mode::decode(&wide, address.wrapping_add_signed(-added))?;
    let length = (i64::from(decoded.length) - added) as u8;
    if prefixes.contains(&OPERAND_SIZE) {
        return Some(Instruction::new(length, decoded.control, decoded.effects()));
    }

    let (sp, fp) = (I386.sp, I386.fp);
    let move_sp = |offset: i64| Add { to: sp, from: sp, offset };
    let copy = |to: u8, from: u8| if word == 2 { Add { to, from, offset: 0 } } else { Clobber(to) };
    let push = |register: u8| {
        [move_sp(-2)].into_iter().chain((word == 2).then_some(Store {
            register,
            base: sp,
            offset: 0,
        }))
    };
    let pop = |register: u8| {
        [
            if word == 2 { Load { register, base: sp, offset: 0 } } else { Clobber(register) },
            move_sp(2),
        ]
    };
    let sign = |operand: u8| if operand == 0xc4 { 1 } else { -1 };
    let effects = match *rest {
        [push_register @ 0x50..=0x57, ..] => push(push_register & 7).collect(),
        [pop_register @ 0x58..=0x5f, ..] => pop(pop_register & 7).into(),
        // Segment registers, flags, constants and memory.
        [0x06 | 0x0e | 0x16 | 0x1e | 0x68 | 0x6a | 0x9c, ..] | [0x0f, 0xa0 | 0xa8, ..] => {
            vec![move_sp(-2)]
        }
        [0xff, operand, ..] if operand >> 3 & 7 == 6 => vec![move_sp(-2)],
        [0x07 | 0x17 | 0x1f | 0x8f | 0x9d, ..] | [0x0f, 0xa1 | 0xa9, ..] => vec![move_sp(2)],
        // `pusha`, `popa`, `enter` and `leave`.
        [0x60, ..] => vec![move_sp(-16)],
        [0x61, ..] => vec![move_sp(16), Clobber(fp)],
        [0xc8, low, high, ..] => {
            push(fp).chain([copy(fp, sp), move_sp(-number(low, high))]).collect()
        }
        [0xc9, ..] => [copy(sp, fp)].into_iter().chain(pop(fp)).collect(),
        // `mov` between `sp` and `bp`; `add` to `sp`, and `sub` from it.
        [0x89, 0xe5, ..] | [0x8b, 0xec, ..] => vec![copy(fp, sp)],
        [0x89, 0xec, ..] | [0x8b, 0xe5, ..] => vec![copy(sp, fp)],
        [0x83, operand @ (0xc4 | 0xec), by, ..] => {
            vec![move_sp(sign(operand) * i64::from(by.cast_signed()))]
        }
        [0x81, operand @ (0xc4 | 0xec), low, high, ..] => {
            vec![move_sp(sign(operand) * number(low, high))]
        }
        _ => decoded.effects().collect(),
    };
    Some(Instruction::new(length, decoded.control, effects))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_widths_are_read() {
        let read = |arch: &Arch, bytes: &[u8]| {
            let found = (arch.decode)(bytes, 0x100).unwrap();
            assert_eq!(usize::from(found.length), bytes.len());
            (found.control, Vec::from_iter(found.effects()))
        };
        let call = |to| (Control::Call(Target::Address(to)), vec![]);
        assert_eq!(read(I8086, &[0xe8, 0x00, 0xf0]), call(0xf103));
        assert_eq!(read(I386_IN_16_BITS, &[0x66, 0xe8, 0x10, 0, 0, 0]), call(0x116));
        let move_sp = |offset| Add { to: 4, from: 4, offset };
        let store = Store { register: 5, base: 4, offset: 0 };
        assert_eq!(read(I8086, &[0x55]).1, [move_sp(-2), store]);
        assert_eq!(read(I386_IN_16_BITS, &[0x66, 0x55]).1, [move_sp(-4), store]);
        assert_eq!(read(I8086, &[0x81, 0xec, 0x00, 0x01]).1, [move_sp(-256)]);
        assert_eq!(read(I8086, &[0x26, 0x8b, 0x46, 0x04]).1, [Clobber(0)]);
    }
}
