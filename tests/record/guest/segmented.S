/* The entry of a kernel that `segments.S` has started. With NARROW it is a kernel of its own, as for an 8086. */
        .section .boot, "ax"
        .globl _start
#if BITS == 16
        .code16
#endif
_start: mov %ax, %ds
        mov %ax, %es
        mov %ax, %ss
        mov $0xf000, %esp
#if !defined(NARROW)
        pushl $0
        calll kernel_main
#else
        mov $working, %si
        mov $8, %cx
        mov $0x3f8, %dx
        rep outsb
        call split

        .globl split, batch, stir
split:  enter $6, $0
1:      push $3
        call batch
        add $2, %sp
        jmp 1b
batch:  pusha
        push %es
        sub $300, %sp
        call stir
        add $300, %sp
        pop %es
        popa
        ret
stir:   push %bx
        mov $20000, %cx
1:      imul $77, %bx
        loop 1b
        pop %bx
        ret
working:
        .ascii "working\n"
#endif
        .section .note.GNU-stack, "", %progbits
