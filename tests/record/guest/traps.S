/* The entry code of traps.c. None of it has unwind tables, and no label has a size.

   x86_64   `syscall` with a stack from `gs`; a compiled handler; an interrupt that saves few registers
   i386     stubs that push a number and share the rest. With ONE_WAY, the handler never returns to it
   aarch64  a table of vectors that share their way out
   RISC-V   a trampoline that changes the page tables and jumps to the handler, which finds its own way
            back; a handler that keeps `sepc` in a register; and firmware in machine mode

   A test knows a vector by its name, and so the code that has left its callers behind: `leave`. */
        .section .boot, "ax"
        .globl _start, on_stack, run_program, leave, gdt
        .globl vector_13, vector_32, vector_128, vector_call, vector_user, vector_kernel, vector_machine

#if defined(__x86_64__)
        .code32
_start: mov $page_map, %eax
        mov %eax, %cr3
        mov $0x20, %eax
        mov %eax, %cr4
        mov $0xc0000080, %ecx
        rdmsr
        or $0x101, %eax
        wrmsr
        mov $0x80000011, %eax
        mov %eax, %cr0
        lgdt gdt_pointer
        ljmp $8, $1f
        .code64
1:      mov $stack_top, %esp
        call kernel_main

#define WRITE(number, high, low) mov $0xc0000000 + number, %ecx; mov $high, %edx; mov $low, %eax; wrmsr
run_program:
        WRITE(0x81, 0x00130008, 0)      /* the selectors, the entry, the flags to clear, and `gs` */
        WRITE(0x82, 0, vector_call)
        WRITE(0x84, 0, 0x200)
        WRITE(0x102, 0, own)
        mov %rdi, %rcx
        mov %rsi, %rsp
        mov $0x202, %r11d
        sysretq

vector_call:
        swapgs
        mov %rsp, %gs:8
        mov %gs:0, %rsp
        pushq %gs:8
        push %rcx
        push %r11
        push %rbp
        xor %ebp, %ebp
        call system_call
        pop %rbp
        pop %r11
        pop %rcx
        pop %rsp
        swapgs
        sysretq

vector_32:
        .irp name, ax, cx, dx, si, di, 8, 9, 10, 11
        push %r\name
        .endr
        call interrupt
        .irp name, 11, 10, 9, 8, di, si, dx, cx, ax
        pop %r\name
        .endr
        iretq

on_stack:
        mov %rsp, -16(%rsi)
        lea -16(%rsi), %rsp
        call *%rdi
        pop %rsp
        ret

        .section .note.pvh, "a", @note
        .balign 4
        .long 4, 8, 18
        .asciz "Xen"
        .quad _start

        .data
        .balign 4096
page_map:
        .quad gigabytes + 7
        .balign 4096
gigabytes:
        .quad 0x87, 0, 0, 0xc0000083
        .balign 4096
own:    .quad trap_stack + 8192, 0
gdt:    .quad 0, 0x00209a0000000000, 0x0000920000000000, 0x0000f20000000000, 0x0020fa0000000000, 0, 0
gdt_pointer:
        .word 55
        .long gdt

#elif defined(__i386__)
        .long 0x1badb002, 0, -0x1badb002
_start: lgdt gdt_pointer
        ljmp $8, $1f
1:      mov $stack_top, %esp
        mov $0x1b, %eax
        mov %eax, %ds
        mov %eax, %es
        call kernel_main

run_program:
        push $0x1b
        push 12(%esp)
        push $0x202
        push $0x23
        push 20(%esp)
        iret

vector_32:
        push $0
        push $32
        jmp all_traps
vector_128:
        push $0
        push $128
        jmp all_traps
vector_13:
        push $13
        .globl all_traps
all_traps:
        pushw $0
        pushw %ds
        pusha
        xor %ebp, %ebp
        push %esp
        call trap
#if defined(ONE_WAY)
1:      jmp 1b
leave:  mov 4(%esp), %esp
#else
        add $4, %esp
#endif
        popa
        add $12, %esp
        iret

on_stack:
        push %ebx
        mov %esp, %ebx
        mov 12(%ebx), %esp
        call *8(%ebx)
        mov %ebx, %esp
        pop %ebx
        ret

        .data
gdt:    .quad 0, 0x00cf9a000000ffff, 0x00cf92000000ffff, 0x00cff2000000ffff, 0x00cffa000000ffff, 0
gdt_pointer:
        .word 47
        .long gdt

#elif defined(__aarch64__)
_start: ldr x0, =stack_top
        mov sp, x0
        bl kernel_main

run_program:
        adr x2, vectors
        msr vbar_el1, x2
        msr sp_el0, x1
        msr elr_el1, x0
        msr spsr_el1, xzr
        eret

on_stack:
        mov x2, sp
        stp x2, x30, [x1, -16]!
        mov sp, x1
        blr x0
        ldp x2, x30, [sp]
        mov sp, x2
        ret

        .macro each, operation
        .irp pair, "x0, x1, [sp]", "x2, x3, [sp, 16]", "x4, x5, [sp, 32]", "x29, x30, [sp, 160]"
        \operation \pair
        .endr
        .endm

        .macro vector, offset, handler
        .org vectors + \offset
        .globl vector_\offset
vector_\offset:
        sub sp, sp, 192
        each stp
        mrs x0, elr_el1
        mrs x1, spsr_el1
        stp x0, x1, [sp, 176]
        mov x0, sp
        bl \handler
        b way_out
        .endm

        .balign 2048
vectors:
        vector 0x200, exception
        vector 0x280, interrupt
        vector 0x400, exception
        vector 0x480, interrupt
        .org vectors + 0x800
        .globl way_out
way_out:
        ldp x0, x1, [sp, 176]
        msr elr_el1, x0
        msr spsr_el1, x1
        each ldp
        add sp, sp, 192
        eret

#else
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
#define WORD (__riscv_xlen / 8)

        /* All that a call need not keep, but `a0`; with `kept`, also those that it must. */
        .macro each, operation, base, kept=0
        .irp number, 1, 5, 6, 7, 11, 12, 13, 14, 15
        \operation x\number, \number * WORD(\base)
        .endr
        .if \kept
        .irp number, 2, 8, 9, 18, 19
        \operation x\number, \number * WORD(\base)
        .endr
        .endif
        .endm

        .macro handle, handler
        addi sp, sp, -16 * WORD
        each STORE, sp
        STORE a0, 0(sp)
        call \handler
        LOAD a0, 0(sp)
        each LOAD, sp
        addi sp, sp, 16 * WORD
        .endm

_start: li t0, -1
        csrw pmpaddr0, t0
        csrwi pmpcfg0, 0x1f
        csrw mideleg, t0
        li t0, ~(1 << 9)                /* all but the supervisor's calls */
        csrw medeleg, t0
        lla t0, vector_machine
        csrw mtvec, t0
        lla t0, stack_top - 4096
        csrw mscratch, t0
        lla t0, 1f
        csrw mepc, t0
        li t0, 1 << 11
        csrw mstatus, t0
        mret
1:      lla sp, stack_top
        call kernel_main

on_stack:
        STORE sp, -16(a1)
        STORE ra, -8(a1)
        addi sp, a1, -16
        jalr a0
        LOAD ra, 8(sp)
        LOAD sp, 0(sp)
        ret

        .balign 4
vector_machine:
        csrrw sp, mscratch, sp
        handle firmware
        csrrw sp, mscratch, sp
        mret

        .balign 4
vector_kernel:
        handle kernel_trap
        sret

        .balign 4
vector_user:
        csrw sscratch, a0
        li a0, 0x800000
        each STORE, a0, 1
        csrr t0, sscratch
        STORE t0, 10 * WORD(a0)
        LOAD sp, 0(a0)
        LOAD t1, 4 * WORD(a0)
        csrw satp, zero
        sfence.vma
        jr t1

leave:  csrw satp, a0
        sfence.vma
        li a0, 0x800000
        each LOAD, a0, 1
        LOAD a0, 10 * WORD(a0)
        sret
#endif

        .bss
        .balign 4096
        .skip 8192
stack_top:

        .section .note.GNU-stack, "", %progbits
