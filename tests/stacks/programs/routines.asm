; Routines as they are written for NASM, with no types or sizes.

%macro delay 0
%%again:
        dec ecx
        jnz %%again
%endmacro

        section .text
        global root, finish

root:
.start: mov eax, 3
.1:     delay
        call a_private_routine
.next.row:
        dec eax
        jnz .1
        ret
.end:

a_private_routine:
        delay
        nop

        section .data
table:  dd 0

        section .text
.after_data:
        ret

finish: ret
