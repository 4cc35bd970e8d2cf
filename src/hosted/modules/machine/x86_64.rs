//! x86_64. Registers have their DWARF numbers.

use yaxpeax_arch::LengthedInstruction as _;
use yaxpeax_x86::long_mode::{self as x86, InstDecoder, Opcode, Operand, RegSpec};

use super::{Instruction, Target};
use crate::hosted::modules::memory::Memory;

pub const REGISTERS: usize = 17;
pub const FP: u8 = 6;
pub const SP: u8 = 7;
/// Not a real register: a call pushes the return address.
pub const RETURN_ADDRESS: u8 = 16;
pub const HAS_LINK_REGISTER: bool = false;
/// What functions save for their callers, on any system.
pub const SAVED: [u8; 9] = [RETURN_ADDRESS, FP, 3, 12, 13, 14, 15, 4, 5];
/// DWARF's numbers, by those that instructions use.
pub const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
pub const CALL_LENGTHS: &[usize] = &[5, 6, 2, 3, 4, 7];

/// Linux's way back from a signal handler: `mov rax, 15; syscall`.
pub const SIGNAL_RETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
/// How far above the stack pointer the interrupted registers then lie.
pub const SIGNAL_CONTEXT: usize = 40;
/// Their order. The program counter follows.
pub const SIGNAL_REGISTERS: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7];

pub fn without_signature(address: usize) -> usize {
    address
}

/// The instruction at `address`, and its length.
pub fn decode(memory: &Memory<'_>, address: usize) -> Option<(Instruction, usize)> {
    const PAGE: usize = 4096;
    let mut buffer = [0; 15];
    let mut bytes = &mut buffer[..];
    if memory.fill(address, bytes).is_none() {
        bytes = bytes.get_mut(..PAGE - address % PAGE)?;
        memory.fill(address, bytes)?;
    }
    let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
    let len = decoded.len().to_const() as usize;
    Some((classify(&decoded, address + len), len))
}

fn classify(decoded: &x86::Instruction, next: usize) -> Instruction {
    let operand = |index| decoded.operand_present(index).then(|| decoded.operand(index));
    let is = |index, reg: RegSpec| operand(index) == Some(Operand::Register { reg });
    let constant = |index| match operand(index)? {
        Operand::ImmediateI8 { imm } => Some(imm as isize),
        Operand::ImmediateI32 { imm } => Some(imm as isize),
        Operand::ImmediateI64 { imm } => Some(imm as isize),
        _ => None,
    };
    let target = || match (constant(0), operand(0)) {
        (Some(distance), _) => Target::Address(next.wrapping_add_signed(distance)),
        (_, Some(Operand::Disp { base: RegSpec::RIP, disp })) => {
            Target::Slot(next.wrapping_add_signed(disp as isize))
        }
        _ => Target::Computed,
    };
    let number = |register: RegSpec| DWARF_NUMBERS[usize::from(register.num()) % 16];
    match (decoded.opcode(), operand(0)) {
        (Opcode::CALL, _) => Instruction::Call(target()),
        (Opcode::JMP, _) => Instruction::Jump(target()),
        (Opcode::RETURN, _) => Instruction::Return,
        (Opcode::ENDBR64, _) => Instruction::LandingPad,
        (Opcode::PUSH, _) => Instruction::Push,
        (Opcode::POP, Some(Operand::Register { reg })) => Instruction::Pop(number(reg)),
        (Opcode::MOV, _) if is(0, RegSpec::rbp()) && is(1, RegSpec::rsp()) => Instruction::SetFp,
        (opcode, _) if is(0, RegSpec::rsp()) => match (opcode, constant(1), operand(1)) {
            (Opcode::ADD, Some(bytes), _) => Instruction::AddToSp(bytes),
            (Opcode::SUB, Some(bytes), _) => Instruction::AddToSp(bytes.wrapping_neg()),
            (Opcode::MOV, _, Some(Operand::Register { reg: base }))
            | (Opcode::LEA, _, Some(Operand::MemDeref { base })) => {
                Instruction::SetSp { base: number(base), offset: 0 }
            }
            (Opcode::LEA, _, Some(Operand::Disp { base, disp })) => {
                Instruction::SetSp { base: number(base), offset: disp as isize }
            }
            _ => Instruction::VarySp,
        },
        // GCC aligns to 256 bytes by clearing the lowest one.
        _ if [RegSpec::spl(), RegSpec::sp(), RegSpec::esp()]
            .into_iter()
            .any(|part| is(0, part)) =>
        {
            Instruction::VarySp
        }
        (Opcode::CMP | Opcode::XCHG, _) if is(1, RegSpec::rsp()) => Instruction::VarySp,
        (opcode, _) => match target() {
            Target::Address(address) if opcode.is_jcc() => Instruction::Branch(address),
            _ => Instruction::Other,
        },
    }
}
