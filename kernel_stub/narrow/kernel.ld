ENTRY(_start)

SECTIONS {
    . = LOAD_ADDRESS;
    .text : { KEEP(*(.text.boot)) *(.text .text.*) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    .data : { *(.data .data.* .sdata .sdata.*) }
    .bss : {
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4096) + 64K;
        __stack_top = .;
    }
}
