/* Each architecture's entry, and its way into user mode and back. None of it has unwind tables. */
#define STACK 16384

        .section .boot, "ax"
        .globl _start, run_user, spin_with_stack_at

#if defined(__x86_64__)
        .code32
_start: mov $page_map, %eax
        mov %eax, %cr3
        mov $0x20, %eax                 /* PAE */
        mov %eax, %cr4
        mov $0xc0000080, %ecx           /* long mode and syscall, in EFER */
        rdmsr
        or $0x101, %eax
        wrmsr
        mov $0x80000011, %eax
        mov %eax, %cr0
        lgdt gdt_pointer
        ljmp $8, $1f
        .code64
1:      mov $stacks + 4 * STACK, %esp
        mov $0x7ff0, %ebp               /* as a bootloader leaves it */
        xor %edi, %edi
        call kernel_main

run_user:
        mov $0xc0000081, %ecx           /* the selectors, in STAR */
        mov $0x00100008, %edx
        wrmsr
        inc %ecx
        mov $1f, %eax
        xor %edx, %edx
        wrmsr
        mov %rdi, %rcx
        mov $2, %r11d
        sysretq
1:      ret

spin_with_stack_at:
        xchg %rdi, %rsp
        mov %rbp, %rdx
        mov %rsp, %rbp
1:      dec %rsi
        jnz 1b
        mov %rdx, %rbp
        mov %rdi, %rsp
        ret

        .section .note.pvh, "a", @note
        .balign 4
        .long 4, 8, 18
        .asciz "Xen"
        .quad _start

        .data
        .balign 4096
        .globl gigabytes
page_map:
        .quad gigabytes + 7
        .balign 4096
gigabytes:
        .quad 0x87, 0xc0000083          /* RAM; and the devices, where RAM could be */
        .balign 4096
gdt:    .quad 0, 0x00209a0000000000
gdt_pointer:
        .word 15
        .long gdt

#elif defined(__i386__)
        .long 0x1badb002, 0, -0x1badb002
_start: mov $stacks + 4 * STACK, %esp
        mov $0x7ff0, %ebp
        push $0
        call kernel_main

run_user:
        xor %edx, %edx
        mov $0x174, %ecx                /* sysenter's selector, stack and entry */
        mov $8, %eax
        wrmsr
        inc %ecx
        mov %esp, %eax
        wrmsr
        inc %ecx
        mov $1f, %eax
        wrmsr
        mov 4(%esp), %edx
        mov %esp, %ecx
        sysexit
1:      ret

spin_with_stack_at:
        mov 8(%esp), %ecx
        mov %esp, %eax
        mov %ebp, %edx
        mov 4(%esp), %esp
        mov %esp, %ebp
1:      loop 1b
        mov %edx, %ebp
        mov %eax, %esp
        ret

#elif defined(__aarch64__)
_start: adrp x0, stacks + STACK
        mov sp, x0
        mov x29, 0x7ff0
        mov x0, 0
        bl kernel_main

run_user:
        str x30, [sp, -16]!
        adr x1, vectors
        msr vbar_el1, x1
        mov x1, sp
        msr sp_el0, x1
        msr elr_el1, x0
        msr spsr_el1, xzr
        eret

spin_with_stack_at:
        mov x2, sp
        mov x3, x29
        mov sp, x0
        mov x29, x0
1:      subs x1, x1, 1
        b.ne 1b
        mov x29, x3
        mov sp, x2
        ret

        .balign 2048
vectors:
        .org vectors + 0x400
        ldr x30, [sp], 16
        ret

#else
_start: addi t0, a0, 1                  /* the hart */
        slli t0, t0, 14
        lla sp, stacks
        add sp, sp, t0
        li s0, 0x7ff0
        call kernel_main

run_user:
        csrw mscratch, ra
        li t0, -1
        csrw pmpaddr0, t0
        csrwi pmpcfg0, 0x1f
        lla t0, 1f
        csrw mtvec, t0
        csrw mepc, a0
        csrw mstatus, zero
        mret
        .balign 4
1:      csrr ra, mscratch
        ret

spin_with_stack_at:
        mv t0, sp
        mv t1, s0
        mv sp, a0
        mv s0, a0
1:      addi a1, a1, -1
        bnez a1, 1b
        mv s0, t1
        mv sp, t0
        ret
#endif

        .bss
        .balign 4096
stacks: .skip 4 * STACK

        .section .note.GNU-stack, "", %progbits
