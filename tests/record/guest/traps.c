/* A kernel that takes system calls, faults and nested interrupts, all of its own making, from the
   program of caller.c. Each architecture's traps are in another style: see traps.S. */
#include "traps.h"
#include "board.h"

void on_stack(void (*function)(void), void *top);
extern const char program[], program_end[];
__asm__(".pushsection .rodata; program: .incbin \"caller.bin\"; program_end: .popsection");

static volatile int nests;
static word interrupt_stack[512] __attribute__((aligned(16)));
static void raise(void), acknowledge(void), let_in(void), yield(void), call_firmware(void);

static void load(volatile char *to) {
    for (const char *from = program; from < program_end;) *to++ = *from++;
}

APART void interrupted_again(void) { raise(), let_in(), STAY(); }

APART void interrupt(void) {
    acknowledge();
    stir(1);
    if (nests) nests = 0, on_stack(interrupted_again, interrupt_stack + 512);
    STAY();
}

APART void fault(void) { stir(2), STAY(); }
APART void work(void) { stir(3), STAY(); }
APART void nest(void) { stumble(), call_firmware(), nests = 1, raise(), let_in(), STAY(); }

APART void system_call(word service) {
    if (service == WORK) work();
    if (service == NEST) nest();
    if (service == PEND) raise();
    if (service == YIELD) yield();
    STAY();
}

#if defined(__x86_64__) || defined(__i386__)

#define APIC(offset) (*(volatile unsigned *)(0xfee00000UL + offset))
static void raise(void) { APIC(0x300) = 1 << 18 | 32; }
static void acknowledge(void) { APIC(0xb0) = 0; }
static void let_in(void) { __asm__ volatile("sti; nop; nop; cli"); }
static void call_firmware(void) {}
APART static void yield(void) { STAY(); }

void vector_13(), vector_32(), vector_128(), run_program(word entry, word stack);
__attribute__((noreturn)) void leave(void *frame);
extern volatile unsigned long long gdt[];
static unsigned task[26];
static word gates[256][2];
word trap_stack[1024] __attribute__((aligned(16)));

#if defined(__x86_64__)
__attribute__((interrupt)) void vector_compiled(word *frame, word code) { fault(), *(volatile word *)frame += 2; }
#define vector_13 vector_compiled
#else
struct frame { word di, si, bp, sp, bx, dx, cx, ax, ds, vector, code, ip; };

APART void trap(struct frame *frame) {
    if (frame->vector == 128) system_call(frame->ax);
    if (frame->vector == 32) interrupt();
    if (frame->vector == 13) fault(), frame->ip += 2;
#if defined(ONE_WAY)
    leave(frame);
#endif
}
#endif

static void set_gate(int number, void *handler, word ring) {
    volatile unsigned *gate = (unsigned *)gates[number];
    gate[0] = 8 << 16 | ((word)handler & 0xffff), gate[1] = ((word)handler & 0xffff0000) | ring << 13 | 0x8e00;
}

static void start(void) {
    struct __attribute__((packed)) { short limit; void *base; } table = {sizeof gates - 1, gates};
    set_gate(13, vector_13, 0), set_gate(32, vector_32, 0);
#if defined(__i386__)
    set_gate(128, vector_128, 3), task[2] = 16;
#endif
    task[1] = (word)(trap_stack + 1024);
    gdt[5] = 0x890000000067ULL | (unsigned long long)(word)task << 16;
    out(0x21, -1), out(0xa1, -1), APIC(0xf0) = 0x1ff;
    __asm__ volatile("lidt %0; ltr %w1" ::"m"(table), "r"(40) : "memory");
    load((char *)PROGRAM);
    run_program(PROGRAM, PROGRAM + 0x10000);
}

#elif defined(__aarch64__)

#define GIC(offset) (*(volatile unsigned *)(0x8000000UL + offset))
static void raise(void) { GIC(0xf00) = 2 << 24; }
static void acknowledge(void) { GIC(0x10010) = GIC(0x1000c); }
static void let_in(void) { __asm__ volatile("msr daifclr, 2; isb; msr daifset, 2"); }
static void call_firmware(void) {}
APART static void yield(void) { STAY(); }
void run_program(word entry, word stack);

APART void exception(word *frame) {
    word syndrome;
    __asm__ volatile("mrs %0, esr_el1" : "=r"(syndrome));
    if (syndrome >> 26 == 0x15) system_call(frame[0]);
    else fault(), frame[22] += 4;
    STAY();
}

static void start(void) {
    GIC(0) = GIC(0x100) = GIC(0x10000) = 1, GIC(0x10004) = 0xff;
    load((char *)PROGRAM);
    run_program(PROGRAM, PROGRAM + 0x10000);
}

#else

#define READ(name) ({ word value; __asm__ volatile("csrr %0, " #name : "=r"(value)); value; })
#define WRITE(name, value) ({ __asm__ volatile("csrw " #name ", %0" ::"r"(value)); })
static void raise(void) { WRITE(sip, 2); }
static void acknowledge(void) { WRITE(sip, 0); }
static void let_in(void) { __asm__ volatile("csrsi sstatus, 2; nop; csrci sstatus, 2"); }
APART static void call_firmware(void) { __asm__ volatile("at_call: ecall"); }
APART void firmware(void) { stir(4), WRITE(mepc, READ(mepc) + 4); }

/* Two copies of the program run. Only its own tables map each one, and its frame at FRAME. */
#define FRAME 0x800000
#define ENTRIES (4096 / sizeof(word))
static struct process {
    word tables[3][ENTRIES], stack[ENTRIES], *frame, satp, pc;
} __attribute__((aligned(4096))) processes[2], *volatile current = processes;
void vector_user(void), vector_kernel(void), leave(word satp), user_trap(void);

APART static void yield(void) { current = &processes[current == processes]; }
APART struct process *running(void) { return current; }

APART __attribute__((noreturn)) void back_to_program(void) {
    struct process *process = running();
    process->frame[0] = (word)(process->stack + ENTRIES), process->frame[4] = (word)user_trap;
    WRITE(stvec, vector_user), WRITE(sepc, process->pc), WRITE(sstatus, READ(sstatus) & ~0x100);
    register word satp __asm__("a0") = process->satp;
    __asm__ volatile("jr %0" ::"r"(leave), "r"(satp) : "memory");
    __builtin_unreachable();
}

APART void user_trap(void) {
    WRITE(stvec, vector_kernel);
    struct process *process = running();
    word cause = READ(scause);
    process->pc = READ(sepc);
    if (cause == 8) process->pc += 4, system_call(process->frame[10]);
    else if ((long)cause < 0) interrupt();
    else fault(), process->pc += cause == 12 ? 0 : 4;
    back_to_program();
}

APART void kernel_trap(void) {
    word pc = READ(sepc), status = READ(sstatus);
    if ((long)READ(scause) < 0) interrupt();
    else fault(), pc += 4;
    WRITE(sepc, pc), WRITE(sstatus, status);
}

static void start(void) {
    int is_wide = sizeof(word) == 8, shift = is_wide ? 21 : 22;
    for (word index = 0; index < 2; index++) {
        struct process *process = &processes[index];
        word *top = process->tables[0], *low = process->tables[is_wide], ram = 0x80400000 + (index << 23);
        if (is_wide) top[0] = (word)low >> 2 | 1;
        top[0x80000000 >> (is_wide ? 30 : 22)] = 0x80000000 >> 2 | 0xcf;
        low[PROGRAM >> shift] = ram >> 2 | 0xdf, low[FRAME >> shift] = (ram + 0x400000) >> 2 | 0xc7;
#if defined(ABSENT)
        for (word page = 0; page < 16; page++) process->tables[2][page] = page == 1 ? 0 : (ram >> 12 | page) << 10 | 0xdf;
        low[PROGRAM >> shift] = (word)process->tables[2] >> 2 | 1;
#endif
        process->frame = (word *)(ram + 0x400000), process->frame[2] = PROGRAM + 0x10000;
        process->satp = ~(-1UL >> 1) | (word)top >> 12, process->pc = PROGRAM;
        load((char *)ram);
    }
    WRITE(sie, 2);
    back_to_program();
}
#endif

APART void kernel_main(void) {
    for (const char *text = "working\n"; *text;) put(*text++);
    start();
    STAY();
}
