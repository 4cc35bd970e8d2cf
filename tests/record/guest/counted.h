/* Scenarios of a fixed amount of work, whose instructions are counted. `kernel.c` includes them. */
#if !defined(TURNS)
#define TURNS 1000
#endif

/* Written in assembly, so that their counts are known. */
void spin(word turns), poke(word turns, word device), stumble(word turns);
#define ASSEMBLY(name, code)                                                                       \
    __asm__(".text; .balign 4; .globl " #name "; .type " #name ", %function; " #name ": " code     \
            "; .size " #name ", . - " #name);

#if defined(__riscv)
/* 2 a turn and 1 more. Its loop starts at its entry. */
ASSEMBLY(spin, "1: addi a0, a0, -1; bnez a0, 1b; ret")
/* 5 a turn and 1 more, with a device in the middle of the block. */
ASSEMBLY(poke, "1: addi a0, a0, -1; lbu t0, 7(a1); addi t1, t0, 1; xor t1, t1, a0; bnez a0, 1b; ret")
/* 6 a turn and 4 more. Its load faults, and `skip` takes 4 to go on after the next instruction. */
ASSEMBLY(stumble, ".option push; .option norvc; lla t0, skip; csrw mtvec, t0;"
                  "1: addi a0, a0, -1; li t2, 8; lw t1, (t2); addi t1, t1, 1; addi t1, t1, 2; nop; bnez a0, 1b; ret;"
                  ".option pop")
ASSEMBLY(skip, "csrr t0, mepc; addi t0, t0, 8; csrw mepc, t0; mret")

#define TIME ((volatile unsigned *)0x200bff8)
#define ALARM ((volatile unsigned *)0x2004000)
APART __attribute__((interrupt("machine"), aligned(4))) void on_tick(void) {
    ALARM[1] = TIME[1], ALARM[0] = TIME[0] + 37, put('.');
}
static inline void start_ticks(void) {
    ALARM[0] = ALARM[1] = 0;
    __asm__ volatile("csrw mtvec, %0; csrs mie, %1; csrsi mstatus, 8" ::"r"(on_tick), "r"(0x80));
}
#elif defined(__aarch64__)
ASSEMBLY(spin, "1: subs x0, x0, 1; b.ne 1b; ret")
ASSEMBLY(poke, "1: subs x0, x0, 1; ldr w2, [x1, 24]; add w3, w2, 1; eor w3, w3, w0; b.ne 1b; ret")
/* Nothing answers at that address. */
ASSEMBLY(stumble, "adr x1, skip - 0x200; msr vbar_el1, x1; mov x2, 1 << 46;"
                  "1: sub x0, x0, 1; mov x3, 8; ldr w1, [x2]; add x3, x3, 1; add x3, x3, 2; nop; cbnz x0, 1b; ret")
__asm__(".balign 2048; .skip 0x200");
ASSEMBLY(skip, "mrs x4, elr_el1; add x4, x4, 8; msr elr_el1, x4; eret")
#else
#if defined(__x86_64__)
#define WIDE(name) "%r" #name
#else
#define WIDE(name) "%e" #name
#endif
/* They take their arguments in the same registers at either width. */
#define spin(turns) ({ word left = turns; __asm__ volatile("call spin" : "+D"(left)::"memory", "cc"); })
#define poke(turns, at) ({ word left = turns; __asm__ volatile("call poke" : "+D"(left) : "S"(at) : "memory", "cc", "eax"); })
ASSEMBLY(spin, "1: dec %edi; jnz 1b; ret")
ASSEMBLY(poke, "1: nop; mov (" WIDE(si) "), %eax; inc %eax; dec %edi; jnz 1b; ret")

/* Each turn of a `rep` is an instruction, and one with no turn is one. */
APART void repeat(word turns) {
    static char from[TURNS], to[TURNS];
    for (word length = 0; length <= turns; length += turns / 4) {
        void *source = from, *target = to;
        word left = length;
        __asm__ volatile("rep movsb" : "+S"(source), "+D"(target), "+c"(left)::"memory");
        target = to, left = length, to[turns / 2] = 1;
        __asm__ volatile("repe scasb" : "+D"(target), "+c"(left) : "a"(0) : "memory", "cc");
        target = to, left = length;
        __asm__ volatile("rep stosb; rep stosb" : "+D"(target), "+c"(left) : "a"(0) : "memory");
    }
}

/* Changes the instruction after its own store, at each turn. */
APART void rewrite(word turns) {
    __asm__ volatile("1: nop; incb 2f + 1; 2: mov $0, %%al; dec %0; jnz 1b" : "+r"(turns)::"eax", "memory", "cc");
}
#endif

APART unsigned fibonacci(unsigned number) {
    volatile unsigned sum = number < 2 ? number : fibonacci(number - 1) + fibonacci(number - 2);
    return sum;
}

APART unsigned landing(unsigned state) { return state * 5 + 1; }
APART unsigned leaping(unsigned state) { return landing(state ^ 3); }

static inline __attribute__((always_inline)) unsigned folded_in(unsigned state) {
    for (volatile int left = 3; left > 0; left--) state = state * 7 + 3;
    return state;
}

APART void prelude(word cpu) { spin(TURNS + cpu); STAY(); }
APART void finale(word cpu) { spin(TURNS + cpu); STAY(); }

APART unsigned piece_of_work(unsigned state) {
    for (int left = 12; left > 0; left--) state = leaping(folded_in(state));
    spin(TURNS);
    poke(TURNS, DEVICE);
#if defined(__x86_64__) || defined(__i386__)
    repeat(TURNS), rewrite(100);
#else
    stumble(100);
#endif
    return state + fibonacci(10);
}

APART void medley(word cpu) {
    prelude(cpu), piece_of_work(SEED), finale(cpu), switch_off();
}

/* The same, in a kernel that never exits. */
APART void endless_medley(word cpu) {
    for (;;) prelude(cpu), piece_of_work(SEED), finale(cpu);
}

/* Its `spin` makes a change of a known size. */
#if !defined(ROUNDS)
#define ROUNDS 100
#endif
APART void some_rounds(word cpu) {
    unsigned state = SEED + cpu;
    for (int left = ROUNDS; left > 0; left--) state = round_of_work(state);
    spin(TURNS);
    STAY();
}

APART void finite(word cpu) { some_rounds(cpu), say("done\n"), switch_off(); }

/* Calls, branches and memory, as most of a kernel's work is. */
APART void mixed(word cpu) {
    static char page[2][4096];
    for (int left = ROUNDS; left > 0; left--) fibonacci(17 + cpu), copy(page[0], page[1], page[1] + 4096);
    say("done\n"), switch_off();
}

APART void finite_then_asleep(word cpu) { some_rounds(cpu), say("done\n"), rest(); }

/* Waits for a key, and then works. */
APART void typed(word cpu) {
    while (get() < 0) {}
    finite(cpu);
}

#if defined(PROGRAMS)
/* So many programs take turns at one address. */
APART void some_programs(word cpu) {
    for (int left = ROUNDS; left > 0; left--) RUN(alpha), RUN(beta), RUN(stranger);
    switch_off(), say(cpu ? "" : "never");
}
#endif

#if defined(__riscv)
APART void interrupted(word cpu) {
    start_ticks(), some_rounds(cpu), poke(TURNS, DEVICE);
    __asm__ volatile("csrw mie, zero");
    switch_off();
}
APART void interrupted_then_idle(word cpu) { start_ticks(), finite_then_asleep(cpu); }

/* Reads a virtio disk again and again, and spins until each read is done. */
APART void reading(word cpu) {
    static volatile struct {
        struct { unsigned long long at; unsigned length; short flags, next; } parts[4];
        short available[(4096 - 64) / 2], used[2048];
    } queue __attribute__((aligned(4096)));
    static char buffer[16 + 512 + 1];
    volatile unsigned *disk = (void *)0x10008000;
    disk[0x28 / 4] = 4096, disk[0x38 / 4] = 4, disk[0x40 / 4] = (word)&queue >> 12, disk[0x70 / 4] = 7;
    for (int part = 0; part < 3; part++) {
        queue.parts[part].at = (word)buffer + (part > 0) * 16 + (part > 1) * 512;
        queue.parts[part].length = part == 0 ? 16 : part == 1 ? 512 : 1;
        queue.parts[part].flags = part == 0 ? 1 : part == 1 ? 3 : 2, queue.parts[part].next = part + 1;
    }
    for (short reads = 1; reads <= 20; reads++) {
        queue.available[1] = reads, disk[0x50 / 4] = cpu;
        while (queue.used[1] != reads) landing(cpu);
    }
    switch_off();
}

/* Each of four CPUs does its own amount of work, and the last to finish switches off. */
APART void crowd(word cpu) {
    static unsigned finished;
    spin(TURNS * (cpu + 1)), poke(TURNS, DEVICE), stumble(100), fibonacci(10 + cpu);
    if (__atomic_add_fetch(&finished, 1, __ATOMIC_SEQ_CST) == 4) switch_off();
}
#endif
