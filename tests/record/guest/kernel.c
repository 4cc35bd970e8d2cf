/* A kernel with no profiler in it. It runs the function that the macro SCENARIO names.

   It has no timer, and `work_60`, `work_30` and `work_10` repeat one loop in rounds that are far
   shorter than a host's time slice. So their split holds on a busy host too. */
#include "board.h"
#include "paging.h"

#define APART __attribute__((noinline, noipa))
/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")

#if !defined(SEED)
#define SEED 1
#endif

void run_user(void *entry);
void spin_with_stack_at(word address, word turns);
extern char image_start[], image_end[];

#if defined(SHIFTED)
/* As a change to the source would, this moves all that follows. */
APART unsigned added(unsigned state) { return state * 77777 + (state >> 3); }
#endif

#if !defined(STIRS)
#define STIRS 2000
#endif

APART unsigned stir(unsigned state) {
    for (int turn = 0; turn < STIRS; turn++) state ^= state << 13, state ^= state >> 17, state ^= state << 5;
    return state;
}

/* Its frame has a size that only the run knows. */
APART unsigned batch(unsigned state) {
    volatile unsigned room[state % 8 + 1];
    room[0] = stir(state);
    return room[0];
}

#define WORK(name, batches)                                                                        \
    APART unsigned name(unsigned state) {                                                          \
        for (volatile int left = batches; left > 0; left--) state = batch(state);                  \
        return state;                                                                              \
    }
#if defined(SWAPPED)
WORK(work_30, 3)
WORK(work_60, 6)
#else
WORK(work_60, 6)
WORK(work_30, 3)
#endif
WORK(work_10, 1)

APART unsigned round_of_work(unsigned state) { return work_10(work_30(work_60(state))) | 1; }

static void say(const char *text) {
    while (*text) put(*text++);
}

APART void split(word cpu) {
    say("working\n");
    for (unsigned state = SEED + cpu;;) state = round_of_work(state);
}

#if !defined(ROUNDS)
#define ROUNDS 10000
#endif

/* A fixed amount of work. */
APART void rounds(word cpu) {
    if (cpu) return;
    say("working\n");
    unsigned state = SEED;
    for (int left = ROUNDS; left > 0; left--) state = round_of_work(state);
    say("done\n");
    exit_with_7();
}

/* Works, and sends back what is typed in capitals, until a full stop or an exclamation mark. */
APART void echo(word cpu) {
    say("working\n");
    for (unsigned state = SEED + cpu;; state = round_of_work(state)) {
        int letter = get();
        if (letter == '.') exit_with_7();
        if (letter == '!') switch_off();
        if (letter >= 0) put(letter & ~0x20);
    }
}

APART unsigned descend(unsigned depth) {
    unsigned state = depth > 0 ? descend(depth - 1) : 1;
    while (depth == 0) state = stir(state);
    STAY();
    return state;
}

APART void deep(word cpu) { say("working\n"), descend(300 + cpu), say("never"); }

/* Writes over its own return address, wherever that is. */
APART void smash(unsigned state) {
    word *top = __builtin_dwarf_cfa();
    for (volatile word *slot = top - 4; slot < top; slot++) *slot = 0x1234;
    for (;;) state = stir(state);
}

APART void smashed(word cpu) { say("working\n"), smash(SEED + cpu), say("never"); }

APART void rest(void) {
    for (;;) sleep();
}

APART void second_cpu(unsigned state) {
    for (;;) state = work_10(state);
}

APART void several_cpus(word cpu) {
    if (cpu == 0) split(cpu);
    if (cpu == 1) second_cpu(SEED);
    rest();
    STAY();
}

APART void asleep(word cpu) { say("working\n"), rest(), say(cpu ? "" : "never"); }

APART void hang(void) {
    for (volatile int is_held = 1; is_held;) {}
}

/* Unlike `hang`, it keeps changing its registers. */
APART void panic(unsigned state) {
    for (;;) state = stir(state);
}

#define THEN(name, end)                                                                            \
    APART void name(word cpu) {                                                                    \
        for (int left = cpu ? 0 : 300; left > 0; left--) round_of_work(left);                      \
        if (!cpu) say("working\n"), end, say("never");                                             \
    }
THEN(hangs, hang())
THEN(panics, panic(SEED))

#if defined(__riscv)
/* As kernels do, it waits with interrupts off. Its timer wakes it 20 times a second. */
APART void ticking(word cpu) {
    volatile unsigned long long *now = (void *)0x200bff8, *alarm = (void *)0x2004000;
    if (!cpu) say("working\n");
    __asm__ volatile("csrw mie, %0" ::"r"(0x80));
    while (!cpu) *alarm = *now + 500000, sleep();
}
#endif

/* Waits for an event that never comes. */
APART void listening(word cpu) {
    say("working\n");
#if defined(__x86_64__)
    __asm__ volatile("monitor; 1: mwait; jmp 1b" ::"a"(image_start), "c"(0), "d"(cpu));
#elif defined(__aarch64__)
    __asm__ volatile("1: wfe; b 1b" ::"r"(cpu));
#endif
}

APART void wild_stack(word cpu) {
    say("working\n");
    for (;;) spin_with_stack_at(DEVICE + cpu, 100000), spin_with_stack_at(DEVICE + 64, 100000);
}

/* Calls `entry` on the stack that ends at `top`, and never comes back. */
APART void start_thread(void (*entry)(word), word *top) {
#if defined(__x86_64__)
    __asm__ volatile("mov %0, %%rsp; call *%1; ud2" ::"r"(top), "r"(entry));
#elif defined(__i386__)
    __asm__ volatile("mov %0, %%esp; call *%1; ud2" ::"r"(top), "r"(entry));
#elif defined(__aarch64__)
    __asm__ volatile("mov sp, %0; blr %1; udf 0" ::"r"(top), "r"(entry));
#elif defined(__riscv)
    __asm__ volatile("mv sp, %0; jalr %1; unimp" ::"r"(top), "r"(entry));
#endif
}

static word thread_stacks[3][512] __attribute__((aligned(16)));
static unsigned turn;
static void helper(word);

/* Two workers and a helper take turns, each on a stack of its own. */
APART static void worker(word unused) {
    turn = (turn + 1) % 3, round_of_work(1);
    start_thread(turn == 2 ? helper : worker, thread_stacks[turn] + 500);
    STAY();
}

APART static void helper(word unused) {
    turn = 0, round_of_work(1);
    start_thread(worker, thread_stacks[0] + 500);
    STAY();
}

APART void threads(word cpu) { say("working\n"), start_thread(worker, thread_stacks[cpu] + 500), say("never"); }

static void copy(volatile char *to, const char *from, const char *end) {
    while (from < end) *to++ = *from++;
}

/* Runs a copy of itself, 2 MiB further up. */
APART void moved(word cpu) {
    copy(image_start + 0x200000, image_start, image_end);
    ((void (*)(word))((word)split + 0x200000))(cpu);
    STAY();
}

/* Runs at a second address, through page tables. */
APART void mapped(word cpu) {
    static word table[4096 / sizeof(word)] __attribute__((aligned(4096)));
    ((void (*)(word))((word)split + map_twice(table)))(cpu);
    STAY();
}

#if defined(__aarch64__) || defined(__riscv)
APART void hypercall(void) {
#if defined(__aarch64__)
    __asm__ volatile("hvc 0" ::: "x30", "memory");
#else
    __asm__ volatile("ecall" ::: "ra", "memory");
#endif
}

/* Under a hypervisor, which keeps only the registers that a function does. */
APART void hypercalls(word cpu) {
    say("working\n");
    for (unsigned state = SEED + cpu;; hypercall()) state = round_of_work(state);
}
#endif

#if defined(LOADED)
/* Works for a moment, and starts the kernel that lies at LOADED. */
APART void loader(word cpu) {
    unsigned state = SEED;
    for (int left = 10000; left > 0; left--) state = stir(state);
    ((void (*)(word))LOADED)(cpu);
    STAY();
}
#endif

#if defined(MODULES)
/* Three images lie further up. Two of them take turns at one place. */
APART void modules(word cpu) {
    say("working\n");
    for (unsigned turn = 0; !cpu; turn = (turn + 1) % 3) {
        char *image = (char *)MODULES + 0x20000 + turn * 0x2000, *place = (char *)MODULES + turn / 2 * 0x10000;
        copy(place, image, image + 0x2000);
        ((unsigned (*)(unsigned))place)(SEED);
    }
}
#endif

#if defined(PROGRAMS)
#define PROGRAM(name)                                                                              \
    extern const char name[], name##_end[];                                                        \
    __asm__(".pushsection .rodata; " #name ": .incbin \"" #name ".bin\"; " #name "_end: .popsection");
PROGRAM(alpha) PROGRAM(beta) PROGRAM(stranger)

#define RUN(name) copy((char *)PROGRAMS, name, name##_end), run_user((void *)PROGRAMS)

APART void end_round(void) { say("round\n"); }

/* Three programs take turns at one address. */
APART void programs(word cpu) {
    while (!cpu) RUN(alpha), RUN(beta), RUN(stranger), end_round();
}
#endif

#if defined(__x86_64__) || defined(__i386__)
APART void crash(word cpu) {
    say("working\n");
    unsigned state = SEED + cpu;
    for (int left = 6000; left > 0; left--) state = round_of_work(state);
    triple_fault();
}

/* Works at one of many depths of the stack. */
APART unsigned far_down(unsigned state) {
    volatile unsigned room[state % 15000 + 1];
    room[0] = stir(state);
    return room[0];
}

/* Prints a star for each press or release of a key, and exits at Escape. */
APART void keyboard(word cpu) {
    say("working\n");
    for (unsigned state = SEED + cpu;; state = far_down(state)) {
        int code = get_key();
        if (code == 1) exit_with_7();
        if (code >= 0) put('*');
    }
}

/* Reads the first sector of the first disk, again and again. */
APART void disk(word cpu) {
    say("working\n");
    while (!cpu) {
        out(0x1f6, 0xe0), out(0x1f2, 1), out(0x1f3, 0), out(0x1f4, 0), out(0x1f5, 0), out(0x1f7, 0x20);
        while ((in(0x1f7) & 0x88) != 8) {}
        for (int left = 256; left > 0; left--) __asm__ volatile("inw %%dx, %%ax" ::"d"(0x1f0) : "eax");
    }
}
#endif

#if defined(__riscv)
/* Works, starts a kernel at 0x80200000 as the supervisor, and is slow to answer its calls. */
APART void firmware(word cpu) {
    for (int left = 1000; left > 0; left--) cpu = round_of_work(cpu);
    __asm__ volatile("lla t0, 1f; csrw mtvec, t0; csrw pmpaddr0, %0; csrwi pmpcfg0, 0x1f;"
                     "csrw mstatus, %1; csrw mepc, %2; li a0, 0; mret;"
                     ".balign 4; 1: li a0, 200000; 2: addi a0, a0, -1; bnez a0, 2b;"
                     "csrr a0, mepc; addi a0, a0, 4; csrw mepc, a0; mret" ::"r"(-1UL),
                     "r"(1 << 11), "r"(0x80200000UL), "r"(cpu) : "t0", "a0");
}

APART void ask_many(void) {
    for (int left = 2000; left > 0; left--) __asm__ volatile("li a7, 0x10; li a6, 0; ecall" ::: "a0", "a1", "a6", "a7");
}

/* Under OpenSBI: asks it for its version, again and again. */
APART void firmware_calls(word cpu) {
    say("working\n");
    for (;;) ask_many();
}

/* Data lies between a handler's last call and a thread's root, as Clang's checks of types put it. */
__asm__(".balign 4; .type fatal_trap, @function; fatal_trap: csrr a0, mepc; call rest\n"
        ".size fatal_trap, . - fatal_trap; .word 0x00150513\n"
        ".type lone_root, @function; lone_root: call split; .size lone_root, . - lone_root");

APART void data_between(word cpu) {
    __asm__ volatile("lla t0, fatal_trap; csrw mtvec, t0; lla t0, lone_root; jr t0" ::"r"(cpu) : "t0");
}
#endif

#if defined(COUNTED)
#include "counted.h"
#endif

APART void kernel_main(word cpu) {
    SCENARIO(cpu);
    rest();
}
