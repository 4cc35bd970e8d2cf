//! Traps on Armv7-A. Each mode has a stack pointer, a link register and a saved status of its own. A
//! stub shows none of another mode's and no saved status, so they are known only from the kernel's stores.

use yaxpeax_arm::armv7::Opcode::*;
use yaxpeax_arm::armv7::Operand::{
    self as Written, Imm12, Imm32, Nothing, Reg, RegDerefPreindexOffset, RegList, RegShift,
    RegWBack, StatusRegMask,
};
use yaxpeax_arm::armv7::RegShiftStyle::RegImm;

use super::decode::{self, by_crate, signed};
use super::{ARM, LR, PC, SP, THUMB};
use crate::Memory;
use crate::arch::Privilege;
use crate::arch::cpu::bit;
use crate::code::{Control, Effect, Target};
use crate::trap::model::Operand::{self, Constant, Register, Unknown};
use crate::trap::model::Operation::{self, Add, Compute, Load, Special};
use crate::trap::model::{FIRST_OWN, Held, Resumed, TARGET, TEMPORARY, TrapModel, Vector};
use crate::trap::run::Run;
use crate::trap::{Kind, System};

/// With its lowest bit set, since the table may lie at 0.
const VBAR: u8 = FIRST_OWN;
const MODE: u8 = FIRST_OWN + 1;
/// The saved status of the mode that runs.
const SPSR: u8 = FIRST_OWN + 2;
/// The first of three for each of [`MODES`], for while it does not run.
const BANKS: u8 = FIRST_OWN + 3;

pub(super) const USER: u64 = 0x10;
const SYSTEM: u64 = 0x1f;
/// User, FIQ, IRQ, supervisor, abort and undefined. System mode has user mode's registers.
const MODES: [u64; 6] = [USER, 0x11, 0x12, 0x13, 0x17, 0x1b];

const TRAPS: &TrapModel = &TrapModel {
    operations,
    fixed: &[],
    borrows_by: None,
    held: |_| Held { vectors: VBAR, pc: None, cause: None },
    vectors,
    resume,
    switches_stack: true,
    learns_vectors_late: false,
};

/// A Cortex-M has no `vectors` here, since its handlers are ordinary functions.
pub(super) fn system(mode: Option<u64>, vectors: Option<u64>, tables: [u64; 4]) -> System {
    let mut system = System::new(TRAPS, 0, tables);
    system.set(MODE, mode);
    system.set(VBAR, vectors.map(|table| table | 1));
    system
}

fn vectors(table: u64, memory: &dyn Memory) -> Vec<Vector> {
    use Kind::{Fault, Interrupt, SystemCall};
    let code = |address: u64| {
        let mut bytes = [0; 4];
        (memory.read(address, &mut bytes) == 4).then_some(bytes)
    };
    let vector = |(offset, kind): (u64, Kind)| {
        let at = ARM.add(table & !1, offset as i64);
        // A kernel that takes no traps has something else there.
        let further = match decode::arm(&code(at)?, at)?.control {
            Control::Jump(Target::Address(_)) => None,
            Control::Jump(Target::Slot(slot)) => {
                Some(u64::from(u32::from_le_bytes(code(slot)?)) & !1)
            }
            _ => return None,
        };
        let addresses = [at].into_iter().chain(further);
        Some(addresses.map(move |address| Vector {
            address,
            kind: Some(kind),
            call: None,
            pushed: 0,
        }))
    };
    let all =
        [(4, Fault), (8, SystemCall), (12, Fault), (16, Fault), (24, Interrupt), (28, Interrupt)];
    all.into_iter().filter_map(vector).flatten().collect()
}

/// Where the stack pointer of `mode` is kept while another runs.
fn bank(mode: u64) -> Option<u8> {
    let mode = if mode & 0x1f == SYSTEM { USER } else { mode & 0x1f };
    Some(BANKS + 3 * MODES.iter().position(|&of| of == mode)? as u8)
}

/// Goes over to the mode in [`TEMPORARY`].
fn change_mode(run: &mut Run<'_>) {
    let [from, to] = [MODE, TEMPORARY].map(|register| run.known(register).and_then(bank));
    for (index, register) in (0..).zip([SP, LR, SPSR]) {
        from.inspect(|bank| run.set(bank + index, run.get(register)));
        let value = match from.and(to) {
            Some(bank) => run.get(bank + index),
            None => run.unknown(),
        };
        run.set(register, value);
    }
    run.set(MODE, run.get(TEMPORARY));
}

/// The return has left the address in [`TARGET`], and the status in [`TEMPORARY`].
fn resume(run: &mut Run<'_>) -> Option<Resumed> {
    let (pc, status) = (run.known(TARGET)? & !1, run.known(TEMPORARY)?);
    bank(status)?;
    change_mode(run);
    run.arch = if bit(status, 5) { THUMB } else { ARM };
    let privilege = if status & 0x1f == USER { Privilege::User } else { Privilege::Kernel };
    Some(Resumed { pc, privilege })
}

type By = fn(u64, u64) -> u64;

/// An odd `address` is that of Thumb code.
fn operations(bytes: &[u8], address: u64) -> Option<Vec<Operation>> {
    let (is_thumb, address) = (bit(address, 0), address & !1);
    let instruction =
        if is_thumb { decode::thumb(bytes, address) } else { decode::arm(bytes, address) }?;
    let word = bytes.first_chunk().map_or(0, |&word| u32::from_le_bytes(word));
    let by_effects = || instruction.effects().filter_map(|effect| Operation::of(effect, ARM));
    if !is_thumb && word >> 28 < 0xe {
        // Whether it runs is not known.
        let written = |register: &u8| by_effects().any(|operation| operation.writes(*register));
        return Some((0..PC).filter(written).map(|to| Operation::copy(to, Unknown)).collect());
    }
    let copy = |to: u8, from: u8| Operation::copy(to, Register(from));
    let to_mode = |mode: Operand| [Operation::copy(TEMPORARY, mode), Special(change_mode)];
    // The decoder lacks `cps` in Arm code.
    let bits = if is_thumb { word.rotate_left(16) } else { word };
    let mode = Constant((bits & 0x1f).into());
    if decode::changes_mode(bits, is_thumb) {
        return Some(to_mode(mode).into());
    }

    let decoded = by_crate(bytes, is_thumb)?;
    let pc = address.wrapping_add(if is_thumb { 4 } else { 8 });
    let operand = |written: Written| match written {
        Reg(register) if register.number() == PC => Constant(pc as i64),
        Reg(register) => Register(register.number()),
        RegShift(shifted) => match shifted.into_shift() {
            RegImm(by) if by.imm() == 0 => Register(by.shiftee().number()),
            _ => Unknown,
        },
        Imm12(number) => Constant(number.into()),
        Imm32(number) => Constant(number.into()),
        _ => Unknown,
    };
    let [first, second, third, _] = decoded.operands;
    // What goes to the PC is where a jump or a return from a trap leads.
    let to = match first {
        Reg(register) if register.number() != PC => register.number(),
        _ => TARGET,
    };
    let [left, right] =
        if third == Nothing { [first, second] } else { [second, third] }.map(operand);
    let compute = |by: By| vec![Compute { to, left, right, by }];
    let mut operations = match (decoded.opcode, first, second) {
        // It pushes the saved status, which is not known, and perhaps onto this stack.
        (SRS(..), ..) => vec![Operation::copy(SP, Unknown)],
        (RFE(..), RegWBack(base, moves), _) => {
            let base = base.number();
            let load = |to: u8, offset: i64| Load { to, base: Register(base), offset, bytes: 4 };
            let moved = moves.then_some(Add { to: base, from: Register(base), offset: 8 });
            let is_upwards = bits >> 23 & 3 == if is_thumb { 3 } else { 1 };
            return is_upwards
                .then(|| [load(TARGET, 0), load(TEMPORARY, 4)].into_iter().chain(moved).collect());
        }
        // With `^` and without the PC, the last two are user mode's own.
        (
            LDM(adds, before, _, true) | STM(adds, before, _, true),
            RegWBack(base, _),
            RegList(list),
        ) if !is_thumb && list >> PC == 0 => {
            let loads = matches!(decoded.opcode, LDM(..));
            let users =
                |register: u8| if register >= SP { BANKS + register - SP } else { register };
            let all =
                decode::several(list, base.number(), loads, [adds, before, false]).0.effects();
            let of_user = |effect: Effect| match effect {
                Effect::Load { register, base, offset } => {
                    Effect::Load { register: users(register), base, offset }
                }
                Effect::Store { register, base, offset } => {
                    Effect::Store { register: users(register), base, offset }
                }
                other => other,
            };
            loading_base_last(
                all.map(of_user).filter_map(|of| Operation::of(of, ARM)),
                base.number(),
            )
        }
        (LDM(..), RegWBack(base, _), _) => {
            let to_target = |operation: Operation| match operation {
                Load { to: PC, base, offset, bytes } => Load { to: TARGET, base, offset, bytes },
                other => other,
            };
            loading_base_last(by_effects().map(to_target), base.number())
        }
        (LDR, _, RegDerefPreindexOffset(base, offset, adds, _)) if base.number() == PC => {
            vec![Load {
                to,
                base: Constant((pc & !3) as i64),
                offset: signed(offset, adds),
                bytes: 4,
            }]
        }
        (MRS, _, Written::SPSR) => vec![copy(to, SPSR)],
        (MSR, StatusRegMask(parts), _) if parts as u8 & 0x31 == 0x11 => {
            vec![Operation::copy(SPSR, operand(second))]
        }
        // With a register it most often only puts back the masks.
        (MSR, StatusRegMask(parts), Imm32(_)) if parts as u8 & 0x31 == 1 => {
            to_mode(operand(second)).into()
        }
        (ERET, ..) => vec![copy(TARGET, LR)],
        (MOV, ..) => vec![Operation::copy(to, operand(second))],
        (MOVT, ..) => compute(|low, high| low & 0xffff | high << 16),
        (ADD | SUB, ..)
            if to != TARGET && !matches!(left, Constant(_)) && matches!(right, Constant(_)) =>
        {
            return None;
        }
        (ADD, ..) => compute(u64::wrapping_add),
        (SUB, ..) => compute(u64::wrapping_sub),
        (AND, ..) => compute(|a, b| a & b),
        (ORR, ..) => compute(|a, b| a | b),
        (BIC, ..) => compute(|a, b| a & !b),
        (LSL, ..) => compute(|a, b| a << (b & 31)),
        _ => return None,
    };
    operations
        .extend((instruction.control == Control::ReturnFromTrap).then(|| copy(TEMPORARY, SPSR)));
    Some(operations)
}

/// A list is loaded from where its base has pointed before.
fn loading_base_last(operations: impl Iterator<Item = Operation>, base: u8) -> Vec<Operation> {
    let mut operations = Vec::from_iter(operations);
    operations.sort_by_key(|operation| operation.writes(base));
    operations
}
