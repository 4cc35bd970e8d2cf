/* A chain of calls, to be built with each kind of unwind table. */

#include <signal.h>
#include <time.h>

#define APART __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")

APART static void innermost(long steps) {
    while (steps--) __asm__ volatile("");
}

APART static void middle(long steps) {
    volatile char room[200];
    room[0] = 0;
    innermost(steps + room[0]);
    NO_TAIL_CALL;
}

APART void outermost(long steps) {
    middle(steps);
    NO_TAIL_CALL;
}

APART static void handler(int signal) {
    outermost(100000L * signal);
    NO_TAIL_CALL;
}

APART void raise_a_signal(long steps) {
    (void)steps;
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    NO_TAIL_CALL;
}

APART void read_the_clock(long steps) {
    struct timespec now;
    for (long i = 0; i < steps / 100; i++) clock_gettime(CLOCK_MONOTONIC, &now);
}

#ifdef PROGRAM
#include <tickprof.h>

int main(void) {
    struct tickprof_options options = {.stop_after = 200};
    if (tickprof_init_with(&options) != 0) return 1;
    while (tickprof_is_running()) outermost(1000000);
    return 0;
}
#endif
