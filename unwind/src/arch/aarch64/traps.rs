//! Traps on aarch64: each exception level has its vectors, and holds the interrupted address and state.

use super::SP;
use crate::arch::cpu::bit;
use crate::arch::{Privilege, Registers};
use crate::trap::model::Operand::{self, Constant, Register, Unknown};
use crate::trap::model::Operation::{self, Compute};
use crate::trap::model::{CONDITION, FIRST_OWN, Held, LEVEL, Resumed, TABLES, TrapModel, Vector};
use crate::trap::run::{Run, Value};
use crate::trap::{Kind, System};

/// Each is the first of three, for EL1 to EL3.
const ELR: u8 = FIRST_OWN;
const SPSR: u8 = FIRST_OWN + 3;
const VBAR: u8 = FIRST_OWN + 6;
const SP_EL0: u8 = FIRST_OWN + 9;
const SP_EL1: u8 = FIRST_OWN + 10;
/// 1 while a level has its own stack pointer, and where that is kept otherwise.
const SPSEL: u8 = FIRST_OWN + 11;
const OWN_SP: u8 = FIRST_OWN + 12;
const TPIDR_EL1: u8 = FIRST_OWN + 13;
/// The first of the four that translate at EL1 and EL0, while a higher level runs.
const LOWER_TABLES: u8 = FIRST_OWN + 14;

const TRAPS: &TrapModel = &TrapModel {
    operations,
    fixed: &[18],
    borrows_by: None,
    held: |level| {
        let index = level.clamp(1, 3) as u8 - 1;
        Held { vectors: VBAR + index, pc: Some(ELR + index), cause: None }
    },
    vectors: |table, _| {
        // Four kinds, from each of this level's two stacks and from a lower level.
        let vector = |index: u64| Vector {
            address: table.wrapping_add(0x80 * index),
            kind: Some(if index.is_multiple_of(4) { Kind::Fault } else { Kind::Interrupt }),
            call: index.is_multiple_of(4).then_some(0),
            pushed: 0,
        };
        (0..12).map(vector).collect()
    },
    resume,
    switches_stack: true,
    learns_vectors_late: false,
};

/// `level` is that whose `tables` hold now.
pub(super) fn system(
    registers: &Registers<'_>,
    status: u64,
    level: u64,
    tables: [u64; 4],
) -> System {
    let get = |name: &str| registers.get(name);
    let of_level = |name: &str, level: u64| {
        get(&format!("{name}_EL{level}")).or_else(|| get(name).filter(|_| level == 1))
    };
    let hcr = get("HCR_EL2").unwrap_or(0);
    // With E2H, a kernel at EL2 has its registers under EL1's names.
    let is_host = level == 2 && bit(hcr, 34);
    let mut system = System::new(TRAPS, if is_host { 1 } else { level }, tables);
    for index in 0..level as u8 {
        let source = if is_host { level } else { u64::from(index) + 1 };
        for (register, name) in [(ELR, "ELR"), (SPSR, "SPSR"), (VBAR, "VBAR")] {
            system.set(register + index, of_level(name, source));
        }
    }
    system.set(SP_EL0, get("SP_EL0"));
    system.set(SP_EL1, get("SP_EL1"));
    system.set(SPSEL, Some(status & 1));
    system.set(OWN_SP, get("SP_EL1").filter(|_| level == 1));
    system.set(TPIDR_EL1, get("TPIDR_EL1"));
    // A hypervisor's guest lies behind further tables.
    if level > 1 && !bit(hcr, 0) {
        for (register, name) in (LOWER_TABLES..).zip(["SCTLR", "TCR", "TTBR0", "TTBR1"]) {
            system.set(register, of_level(name, 1));
        }
    }
    system
}

fn resume(run: &mut Run<'_>) -> Option<Resumed> {
    let level = run.known(LEVEL)?.clamp(1, 3);
    let (pc, status) = (run.known(ELR + level as u8 - 1)?, run.known(SPSR + level as u8 - 1)?);
    let (to, has_own_sp) = (status >> 2 & 3, bit(status, 0));
    // 32-bit code, or a frame that nothing has filled in.
    if bit(status, 4) || pc == 0 {
        return None;
    }
    let [own, shared] =
        if run.known(SPSEL)? == 1 { [SP, SP_EL0] } else { [OWN_SP, SP] }.map(|of| run.get(of));
    let is_same_regime = to >= level || level == 1;
    let own = if is_same_regime { own } else { run.get(SP_EL1) };
    if !is_same_regime {
        for index in 0..4 {
            run.set(TABLES + index, Value::of(run.known(LOWER_TABLES + index).filter(|_| to < 2)?));
        }
    }
    run.set(SP, if has_own_sp { own } else { shared });
    run.set(SP_EL0, shared);
    run.set(OWN_SP, own);
    run.set(SPSEL, Value::of(has_own_sp.into()));
    run.set(LEVEL, Value::of(to.min(level)));
    let privilege =
        [Privilege::User, Privilege::Kernel, Privilege::Kernel, Privilege::Machine][to as usize];
    Some(Resumed { pc, privilege })
}

/// By its encoding in `mrs` and `msr`.
fn system_register(number: u32) -> Option<u8> {
    Some(match number {
        0x4201 => ELR,
        0x6201 => ELR + 1,
        0x7201 => ELR + 2,
        0x4200 => SPSR,
        0x6200 => SPSR + 1,
        0x7200 => SPSR + 2,
        0x4208 => SP_EL0,
        0x6208 => SP_EL1,
        0x4684 => TPIDR_EL1,
        0x4100 => TABLES + 2,
        _ => return None,
    })
}

fn operations(bytes: &[u8], address: u64) -> Option<Vec<Operation>> {
    let bits = u32::from_le_bytes(*bytes.first_chunk()?);
    let general = |shift: u32| Some((bits >> shift & 31) as u8).filter(|&number| number != 31);
    let operand = |shift: u32| general(shift).map_or(Constant(0), Register);
    let write = |value: Operand| Vec::from_iter(general(0).map(|to| Operation::copy(to, value)));
    let copy = |to: u8, from: u8| Operation::copy(to, Register(from));
    let test = |mask: u64| {
        let is_zero: fn(u64, u64) -> u64 = |value, mask| (value & mask == 0).into();
        let by = if bits >> 24 & 1 == 0 { is_zero } else { |value, mask| value & mask };
        vec![Compute { to: CONDITION, left: operand(0), right: Constant(mask as i64), by }]
    };
    let named = system_register(bits >> 5 & 0x7fff);
    Some(match bits {
        // `msr spsel`, to 0 and to 1.
        0xd500_40bf => {
            vec![copy(OWN_SP, SP), copy(SP, SP_EL0), Operation::copy(SPSEL, Constant(0))]
        }
        0xd500_41bf => {
            vec![copy(SP_EL0, SP), copy(SP, OWN_SP), Operation::copy(SPSEL, Constant(1))]
        }
        // `msr` and `mrs`.
        _ if bits >> 20 == 0xd51 => Vec::from_iter(named.map(|to| Operation::copy(to, operand(0)))),
        _ if bits >> 20 == 0xd53 => write(named.map_or(Unknown, Register)),
        // `mov` from a register, `movz` and `adr`.
        _ if bits & 0xffe0_ffe0 == 0xaa00_03e0 => write(operand(16)),
        _ if bits & 0x7f80_0000 == 0x5280_0000 => {
            write(Constant(i64::from(bits >> 5 & 0xffff) << (16 * (bits >> 21 & 3))))
        }
        _ if bits & 0x9f00_0000 == 0x1000_0000 => {
            let distance =
                i64::from((bits << 8).cast_signed() >> 13 << 2) | i64::from(bits >> 29 & 3);
            write(Constant(address.cast_signed().wrapping_add(distance)))
        }
        // `cbz` and `tbz`, and their opposites.
        _ if bits & 0x7e00_0000 == 0x3400_0000 => {
            test(if bits >> 31 == 1 { u64::MAX } else { u32::MAX.into() })
        }
        _ if bits & 0x7e00_0000 == 0x3600_0000 => test(1 << (bits >> 31 << 5 | bits >> 19 & 31)),
        _ => return None,
    })
}
