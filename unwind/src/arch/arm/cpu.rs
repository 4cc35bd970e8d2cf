//! How a debugger stub shows a 32-bit Arm CPU.

use super::{ARM, CORTEX_M, EXCEPTION, PROCESS_SP, THUMB, traps};
use crate::arch::cpu::bit;
use crate::arch::{Cpu, CpuModel, Opcodes, Paging, Privilege, Registers};

pub const ARM_CPU: &CpuModel = &CpuModel {
    arch: ARM,
    narrower: None,
    stub_name: "arm",
    own_register: "cpsr",
    other_registers: "SCR VBAR VBAR_EL1 VBAR_S VBAR_EL1_S SCTLR SCTLR_EL1 TTBCR TTBR0 TTBR1 TTBR0_EL1 TTBR1_EL1 SCTLR_S SCTLR_EL1_S \
        TTBCR_S TTBR0_S TTBR1_S TTBR0_EL1_S TTBR1_EL1_S SCTLR_EL2 TCR_EL2 HTTBR",
    needs_monitor: false,
    is_pc: false,
    opcodes: OPCODES,
    read: read_application_cpu,
};

pub const CORTEX_M_CPU: &CpuModel = &CpuModel {
    arch: CORTEX_M,
    own_register: "xpsr",
    other_registers: "psp primask basepri",
    opcodes: THUMB_OPCODES,
    read: read_microcontroller,
    ..*ARM_CPU
};

fn read_application_cpu(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    const MONITOR: u64 = 0x16;
    const HYPERVISOR: u64 = 0x1a;
    const LONG_DESCRIPTORS: u64 = 1 << 31;
    let get = |name: &str| registers.get(name);
    let status = get("cpsr")?;
    let (arch, mode) = (if bit(status, 5) { THUMB } else { ARM }, status & 0x1f);
    let privilege = match mode {
        traps::USER => Privilege::User,
        MONITOR => Privilege::Machine,
        _ => Privilege::Kernel,
    };
    let mut cpu = registers.cpu(Some(arch), 0..15, get("pc")?, privilege, bit(status, 7));

    // The secure state has registers of its own. Which name one has depends on the CPU and on QEMU.
    let is_secure = mode == MONITOR || get("SCR").is_some_and(|scr| !bit(scr, 0));
    let bank = if is_secure { "_S" } else { "" };
    let banked = |name| get(&format!("{name}{bank}")).or_else(|| get(&format!("{name}_EL1{bank}")));
    let registers = match mode {
        HYPERVISOR => [
            get("SCTLR_EL2"),
            get("TCR_EL2").map(|of| of & 7 | LONG_DESCRIPTORS),
            get("HTTBR"),
            None,
        ],
        _ => ["SCTLR", "TTBCR", "TTBR0", "TTBR1"].map(banked),
    };
    let is_high = registers[0].is_some_and(|control| bit(control, 13));
    let vectors = if is_high { 0xffff_0000 } else { banked("VBAR").unwrap_or(0) };
    // A Cortex-R has no tables, and the same bit turns on its protection unit.
    let registers =
        if registers[2].is_some() { registers.map(|of| of.unwrap_or(0)) } else { [0; 4] };
    let has_model = !matches!(mode, MONITOR | HYPERVISOR);
    cpu.system = has_model.then(|| traps::system(Some(mode), Some(vectors), registers));
    Some((cpu, Paging { arch: ARM, registers, hypervisor: None }))
}

/// Code without privilege is part of the same firmware, so all counts as the kernel.
fn read_microcontroller(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    let is_set = |name: &str| registers.get(name).is_some_and(|value| value != 0);
    let (pc, is_masked) = (registers.get("pc")?, is_set("primask") || is_set("basepri"));
    let mut cpu = registers.cpu(Some(CORTEX_M), 0..15, pc, Privilege::Kernel, is_masked);
    // Only a handler has the other stack to go on to, and a probe takes long over each register.
    let exception = registers.get("xpsr")? & 0x1ff;
    let frame = cpu.frame.as_mut()?;
    frame.set(PROCESS_SP, (exception != 0).then(|| registers.get("psp")).flatten());
    frame.set(EXCEPTION, Some(exception));
    cpu.system = Some(traps::system(None, None, [0; 4]));
    Some((cpu, Paging { arch: CORTEX_M, registers: [0; 4], hypervisor: None }))
}

/// Arm and Thumb instructions of four bytes cannot be told apart, but that bit 15 is set in all of Thumb's.
const OPCODES: &Opcodes = &Opcodes::plain(
    &[
        [0xc000, 0x0000, 2],           // Thumb: shifts, and arithmetic with a constant
        [0xf800, 0x4000, 2],           // with registers
        [0xf000, 0xa000, 2],           // addresses
        [0xff00, 0xb200, 2],           // extending
        [0xff00, 0xbf00, 2],           // `it` and hints
        [0xfe00_8000, 0xe200_0000, 4], // Arm: arithmetic with a constant
        [0xfe00_8010, 0xe000_0000, 4], // with registers
    ],
    NAPS,
);

const THUMB_OPCODES: &Opcodes = &Opcodes::plain(
    &[
        [0xc000, 0x0000, 2],
        [0xf800, 0x4000, 2],
        [0xf000, 0xa000, 2],
        [0xff00, 0xb200, 2],
        [0xff00, 0xbf00, 2],
        // Arithmetic of four bytes, into one of the first eight registers.
        [0x0800_fe00, 0xea00, 4],
        [0x8800_f800, 0xf000, 4],
    ],
    NAPS,
);

const NAPS: &[[u32; 3]] = &[
    [!0, 0xbf30, 2],
    [!0, 0xbf20, 2],
    [!0, 0xe7fe, 2],
    [!1, 0xe320_f002, 4],
    [!0, 0xeaff_fffe, 4],
];
