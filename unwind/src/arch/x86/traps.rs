//! Traps on x86: the CPU pushes a frame, and a table in memory has the vectors.

use super::{I386, X86_64};
use crate::arch::{Privilege, Registers};
use crate::trap::model::Operand::{self, Constant, Register, Unknown};
use crate::trap::model::Operation::{self, Add, Load, Store};
use crate::trap::model::{
    FIRST_OWN, Held, LEVEL, Resumed, TABLES, TARGET, TEMPORARY, TrapModel, Vector,
};
use crate::trap::run::{Run, Value};
use crate::trap::{Kind, System};
use crate::{Arch, Memory};

const INTERRUPT_TABLE: u8 = FIRST_OWN;
/// The bases of the segments, and the one that `swapgs` keeps aside.
const FS: u8 = FIRST_OWN + 1;
const GS: u8 = FIRST_OWN + 2;
const OTHER_GS: u8 = FIRST_OWN + 3;
const CR3: u8 = TABLES + 1;

const BY_IRET: u64 = 0;
const BY_SYSRET: u64 = 1;
const BY_SYSEXIT: u64 = 2;

const I386_TRAPS: &TrapModel = &TrapModel {
    operations: protected_mode::operations,
    fixed: &[],
    borrows_by: None,
    held: |_| Held { vectors: INTERRUPT_TABLE, pc: None, cause: None },
    vectors: |table, memory| vectors(table, memory, I386),
    resume,
    switches_stack: true,
    learns_vectors_late: true,
};

const X86_64_TRAPS: &TrapModel = &TrapModel {
    operations: long_mode::operations,
    vectors: |table, memory| vectors(table, memory, X86_64),
    ..*I386_TRAPS
};

pub(super) fn system(
    registers: &Registers<'_>,
    arch: &Arch,
    privilege: Privilege,
    tables: [u64; 4],
) -> System {
    let model = if arch.word == 8 { X86_64_TRAPS } else { I386_TRAPS };
    let mut system = System::new(model, (privilege == Privilege::User).into(), tables);
    for (register, name) in [(FS, "fs_base"), (GS, "gs_base"), (OTHER_GS, "k_gs_base")] {
        system.set(register, registers.get(name));
    }
    system
}

fn vectors(table: u64, memory: &dyn Memory, arch: &Arch) -> Vec<Vector> {
    const NMI: u8 = 2;
    const HAVE_ERROR_CODE: [u8; 10] = [8, 10, 11, 12, 13, 14, 17, 21, 29, 30];
    /// A kernel that opens more gates than this to programs has opened them all.
    const MOST_CALL_GATES: usize = 4;
    let gate = |number: u8| {
        let mut bytes = [0; 16];
        let gate = &mut bytes[..2 * arch.word as usize];
        let is_read = memory.read(table.wrapping_add(gate.len() as u64 * u64::from(number)), gate)
            == gate.len();
        let [a, b, _, _, ..8, access, c, d, e, f, g, h, 0, 0, 0, 0] = bytes else { return None };
        // It is present, and leads to a handler and not to a task.
        let is_valid = is_read && access & 0x9e == 0x8e;
        is_valid.then_some((
            number,
            u64::from_le_bytes([a, b, c, d, e, f, g, h]),
            number >= 32 && access & 0x60 == 0x60,
        ))
    };
    let gates = Vec::from_iter((0..=u8::MAX).filter_map(gate));
    let has_call_gates = gates.iter().filter(|gate| gate.2).count() <= MOST_CALL_GATES;
    let vector = |(number, address, is_open): (u8, u64, bool)| Vector {
        address,
        kind: Some(match number {
            _ if is_open && has_call_gates => Kind::SystemCall,
            NMI | 32.. => Kind::Interrupt,
            _ => Kind::Fault,
        }),
        call: (number >= 32).then_some(number),
        pushed: if HAVE_ERROR_CODE.contains(&number) { arch.word as u8 } else { 0 },
    };
    gates.into_iter().map(vector).collect()
}

fn resume(run: &mut Run<'_>) -> Option<Resumed> {
    const VIRTUAL_8086: u64 = 1 << 17;
    let (arch, how) = (run.arch, run.known(TEMPORARY)?);
    let [cx, dx] = if arch.word == 8 { [2, 1] } else { [1, 2] };
    let (pc, sp, is_user) = match how {
        BY_SYSRET => (run.get(cx), run.get(arch.sp), true),
        BY_SYSEXIT => (run.get(dx), run.get(cx), true),
        _ => {
            let [pc, segment, flags] = [0, 1, 2].map(|index| run.on_stack(index));
            let segment =
                segment.known().map(|of| of as u16).filter(|of| (4..0x1000).contains(of))?;
            if flags.known().is_some_and(|flags| flags & VIRTUAL_8086 != 0) {
                return None;
            }
            let has_stack = arch.word == 8 || segment & 3 != 0;
            let sp = if has_stack { run.on_stack(3) } else { run.plus(run.get(arch.sp), 12) };
            (pc, sp, segment & 3 == 3)
        }
    };
    run.set(arch.sp, sp);
    run.set(LEVEL, Value::of(is_user.into()));
    let privilege = if is_user { Privilege::User } else { Privilege::Kernel };
    Some(Resumed { pc: pc.known()?, privilege })
}

#[derive(Clone, Copy)]
enum Location {
    Value(Operand),
    Memory(Operand, i64),
    Other,
}

/// Copies `bytes` to [`TEMPORARY`].
fn fetch(from: Location, bytes: u8) -> Operation {
    match from {
        Location::Value(value) => Operation::copy(TEMPORARY, value),
        Location::Memory(base, offset) => Load { to: TEMPORARY, base, offset, bytes },
        Location::Other => Operation::copy(TEMPORARY, Unknown),
    }
}

/// Copies them from there.
fn put(to: Location, bytes: u8) -> Option<Operation> {
    match to {
        Location::Value(Register(to)) => Some(Operation::copy(to, Register(TEMPORARY))),
        Location::Memory(base, offset) => {
            Some(Store { from: Register(TEMPORARY), base, offset, bytes })
        }
        Location::Value(_) | Location::Other => None,
    }
}

macro_rules! mode {
    ($mode:ident, $arch:ident, [$($push_all:pat, $pop_all:pat)?]) => {
        mod $mode {
            use yaxpeax_arch::LengthedInstruction as _;
            use yaxpeax_x86::$mode::Opcode::*;
            use yaxpeax_x86::$mode::{InstDecoder, Operand as Decoded, RegSpec};

            use super::super::Operand as Seen;
            use super::*;

            pub(super) fn operations(bytes: &[u8], address: u64) -> Option<Vec<Operation>> {
                let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
                let next = $arch.add(address, decoded.len().to_const() as i64);
                let (sp, word) = ($arch.sp, $arch.word as u8);
                let segment = decoded.prefixes.fs().then_some(FS).or(decoded.prefixes.gs().then_some(GS));
                let [first, second] = [0, 1].map(|index| match decoded.operand_present(index) {
                    true => decoded.operand(index),
                    false => Decoded::Nothing,
                });
                let seen = |operand: &Decoded| super::super::$mode::operand(operand.clone(), next);
                let locate = |operand: &Decoded| match seen(operand) {
                    _ if matches!(operand, Decoded::Register { reg } if *reg == RegSpec::cr3()) => {
                        Location::Value(Register(CR3))
                    }
                    Seen::Whole(register) => Location::Value(Register(register)),
                    Seen::Constant(number) => Location::Value(Constant(number)),
                    Seen::Absolute(offset) => {
                        Location::Memory(segment.map_or(Constant(0), Register), offset as i64)
                    }
                    Seen::At(base, offset) if segment.is_none() => Location::Memory(Register(base), offset),
                    _ => Location::Other,
                };
                let (to, from) = (locate(&first), locate(&second));
                let size = decoded.mem_size().and_then(|size| size.bytes_size());
                let size = size.filter(|&size| size <= word).unwrap_or(word);
                let pushed = if bytes[0] == 0x66 { 2 } else { word };
                let top = Location::Memory(Register(sp), 0);
                let move_sp = |offset: i64| Add { to: sp, from: Register(sp), offset };
                let push = |from| [fetch(from, pushed), move_sp(-i64::from(pushed))].into_iter().chain(put(top, pushed));
                let pop = |to| [fetch(top, pushed), move_sp(pushed.into())].into_iter().chain(put(to, pushed));
                let returns = |how: u64| vec![Operation::copy(TEMPORARY, Constant(how as i64))];
                Some(match decoded.opcode() {
                    PUSH | PUSHF => push(to).collect(),
                    // Those of a part of a register only clobber it.
                    POP | MOV if matches!(seen(&first), Seen::Part(_)) => return None,
                    POP => pop(to).collect(),
                    $(
                        $push_all => (0..8).flat_map(|of| push(Location::Value(Register(of)))).collect(),
                        $pop_all => {
                            let place = |of| if of == sp { Location::Other } else { Location::Value(Register(of)) };
                            (0..8).rev().flat_map(|of| pop(place(of))).collect()
                        }
                    )?
                    MOV => [fetch(from, size)].into_iter().chain(put(to, size)).collect(),
                    XCHG if ![to, from].iter().any(|of| matches!(of, Location::Other)) => {
                        let keep = Operation::copy(TARGET, Register(TEMPORARY));
                        let kept = Operation::copy(TEMPORARY, Register(TARGET));
                        vec![fetch(to, size), keep, fetch(from, size), put(to, size)?, kept, put(from, size)?]
                    }
                    CALL | JMP if !matches!(to, Location::Value(Constant(_))) => {
                        vec![fetch(to, word), Operation::copy(TARGET, Register(TEMPORARY))]
                    }
                    SWAPGS => [(TEMPORARY, GS), (GS, OTHER_GS), (OTHER_GS, TEMPORARY)]
                        .map(|(to, from)| Operation::copy(to, Register(from)))
                        .into(),
                    IRET | IRETD | IRETQ => returns(BY_IRET),
                    SYSRET => returns(BY_SYSRET),
                    SYSEXIT => returns(BY_SYSEXIT),
                    RETF | UIRET | RSM => vec![Operation::copy(TEMPORARY, Unknown)],
                    _ => return None,
                })
            }
        }
    };
}

mode!(long_mode, X86_64, []);
mode!(protected_mode, I386, [PUSHA | PUSHAD, POPA | POPAD]);
