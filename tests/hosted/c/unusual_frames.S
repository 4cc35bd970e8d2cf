/* Functions whose frames are described as hand-written code describes them. Each takes a count of
   steps. Those that call `steps_in_callee` rely on it to say where it saved their register. */

#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text

#ifdef __x86_64__

#define PUSH(register) push register; .cfi_adjust_cfa_offset 8; .cfi_rel_offset register, 0
#define POP(register) pop register; .cfi_adjust_cfa_offset -8; .cfi_restore register
#define COUNT_DOWN 1: dec %rdi; jnz 1b

FUNCTION(steps_in_callee)
	PUSH(%r12)
	PUSH(%rbp)
	xor %r12d, %r12d
	xor %ebp, %ebp
	COUNT_DOWN
	POP(%rbp)
	POP(%r12)
	ret
END(steps_in_callee)

FUNCTION(frame_in_saved_register)
	PUSH(%r12)
	mov %rsp, %r12
	.cfi_def_cfa_register %r12
	and $-256, %rsp
	call steps_in_callee@PLT
	mov %r12, %rsp
	.cfi_def_cfa_register %rsp
	POP(%r12)
	ret
END(frame_in_saved_register)

FUNCTION(frame_in_scratch_register)
	mov %rsp, %r11
	.cfi_def_cfa_register %r11
	sub $520, %rsp
	COUNT_DOWN
	mov %r11, %rsp
	.cfi_def_cfa_register %rsp
	ret
END(frame_in_scratch_register)

FUNCTION(frame_by_expression)
	mov %rsp, %rax
	.cfi_def_cfa_register %rax
	sub $64, %rsp
	and $-64, %rsp
	mov %rax, 16(%rsp)
	/* The CFA is [rsp + 16] + 8. */
	.cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8
	call steps_in_callee@PLT
	mov 16(%rsp), %rsp
	.cfi_def_cfa %rsp, 8
	ret
END(frame_by_expression)

FUNCTION(return_address_in_register)
	pop %rsi
	.cfi_adjust_cfa_offset -8
	.cfi_register %rip, %rsi
	COUNT_DOWN
	push %rsi
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rip, -8
	ret
END(return_address_in_register)

/* No unwind entry, no frame pointer, and the address of other code on top of the stack. */
	.globl without_an_entry
	.type without_an_entry, %function
without_an_entry:
	lea after_a_call(%rip), %rax
	push %rax
	COUNT_DOWN
	pop %rax
	ret
	.size without_an_entry, . - without_an_entry

FUNCTION(calls_without_an_entry)
	PUSH(%rbx)
	call without_an_entry@PLT
	POP(%rbx)
	ret
END(calls_without_an_entry)

FUNCTION(never_called)
	call steps_in_callee@PLT
after_a_call:
	ret
END(never_called)

/* Its entry is wrong, and makes a return address of a number. */
FUNCTION(with_a_wrong_entry)
	push $0x5000
	COUNT_DOWN
	pop %rax
	ret
END(with_a_wrong_entry)

#else

#define COUNT_DOWN 1: subs x0, x0, #1; b.ne 1b
#define SAVE(a, b) stp a, b, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset a, -16; .cfi_offset b, -8
#define RESTORE(a, b) ldp a, b, [sp], #16; .cfi_def_cfa_offset 0; .cfi_restore a; .cfi_restore b

FUNCTION(steps_in_callee)
	SAVE(x20, x29)
	mov x20, #0
	mov x29, #0
	COUNT_DOWN
	RESTORE(x20, x29)
	ret
END(steps_in_callee)

FUNCTION(frame_in_saved_register)
	SAVE(x20, x30)
	mov x20, sp
	.cfi_def_cfa_register x20
	and sp, x20, #-256
	bl steps_in_callee
	mov sp, x20
	.cfi_def_cfa_register sp
	RESTORE(x20, x30)
	ret
END(frame_in_saved_register)

FUNCTION(frame_in_scratch_register)
	mov x9, sp
	.cfi_def_cfa_register x9
	sub sp, sp, #528
	COUNT_DOWN
	mov sp, x9
	.cfi_def_cfa_register sp
	ret
END(frame_in_scratch_register)

FUNCTION(frame_by_expression)
	SAVE(x29, x30)
	mov x9, sp
	.cfi_def_cfa_register x9
	sub x10, x9, #64
	and sp, x10, #-64
	str x9, [sp, #16]
	/* The CFA is [sp + 16] + 16. */
	.cfi_escape 0x0f, 5, 0x8f, 16, 0x06, 0x23, 16
	bl steps_in_callee
	ldr x9, [sp, #16]
	mov sp, x9
	.cfi_def_cfa sp, 16
	RESTORE(x29, x30)
	ret
END(frame_by_expression)

FUNCTION(return_address_in_register)
	mov x9, x30
	.cfi_register x30, x9
	mov x30, #0
	COUNT_DOWN
	ret x9
END(return_address_in_register)

FUNCTION(calls_without_an_entry)
	SAVE(x20, x30)
	bl without_an_entry
	RESTORE(x20, x30)
	ret
END(calls_without_an_entry)

/* No unwind entry and no frame. */
	.globl without_an_entry
	.type without_an_entry, %function
without_an_entry:
	COUNT_DOWN
	ret
	.size without_an_entry, . - without_an_entry

/* Its entry is wrong, and makes a return address of a number. */
FUNCTION(with_a_wrong_entry)
	mov x9, x30
	mov x30, #0x5000
	COUNT_DOWN
	ret x9
END(with_a_wrong_entry)

#endif

	.section .note.GNU-stack, "", %progbits
