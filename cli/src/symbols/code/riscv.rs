//! riscv64 and riscv32 instructions, compressed ones included.

use super::instruction::{Callee, Control, Effect, Instruction, Register, field, signed};

pub const CALL_LENGTHS: &[u64] = &[4, 2];

const RA: u32 = 1;
const SP: u32 = 2;

pub fn decode(bytes: &[u8], address: u64, word: i64) -> Option<Instruction> {
    let half = u16::from_le_bytes(*bytes.first_chunk()?);
    let (length, (control, effect)) = if half & 3 == 3 {
        (4, full(u32::from_le_bytes(*bytes.first_chunk()?), address, word))
    } else {
        (2, compressed(half.into(), address, word))
    };
    Some(Instruction::new(length, control, [effect]))
}

/// The target of the `auipc` and `jalr` at `address`, which is how a far call is made.
pub fn far_callee(bytes: &[u8], address: u64) -> Option<u64> {
    let upper = u32::from_le_bytes(*bytes.first_chunk()?);
    let jump = u32::from_le_bytes(*bytes.get(4..)?.first_chunk()?);
    let paired =
        upper & 0x7f == 0x17 && jump & 0x7f == 0x67 && field(upper, 7, 5) == field(jump, 15, 5);
    let distance = signed(upper & !0xfff, 32) + signed(jump >> 20, 12);
    paired.then(|| address.wrapping_add_signed(distance))
}

fn followed(number: u32) -> Option<Register> {
    match number {
        RA => Some(Register::Link),
        SP => Some(Register::Sp),
        8 => Some(Register::Fp),
        _ => None,
    }
}

fn clobber(number: u32) -> Option<Effect> {
    followed(number).map(Effect::Clobber)
}

/// Joins the `(low bit, width)` pieces of a scattered immediate, most significant first.
fn gather(bits: u32, pieces: &[(u32, u32)]) -> u32 {
    pieces.iter().fold(0, |value, &(low, width)| value << width | field(bits, low, width))
}

fn jump_to_register(destination: u32, source: u32) -> (Control, Option<Effect>) {
    match (destination, source) {
        (0, RA) => (Control::Return, None),
        (0, _) => (Control::ComputedJump, None),
        (RA, _) => (Control::Call(Callee::Computed), None),
        _ => (Control::Borrow(Callee::Computed), None),
    }
}

fn full(bits: u32, address: u64, word: i64) -> (Control, Option<Effect>) {
    let (destination, source, function) =
        (field(bits, 7, 5), field(bits, 15, 5), field(bits, 12, 3));
    let immediate = signed(bits >> 20, 12);
    let stack_base = followed(source).filter(|_| 1 << function == word);
    let target =
        |pieces, width| address.wrapping_add_signed(signed(gather(bits, pieces), width) * 2);
    let next = |effect| (Control::Next, effect);
    match bits & 0x7f {
        0x13 if bits == 0x13 => (Control::Padding, None),
        0x13 if function == 0 => {
            next(Effect::add(followed(destination), followed(source), immediate))
        }
        0x03 => next(Effect::load(followed(destination), stack_base, immediate)),
        0x23 => {
            let offset = signed(gather(bits, &[(25, 7), (7, 5)]), 12);
            next(Effect::store(followed(field(bits, 20, 5)), stack_base, offset))
        }
        0x63 => (Control::Branch(target(&[(31, 1), (7, 1), (25, 6), (8, 4)], 12)), None),
        0x6f => match (destination, target(&[(31, 1), (12, 8), (20, 1), (21, 10)], 20)) {
            (0, target) => (Control::Jump(target), None),
            (RA, target) => (Control::Call(Callee::At(target)), None),
            (_, target) => (Control::Borrow(Callee::At(target)), None),
        },
        0x67 => jump_to_register(destination, source),
        0x73 => (system(bits), clobber(destination)),
        0x13 | 0x17 | 0x1b | 0x2f | 0x33 | 0x37 | 0x3b => next(clobber(destination)),
        // Floating-point comparisons, conversions and moves that give an integer.
        0x53 if matches!(bits >> 27, 0x14 | 0x18 | 0x1c) => next(clobber(destination)),
        _ => next(None),
    }
}

fn system(bits: u32) -> Control {
    const SSTATUS: u32 = 0x100;
    const MSTATUS: u32 = 0x300;
    const ENABLE_BITS: u32 = 0b1010;
    let operand = field(bits, 15, 5);
    let may_set_enable = match field(bits, 12, 3) {
        1 | 2 => operand != 0,
        5 | 6 => operand & ENABLE_BITS != 0,
        _ => false,
    };
    match bits {
        0x1020_0073 | 0x3020_0073 => Control::ReturnFromTrap,
        0x1050_0073 => Control::Halt,
        0x0010_0073 | 0xc000_1073 => Control::Stop,
        _ if may_set_enable && matches!(bits >> 20, SSTATUS | MSTATUS) => Control::Unmask,
        _ => Control::Next,
    }
}

fn compressed(bits: u32, address: u64, word: i64) -> (Control, Option<Effect>) {
    const JUMP: &[(u32, u32)] = &[(12, 1), (8, 1), (9, 2), (6, 1), (7, 1), (2, 1), (11, 1), (3, 3)];
    const BRANCH: &[(u32, u32)] = &[(12, 1), (5, 2), (2, 1), (10, 2), (3, 2)];
    let (first, second) = (field(bits, 7, 5), field(bits, 2, 5));
    let (short_first, short_second) = (8 + first % 8, 8 + second % 8);
    let (register, sp) = (followed(first), followed(SP));
    let scaled = |pieces, scale: i64| i64::from(gather(bits, pieces)) * scale;
    let target =
        |pieces, width| address.wrapping_add_signed(signed(gather(bits, pieces), width) * 2);
    let next = |effect| (Control::Next, effect);
    let wide = word == 8;
    match (bits & 3, bits >> 13) {
        _ if bits == 0 || bits == 0x9002 => (Control::Stop, None),
        _ if bits == 1 => (Control::Padding, None),
        (0, 0) => {
            let offset = scaled(&[(7, 4), (11, 2), (5, 1), (6, 1)], 4);
            next(Effect::add(followed(short_second), sp, offset))
        }
        (0, 2) => next(clobber(short_second)),
        (0, 3) if wide => next(clobber(short_second)),
        (1, 0) => {
            next(Effect::add(register, register, signed(gather(bits, &[(12, 1), (2, 5)]), 6)))
        }
        (1, 1) if !wide => (Control::Call(Callee::At(target(JUMP, 11))), None),
        (1, 3) if first == SP => {
            let sixteens = gather(bits, &[(12, 1), (3, 2), (5, 1), (2, 1), (6, 1)]);
            next(Some(Effect::move_sp(signed(sixteens, 6) * 16)))
        }
        (1, 1..=3) | (2, 0) => next(clobber(first)),
        (1, 4) => next(clobber(short_first)),
        (1, 5) => (Control::Jump(target(JUMP, 11)), None),
        (1, 6 | 7) => (Control::Branch(target(BRANCH, 8)), None),
        (2, 2) if wide => next(clobber(first)),
        (2, 2) => next(Effect::load(register, sp, scaled(&[(2, 2), (12, 1), (4, 3)], 4))),
        (2, 3) if wide => next(Effect::load(register, sp, scaled(&[(2, 3), (12, 1), (5, 2)], 8))),
        (2, 4) if second == 0 => jump_to_register(field(bits, 12, 1), first),
        (2, 4) if field(bits, 12, 1) == 0 => next(Effect::add(register, followed(second), 0)),
        (2, 4) => next(clobber(first)),
        (2, 6) if !wide => next(Effect::store(followed(second), sp, scaled(&[(7, 2), (9, 4)], 4))),
        (2, 7) if wide => next(Effect::store(followed(second), sp, scaled(&[(7, 3), (10, 3)], 8))),
        _ => next(None),
    }
}
