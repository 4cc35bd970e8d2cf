/* QEMU enters as a multiboot loader does, without paging. */
        .section .boot, "ax"
        .balign 4
        .long 0x1badb002, 0, -0x1badb002
        .globl _start
_start: mov $0x15, %eax                 /* floating point traps */
        mov %eax, %cr0
        lgdt gdt_pointer
        ljmp $8, $1f
1:      mov $16, %eax
        .irp name, ds, es, ss
        mov %eax, %\name
        .endr
        mov $0x7ff0, %ebp               /* as a bootloader leaves it */
        mov $boot_stack + 4096, %esp
        call kernel_main

        .text
        .globl trap_entry
trap_entry:
        pusha
        push %esp
        call trap
        mov %eax, %esp
        popa
        iret

        .data
        .balign 8
gdt:    .quad 0, 0x00cf9a000000ffff, 0x00cf92000000ffff
gdt_pointer:
        .word 23
        .long gdt

        .section .note.GNU-stack, "", @progbits
