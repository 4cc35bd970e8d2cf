/* A firmware without frame pointers, ported by the guide's lines. */

#include "tickprof.h"

typedef tickprof_word word;

extern char code_start[], code_end[], ram_start[], process_stack_top[], stack_top[];
#define CODE_START ((word)code_start)
#define CODE_END ((word)code_end)
#define RAM_START ((word)ram_start)
#define RAM_END ((word)stack_top)
#define RAM_OFFSET 0
#define SAMPLES 5000

static void serial_putc(char letter);
static void power_off(void);

void *memset(void *to, int byte, tickprof_size size) {
    while (size--) ((volatile char *)to)[size] = byte;
    return to;
}

/* The empty statements keep calls from becoming jumps. */
__attribute__((noinline)) void spin(word rounds) {
    while (rounds--) __asm__ volatile("");
}

#define WORK(share) \
    __attribute__((noinline)) void work_##share(word size) { spin(share * size); __asm__ volatile(""); }
WORK(60)
WORK(30)
WORK(10)

/* Its length varies, so that a periodic timer cannot fall into step with it. Its frame does too, so
 * that only the frame pointer leads to its caller. */
__attribute__((noinline)) void workload(void) {
    static tickprof_u32 state = 1;
    state = state * 1664525 + 1013904223;
    word size = 200 + (state >> 24);
    volatile char room[size];
    room[0] = 0;
    work_60(size + room[0]);
    work_30(size);
    work_10(size);
    __asm__ volatile("");
}

static void print(const char *text) {
    while (*text) serial_putc(*text++);
}

static void panic(const char *why) {
    print("panic: ");
    print(why);
    power_off();
}

#if defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M'
#include "cortex_m.c"
#else
#include "others.c"
#endif
