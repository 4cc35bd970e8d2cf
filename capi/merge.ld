/* Joins the freestanding library into the four sections that every kernel's linker script has. */
SECTIONS {
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
    /DISCARD/ : { *(.eh_frame* .gcc_except_table* .debug_* .llvmbc .llvmcmd .comment) }
}
