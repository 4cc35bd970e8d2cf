//! Traps on RISC-V. The CPU saves no register and changes no stack, so all is in the kernel's code,
//! and often in its compiled functions. That is why the whole base instruction set is here.

use riscv_isa::Instruction::*;
use riscv_isa::Xlen;

use crate::arch::cpu::bit;
use crate::arch::{Privilege, Registers};
use crate::trap::model::Operand::{self, Constant, Register, Unknown};
use crate::trap::model::Operation::{self, Add, Compute, Load, Store};
use crate::trap::model::{
    CONDITION, FIRST_OWN, Held, LEVEL, Resumed, TABLES, TARGET, TEMPORARY, TrapModel, Vector,
};
use crate::trap::run::{Run, Value};
use crate::trap::{Kind, System};

/// With their numbers. `sstatus` is a view of the first.
const CSRS: [(&str, u32); 10] = [
    ("mstatus", 0x300),
    ("satp", 0x180),
    ("stvec", 0x105),
    ("sepc", 0x141),
    ("scause", 0x142),
    ("sscratch", 0x140),
    ("mtvec", 0x305),
    ("mepc", 0x341),
    ("mcause", 0x342),
    ("mscratch", 0x340),
];
const STATUS: u8 = FIRST_OWN;
const SATP: u8 = FIRST_OWN + 1;
const STVEC: u8 = FIRST_OWN + 2;
const MTVEC: u8 = FIRST_OWN + 6;
const SSTATUS: u32 = 0x100;
const MACHINE: u64 = 3;

const RISCV64_TRAPS: &TrapModel = &TrapModel {
    operations: operations::<64>,
    // `gp` and `tp`.
    fixed: &[3, 4],
    borrows_by: Some(5),
    held,
    vectors: |table, _| {
        let vector = |index: u64| Vector {
            address: (table & !3).wrapping_add(4 * index),
            kind: (index > 0).then_some(Kind::Interrupt),
            call: None,
            pushed: 0,
        };
        // Software, timer and external interrupts may have vectors of their own.
        let interrupts: &[u64] = if table & 3 == 1 { &[1, 3, 5, 7, 9, 11] } else { &[] };
        [0].iter().chain(interrupts).copied().map(vector).collect()
    },
    resume,
    switches_stack: false,
    learns_vectors_late: false,
};
const RISCV32_TRAPS: &TrapModel = &TrapModel { operations: operations::<32>, ..*RISCV64_TRAPS };

pub(super) fn system(registers: &Registers<'_>, level: u64, tables: [u64; 4]) -> System {
    let model = if registers.model.arch.word == 8 { RISCV64_TRAPS } else { RISCV32_TRAPS };
    let mut system = System::new(model, level, tables);
    (FIRST_OWN..).zip(CSRS).for_each(|(register, csr)| system.set(register, registers.get(csr.0)));
    system
}

fn held(level: u64) -> Held {
    let kind_of = |cause: u64, word: u64| match cause {
        _ if bit(cause, 8 * word as u32 - 1) => Kind::Interrupt,
        8..=11 => Kind::SystemCall,
        _ => Kind::Fault,
    };
    let vectors = if level == MACHINE { MTVEC } else { STVEC };
    Held { vectors, pc: Some(vectors + 1), cause: Some((vectors + 2, kind_of)) }
}

fn resume(run: &mut Run<'_>) -> Option<Resumed> {
    let (level, status) = (run.known(LEVEL)?, run.known(STATUS)?);
    let to = if level == MACHINE { status >> 11 & 3 } else { status >> 8 & 1 };
    let (pc, satp) = (run.known(held(level).pc?)?, run.known(SATP)?);
    run.set(LEVEL, Value::of(to));
    run.set(TABLES, Value::of(tables_at(satp, to)));
    let privilege =
        [Privilege::User, Privilege::Kernel, Privilege::Kernel, Privilege::Machine][to as usize];
    Some(Resumed { pc, privilege })
}

fn tables_at(satp: u64, level: u64) -> u64 {
    if level == MACHINE { 0 } else { satp }
}

fn signed<const BITS: u32>(value: u64) -> i64 {
    (value << (64 - BITS)).cast_signed() >> (64 - BITS)
}

type By = fn(u64, u64) -> u64;

fn operand(register: u32) -> Operand {
    if register == 0 { Constant(0) } else { Register(register as u8) }
}

/// What is written to `zero` goes where nothing reads it.
fn destination(register: u32) -> u8 {
    if register == 0 { CONDITION } else { register as u8 }
}

fn operations<const BITS: u32>(bytes: &[u8], _: u64) -> Option<Vec<Operation>> {
    let xlen = if BITS == 64 { Xlen::Rv64 } else { Xlen::Rv32 };
    let (a, c, m, zicsr) = (true, true, true, true);
    let set = riscv_isa::Target { xlen, a, c, m, zicsr, ..Default::default() };
    let compute = |to: u32, left: u32, right: Operand, by: By| Compute {
        to: destination(to),
        left: operand(left),
        right,
        by,
    };
    let branch = |left: u32, right: u32, by: By| vec![compute(0, left, operand(right), by)];
    let load = |to: u32, base: u32, offset: i32, bytes: u8| Load {
        to: destination(to),
        base: operand(base),
        offset: offset.into(),
        bytes,
    };
    let load_signed = |to: u32, base: u32, offset: i32, bytes: u8| {
        let extend: By = |value, bits| ((value << bits).cast_signed() >> bits).cast_unsigned();
        let extend = compute(to, to, Constant(64 - 8 * i64::from(bytes)), extend);
        Vec::from_iter(
            [load(to, base, offset, bytes)]
                .into_iter()
                .chain((u32::from(bytes) * 8 < BITS).then_some(extend)),
        )
    };
    let store = |from: Operand, base: u32, offset: i32, bytes: u8| Store {
        from,
        base: operand(base),
        offset: offset.into(),
        bytes,
    };
    // The old value is read into the one spare register, and the new one made in the other.
    let atomic = |to: u32, base: u32, other: u32, bytes: u8, by: By| {
        let old = load_signed(TEMPORARY.into(), base, 0, bytes);
        let new = compute(TARGET.into(), TEMPORARY.into(), operand(other), by);
        let rest = [
            new,
            store(Register(TARGET), base, 0, bytes),
            Operation::copy(destination(to), Register(TEMPORARY)),
        ];
        old.into_iter().chain(rest).collect()
    };
    Some(match super::read(bytes, &set)?.0 {
        LUI { rd, imm } => {
            vec![Operation::copy(destination(rd), Constant(((imm << 12) as i32).into()))]
        }
        ADDI { rd, rs1, imm } => {
            vec![Add { to: destination(rd), from: operand(rs1), offset: imm.into() }]
        }
        ADD { rd, rs1: 0, rs2 } => vec![Operation::copy(destination(rd), operand(rs2))],
        XOR { rd, rs1, rs2 } => {
            vec![Operation::Xor { to: destination(rd), left: operand(rs1), right: operand(rs2) }]
        }
        BEQ { rs1, rs2, .. } => branch(rs1, rs2, |a, b| (a == b).into()),
        BNE { rs1, rs2, .. } => branch(rs1, rs2, |a, b| (a != b).into()),
        BLT { rs1, rs2, .. } => {
            branch(rs1, rs2, |a, b| (signed::<BITS>(a) < signed::<BITS>(b)).into())
        }
        BGE { rs1, rs2, .. } => {
            branch(rs1, rs2, |a, b| (signed::<BITS>(a) >= signed::<BITS>(b)).into())
        }
        BLTU { rs1, rs2, .. } => branch(rs1, rs2, |a, b| (a < b).into()),
        BGEU { rs1, rs2, .. } => branch(rs1, rs2, |a, b| (a >= b).into()),
        LB { rd, rs1, offset } => load_signed(rd, rs1, offset, 1),
        LH { rd, rs1, offset } => load_signed(rd, rs1, offset, 2),
        LW { rd, rs1, offset } => load_signed(rd, rs1, offset, 4),
        LBU { rd, rs1, offset } => vec![load(rd, rs1, offset, 1)],
        LHU { rd, rs1, offset } => vec![load(rd, rs1, offset, 2)],
        LWU { rd, rs1, offset } => vec![load(rd, rs1, offset, 4)],
        LD { rd, rs1, offset } => vec![load(rd, rs1, offset, 8)],
        SB { rs1, rs2, offset } => vec![store(operand(rs2), rs1, offset, 1)],
        SH { rs1, rs2, offset } => vec![store(operand(rs2), rs1, offset, 2)],
        SW { rs1, rs2, offset } => vec![store(operand(rs2), rs1, offset, 4)],
        SD { rs1, rs2, offset } => vec![store(operand(rs2), rs1, offset, 8)],
        LR_W { rd, rs1, .. } => load_signed(rd, rs1, 0, 4),
        LR_D { rd, rs1, .. } => vec![load(rd, rs1, 0, 8)],
        SC_W { rd, rs1, rs2, .. } => {
            vec![store(operand(rs2), rs1, 0, 4), Operation::copy(destination(rd), Constant(0))]
        }
        SC_D { rd, rs1, rs2, .. } => {
            vec![store(operand(rs2), rs1, 0, 8), Operation::copy(destination(rd), Constant(0))]
        }
        AMOSWAP_W { rd, rs1, rs2, .. } => atomic(rd, rs1, rs2, 4, |_, new| new),
        AMOSWAP_D { rd, rs1, rs2, .. } => atomic(rd, rs1, rs2, 8, |_, new| new),
        AMOADD_W { rd, rs1, rs2, .. } => atomic(rd, rs1, rs2, 4, u64::wrapping_add),
        AMOADD_D { rd, rs1, rs2, .. } => atomic(rd, rs1, rs2, 8, u64::wrapping_add),
        AMOOR_W { rd, rs1, rs2, .. } => atomic(rd, rs1, rs2, 4, |a, b| a | b),
        CSRRW { rd, csr, rs1 } => control_register(rd, csr, operand(rs1), None),
        CSRRS { rd, csr, rs1 } => control_register(rd, csr, operand(rs1), Some(|a, b| a | b)),
        CSRRC { rd, csr, rs1 } => control_register(rd, csr, operand(rs1), Some(|a, b| a & !b)),
        CSRRWI { rd, csr, uimm } => control_register(rd, csr, Constant(uimm.into()), None),
        CSRRSI { rd, csr, uimm } => {
            control_register(rd, csr, Constant(uimm.into()), Some(|a, b| a | b))
        }
        CSRRCI { rd, csr, uimm } => {
            control_register(rd, csr, Constant(uimm.into()), Some(|a, b| a & !b))
        }
        other => {
            let (to, left, right) = arithmetic_operands(other)?;
            vec![compute(to, left, right, arithmetic::<BITS>(other)?)]
        }
    })
}

/// Reads `csr`, and writes `value` to it, or what that makes of it `by` a function.
fn control_register(to: u32, csr: u32, value: Operand, by: Option<By>) -> Vec<Operation> {
    let wanted = if csr == SSTATUS { CSRS[0].1 } else { csr };
    let Some(register) = (FIRST_OWN..).zip(CSRS).find(|of| of.1.1 == wanted).map(|of| of.0) else {
        return vec![Operation::copy(destination(to), Unknown)];
    };
    let write = match (by, value) {
        (Some(_), Constant(0)) => None,
        (Some(by), right) => Some(Compute { to: register, left: Register(register), right, by }),
        (None, value) => Some(Operation::copy(register, value)),
    };
    let translate =
        Compute { to: TABLES, left: Register(SATP), right: Register(LEVEL), by: tables_at };
    let read = [Operation::copy(TEMPORARY, Register(register))].into_iter();
    let written =
        write.into_iter().chain((register == SATP && write.is_some()).then_some(translate));
    read.chain(written).chain([Operation::copy(destination(to), Register(TEMPORARY))]).collect()
}

fn arithmetic_operands(instruction: riscv_isa::Instruction) -> Option<(u32, u32, Operand)> {
    Some(match instruction {
        SLTI { rd, rs1, imm }
        | SLTIU { rd, rs1, imm }
        | XORI { rd, rs1, imm }
        | ORI { rd, rs1, imm }
        | ANDI { rd, rs1, imm }
        | ADDIW { rd, rs1, imm } => (rd, rs1, Constant(imm.into())),
        SLLI { rd, rs1, shamt }
        | SRLI { rd, rs1, shamt }
        | SRAI { rd, rs1, shamt }
        | SLLIW { rd, rs1, shamt }
        | SRLIW { rd, rs1, shamt } => (rd, rs1, Constant(shamt.into())),
        ADD { rd, rs1, rs2 }
        | SUB { rd, rs1, rs2 }
        | SLL { rd, rs1, rs2 }
        | SLT { rd, rs1, rs2 }
        | SLTU { rd, rs1, rs2 }
        | SRL { rd, rs1, rs2 }
        | SRA { rd, rs1, rs2 }
        | OR { rd, rs1, rs2 }
        | AND { rd, rs1, rs2 }
        | ADDW { rd, rs1, rs2 }
        | SUBW { rd, rs1, rs2 }
        | MUL { rd, rs1, rs2 } => (rd, rs1, operand(rs2)),
        _ => return None,
    })
}

fn arithmetic<const BITS: u32>(instruction: riscv_isa::Instruction) -> Option<By> {
    Some(match instruction {
        ADD { .. } => u64::wrapping_add,
        SUB { .. } => u64::wrapping_sub,
        MUL { .. } => u64::wrapping_mul,
        SLT { .. } | SLTI { .. } => |a, b| (signed::<BITS>(a) < signed::<BITS>(b)).into(),
        SLTU { .. } | SLTIU { .. } => |a, b| (a < b).into(),
        XORI { .. } => |a, b| a ^ b,
        OR { .. } | ORI { .. } => |a, b| a | b,
        AND { .. } | ANDI { .. } => |a, b| a & b,
        SLL { .. } | SLLI { .. } => |a, b| a << (b as u32 % BITS),
        SRL { .. } | SRLI { .. } => |a, b| a >> (b as u32 % BITS),
        SRA { .. } | SRAI { .. } => |a, b| (signed::<BITS>(a) >> (b as u32 % BITS)) as u64,
        ADDW { .. } | ADDIW { .. } => |a, b| signed::<32>(a.wrapping_add(b)) as u64,
        SUBW { .. } => |a, b| signed::<32>(a.wrapping_sub(b)) as u64,
        SLLIW { .. } => |a, b| signed::<32>(a << (b % 32)) as u64,
        SRLIW { .. } => |a, b| signed::<32>(u64::from(a as u32) >> (b % 32)) as u64,
        _ => return None,
    })
}
