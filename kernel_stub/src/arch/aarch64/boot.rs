//! From reset, or from PSCI's start of a CPU, to paging in the higher half.

use core::arch::{asm, global_asm};

use super::RAM;
use crate::boot::{NEXT_CPU, enter};
use crate::memory::{DIRECT_MAP, LOAD_ADDRESS};
use crate::paging::{FIRST_4_GIB, ROOT};
use crate::stack::{self, TRAP_STACKS};

/// For either half: 48 bits of address, 4 KiB pages, and tables in shared, cached memory.
const HALF: u64 = 16 | 0b11_01_01 << 8;
const TRANSLATION_CONTROL: u64 = HALF | HALF << 16 | 0b10 << 30 | 0b010 << 32;

global_asm!(
    r#"
    .pushsection .text.boot, "ax"
    .global _start
_start:
    adrp x0, {root}
    adrp x1, {first_4_gib}
    orr x1, x1, #3
    str x1, [x0]
    str x1, [x0, #511 * 8]
    msr ttbr0_el1, x0
    msr ttbr1_el1, x0
    mov x0, #0xff00                     // attribute 0 is a device, 1 is memory
    msr mair_el1, x0
    ldr x0, ={translation_control}
    msr tcr_el1, x0
    dsb sy
    isb
    mrs x0, sctlr_el1
    mov x1, #0x1005                     // the MMU and both caches
    orr x0, x0, x1
    msr sctlr_el1, x0
    isb
    adr x0, 1f
    orr x0, x0, #{direct_map}
    br x0

1:  adrp x1, {next_cpu}
    add x1, x1, :lo12:{next_cpu}
2:  ldxr x0, [x1]
    add x2, x0, #1
    stxr w3, x2, [x1]
    cbnz w3, 2b
    adrp x1, {stacks}
    mov x3, #{stack_size}
    madd x1, x2, x3, x1
    mov sp, x1
    mov x1, #{ram}                      // QEMU puts the device tree at the start of RAM
    mov x29, #0
    bl {enter}
    .ltorg
    .popsection
    "#,
    translation_control = const TRANSLATION_CONTROL,
    direct_map = const DIRECT_MAP,
    ram = const RAM,
    root = sym ROOT,
    first_4_gib = sym FIRST_4_GIB,
    next_cpu = sym NEXT_CPU,
    stacks = sym TRAP_STACKS,
    stack_size = const stack::SIZE,
    enter = sym enter,
);

pub fn start_other_cpus(cpus: usize) {
    const PSCI_CPU_ON: usize = 0xc400_0003;
    for cpu in 1..cpus {
        let status: isize;
        // SAFETY: the CPU starts at `_start`, which is made for it.
        unsafe {
            asm!("hvc #0", inout("x0") PSCI_CPU_ON => status, in("x1") cpu, in("x2") LOAD_ADDRESS, clobber_abi("C"));
        }
        assert!(status == 0, "there is no CPU {cpu}");
    }
}
