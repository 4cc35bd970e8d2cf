/* The image is linked in the higher half, where the direct map shows its load address. */
ENTRY(_start)

SECTIONS {
    . = 0xffffff8000000000 + LOAD_ADDRESS;
    .text : AT(LOAD_ADDRESS) {
        __image_start = .;
        KEEP(*(.text.boot))
        /* In one page: QEMU runs a loop that spans two several times slower. */
        . = ALIGN(1024);
        *(.text.work)
        *(.text .text.*)
        __code_end = .;
    }
    .note.pvh : { KEEP(*(.note.pvh)) }
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    .rela.dyn : {
        __relocations_start = .;
        *(.rela.dyn)
        __relocations_end = .;
    }
    .data : ALIGN(4096) { *(.data .data.* .sdata .sdata.*) }
    .got : { *(.got) }
    .dynamic : { *(.dynamic) }
    .bss : {
        *(.bss .bss.* .sbss .sbss.*)
        . = ALIGN(4096);
        __image_end = .;
    }
}
