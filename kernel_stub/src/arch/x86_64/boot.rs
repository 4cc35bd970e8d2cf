//! From QEMU's PVH entry, or from a start-up interrupt, to 64-bit mode in the higher half.

use core::arch::global_asm;
use core::ffi::CStr;

use super::local_apic;
use super::timer::APIC_COMMAND;
use crate::boot::{NEXT_CPU, enter};
use crate::memory::{DIRECT_MAP, LOAD_ADDRESS, direct_map};
use crate::paging::{FIRST_4_GIB, ROOT};
use crate::stack::{self, TRAP_STACKS};

/// The page below 1 MiB where the other CPUs start, in real mode.
const TRAMPOLINE: usize = 0x8000;
const TRAMPOLINE_SIZE: usize = 64;

// Until paging is on, `symbol - _start + load` is where a symbol lies.
global_asm!(
    r#"
    .pushsection .note.pvh, "a", @note
    .balign 4
    .long 4, 8, 18                      # XEN_ELFNOTE_PHYS32_ENTRY
    .asciz "Xen"
    .quad {load}
    .popsection

    .pushsection .text.boot, "ax"
    .code32
    .global _start
_start:                                 # ebx: the PVH start information
    lgdt .Lgdt_pointer - _start + {load}
    mov ${root} - _start + {load}, %eax
    mov ${first_4_gib} - _start + {load} + 3, %ecx
    mov %ecx, (%eax)
    mov %ecx, 511 * 8(%eax)
    mov %eax, %cr3
    mov $1 << 5, %eax                   # physical address extension
    mov %eax, %cr4
    mov $0xc0000080, %ecx               # EFER: long mode
    rdmsr
    or $1 << 8, %eax
    wrmsr
    mov $0x80000011, %eax               # paging
    mov %eax, %cr0
    ljmp $8, $.Llong_mode - _start + {load}

    .code64
.Llong_mode:
    movabs ${direct_map} + .Lhigher_half - _start + {load}, %rax
    jmp *%rax
.Lhigher_half:
    mov $1, %edi
    lock xadd %rdi, {next_cpu}(%rip)
    lea {stacks} + {stack_size}(%rip), %rsp
    imul ${stack_size}, %rdi, %rax
    add %rax, %rsp
    mov %ebx, %esi
    xor %ebp, %ebp
    call {enter}

    .code16
    .global trampoline
trampoline:
    cli
    lgdtl %cs:.Lgdt_pointer - trampoline
    mov $0x11, %eax                     # protected mode
    mov %eax, %cr0
    ljmpl $24, $.Lprotected_mode - _start + {load}
.Lgdt_pointer:
    .word 31
    .long .Lgdt - _start + {load}

    .code32
.Lprotected_mode:
    mov $16, %eax
    mov %eax, %ds
    jmp _start

    .balign 8
.Lgdt:                                  # null, 64-bit code, data, 32-bit code
    .quad 0, 0x00af9b000000ffff, 0x00cf93000000ffff, 0x00cf9b000000ffff
    .code64
    .popsection
    "#,
    load = const LOAD_ADDRESS,
    direct_map = const DIRECT_MAP,
    root = sym ROOT,
    first_4_gib = sym FIRST_4_GIB,
    next_cpu = sym NEXT_CPU,
    stacks = sym TRAP_STACKS,
    stack_size = const stack::SIZE,
    enter = sym enter,
    options(att_syntax),
);

unsafe extern "C" {
    static trampoline: [u8; TRAMPOLINE_SIZE];
}

/// # Safety
///
/// `start_information` is the physical address of PVH's `hvm_start_info`.
pub unsafe fn command_line(start_information: usize) -> &'static str {
    // SAFETY: its fourth word is 0, or the address of a C string.
    let text = unsafe {
        match direct_map::<usize>(start_information).add(3).read() {
            0 => c"",
            address => CStr::from_ptr(direct_map(address)),
        }
    };
    text.to_str().expect("the command line is text")
}

pub fn start_other_cpus(_cpus: usize) {
    const ASSERT_TO_ALL_OTHERS: u32 = 0xc_4000;
    const INIT: u32 = 5 << 8;
    const START_UP: u32 = 6 << 8;
    // SAFETY: the assembly above has that many bytes there, and the firmware is done with the page.
    unsafe { direct_map::<[u8; TRAMPOLINE_SIZE]>(TRAMPOLINE).write(trampoline) };
    local_apic(APIC_COMMAND).write(ASSERT_TO_ALL_OTHERS | INIT);
    local_apic(APIC_COMMAND).write(ASSERT_TO_ALL_OTHERS | START_UP | (TRAMPOLINE >> 12) as u32);
}
