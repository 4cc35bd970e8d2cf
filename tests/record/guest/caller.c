/* A program for the kernel of traps.c. It asks for each of its services in turn, and takes a fault. */
#include "traps.h"

APART word call(word service) {
#if defined(__x86_64__)
    __asm__ volatile("at_call: syscall" : "+D"(service)::"rax", "rcx", "rdx", "rsi", "r8", "r9", "r10", "r11");
#elif defined(__i386__)
    __asm__ volatile("at_call: int $0x80" : "+a"(service));
#elif defined(__aarch64__)
    register word x0 __asm__("x0") = service;
    __asm__ volatile("at_call: svc 0" : "+r"(x0));
#else
    register word a0 __asm__("a0") = service;
    __asm__ volatile("at_call: ecall" : "+r"(a0));
#endif
    return service;
}

APART void ask(word service) { call(service), STAY(); }

void absent(void);

APART void program_main(void) {
#if defined(ABSENT)
    for (;;) absent();
#endif
    for (unsigned state = 1;;) state = stir(state), ask(WORK), ask(NEST), ask(PEND), stumble(), ask(YIELD);
}

#if defined(ABSENT)
/* It has the second page to itself, which the kernel never maps. */
APART __attribute__((section(".text.absent"), aligned(4096))) void absent(void) { STAY(); }
#endif

__asm__(".pushsection .boot, \"ax\"; .globl _start; _start: "
#if defined(__aarch64__)
        "bl program_main"
#else
        "call program_main"
#endif
        "; .popsection");
