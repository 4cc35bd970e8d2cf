//! From OpenSBI to paging in the higher half.

use core::arch::global_asm;

use crate::boot::{NEXT_CPU, enter};
use crate::memory::{DIRECT_MAP, LOAD_ADDRESS};
use crate::paging::{FIRST_4_GIB, ROOT};
use crate::stack::{self, TRAP_STACKS};

global_asm!(
    r#"
    .pushsection .text.boot, "ax"
    .option push
    .option arch, +a
    .global _start
_start:                                 # a1: the device tree
    lla t0, {root}
    lla t1, {first_4_gib}
    srli t1, t1, 2
    ori t1, t1, 1
    sd t1, (t0)
    li t2, 511 * 8
    add t2, t0, t2
    sd t1, (t2)
    srli t0, t0, 12
    li t1, 9 << 60                      # Sv48
    or t0, t0, t1
    sfence.vma
    csrw satp, t0
    sfence.vma
    lla t0, 1f
    li t1, {direct_map}
    add t0, t0, t1
    jr t0

1:  lla t0, {next_cpu}
    li t1, 1
    amoadd.d a0, t1, (t0)
    addi t0, a0, 1
    slli t0, t0, {stack_shift}
    lla sp, {stacks}
    add sp, sp, t0
    addi sp, sp, -16
    sd a0, (sp)                         # sscratch: the trap stack, below the CPU's number
    csrw sscratch, sp
    li fp, 0
    call {enter}
    .option pop
    .popsection
    "#,
    direct_map = const DIRECT_MAP as isize,
    root = sym ROOT,
    first_4_gib = sym FIRST_4_GIB,
    next_cpu = sym NEXT_CPU,
    stacks = sym TRAP_STACKS,
    stack_shift = const stack::SIZE.ilog2(),
    enter = sym enter,
);

pub fn start_other_cpus(cpus: usize) {
    // Any hart may be the one that booted. OpenSBI refuses to start that one again.
    let started = (0..cpus).filter(|&hart| sbi_rt::hart_start(hart, LOAD_ADDRESS, 0).is_ok());
    assert!(started.count() == cpus - 1, "there are fewer than {cpus} CPUs");
}
