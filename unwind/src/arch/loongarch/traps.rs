//! Traps on LoongArch. As on RISC-V, the CPU saves no register and changes no stack.

use super::Bits;
use crate::arch::cpu::bit;
use crate::arch::{Privilege, Registers};
use crate::trap::model::Operand::{self, Constant, Register, Unknown};
use crate::trap::model::Operation::{self, Compute};
use crate::trap::model::{
    CONDITION, FIRST_OWN, Held, LEVEL, Resumed, TABLES, TARGET, TEMPORARY, TrapModel, Vector,
};
use crate::trap::run::{Run, Value};
use crate::trap::{Kind, System};

/// Its lowest bits, which are zero, here have the spacing of the vectors.
const EENTRY: u8 = FIRST_OWN;
const ERA: u8 = FIRST_OWN + 1;
const ESTAT: u8 = FIRST_OWN + 2;
const PRMD: u8 = FIRST_OWN + 3;
const TLBRSAVE: u8 = FIRST_OWN + 4;
/// The first of four: which addresses need no table, at each level.
const DIRECT: u8 = FIRST_OWN + 5;
const SAVE: u8 = FIRST_OWN + 9;
const SAVES: u8 = 9;

const SYSTEM_CALL: u64 = 0xb;
/// What ESTAT would say of a refill of the TLB.
const REFILL: u64 = 0x3f << 16;

const TRAPS: &TrapModel = &TrapModel {
    operations,
    // `zero`, `tp`, and Linux's pointer to the CPU's own data.
    fixed: &[0, 2, 21],
    borrows_by: None,
    held: |_| Held {
        vectors: EENTRY,
        pc: Some(ERA),
        cause: Some((ESTAT, |of, _| kind(of >> 16 & 63))),
    },
    vectors: |table, _| {
        let (start, spacing) = (table & !0xfff, table & 7);
        let vector = |code: u64| Vector {
            address: start.wrapping_add(code << (spacing + 2)),
            kind: (spacing != 0).then(|| kind(code)),
            call: None,
            pushed: 0,
        };
        if spacing == 0 { vec![vector(0)] } else { (1..25).chain(64..77).map(vector).collect() }
    },
    resume,
    switches_stack: false,
    learns_vectors_late: false,
};

fn kind(code: u64) -> Kind {
    match code {
        0 | 64.. => Kind::Interrupt,
        SYSTEM_CALL => Kind::SystemCall,
        _ => Kind::Fault,
    }
}

/// A bit for each sixteenth of the addresses that a window maps straight to memory, at `level`.
pub(super) fn windows(registers: &Registers<'_>, level: u64) -> u64 {
    let windows =
        ["DMW0", "DMW1", "DMW2", "DMW3"].into_iter().filter_map(|name| registers.get(name));
    windows.filter(|&of| bit(of, level as u32)).fold(0, |all, of| all | 1 << (of >> 60))
}

pub(super) fn system(registers: &Registers<'_>, level: u64, tables: [u64; 4]) -> System {
    let (get, mut system) = (|name: &str| registers.get(name), System::new(TRAPS, level, tables));
    // A refill has registers of its own.
    let held = match get("TLBRERA").filter(|&of| bit(of, 0)) {
        Some(pc) => [get("TLBRENTRY"), Some(pc & !3), Some(REFILL), get("TLBRPRMD")],
        None => {
            let table = get("EENTRY").zip(get("ECFG")).map(|(start, of)| start | of >> 16 & 7);
            [table, get("ERA"), get("ESTAT"), get("PRMD")]
        }
    };
    let direct = (0..4).map(|level| Some(windows(registers, level)));
    let saved = (0..SAVES).map(|index| get(&format!("SAVE{index}")));
    let all = held.into_iter().chain([get("TLBRSAVE")]).chain(direct).chain(saved);
    (EENTRY..).zip(all).for_each(|(register, value)| system.set(register, value));
    system
}

fn resume(run: &mut Run<'_>) -> Option<Resumed> {
    let (pc, to) = (run.known(ERA)?, run.known(PRMD)? & 3);
    // With paging off, no window counts. Only a refill turns it back on.
    if run.known(TABLES) != Some(super::ALL_DIRECT) || run.known(ESTAT) == Some(REFILL) {
        run.set(TABLES, run.get(DIRECT + to as u8));
    }
    run.set(LEVEL, Value::of(to));
    let privilege = if to == 0 { Privilege::Kernel } else { Privilege::User };
    Some(Resumed { pc, privilege })
}

fn control_register(number: u32) -> Option<u8> {
    Some(match number {
        1 => PRMD,
        5 => ESTAT,
        6 => ERA,
        0xc => EENTRY,
        0x19 => TABLES + 2,
        0x30..0x39 => SAVE + (number - 0x30) as u8,
        0x8b => TLBRSAVE,
        _ => return None,
    })
}

type By = fn(u64, u64) -> u64;

fn operations(bytes: &[u8], _: u64) -> Option<Vec<Operation>> {
    let bits = Bits(u32::from_le_bytes(*bytes.first_chunk()?));
    let [rd, rj, rk] = bits.registers();
    let operand = |register: u8| if register == 0 { Constant(0) } else { Register(register) };
    // What is written to `zero` goes where nothing reads it.
    let to = if rd == 0 { CONDITION } else { rd };
    let compute =
        |left: u8, right: Operand, by: By| vec![Compute { to, left: operand(left), right, by }];
    let branch = |right: u8, by: By| {
        vec![Compute { to: CONDITION, left: operand(rj), right: operand(right), by }]
    };
    let (small, upper) = (Constant((bits.0 >> 10 & 0xfff).into()), bits.signed(5, 20));
    Some(match bits.0 {
        // `csrrd`, `csrwr` and `csrxchg`.
        0x0400_0000..0x0500_0000 => {
            let Some(register) = control_register(bits.0 >> 10 & 0x3fff) else {
                return Some(vec![Operation::copy(to, Unknown)]);
            };
            let mix =
                |to: u8, left: Operand, right: Operand, by: By| Compute { to, left, right, by };
            let write = match rj {
                // Most of ESTAT cannot be written.
                _ if rj == 0 || register == ESTAT => vec![],
                1 => vec![Operation::copy(register, operand(rd))],
                _ => vec![
                    mix(TARGET, operand(rd), operand(rj), |new, mask| new & mask),
                    mix(register, Register(register), operand(rj), |old, mask| old & !mask),
                    mix(register, Register(register), Register(TARGET), |a, b| a | b),
                ],
            };
            let [read, give] = [(TEMPORARY, register), (to, TEMPORARY)]
                .map(|(to, from)| vec![Operation::copy(to, Register(from))]);
            [read, write, give].concat()
        }
        // `lu12i.w`, `lu32i.d` and `lu52i.d`.
        0x1400_0000..0x1600_0000 => vec![Operation::copy(to, Constant(upper << 12))],
        0x1600_0000..0x1800_0000 => compute(rd, Constant(upper << 32), |a, b| a & 0xffff_ffff | b),
        0x0300_0000..0x0340_0000 => compute(rj, small, |a, b| a << 12 >> 12 | b << 52),
        // `addi.w`, `andi` and `ori`.
        0x0280_0000..0x02c0_0000 => {
            compute(rj, Constant(bits.signed(10, 12)), |a, b| a.wrapping_add(b) as i32 as u64)
        }
        0x0340_0000..0x0380_0000 => compute(rj, small, |a, b| a & b),
        0x0380_0000..0x03c0_0000 if bits.signed(10, 12) != 0 => compute(rj, small, |a, b| a | b),
        // `add.d`, `sub.d`, `and`, `or` and `slli.d`.
        0x0010_8000..0x0011_0000 => compute(rj, operand(rk), u64::wrapping_add),
        0x0011_8000..0x0012_0000 => compute(rj, operand(rk), u64::wrapping_sub),
        0x0014_8000..0x0015_0000 => compute(rj, operand(rk), |a, b| a & b),
        0x0015_0000..0x0015_8000 if rk != 0 => compute(rj, operand(rk), |a, b| a | b),
        0x0041_0000..0x0042_0000 => compute(rj, small, |a, b| a << (b & 63)),
        // `beqz`, `bnez`, `beq` and `bne`.
        0x4000_0000..0x4400_0000 => branch(0, |a, b| (a == b).into()),
        0x4400_0000..0x4800_0000 => branch(0, |a, b| (a != b).into()),
        0x5800_0000..0x5c00_0000 => branch(rd, |a, b| (a == b).into()),
        0x5c00_0000..0x6000_0000 => branch(rd, |a, b| (a != b).into()),
        _ => return None,
    })
}
