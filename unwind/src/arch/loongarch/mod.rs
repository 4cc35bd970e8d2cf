//! LoongArch64. No crate decodes it, and its formats are few.

#[cfg(feature = "print")]
mod print;
mod traps;

use super::cpu::bit;
use super::{Arch, Cpu, CpuModel, Opcodes, Paging, Privilege, Registers};
use crate::code::Effect::{Add, Clobber, Load, Set, Store};
use crate::code::{Control, Effect, Instruction, Target};

pub const LOONGARCH64: &Arch = &Arch {
    name: "loongarch64",
    family: "loongarch64",
    word: 8,
    registers: 32,
    sp: 3,
    fp: 22,
    other_fp: None,
    return_address: RA,
    has_link: true,
    signs_addresses: false,
    mode_bits: 0,
    saved: &[RA, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31],
    record: -16,
    signal_frame: None,
    hardware_frame: None,
    alignment: 4,
    call_lengths: &[4],
    may_be_call: |bytes| matches!(bytes, [_, _, _, 0x4c..=0x4f | 0x54..=0x57, ..]),
    decode,
    #[cfg(feature = "print")]
    print: print::print,
    system_call_before: |bytes| (u32::from_le_bytes(bytes) >> 15 == 0x56).then_some((4, 0)),
    wakes_masked: true,
    unmasks_late: false,
};

const RA: u8 = 1;
/// With paging off, no part of the addresses needs a table.
const ALL_DIRECT: u64 = 0xffff;

#[derive(Clone, Copy)]
struct Bits(u32);

impl Bits {
    /// The registers that most formats have: the result, and two operands.
    fn registers(self) -> [u8; 3] {
        [0, 5, 10].map(|shift| (self.0 >> shift & 31) as u8)
    }

    fn signed(self, shift: u32, width: u32) -> i64 {
        ((self.0 << (32 - shift - width)).cast_signed() >> (32 - width)).into()
    }

    /// A branch's distance in bytes. It has 16 bits in the middle, and `more` at the bottom.
    fn distance(self, more: u32) -> i64 {
        4 * (self.signed(0, more) << 16 | i64::from(self.0 >> 10 & 0xffff))
    }
}

fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
    let bits = Bits(u32::from_le_bytes(*bytes.first_chunk()?));
    Some(Instruction::new(4, control(bits, address), effect(bits, address)))
}

fn control(bits: Bits, address: u64) -> Control {
    let ([rd, rj, _], near) = (bits.registers(), 4 * bits.signed(10, 16));
    let at = |distance: i64| address.wrapping_add_signed(distance);
    let by_register = Target::Register(rj, near as i32);
    match bits.0 {
        // `beqz`, `bnez`, and branches on the FPU's flags.
        0x4000_0000..0x4c00_0000 => Control::Branch(at(bits.distance(5))),
        // `jirl`.
        0x4c00_0000..0x5000_0000 => match (rd, rj) {
            (0, RA) => Control::Return,
            (RA, _) => Control::Call(by_register),
            _ => Control::Jump(by_register),
        },
        // `b`, `bl`, and the comparisons.
        0x5000_0000..0x5400_0000 => Control::Jump(Target::Address(at(bits.distance(10)))),
        0x5400_0000..0x5800_0000 => Control::Call(Target::Address(at(bits.distance(10)))),
        0x5800_0000..0x7000_0000 => Control::Branch(at(near)),
        // `ertn`, `idle` and `nop`.
        0x0648_3800 => Control::ReturnFromTrap,
        0x0648_8000..0x0649_0000 => Control::Halt,
        0x0340_0000 => Control::Padding,
        // `break`, and what compilers put where nothing runs.
        0x002a_0000..0x002a_8000 | 0x3860_0400 | 0 => Control::Stop,
        // A write to CRMD, of other than zero.
        0x0400_0020..0x0400_0400 if rd != 0 => Control::Unmask,
        _ => Control::Next,
    }
}

fn effect(bits: Bits, address: u64) -> Option<Effect> {
    let [register, base, other] = bits.registers();
    let (offset, far_offset, upper) =
        (bits.signed(10, 12), 4 * bits.signed(10, 14), bits.signed(5, 20));
    let set =
        |from: u64, shift: u32| Set { register, value: from.wrapping_add_signed(upper << shift) };
    let effect = match bits.0 {
        // `st.d`, `stptr.d`, `ld.d` and `ldptr.d`.
        0x29c0_0000..0x2a00_0000 => return Some(Store { register, base, offset }),
        0x2700_0000..0x2800_0000 => return Some(Store { register, base, offset: far_offset }),
        0x28c0_0000..0x2900_0000 => Load { register, base, offset },
        0x2600_0000..0x2700_0000 => Load { register, base, offset: far_offset },
        // `addi.d`, and `or` and `ori` as moves.
        0x02c0_0000..0x0300_0000 => Add { to: register, from: base, offset },
        0x0015_0000..0x0015_8000 if other == 0 => Add { to: register, from: base, offset: 0 },
        0x0380_0000..0x03c0_0000 if offset == 0 => Add { to: register, from: base, offset },
        // `pcaddi`, `pcalau12i`, `pcaddu12i` and `pcaddu18i`.
        0x1800_0000..0x1a00_0000 => set(address, 2),
        0x1a00_0000..0x1c00_0000 => set(address & !0xfff, 12),
        0x1c00_0000..0x1e00_0000 => set(address, 12),
        0x1e00_0000..0x2000_0000 => set(address, 18),
        // Among arithmetic, `break` and `syscall`.
        0x002a_0000..0x002c_0000 => return None,
        // Arithmetic, moves from the FPU, and reads of control registers.
        ..0x0100_0000
        | 0x0114_b400..0x0114_c000
        | 0x0114_c800..0x0114_cc00
        | 0x0114_dc00..0x0114_e000
        | 0x0200_0000..0x0600_0000
        | 0x0640_0000..0x0644_0000
        | 0x0648_0000..0x0648_1000
        // Constants, and the other loads and atomic operations.
        | 0x1000_0000..0x1800_0000
        | 0x2000_0000..0x2500_0000
        | 0x2800_0000..0x28c0_0000
        | 0x2a00_0000..0x2ac0_0000
        | 0x3800_0000..0x3810_0000
        | 0x3820_0000..0x382c_0000
        | 0x3857_0000..0x3872_0000 => Clobber(register),
        _ => return None,
    };
    (register != 0).then_some(effect)
}

/// The stub has none of its control registers, and the monitor has them all from QEMU 10 on.
pub const LOONGARCH64_CPU: &CpuModel = &CpuModel {
    arch: LOONGARCH64,
    narrower: None,
    stub_name: "loongarch64",
    own_register: "pc",
    other_registers: "",
    needs_monitor: true,
    is_pc: false,
    opcodes: OPCODES,
    read: read_cpu,
};

fn read_cpu(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    let get = |name: &str| registers.get(name);
    let mode = get("CRMD")?;
    let (level, is_paging) = (mode & 3, bit(mode, 4));
    let privilege = if level == 0 { Privilege::Kernel } else { Privilege::User };
    let mut cpu = registers.cpu(Some(LOONGARCH64), 0..32, get("pc")?, privilege, !bit(mode, 2));
    let direct = if is_paging { traps::windows(registers, level) } else { ALL_DIRECT };
    let tables = [direct, get("PWCH")? << 32 | get("PWCL")?, get("PGDL")?, get("PGDH")?];
    cpu.system = Some(traps::system(registers, level, tables));
    Some((cpu, Paging { arch: LOONGARCH64, registers: tables, hypervisor: None }))
}

const OPCODES: &Opcodes = &Opcodes::plain(
    &[
        [0xfff0_0000, 0x0010_0000, 0], // arithmetic with registers
        [0xffc0_0000, 0x0040_0000, 0], // shifts
        [0xff80_0000, 0x0080_0000, 0], // fields of bits
        [0xfe00_0000, 0x0200_0000, 0], // arithmetic with a constant
        [0xf000_0000, 0x1000_0000, 0], // upper parts of constants
    ],
    &[[0xffff_8000, 0x0648_8000, 0], [!0, 0x5000_0000, 0]],
);
