/* Starts `kernel.c` where an offset is no address: with BITS 32 in segments that have a base, and with
   BITS 16 in real mode. It was linked for 0, and lies after this boot sector on a disk. */
#define SEGMENT 0x1230

        .code16
        .globl _start
_start: mov $SEGMENT, %ax
        mov %ax, %es
        xor %bx, %bx
        mov $0x0220, %ax                /* read 32 sectors, from the second on */
        mov $2, %cx
        xor %dh, %dh
        int $0x13
        cli
#if BITS == 16
        mov $SEGMENT, %ax
        ljmp $SEGMENT, $0
#else
        lgdt %cs:pointer
        mov %cr0, %eax
        inc %ax
        mov %eax, %cr0
        mov $16, %ax
        ljmpl $8, $0
#endif

pointer:
        .word 23
        .long pointer
        .word 0
        .quad 0x00cf9a000000ffff | SEGMENT << 20, 0x00cf92000000ffff | SEGMENT << 20
        .org 510
        .word 0xaa55
