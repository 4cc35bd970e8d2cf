/* Turns paging on with the empty `table`. All stays where it is, and the kernel also lies so many
   bytes further up as this returns. */
__attribute__((noinline, unused)) static word map_twice(volatile word *table) {
#if defined(__x86_64__)
    extern volatile word gigabytes[];
    for (word page = 0; page < 512; page++) table[page] = page << 21 | 0x83;
    gigabytes[2] = (word)table | 3;
    return 0x80000000;
#elif defined(__i386__)
    table[0] = table[0x300] = 0x83;
    __asm__ volatile("mov %0, %%cr4; mov %1, %%cr3; mov %2, %%cr0" ::"r"(0x10), "r"(table), "r"(0x80000011));
    return 0xc0000000;
#elif defined(__aarch64__)
    table[0] = 0x401, table[1] = table[2] = 0x40000405;
    __asm__ volatile("msr mair_el1, %0; msr tcr_el1, %1; msr ttbr0_el1, %2; isb; msr sctlr_el1, %3; isb" ::"r"(0xff00UL),
                     "r"(1UL << 23 | 25), "r"(table), "r"(0x30d00801UL));
    return 0x40000000;
#else
    int shift = sizeof(word) == 8 ? 30 : 22;
    table[DEVICE >> shift] = DEVICE >> shift << shift >> 2 | 0xcf;
    table[0x80000000 >> shift] = table[0xc0000000 >> shift] = 0x80000000 >> 2 | 0xcf;
    word satp = ~(-1UL >> 1) | (word)table >> 12;
    /* Machine mode has no paging, so it goes on as the supervisor. */
    __asm__ volatile("csrw satp, %0; csrw pmpaddr0, %1; csrwi pmpcfg0, 0x1f; csrw mstatus, %2;"
                     "lla t0, 1f; csrw mepc, t0; mret; 1:" ::"r"(satp), "r"(-1UL), "r"(1 << 11) : "t0");
    return 0x40000000;
#endif
}
