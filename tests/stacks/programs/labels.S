/* x86_64 code as it is written by hand. */

        .text
        .globl root, sized, ends_in_call, next, handler
root:                                   /* has no size */
        nop
again:                                  /* nor has this */
        jmp again

        .type sized, @function
sized:  nop
inside: ret
        .size sized, . - sized
        .skip 8, 0x90                   /* belongs to nothing */

        .type ends_in_call, @function
ends_in_call:
        push %rbp
        mov %rsp, %rbp
        call *%rax
        .size ends_in_call, . - ends_in_call

        .type next, @function
next:   push %rbp
        mov %rsp, %rbp
framed: nop
        pop %rbp
        ret
        .size next, . - next

        .type boot, @function
boot:   call sized
stale:  jmp next                        /* which finds an old return address, as after an mret */
        .size boot, . - boot

        .type handler, @function
handler:
        push %rbp
        mov %rsp, %rbp
        call next
handled:
        pop %rbp
        iretq
        .size handler, . - handler

        .section .note.GNU-stack, "", %progbits
