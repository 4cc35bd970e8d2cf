/* What the test programs share. Each has scenarios, of which its first argument chooses one. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tickprof.h"

/* A program that is not linked with the library has it preloaded. */
#ifdef LINKED
#define START() CHECK(tickprof_init() == 0)
#else
#define START()
#endif

#define CHECK(condition) ((condition) ? (void)0 : fail(#condition, __LINE__))
#define OWN_FRAME __attribute__((noipa, unused)) static
#define INLINE __attribute__((always_inline)) static inline
/* Keeps the call before it from being a jump. */
#define RETURN_HERE() __asm__ volatile("" ::: "memory")

OWN_FRAME void fail(const char *condition, int line) {
    printf("line %d: %s does not hold (errno %d)\n", line, condition, errno);
    exit(1);
}

INLINE long micros(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

INLINE long cpu_micros(void) { return micros(CLOCK_THREAD_CPUTIME_ID); }

/* Uses at least this much CPU time, and returns how much. */
INLINE long compute(long least) {
    long start = cpu_micros(), used;
    do {
        for (unsigned step = 0; step < 100000; step++) __asm__ volatile("" : "+r"(step));
    } while ((used = cpu_micros() - start) < least);
    return used;
}

#define SPINNER(name) OWN_FRAME long name(long least) { return compute(least); }

INLINE pthread_t start_thread(void *(*routine)(void *), void *argument) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, routine, argument) == 0);
    return thread;
}

/* Past the C library, where the profiler would keep its own signal out of the mask. */
INLINE void block_behind_our_back(const sigset_t *set) {
    CHECK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, set, NULL, 8) == 0);
}

INLINE void wait_for(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

struct scenario {
    const char *name;
    void (*run)(void);
};

#define SCENARIO(name) {#name, name}
#define MAIN(...)                                                                  \
    int main(int count, char **words) {                                            \
        static const struct scenario all[] = {__VA_ARGS__};                        \
        for (size_t at = 0; count > 1 && at < sizeof all / sizeof *all; at++)      \
            if (strcmp(words[1], all[at].name) == 0) return all[at].run(), 0;      \
        return 2;                                                                  \
    }
