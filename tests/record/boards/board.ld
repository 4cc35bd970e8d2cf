/* `code` is where the image runs, `loaded` where it lies, and `ram` where its data does, if apart. */
ENTRY(_start)
SECTIONS {
    . = code;
    .vectors : AT(loaded) { *(.vectors) }
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .ARM.extab : { *(.ARM.extab*) }
    .ARM.exidx : { *(.ARM.exidx*) }
    .eh_frame : { *(.eh_frame) }
    .data : { *(.data .data.*) }
    . = ram != 0 ? ram : .;
    .bss (NOLOAD) : {
        *(.bss .bss.*)
        . = ALIGN(4096) + 4096;
        task_stack_top = .;
        . += 4096;
        stack_top = .;
    }
}
