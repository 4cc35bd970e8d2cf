/* What every board runs: rounds of work that is split 60/30/10, and of traps whose handlers work too. */

#include "board.h"

#define APART __attribute__((noipa))
/* It keeps a call from being the last thing that its function does. */
#define STAY() __asm__ volatile("")

static volatile unsigned sink;

APART static void stir(unsigned turns) {
    while (turns--) sink = sink * 5 + 1;
}

#define WORK(name, turns) APART void name(void) { stir(turns); STAY(); }
WORK(work_60, 60000)
WORK(work_30, 30000)
WORK(work_10, 10000)
WORK(in_call, 20000)
WORK(in_interrupt, 20000)

APART void calls_system(void) {
#ifdef __ARM_FP
    /* With an FPU in use, a Cortex-M pushes a larger frame. */
    volatile float live = 1.5f;
    live = live * live;
#endif
    SYSTEM_CALL();
    STAY();
}

APART void round_of_work(void) {
    work_60();
    work_30();
    work_10();
    calls_system();
    STAY();
}

APART void rests(void) { STAY(); }

APART void task(void) {
    for (;;) {
        round_of_work();
        round_of_work();
        rests();
    }
}

/* A system call, which an interrupt breaks into. */
APART void serve(void) {
    in_call();
    RAISE_INTERRUPT();
    STAY();
}

#ifdef __arm__
/* Each entry of `.ARM.exidx` names one of these. */
void __aeabi_unwind_cpp_pr0(void) {}
void __aeabi_unwind_cpp_pr1(void) {}
#endif
