/* QEMU loads the data where it runs, and clears the rest. */
ENTRY(_start)

SECTIONS {
    . = code_start;
    .text : { KEEP(*(.boot)) *(.text .text.*) }
    code_end = .;
    .rodata : { *(.rodata .rodata.* .srodata .srodata.*) }
    .eh_frame : { *(.eh_frame) }
    .ARM.exidx : { *(.ARM.exidx .ARM.exidx.*) }
    . = ram_start;
    .data : { *(.data .data.* .sdata .sdata.* .got) }
    .bss : { *(.bss .bss.* .sbss .sbss.*) }
    .stacks (NOLOAD) : ALIGN(16) {
        . += 32K;
        process_stack_top = .;
        . += 32K;
        stack_top = .;
    }
}
