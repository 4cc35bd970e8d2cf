//! x86_64 and i386 instructions.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
};

use super::instruction::Register::{Fp, Sp};
use super::instruction::{Callee, Control, Effect, Instruction, Register};

/// The lengths that a call can have, the commonest first.
pub const CALL_LENGTHS: &[u64] = &[5, 2, 6, 3, 7, 4, 8];

pub fn decode(bytes: &[u8], address: u64, word: i64) -> Option<Instruction> {
    let decoded = Decoder::with_ip(word as u32 * 8, bytes, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let length = decoded.len() as u8;
    Some(match control(&decoded) {
        // How i386 code reads its own address: a push, not a call.
        Control::Call(Callee::At(target)) if target == decoded.next_ip() && word == 4 => {
            Instruction::new(length, Control::Next, [Some(Effect::move_sp(-word))])
        }
        control @ (Control::Next | Control::Unmask) => {
            Instruction::new(length, control, effects(&decoded, word))
        }
        control => Instruction::new(length, control, []),
    })
}

fn control(decoded: &iced_x86::Instruction) -> Control {
    use Mnemonic::*;
    let target = decoded.near_branch_target();
    match (decoded.mnemonic(), decoded.flow_control()) {
        (Nop, _) => Control::Padding,
        (Sti | Popf | Popfd | Popfq, _) => Control::Unmask,
        (Hlt, _) => Control::Halt,
        (Int3, _) | (_, FlowControl::Exception) => Control::Stop,
        (Ret, _) => Control::Return,
        (_, FlowControl::Return) => Control::ReturnFromTrap,
        (Call, FlowControl::Call) => Control::Call(Callee::At(target)),
        (Call, _) => Control::Call(Callee::Computed),
        (_, FlowControl::UnconditionalBranch) => Control::Jump(target),
        (_, FlowControl::ConditionalBranch) => Control::Branch(target),
        (_, FlowControl::IndirectBranch) => Control::ComputedJump,
        _ => Control::Next,
    }
}

fn effects(decoded: &iced_x86::Instruction, word: i64) -> Vec<Option<Effect>> {
    let whole = |register: iced_x86::Register| {
        followed(register).filter(|_| register.size() as i64 == word)
    };
    let (first, second) = (whole(decoded.op0_register()), whole(decoded.op1_register()));
    let unindexed = decoded.memory_index() == iced_x86::Register::None;
    let base = whole(decoded.memory_base()).filter(|_| unindexed);
    let displacement = i64::from(decoded.memory_displacement32() as i32);
    let constant = decoded.try_immediate(1).ok().map(|value| i64::from(value as i32));
    let push_fp = [Some(Effect::move_sp(-word)), Effect::store(Some(Fp), Some(Sp), 0)];
    let pop_fp = [Effect::load(Some(Fp), Some(Sp), 0), Some(Effect::move_sp(word))];

    match (decoded.mnemonic(), first, constant) {
        (Mnemonic::Push, Some(Fp), _) => push_fp.into(),
        (Mnemonic::Pop, Some(Fp), _) => pop_fp.into(),
        (Mnemonic::Leave, ..) => [&[Effect::add(Some(Sp), Some(Fp), 0)], &pop_fp[..]].concat(),
        (Mnemonic::Enter, ..) => {
            let locals = Effect::move_sp(-i64::from(decoded.immediate16()));
            [push_fp, [Effect::add(Some(Fp), Some(Sp), 0), Some(locals)]].concat()
        }
        (Mnemonic::Add, Some(_), Some(constant)) => vec![Effect::add(first, first, constant)],
        (Mnemonic::Sub, Some(_), Some(constant)) => vec![Effect::add(first, first, -constant)],
        (Mnemonic::Lea, Some(_), _) => vec![Effect::add(first, base, displacement)],
        (Mnemonic::Mov, Some(_), _) if decoded.op1_kind() == OpKind::Memory => {
            vec![Effect::load(first, base, displacement)]
        }
        (Mnemonic::Mov, Some(_), _) => vec![Effect::add(first, second, 0)],
        (Mnemonic::Mov, ..) if decoded.op0_kind() == OpKind::Memory => {
            vec![Effect::store(second, base, displacement)]
        }
        _ => other_writes(decoded),
    }
}

fn other_writes(decoded: &iced_x86::Instruction) -> Vec<Option<Effect>> {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(decoded).used_registers().iter();
    let written = used.filter(|used| {
        !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess)
    });
    let effect = |register| match register {
        Sp if decoded.is_stack_instruction() => {
            Effect::move_sp(decoded.stack_pointer_increment().into())
        }
        _ => Effect::Clobber(register),
    };
    written.map(|used| followed(used.register()).map(effect)).collect()
}

fn followed(register: iced_x86::Register) -> Option<Register> {
    match register.full_register() {
        iced_x86::Register::RSP => Some(Sp),
        iced_x86::Register::RBP => Some(Fp),
        _ => None,
    }
}
