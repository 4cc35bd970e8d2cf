//! riscv64 and riscv32.

mod traps;

use riscv_isa::Instruction::*;
use riscv_isa::Xlen;

use super::cpu::bit;
use super::{Arch, Cpu, CpuModel, Opcodes, Paging, Privilege, Registers, SecondStage};
use crate::code::Effect::{Add, Clobber, Load, Set, Store};
use crate::code::{Control, Effect, Instruction, Target};

pub const RISCV64: &Arch = &Arch {
    name: "riscv64",
    family: "riscv64",
    word: 8,
    registers: 32,
    sp: 2,
    fp: 8,
    other_fp: None,
    return_address: 1,
    has_link: true,
    signs_addresses: false,
    mode_bits: 0,
    saved: &[1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27],
    record: -16,
    signal_frame: None,
    hardware_frame: None,
    alignment: 2,
    call_lengths: &[4, 2],
    may_be_call: |_| true,
    decode: |bytes, address| decode(bytes, address, Xlen::Rv64),
    #[cfg(feature = "print")]
    print: |bytes| print(bytes, "RV64"),
    system_call_before: |bytes| (bytes == [0x73, 0, 0, 0]).then_some((4, 0)),
    wakes_masked: true,
    unmasks_late: false,
};

pub const RISCV32: &Arch = &Arch {
    name: "riscv32",
    family: "riscv32",
    word: 4,
    record: -8,
    decode: |bytes, address| decode(bytes, address, Xlen::Rv32),
    #[cfg(feature = "print")]
    print: |bytes| print(bytes, "RV32"),
    ..*RISCV64
};

/// The decoder misreads bit 12 of a compressed `and`, and of a shift by 32 or more.
fn read(bytes: &[u8], set: &riscv_isa::Target) -> Option<(riscv_isa::Instruction, usize)> {
    let decoded = riscv_isa::decode_le_bytes(bytes, set)?;
    let (UNIMP, 2) = decoded else { return Some(decoded) };
    let mended = match riscv_isa::decode_le_bytes(&[bytes[0], bytes[1] ^ 0x10], set)?.0 {
        and @ AND { .. } => and,
        SLLI { rd, rs1, shamt } => SLLI { rd, rs1, shamt: shamt + 32 },
        SRLI { rd, rs1, shamt } => SRLI { rd, rs1, shamt: shamt + 32 },
        SRAI { rd, rs1, shamt } => SRAI { rd, rs1, shamt: shamt + 32 },
        _ => UNIMP,
    };
    Some((mended, 2))
}

fn decode(bytes: &[u8], address: u64, xlen: Xlen) -> Option<Instruction> {
    // `wrs.nto` and `wrs.sto`, which the decoder lacks.
    if let [0x73, 0, 0xd0, 0 | 1, ..] = bytes {
        return Some(Instruction::new(4, Control::Halt, []));
    }
    let (c, zicsr, privileged, supervisor_mode) = (true, true, true, true);
    let set =
        riscv_isa::Target { xlen, c, zicsr, privileged, supervisor_mode, ..Default::default() };
    let (decoded, length) = read(bytes, &set)?;
    let control =
        if bytes.starts_with(&[0, 0]) { Control::Stop } else { control(decoded, address) };
    let is_wide = xlen == Xlen::Rv64;
    let effect = match decoded {
        ADDI { rd, rs1, imm } => add(rd, rs1, imm),
        ADD { rd, rs1: 0, rs2 } => add(rd, rs2, 0),
        AUIPC { rd, imm } => {
            let value = address.wrapping_add_signed(((imm << 12) as i32).into());
            Some(Set { register: rd as u8, value })
        }
        LW { rd, .. } if is_wide => Some(Clobber(rd as u8)),
        SW { .. } if is_wide => None,
        LW { rd, rs1, offset } | LD { rd, rs1, offset } => {
            Some(Load { register: rd as u8, base: rs1 as u8, offset: offset.into() })
        }
        SW { rs1, rs2, offset } | SD { rs1, rs2, offset } => {
            Some(Store { register: rs2 as u8, base: rs1 as u8, offset: offset.into() })
        }
        _ if length == 4 => destination(u32::from_le_bytes(*bytes.first_chunk()?)).map(Clobber),
        // The other compressed ones that write a register.
        LUI { rd, .. }
        | ADDIW { rd, .. }
        | ANDI { rd, .. }
        | SLLI { rd, .. }
        | SRLI { rd, .. }
        | SRAI { rd, .. }
        | ADD { rd, .. }
        | SUB { rd, .. }
        | AND { rd, .. }
        | OR { rd, .. }
        | XOR { rd, .. }
        | ADDW { rd, .. }
        | SUBW { rd, .. } => Some(Clobber(rd as u8)),
        _ => None,
    };
    Some(Instruction::new(length as u8, control, effect))
}

/// With the names of registers, and the shorthands, that assemblers use.
#[cfg(feature = "print")]
fn print(bytes: &[u8], base: &str) -> Option<String> {
    const NAMES: &str = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 \
                         s8 s9 s10 s11 t3 t4 t5 t6";
    let set = format!("{base}IMAFDQCZicsr_Zifencei_Zawrs_Zfh_Zba_Zbb_Zbc_Zbkb_Zbs").parse().ok()?;
    let set = riscv_isa::Target { privileged: true, supervisor_mode: true, ..set };
    let csr_name =
        |csr| riscv_isa::Csr::decode(csr).map_or(format!("{csr:#x}"), |of| of.name.into());
    let text = match read(bytes, &set)?.0 {
        UNIMP => return None,
        JALR { rd: 0, rs1: 1, offset: 0 } => "ret".into(),
        JAL { rd: 0, offset } => format!("j {offset}"),
        JAL { rd: 1, offset } => format!("jal {offset}"),
        ADDI { rd: 0, rs1: 0, imm: 0 } => "nop".into(),
        ADDI { rd, rs1: 0, imm } => format!("li x{rd}, {imm}"),
        ADDI { rd, rs1: from, imm: 0 } | ADD { rd, rs1: 0, rs2: from } => {
            format!("mv x{rd}, x{from}")
        }
        LUI { rd, imm } => format!("lui x{rd}, {:#x}", imm & 0xf_ffff),
        AUIPC { rd, imm } => format!("auipc x{rd}, {:#x}", imm & 0xf_ffff),
        BEQ { rs1, rs2: 0, offset } => format!("beqz x{rs1}, {offset}"),
        BNE { rs1, rs2: 0, offset } => format!("bnez x{rs1}, {offset}"),
        CSRRS { rd, csr, rs1: 0 } => format!("csrr x{rd}, {}", csr_name(csr)),
        CSRRW { rd: 0, csr, rs1 } => format!("csrw {}, x{rs1}", csr_name(csr)),
        other @ (CSRRW { csr, .. }
        | CSRRS { csr, .. }
        | CSRRC { csr, .. }
        | CSRRWI { csr, .. }
        | CSRRSI { csr, .. }
        | CSRRCI { csr, .. }) => {
            other.to_string().replace(&format!(" {csr},"), &format!(" {},", csr_name(csr)))
        }
        // An atomic operation, with its ordering.
        other if bytes[0] & 0x7f == 0x2f => {
            let order = [" ", ".rl ", ".aq ", ".aqrl "][usize::from(bytes[3] >> 1 & 3)];
            other.to_string().replacen(' ', order, 1)
        }
        other => other.to_string(),
    };
    let named = |word: &str| {
        let (number, rest) = word.strip_prefix('x').map(|word| {
            word.split_at(word.find(|c: char| !c.is_ascii_digit()).unwrap_or(word.len()))
        })?;
        Some(format!("{}{rest}", NAMES.split(' ').nth(number.parse().ok()?)?))
    };
    let words = text.split_inclusive([' ', '(']);
    Some(words.map(|word| named(word).unwrap_or_else(|| word.into())).collect())
}

fn add(to: u32, from: u32, offset: i32) -> Option<Effect> {
    (to != 0).then_some(Add { to: to as u8, from: from as u8, offset: offset.into() })
}

/// The general register that an instruction writes. Its format tells, also for extensions that the
/// decoder does not know.
fn destination(bits: u32) -> Option<u8> {
    let writes = match bits & 0x7f {
        0x03 | 0x13 | 0x1b | 0x2f | 0x33 | 0x37 | 0x3b | 0x73 => true,
        // Floating-point comparisons, conversions and moves that give an integer.
        0x53 => matches!(bits >> 27, 0x14 | 0x18 | 0x1c),
        _ => false,
    };
    writes.then_some((bits >> 7 & 31) as u8)
}

fn control(decoded: riscv_isa::Instruction, address: u64) -> Control {
    const SSTATUS: u32 = 0x100;
    const MSTATUS: u32 = 0x300;
    const CYCLE: u32 = 0xc00;
    const ENABLE_BITS: u32 = 0b1010;
    let at = |offset: i32| address.wrapping_add_signed(offset.into());
    let jump = |link: u32, target: Target| match link {
        0 => Control::Jump(target),
        1 => Control::Call(target),
        _ => Control::Borrow(target),
    };
    match decoded {
        JALR { rd: 0, rs1: 1, .. } => Control::Return,
        JALR { rd, rs1, offset } => jump(rd, Target::Register(rs1 as u8, offset)),
        JAL { rd, offset } => jump(rd, Target::Address(at(offset))),
        BEQ { offset, .. }
        | BNE { offset, .. }
        | BLT { offset, .. }
        | BGE { offset, .. }
        | BLTU { offset, .. }
        | BGEU { offset, .. } => Control::Branch(at(offset)),
        SRET | MRET => Control::ReturnFromTrap,
        WFI => Control::Halt,
        ADDI { rd: 0, rs1: 0, imm: 0 } => Control::Padding,
        // The second is how assemblers write `unimp`.
        EBREAK | CSRRW { rd: 0, csr: CYCLE, rs1: 0 } => Control::Stop,
        CSRRW { csr: SSTATUS | MSTATUS, rs1: 1.., .. }
        | CSRRS { csr: SSTATUS | MSTATUS, rs1: 1.., .. } => Control::Unmask,
        CSRRWI { csr: SSTATUS | MSTATUS, uimm, .. }
        | CSRRSI { csr: SSTATUS | MSTATUS, uimm, .. }
            if uimm & ENABLE_BITS != 0 =>
        {
            Control::Unmask
        }
        _ => Control::Next,
    }
}

pub const RISCV64_CPU: &CpuModel = &CpuModel {
    arch: RISCV64,
    narrower: None,
    stub_name: "riscv:rv64",
    own_register: "pc",
    other_registers: "priv mstatus satp hgatp stvec sepc scause sscratch mtvec mepc mcause mscratch",
    needs_monitor: false,
    is_pc: false,
    opcodes: OPCODES,
    read: read_cpu,
};
pub const RISCV32_CPU: &CpuModel =
    &CpuModel { arch: RISCV32, stub_name: "riscv:rv32", ..*RISCV64_CPU };

fn read_cpu(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    let (get, arch) = (|name: &str| registers.get(name), registers.model.arch);
    // probe-rs shows neither the level nor the status, and its chips run in machine mode.
    let level = get("priv").unwrap_or(3);
    let (privilege, enabling_bit) = match level & 3 {
        0 => (Privilege::User, 0),
        3 => (Privilege::Machine, 3),
        _ => (Privilege::Kernel, 1),
    };
    let is_masked = get("mstatus").is_some_and(|status| !bit(status, enabling_bit));
    let mut cpu = registers.cpu(Some(arch), 0..32, get("pc")?, privilege, is_masked);
    let previous_level: Option<u64> = get("mstatus").map(|status| status >> 11 & 3);
    cpu.is_above_kernel = privilege == Privilege::Machine && previous_level == Some(1);
    let satp = get("satp").filter(|_| privilege != Privilege::Machine).unwrap_or(0);
    // A hypervisor's guest has registers of its own for its traps.
    let hgatp = get("hgatp").filter(|&hgatp| hgatp != 0 && privilege != Privilege::Machine);
    let is_guest = bit(level, 2) || (hgatp.is_some() && get("virtualized") == Some(1));
    cpu.system = (!is_guest).then(|| traps::system(registers, level, [satp, 0, 0, 0]));
    let hgatp = hgatp.filter(|_| is_guest);
    let hypervisor = hgatp.map(|of| SecondStage { registers: [of, arch.word], tree: second_stage });
    Some((cpu, Paging { arch, registers: [satp, 0, 0, 0], hypervisor }))
}

pub fn second_stage([hgatp, word]: [u64; 2], address: u64) -> ([u64; 4], u64) {
    if word == 4 {
        return ([hgatp + (address >> 32), 0, 0, 0], address & u64::from(u32::MAX));
    }
    let bits = 39 + 9 * ((hgatp >> 60).clamp(8, 10) - 8);
    let canonical = (address << (64 - bits)).cast_signed() >> (64 - bits);
    ([hgatp.wrapping_add(address >> bits), 0, 0, 0], canonical.cast_unsigned())
}

const OPCODES: &Opcodes = &Opcodes::plain(
    &[
        [0x57, 0x13, 0],     // arithmetic
        [0x5f, 0x17, 0],     // `lui`, `auipc`
        [0x3, 0x1, 0],       // compressed: arithmetic and jumps
        [0xe001, 0x0000, 0], // `c.addi4spn`, `c.slli`
        [0xe003, 0x8002, 0], // `c.mv`, `c.add`
    ],
    &[[!0, 0x1050_0073, 0], [!0, 0x6f, 0], [!0, 0xa001, 0]],
);
