/* QEMU enters at the address in the PVH note, in 32-bit mode. */
        .section .note.pvh, "a", @note
        .balign 4
        .long 4, 8, 18
        .asciz "Xen"
        .quad _start

        .section .boot, "ax"
        .code32
        .globl _start
_start: mov $page_map, %eax
        mov %eax, %cr3
        mov $0x20, %eax                 /* PAE */
        mov %eax, %cr4
        mov $0xc0000080, %ecx           /* long mode, in EFER */
        rdmsr
        or $0x100, %eax
        wrmsr
        mov $0x80000015, %eax           /* paging; and floating point traps */
        mov %eax, %cr0
        lgdt gdt_pointer
        ljmp $8, $1f
        .code64
1:      xor %ebp, %ebp
        mov %ebp, %ss
        mov $0x7ff0, %ebp               /* as a bootloader leaves it */
        mov $boot_stack + 4096, %esp
        call kernel_main

        .text
        .globl trap_entry
trap_entry:
        .irp name, rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15, rbp
        push %\name
        .endr
        mov %rsp, %rdi
        call trap
        mov %rax, %rsp
        .irp name, rbp, r15, r14, r13, r12, r11, r10, r9, r8, rdi, rsi, rbx, rdx, rcx, rax
        pop %\name
        .endr
        iretq

        .data
        .balign 4096
page_map:
        .quad gigabytes + 3
        .balign 4096
gigabytes:
        .quad 0x83, 0, 0, 0xc0000093    /* RAM, and the APICs */
        .balign 4096
gdt:    .quad 0, 0x00209a0000000000
gdt_pointer:
        .word 15
        .long gdt

        .section .note.GNU-stack, "", @progbits
