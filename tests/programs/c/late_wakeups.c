/* A host that takes 20 ms to wake each of the profiler's threads. Link it with -rdynamic. */
#include "common.h"

#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

SPINNER(late)

/* While this is set, it does not wake the collector at all. */
static _Atomic int is_stalled;

static int is_collector(void) {
    char name[16];
    prctl(PR_GET_NAME, name);
    return strcmp(name, "tickprof-write") == 0;
}

long syscall(long number, ...) {
    static long (*original)(long, ...);
    if (!original) original = dlsym(RTLD_NEXT, "syscall");
    long words[6];
    va_list list;
    va_start(list, number);
    for (int at = 0; at < 6; at++) words[at] = va_arg(list, long);
    va_end(list);
    long result = original(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (number == SYS_futex && (words[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET && gettid() != getpid())
        do usleep(20000); while (is_stalled && is_collector());
    return result;
}

static void failed_execs(void) {
    for (int round = 0; round < 10; round++) {
        CHECK(execlp("no-such-program", "no-such-program", NULL) < 0);
        late(40000);
    }
}

static void outruns_the_collector(void) {
    late(50000);
    is_stalled = 1;
    late(800000);
    is_stalled = 0;
}

MAIN(SCENARIO(failed_execs), SCENARIO(outruns_the_collector))
