ENTRY(_start)

SECTIONS {
    . = LOAD_ADDRESS;
    code_start = .;
    .text : { KEEP(*(.text.boot)) *(.text .text.*) }
    code_end = .;
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : {
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4096) + 64K;
        __stack_top = .;
    }
}
