ENTRY(_start)

SECTIONS {
    . = load_address;
    image_start = ABSOLUTE(.);
    .text : { *(.boot) *(.text .text.*) *(.far) }
    .note : { *(.note.pvh) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    . = ALIGN(4096);
    .data : { *(.got .got.plt .data .data.* .sdata) image_end = .; }
    .bss : { *(.bss .sbss) }
}
