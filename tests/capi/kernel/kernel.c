#include "kernel.h"

__attribute__((aligned(4096))) word boot_stack[STACK_WORDS];

/* A kernel's own, which the library must not clash with. */
void *memset(void *to, int byte, tickprof_size size) {
    while (size--) ((volatile char *)to)[size] = byte;
    return to;
}

void *memcpy(void *to, const void *from, tickprof_size size) {
    while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
    return to;
}

static void print(const char *text) {
    while (*text) serial_putc(*text++);
}

void panic(const char *why) {
    print("panic: ");
    print(why);
    power_off();
}

void finish(void) {
    CHECK(boot_stack[0] == 0);
    power_off();
}

word random_below(word limit) {
    static tickprof_u64 state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (word)(state >> 33) % limit;
}

APART void spin(word rounds) {
    while (rounds--) __asm__ volatile("");
}

/* The empty statement keeps the call from becoming a jump. */
#define WORK(share) \
    APART void work_##share(word size) { spin(share * size); __asm__ volatile(""); }
WORK(60)
WORK(30)
WORK(10)

/* Its length varies, so that a periodic timer cannot fall into step with it. */
APART void workload(void) {
    word size = 100 + random_below(200);
    work_60(size);
    work_30(size);
    work_10(size);
    __asm__ volatile("");
}
