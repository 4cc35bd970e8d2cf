//! Arm and Thumb instructions.

use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv7::Opcode::*;
use yaxpeax_arm::armv7::Operand::{self, *};
use yaxpeax_arm::armv7::{ConditionCode, InstDecoder, Instruction as Decoded};

use super::{LR, PC, SP};
use crate::code::Effect::{self, Add, Clobber, Compare, Load, Store, SwitchStack};
use crate::code::{Control, Instruction, List, Target};

pub(super) fn arm(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bits = u32::from_le_bytes(*bytes.first_chunk().filter(|_| address.is_multiple_of(4))?);
    let instruction = match (bits & 0x0fff_ffff, by_crate(bytes, false)) {
        // The decoder lacks hints, `cps` and `udf`. Before Armv7, `wfi` was a write to a coprocessor.
        (0x0320_f000 | 0x01a0_0000, _) => Instruction::new(4, Control::Padding, []),
        (0x0320_f002 | 0x0320_f003, _) => Instruction::new(4, Control::Halt, []),
        _ if bits & 0xffff_0fff == 0xee07_0f90 => Instruction::new(4, Control::Halt, []),
        _ if changes_mode(bits, false) => plain([Some(Clobber(LR)), Some(SwitchStack)]),
        _ if bits & 0xfffd_fe80 == 0xf108_0080 => Instruction::new(4, Control::Unmask, []),
        _ if bits & 0xfff0_00f0 == 0xe7f0_00f0 => Instruction::new(4, Control::Stop, []),
        (_, Some(decoded)) => reduce(&decoded, 4, address),
        // Of these, multiplications and divisions name their result where others name an operand.
        (0x0700_0000..0x0760_0000, None) => plain([Some(Clobber(field(bits, 16)))]),
        (0x0600_0000..0x0800_0000, None) if bits >> 28 != 0xf => {
            plain([Some(Clobber(field(bits, 12)))])
        }
        (_, None) => plain(of_coprocessor(bits)),
    };
    Some(if bits >> 28 < 0xe { perhaps(instruction, address) } else { instruction })
}

pub(super) fn thumb(bytes: &[u8], address: u64) -> Option<Instruction> {
    let half = |at: usize| Some(u32::from(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?)));
    let length_at = |at: usize| Some(if half(at)? >= 0xe800 { 4 } else { 2 });
    let length = length_at(0)?;
    let bits = if length == 4 { half(0)? << 16 | half(2)? } else { half(0)? };
    let only = |control: Control| Instruction::new(length, control, []);
    Some(match bits {
        // What `it` makes conditional either runs or is branched over.
        0xbf00..=0xbfff if bits & 0xf != 0 => {
            let mut block = bits.trailing_zeros()..4;
            let end = block.try_fold(2, |at, _| Some(at + usize::from(length_at(at)?)))?;
            only(Control::Branch(address.wrapping_add(end as u64)))
        }
        _ if changes_mode(bits, true) => plain([Some(Clobber(LR)), Some(SwitchStack)]),
        // `mov r8, r8`, and `sg`.
        0x46c0 => only(Control::Padding),
        0xe97f_e97f => only(Control::LandingPad),
        // The decoder takes a Cortex-M's special registers for the flags. These are its masks.
        _ if bits & 0xfff0_fffc == 0xf380_8810 => only(Control::Unmask),
        _ => match by_crate(bytes, true) {
            Some(decoded) => reduce(&decoded, length, address),
            None if length == 2 => only(Control::Stop),
            None => plain(of_coprocessor(bits)),
        },
    })
}

pub(super) fn by_crate(bytes: &[u8], is_thumb: bool) -> Option<Decoded> {
    // It panics at a pair of registers that starts with the PC.
    if let ([low @ 0x90..=0xff, high, _, top, ..], false) = (bytes, is_thumb)
        && top & 0x0e == 0
        && low & 0x10 != 0
        && (high >> 4 == PC || (low & 0x6f == PC && top & 1 == 1))
    {
        return None;
    }
    let decoded =
        InstDecoder::default().with_thumb_mode(is_thumb).decode(&mut U8Reader::new(bytes));
    decoded.ok().filter(|decoded| decoded.opcode != Invalid)
}

/// Whether it is a `cps` that names a mode.
pub(super) fn changes_mode(bits: u32, is_thumb: bool) -> bool {
    if is_thumb { bits & 0xffff_f900 == 0xf3af_8100 } else { bits & 0xfff3_fe20 == 0xf102_0000 }
}

fn field(bits: u32, shift: u32) -> u8 {
    (bits >> shift & 15) as u8
}

fn plain<const N: usize>(effects: [Option<Effect>; N]) -> Instruction {
    Instruction::new(4, Control::Next, effects.into_iter().flatten())
}

/// The FPU is one, and the decoder lacks its instructions. Both sets encode them alike.
fn of_coprocessor(bits: u32) -> [Option<Effect>; 2] {
    let (base, first) = (field(bits, 16), field(bits, 12));
    match bits >> 20 & 0xff {
        0xc5 => [Some(Clobber(first)), Some(Clobber(base))],
        // With writeback, as in `vpush` and `vpop`.
        code @ 0xc0..=0xdf if code & 2 != 0 => {
            let offset = i64::from(bits & 0xff) * if code & 8 != 0 { 4 } else { -4 };
            [Some(Add { to: base, from: base, offset }), None]
        }
        code @ 0xe0..=0xef if code & 1 != 0 && bits & 0x10 != 0 && first != PC => {
            [Some(Clobber(first)), None]
        }
        _ => [None, None],
    }
}

/// An Arm instruction with a condition. What follows one that leaves is reached with its frame whole.
fn perhaps(instruction: Instruction, address: u64) -> Instruction {
    let takes_down = |effect: Effect| matches!(effect, Add { to: SP, .. });
    let control = match instruction.control {
        Control::Jump(Target::Address(target)) => Control::Branch(target),
        // The cases of a jump table follow, the default first.
        Control::Jump(Target::Computed) => return instruction,
        Control::Jump(_) | Control::Return | Control::ReturnFromTrap => {
            Control::Branch(address.wrapping_add(4))
        }
        _ if instruction.effects().any(takes_down) => Control::Next,
        _ => return instruction,
    };
    Instruction::new(4, control, [])
}

fn general(operand: Operand) -> Option<u8> {
    if let Reg(register) = operand { Some(register.number()) } else { None }
}

fn reduce(decoded: &Decoded, length: u8, address: u64) -> Instruction {
    let (list, effects) = effects(decoded, length);
    let control = control(decoded, length, address);
    // A return takes from the stack what the link register had.
    let returning = |effect: Effect| match (effect, control) {
        (Load { register: PC, base, offset }, Control::Return) => {
            Some(Load { register: LR, base, offset })
        }
        (Clobber(PC) | Add { to: PC, .. }, _) => None,
        _ => Some(effect),
    };
    Instruction {
        list,
        ..Instruction::new(length, control, effects.into_iter().flatten().filter_map(returning))
    }
}

fn control(decoded: &Decoded, length: u8, address: u64) -> Control {
    const INTERRUPTS: u16 = 2;
    let at = |from: u64, offset: i64| from.wrapping_add_signed(offset) & u64::from(u32::MAX);
    let pc = address.wrapping_add(if decoded.thumb { 4 } else { 8 });
    let is_conditional = decoded.thumb && decoded.condition != ConditionCode::AL;
    // The decoder counts from another place for each kind of branch.
    let target = match (decoded.opcode, decoded.operands) {
        (_, [BranchOffset(words), ..]) => at(address, 4 * i64::from(words)),
        (BLX, [BranchThumbOffset(halves), ..]) => at(pc & !3, 2 * i64::from(halves)),
        (_, [BranchThumbOffset(halves), ..]) if length == 4 || !is_conditional => {
            at(pc, 2 * i64::from(halves))
        }
        (_, [BranchThumbOffset(halves), ..] | [_, BranchThumbOffset(halves), ..]) => {
            at(address, 2 + 2 * i64::from(halves))
        }
        _ => 0,
    };
    let [first, second, ..] = decoded.operands;
    let pops_pc = |list: u16| list >> PC == 1;
    match (decoded.opcode, general(first), second) {
        (BL | BLX, None, _) => Control::Call(Target::Address(target)),
        (BLX, Some(register), _) => Control::Call(Target::Register(register, 0)),
        (B, ..) if !is_conditional => Control::Jump(Target::Address(target)),
        (B | CBZ | CBNZ, ..) => Control::Branch(target),
        (BX | BXJ, Some(LR), _) => Control::Return,
        (BX | BXJ, Some(register), _) => Control::Jump(Target::Register(register, 0)),
        (TBB | TBH, ..) => Control::Jump(Target::Computed),
        (ERET | RFE(..), ..) => Control::ReturnFromTrap,
        (SUB | MOV, Some(PC), _) if decoded.s => Control::ReturnFromTrap,
        (MOV, Some(PC), _) if general(second) == Some(LR) => Control::Return,
        (POP, ..) if matches!(first, RegList(list) if pops_pc(list)) => Control::Return,
        (LDM(.., restores), _, RegList(list)) if pops_pc(list) => match first {
            _ if restores && !decoded.thumb => Control::ReturnFromTrap,
            RegWBack(base, _) if matches!(base.number(), SP | 11) => Control::Return,
            _ => Control::Jump(Target::Computed),
        },
        (LDR, Some(PC), RegDerefPostindexOffset(base, ..)) if base.number() == SP => {
            Control::Return
        }
        (LDR, Some(PC), RegDerefPreindexOffset(base, offset, adds, _)) if base.number() == PC => {
            Control::Jump(Target::Slot(at(pc & !3, signed(offset, adds))))
        }
        (LDR | MOV | ADD | SUB | ADR, Some(PC), _) => Control::Jump(Target::Computed),
        (WFI | WFE, ..) => Control::Halt,
        (NOP, ..) => Control::Padding,
        (UDF, ..) => Control::Stop,
        (CPS(false), ..) if matches!(first, Imm12(masks) if masks & INTERRUPTS != 0) => {
            Control::Unmask
        }
        // Its lowest byte has the masks.
        (MSR, ..) if matches!(first, StatusRegMask(parts) if parts as u8 & 0x31 == 1) => {
            Control::Unmask
        }
        _ => Control::Next,
    }
}

pub(super) fn signed(offset: u16, adds: bool) -> i64 {
    if adds { offset.into() } else { -i64::from(offset) }
}

fn effects(decoded: &Decoded, length: u8) -> (List, [Option<Effect>; 3]) {
    let [first, second, third, _] = decoded.operands;
    let clobber = |operand: Operand| general(operand).map(Clobber);
    let add = |from: Operand, offset: i64| {
        Some(Add { to: general(first)?, from: general(from)?, offset })
    };
    // The base, the offset of the access if it is fixed, and what then happens to the base.
    let moved = |base: u8, offset: i64| Add { to: base, from: base, offset };
    let access = decoded.operands.into_iter().find_map(|operand| match operand {
        RegDerefPreindexOffset(base, offset, adds, moves) => {
            let (base, offset) = (base.number(), signed(offset, adds));
            Some((base, Some(offset), moves.then_some(moved(base, offset))))
        }
        RegDerefPostindexOffset(base, offset, adds, _) => {
            Some((base.number(), Some(0), Some(moved(base.number(), signed(offset, adds)))))
        }
        RegDerefPreindexReg(base, .., true)
        | RegDerefPreindexRegShift(base, .., true)
        | RegDerefPostindexReg(base, ..)
        | RegDerefPostindexRegShift(base, ..) => {
            Some((base.number(), None, Some(Clobber(base.number()))))
        }
        _ => None,
    });
    let transfer = |operand: Operand, loads: bool, further: i64| match (general(operand)?, access) {
        (register, Some((base, Some(offset), _))) => Some(match offset + further {
            offset if loads => Load { register, base, offset },
            offset => Store { register, base, offset },
        }),
        _ => clobber(operand).filter(|_| loads),
    };
    let written = match (decoded.opcode, first, second, third) {
        (PUSH, RegList(list), ..) => return several(list, SP, false, [false, true, true]),
        (POP, RegList(list), ..) => return several(list, SP, true, [true, false, true]),
        (
            LDM(adds, before, _, others) | STM(adds, before, _, others),
            RegWBack(base, moves),
            RegList(list),
            _,
        ) => {
            // With `^` and without the PC, these are user mode's own stack pointer and link register.
            let is_users = others && !decoded.thumb && list >> PC == 0;
            let (loads, way) =
                (matches!(decoded.opcode, LDM(..)), [adds, before && length == 4, moves]);
            let (mut list, effects) = several(list, base.number(), loads, way);
            list.registers &= if is_users { 0x1fff } else { u16::MAX };
            return (list, effects);
        }
        (SRS(..), RegWBack(_, true), ..) => [Some(moved(SP, -8)), None],
        (ADD, _, Imm32(amount), _) => [add(first, amount.into()), None],
        (SUB, _, Imm32(amount), _) => [add(first, -i64::from(amount)), None],
        (ADD, _, Reg(_), Imm32(amount)) => [add(second, amount.cast_signed().into()), None],
        (SUB, _, Reg(_), Imm32(amount)) => [add(second, -i64::from(amount.cast_signed())), None],
        (MOV, _, Reg(_), Nothing) | (LSL, _, Reg(_), Imm12(0)) => [add(second, 0), None],
        (CMP, ..) => [general(first).filter(|&register| register == SP).map(Compare), None],
        (LDR | LDRD, ..) => [transfer(first, true, 0), transfer(second, true, 4)],
        (STR | STRD, ..) => [transfer(first, false, 0), transfer(second, false, 4)],
        (UMULL | UMLAL | UMAAL | SMULL | SMLAL | SMLAL_halfword(..) | SMAL(..), ..)
        | (SMLALD(_) | SMLSLD(_) | LDREXD | LDAEXD | MRRC(..), ..) => {
            [clobber(first), clobber(second)]
        }
        // These only read their first operand, or sign the address in it.
        (
            CMN | TST | TEQ | CBZ | CBNZ | BX | BXJ | BLX | MCR(..) | MCRR(..) | PAC | PACBTI | AUT,
            ..,
        )
        | (STRB | STRH | STRT | STRBT | STRHT | STL | STLB | STLH, ..) => [None, None],
        _ => [clobber(first), None],
    };
    (List::default(), [written[0], written[1], access.and_then(|(_, _, moved)| moved)])
}

/// A transfer of the registers in `list`, upwards or not, that may step before each, and move `base`.
pub(super) fn several(
    list: u16,
    base: u8,
    loads: bool,
    [adds, before, moves]: [bool; 3],
) -> (List, [Option<Effect>; 3]) {
    let bytes = 4 * i64::from(list.count_ones());
    let lowest = if adds { 0 } else { -bytes } + if adds == before { 4 } else { 0 };
    let pc = (loads && list >> PC == 1).then_some(Load {
        register: PC,
        base,
        offset: lowest + bytes - 4,
    });
    let moved =
        moves.then_some(Add { to: base, from: base, offset: if adds { bytes } else { -bytes } });
    (List { registers: list & !(1 << PC), base, offset: lowest as i8, loads }, [pc, moved, None])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The decoder counts each kind's distance from another place.
    #[test]
    fn each_kind_of_branch_leads_where_the_assembler_meant() {
        use Control::{Branch, Call, Jump};
        let cases: [(&[u8], u64, Control); 8] = [
            (b"\xfe\xe7", 0, Jump(Target::Address(0))),
            (b"\xfd\xd0", 2, Branch(0)),
            (b"\xff\xf7\xfc\xff", 4, Call(Target::Address(0))),
            (b"\x00\xf0\xec\xe8", 10, Call(Target::Address(0x1e4))),
            (b"\x20\xb1", 0x180, Branch(0x18c)),
            (b"\x3f\xf4\x3a\xaf", 0x188, Branch(0)),
            // `itt eq`, over an instruction of each length.
            (b"\x04\xbf\x08\x46\xbd\xe8\x10\x81", 0, Branch(8)),
            (b"\x10\xbd", 0, Control::Return),
        ];
        for (bytes, address, control) in cases {
            assert_eq!(thumb(bytes, address).unwrap().control, control, "{bytes:x?}");
        }
        let control = |bits: u32| arm(&bits.to_le_bytes(), 12).unwrap().control;
        assert_eq!(control(0xfb00_007e), Call(Target::Address(0x20e)));
        assert_eq!(control(0x0aff_fffb), Branch(0));
        assert_eq!(control(0x08bd_8010), Branch(16), "a return with a condition");
    }

    #[test]
    fn no_word_makes_the_decoder_panic() {
        for high in 0..0x2000_u32 {
            for low in [0xf0df, 0xf0ff, 0x0f9f, 0xff20] {
                let word = (high | 0xe000) << 16 | low;
                assert!(arm(&word.to_le_bytes(), 0).is_some());
                assert!(thumb(&word.rotate_left(16).to_le_bytes(), 0).is_some());
            }
        }
    }
}
