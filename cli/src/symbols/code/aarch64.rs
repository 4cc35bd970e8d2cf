//! aarch64 instructions. The masks follow the manual's top-level encoding groups.

use super::instruction::{Callee, Control, Effect, Instruction, Register, field, signed};

pub const CALL_LENGTHS: &[u64] = &[4];

pub fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let word = u32::from_le_bytes(*bytes.first_chunk()?);
    let (control, effects) = match field(word, 25, 4) {
        0b0000 if word >> 16 == 0 => (Control::Stop, vec![]),
        0b1000 | 0b1001 => (Control::Next, vec![with_immediate(word)]),
        0b1010 | 0b1011 => {
            let reads_system_register = word & 0xfff0_0000 == 0xd530_0000;
            (control(word, address), vec![clobber(word, 0).filter(|_| reads_system_register)])
        }
        0b0100 | 0b0110 | 0b1100 | 0b1110 => (Control::Next, load_or_store(word)),
        0b0101 | 0b1101 => (Control::Next, vec![with_registers(word)]),
        0b0111 | 0b1111 => {
            (Control::Next, vec![clobber(word, 0).filter(|_| leaves_vector_unit(word))])
        }
        _ => (Control::Next, vec![]),
    };
    Some(Instruction::new(4, control, effects))
}

/// The register named at bit `low`, where number 31 is the zero register.
fn general(word: u32, low: u32) -> Option<Register> {
    general_or_sp(word, low).filter(|&register| register != Register::Sp)
}

fn general_or_sp(word: u32, low: u32) -> Option<Register> {
    match field(word, low, 5) {
        29 => Some(Register::Fp),
        30 => Some(Register::Link),
        31 => Some(Register::Sp),
        _ => None,
    }
}

fn clobber(word: u32, low: u32) -> Option<Effect> {
    general(word, low).map(Effect::Clobber)
}

fn control(word: u32, address: u64) -> Control {
    let target =
        |low, width| address.wrapping_add_signed(signed(field(word, low, width), width) * 4);
    match word {
        0xd503_201f => Control::Padding,
        0xd503_207f => Control::Halt,
        _ if word & 0xffff_f2ff == 0xd503_42ff => Control::Unmask, // msr daifclr, with I
        _ if word & 0xffff_ffe0 == 0xd51b_4220 => Control::Unmask, // msr daif
        _ if word & 0xffe0_001f == 0xd420_0000 => Control::Stop,   // brk
        _ if word >> 26 == 0b000101 => Control::Jump(target(0, 26)),
        _ if word >> 26 == 0b100101 => Control::Call(Callee::At(target(0, 26))),
        _ if word >> 24 == 0x54 || field(word, 25, 6) == 0b011010 => Control::Branch(target(5, 19)),
        _ if field(word, 25, 6) == 0b011011 => Control::Branch(target(5, 14)),
        _ if word >> 25 == 0b1101011 => match field(word, 21, 3) {
            0 => Control::ComputedJump,
            1 => Control::Call(Callee::Computed),
            2 => Control::Return,
            _ => Control::ReturnFromTrap,
        },
        _ => Control::Next,
    }
}

fn with_immediate(word: u32) -> Option<Effect> {
    match word >> 23 {
        operation @ (0x122 | 0x1a2) => {
            let amount = i64::from(field(word, 10, 12)) << (12 * field(word, 22, 1));
            let offset = if operation == 0x122 { amount } else { -amount };
            Effect::add(general_or_sp(word, 0), general_or_sp(word, 5), offset)
        }
        // `and`, which aligns the stack.
        0x124 => general_or_sp(word, 0).map(Effect::Clobber),
        _ => clobber(word, 0),
    }
}

fn with_registers(word: u32) -> Option<Effect> {
    let adds_extended_register = word & 0x3fe0_0000 == 0x0b20_0000;
    if adds_extended_register {
        general_or_sp(word, 0).map(Effect::Clobber)
    } else {
        clobber(word, 0)
    }
}

/// Whether a floating-point or vector instruction writes a general register.
fn leaves_vector_unit(word: u32) -> bool {
    let converts = word & 0x5f20_fc00 == 0x1e20_0000 && !matches!(field(word, 16, 3), 2 | 3 | 7);
    let extracts_lane = word & 0xbfe0_ec00 == 0x0e00_2c00;
    converts || extracts_lane
}

fn load_or_store(word: u32) -> Vec<Option<Effect>> {
    let vector = field(word, 26, 1) == 1;
    let base = general_or_sp(word, 5);
    let transfer = |low, loads: bool, whole: bool, offset| {
        let register = general(word, low).filter(|_| !vector);
        let base = base.filter(|_| whole);
        if loads {
            Effect::load(register, base, offset)
        } else {
            Effect::store(register, base, offset)
        }
    };
    // In both forms below, mode 1 moves the base after the access and mode 3 before it.
    let write_back = |mode, offset| Effect::add(base.filter(|_| mode & 1 == 1), base, offset);

    match field(word, 28, 2) {
        0b10 => {
            let (size, mode, loads) = (word >> 30, field(word, 23, 2), field(word, 22, 1) == 1);
            let bytes = if vector { 4 << size } else { 4 << (size >> 1) };
            let offset = signed(field(word, 15, 7), 7) * bytes;
            let at = if mode == 1 { 0 } else { offset };
            vec![
                transfer(0, loads, size == 2, at),
                transfer(10, loads, size == 2, at + bytes),
                write_back(mode, offset),
            ]
        }
        0b11 => {
            let (whole, loads) = (word >> 30 == 3, field(word, 22, 2) != 0);
            if field(word, 24, 1) == 1 {
                vec![transfer(0, loads, whole, i64::from(field(word, 10, 12)) * 8)]
            } else if field(word, 21, 1) == 0 {
                let (mode, offset) = (field(word, 10, 2), signed(field(word, 12, 9), 9));
                let at = if mode == 1 { 0 } else { offset };
                vec![transfer(0, loads, whole, at), write_back(mode, offset)]
            } else {
                let atomic = field(word, 10, 2) == 0;
                vec![transfer(0, loads || atomic, false, 0)]
            }
        }
        0b01 => vec![transfer(0, field(word, 24, 1) == 0 || field(word, 22, 2) != 0, false, 0)],
        _ if vector => vec![],
        _ if field(word, 22, 1) == 1 => vec![clobber(word, 0), clobber(word, 16)],
        // An exclusive store writes its status.
        _ => vec![clobber(word, 16)],
    }
}
