# Functions for Windows that are easy to unwind wrongly. Each takes a count of steps. Where the
# instruction that matters is a single one, its caller repeats it.

	.text
	.macro FUNCTION name
	.globl \name
	.def \name; .scl 2; .type 32; .endef
	.seh_proc \name
\name:
	.endm

	.macro PROLOGUE
	push %rbx
	.seh_pushreg %rbx
	push %rsi
	.seh_pushreg %rsi
	sub $40, %rsp
	.seh_stackalloc 40
	.seh_endprologue
	.endm

	.macro TEARDOWN
	add $40, %rsp
	pop %rsi
	pop %rbx
	.endm

	.macro REPEAT name, callee
	FUNCTION \name
	PROLOGUE
	mov %rcx, %rbx
1:	call \callee
	dec %rbx
	jnz 1b
	TEARDOWN
	ret
	.seh_endproc
	.endm

# Most of its instructions are jumps within it, short, long and through a register.
FUNCTION jumps_within
	PROLOGUE
	movq $0x5000, (%rsp)
	lea 4f(%rip), %rax
1:	jmp 2f
2:	.byte 0xe9, 0, 0, 0, 0
	jmp 3f
3:	jmp *%rax
4:	dec %rcx
	jnz 1b
	TEARDOWN
	ret
	.seh_endproc

FUNCTION leaves_by_register
	PROLOGUE
	lea 1f(%rip), %rax
	TEARDOWN
	rex.W jmp *%rax
	.seh_endproc
1:	ret
	REPEAT repeats_tail_call, leaves_by_register

	.globl version_two
	.def version_two; .scl 2; .type 32; .endef
version_two:
	push %rbx
	push %rsi
	push %rdi
	push %r12
	sub $40, %rsp
	add $40, %rsp
	pop %r12
	pop %rdi
	pop %rsi
	pop %rbx
	ret
version_two_end:
	REPEAT repeats_version_two, version_two

	.section .xdata
	.p2align 2
version_two_info:
	.byte 2, 9, 7, 0
	# One epilogue of 6 bytes, at the end, and padding.
	.byte 6, 0x16, 0, 0x06
	.byte 9, 0x42, 5, 0xc0, 3, 0x70, 2, 0x60, 1, 0x30, 0, 0
	.section .pdata
	.rva version_two, version_two_end, version_two_info

# What incremental linking leaves: code space that is larger than the code.
	.section .textbss, "bx"
	.space 0x40000
