ENTRY(_start)

SECTIONS {
    . = load_address;
    .text : { *(.boot) *(.text .text.*) }
    .note : { *(.note.pvh) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    . = ALIGN(4096);
    .data : { *(.data .sdata) }
    .bss : { *(.bss .sbss) }
}
