//! aarch64.

mod traps;

use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::Opcode::{self, *};
use yaxpeax_arm::armv8::a64::Operand::{self, *};
use yaxpeax_arm::armv8::a64::{InstDecoder, SizeCode};

use super::cpu::bit;
use super::{Arch, Cpu, CpuModel, Opcodes, Paging, Privilege, Registers, SecondStage, SignalFrame};
use crate::code::Effect::{self, Add, Clobber, Compare, Load, Set, Store};
use crate::code::{Control, Instruction, Target};

pub const AARCH64: &Arch = &Arch {
    name: "aarch64",
    family: "aarch64",
    word: 8,
    registers: 32,
    sp: SP,
    fp: 29,
    other_fp: None,
    return_address: 30,
    has_link: true,
    signs_addresses: true,
    mode_bits: 0,
    saved: &[30, 29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    record: 0,
    signal_frame: Some(SignalFrame {
        // mov x8, #139; svc #0
        way_back: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
        // Past a `siginfo_t`, the start of a `ucontext_t` and the address of the fault.
        offset: 128 + 176 + 8,
        registers: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23,
            24, 25, 26, 27, 28, 29, 30, 31,
        ],
    }),
    hardware_frame: None,
    alignment: 4,
    call_lengths: &[4],
    may_be_call: |bytes| matches!(bytes, [_, _, _, 0x94..=0x97, ..]),
    decode,
    #[cfg(feature = "print")]
    print: |bytes| Some(InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()?.to_string()),
    // `svc`, `hvc` and `smc`.
    system_call_before: |bytes| {
        matches!(u32::from_le_bytes(bytes) & 0xffe0_001f, 0xd400_0001..=0xd400_0003)
            .then_some((4, 0))
    },
    wakes_masked: true,
    unmasks_late: false,
};

const SP: u8 = 31;

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    // `wfet` and `wfit`, which the decoder takes for writes to system registers.
    if let [..0x40, 0x10, 0x03, 0xd5, ..] = bytes {
        return Some(Instruction::new(4, Control::Halt, []));
    }
    // What the decoder does not know, such as SVE, neither jumps nor makes a frame record.
    let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(bytes.get(..4)?)) else {
        return Some(Instruction::new(4, Control::Next, []));
    };
    let control = control(decoded.opcode, decoded.operands, address);
    let effects =
        (control == Control::Next).then(|| effects(decoded.opcode, decoded.operands, address));
    Some(Instruction::new(4, control, effects.into_iter().flatten().flatten()))
}

/// A general register, and whether all of it is meant. The zero register is none.
fn general(operand: Operand) -> Option<(u8, bool)> {
    let (Register(size, number @ ..31) | RegisterOrSP(size, number)) = operand else { return None };
    Some((number as u8, size == SizeCode::X))
}

fn control(opcode: Opcode, operands: [Operand; 4], address: u64) -> Control {
    const DAIF_CLEAR: u8 = 0x1f;
    const DAIF: u16 = 0x5a11;
    let target = match operands {
        [PCOffset(offset), ..] => Target::Address(address.wrapping_add_signed(offset)),
        [Register(_, register), ..] => Target::Register(register as u8, 0),
        _ => Target::Computed,
    };
    match (opcode, operands) {
        (BL | BLR | BLRAA | BLRAAZ | BLRAB | BLRABZ, _) => Control::Call(target),
        (B | BR | BRAA | BRAAZ | BRAB | BRABZ, _) => Control::Jump(target),
        (Bcc(_) | BCcc(_), [PCOffset(offset), ..])
        | (CBZ | CBNZ, [_, PCOffset(offset), ..])
        | (TBZ | TBNZ, [_, _, PCOffset(offset), _]) => {
            Control::Branch(address.wrapping_add_signed(offset))
        }
        (RET | RETAA | RETAB | RETAASPPC | RETABSPPC, _) => Control::Return,
        (ERET | ERETAA | ERETAB | DRPS, _) => Control::ReturnFromTrap,
        (BRK | UDF, _) => Control::Stop,
        // `nop`, `wfe` and `wfi`, and `bti c`.
        (HINT, [ControlReg(0), Immediate(0), ..]) => Control::Padding,
        (HINT, [ControlReg(0), Immediate(2 | 3), ..]) => Control::Halt,
        (HINT, [ControlReg(4), Immediate(2), ..]) => Control::LandingPad,
        (MSR, [PstateField(DAIF_CLEAR), Imm16(bits), ..]) if bits & 2 != 0 => Control::Unmask,
        (MSR, [SystemReg(DAIF), ..]) => Control::Unmask,
        _ => Control::Next,
    }
}

fn effects(opcode: Opcode, operands: [Operand; 4], address: u64) -> [Option<Effect>; 3] {
    let [first, second, third, _] = operands;
    let clobber = |operand: Operand| general(operand).map(|(register, _)| Clobber(register));
    // The base, the offset of the access, and how far the base then has moved.
    let access = operands.into_iter().find_map(|operand| match operand {
        RegPreIndex(base, offset, moves) => Some((base as u8, offset, offset * i32::from(moves))),
        RegPostIndex(base, moved) => Some((base as u8, 0, moved)),
        _ => None,
    });
    let transfer = |operand: Operand, loads: bool, further: i64| match (general(operand)?, access) {
        ((register, true), Some((base, offset, _))) => Some(match i64::from(offset) + further {
            offset if loads => Load { register, base, offset },
            offset => Store { register, base, offset },
        }),
        _ => clobber(operand).filter(|_| loads),
    };
    let add = |amount: i64| match (general(first)?, general(second)?) {
        ((to, true), (from, true)) => Some(Add { to, from, offset: amount }),
        _ => clobber(first),
    };
    let written = match (opcode, first, second, third) {
        (ADD, _, _, Immediate(amount)) => [add(amount.into()), None],
        (SUB, _, _, Immediate(amount)) => [add(-i64::from(amount)), None],
        (ADD, _, _, ImmShift(amount, shift)) => [add(i64::from(amount) << shift), None],
        (SUB, _, _, ImmShift(amount, shift)) => [add(-i64::from(amount) << shift), None],
        (SUBS, Register(_, 31), RegisterOrSP(_, 31), _) => [Some(Compare(SP)), None],
        (ADRP, Register(_, register @ ..31), PCOffset(offset), _) => {
            let value = (address & !0xfff).wrapping_add_signed(offset);
            [Some(Set { register: register as u8, value }), None]
        }
        (LDR | LDUR | LDP | LDNP, ..) => [transfer(first, true, 0), transfer(second, true, 8)],
        (STR | STUR | STP | STNP, ..) => [transfer(first, false, 0), transfer(second, false, 8)],
        (LDPSW | LDXP | LDAXP, ..) => [clobber(first), clobber(second)],
        // These only read their first operand, or sign the address in it.
        (STRB | STRH | STURB | STURH | STTR | STTRB | STTRH | STLR | STLRB | STLRH, ..)
        | (STLUR | STLURB | STLURH | STG | STZG | ST2G | STZ2G | CCMP | CCMN | SYS(_), ..)
        | (PACIA | PACIB | AUTIA | AUTIB | XPACI, ..) => [None, None],
        // An atomic operation gives the old value in its second.
        _ if access.is_some() && general(second).is_some() => [clobber(first), clobber(second)],
        _ => [clobber(first), None],
    };
    let moved = access.filter(|&(_, _, moved)| moved != 0);
    let moved = moved.map(|(base, _, moved)| Add { to: base, from: base, offset: moved.into() });
    [written[0], written[1], moved]
}

pub const AARCH64_CPU: &CpuModel = &CpuModel {
    arch: AARCH64,
    narrower: None,
    stub_name: "aarch64",
    own_register: "pc",
    other_registers: "SCTLR SCTLR_EL1 TCR_EL1 TTBR0_EL1 TTBR1_EL1 SCTLR_EL2 TCR_EL2 TTBR0_EL2 \
        TTBR1_EL2 HCR_EL2 VTCR_EL2 VTTBR_EL2 SCTLR_EL3 TCR_EL3 TTBR0_EL3 VBAR VBAR_EL1 ELR_EL1 \
        SPSR_EL1 SP_EL0 SP_EL1 TPIDR_EL1 VBAR_EL2 ELR_EL2 SPSR_EL2 VBAR_EL3 ELR_EL3 SPSR_EL3",
    needs_monitor: false,
    is_pc: false,
    opcodes: OPCODES,
    read: read_cpu,
};

fn read_cpu(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    let get = |name: &str| registers.get(name);
    let (status, hcr) = (get("cpsr")?, get("HCR_EL2").unwrap_or(0));
    let arch = (!bit(status, 4)).then_some(AARCH64);
    let (privilege, level) =
        match if arch.is_some() { status >> 2 & 3 } else { (status & 0xf).min(1) } {
            // With E2H and TGE, a program's kernel is at EL2.
            0 => (Privilege::User, if bit(hcr, 34) && bit(hcr, 27) { 2 } else { 1 }),
            3 => (Privilege::Machine, 3),
            level => (Privilege::Kernel, level),
        };
    let mut cpu = registers.cpu(arch, 0..32, get("pc")?, privilege, bit(status, 7));
    // Older versions give EL1's SCTLR no level.
    let of_level = |name| get(&format!("{name}_EL{level}")).or_else(|| get(name)).unwrap_or(0);
    let tables = ["SCTLR", "TCR", "TTBR0", "TTBR1"].map(of_level);
    cpu.system = Some(traps::system(registers, status, level, tables));
    let is_guest = level == 1 && (bit(hcr, 0) || bit(hcr, 12));
    let stage = get("VTCR_EL2").zip(get("VTTBR_EL2")).filter(|_| is_guest);
    let hypervisor = stage.map(|of| SecondStage { registers: of.into(), tree: second_stage });
    Some((cpu, Paging { arch: AARCH64, registers: tables, hypervisor }))
}

pub fn second_stage([vtcr, vttbr]: [u64; 2], address: u64) -> ([u64; 4], u64) {
    let (granule, start) = (vtcr >> 14 & 3, vtcr >> 6 & 3);
    let (page_bits, levels) = match granule {
        0 => (12, start + 2),
        1 => (16, start + 1),
        _ => (14, start + 1),
    };
    let bits = (page_bits + levels * (page_bits - 3)).min(64 - (vtcr & 63)).min(52);
    let root = vttbr.wrapping_add(address >> bits << page_bits);
    ([1, granule << 14 | (64 - bits), root, 0], address & !(u64::MAX << bits))
}

const OPCODES: &Opcodes = &Opcodes::plain(
    &[
        [0x1c00_0000, 0x1000_0000, 0], // arithmetic with a constant
        [0x1e00_0000, 0x0a00_0000, 0], // with registers
        [0x5e00_0000, 0x1a00_0000, 0], // conditions, division, multiplication
        [0x5f80_0000, 0x5a00_0000, 0], // the rest, but for checks of signatures
        [!0, 0xd503_201f, 0],          // `nop`
    ],
    &[[!0, 0xd503_207f, 0], [!0, 0xd503_205f, 0], [!0, 0x1400_0000, 0]],
);
