/* A program as it was written against the release's header. It ends as its argument says. */

#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "tickprof.h"

__attribute__((noipa)) void crunch(void) {
    for (volatile int step = 0; step < 500000; step++) {}
}

__attribute__((noipa)) void descend(int depth) {
    volatile char room[1024];
    room[0] = 0;
    depth ? descend(depth - 1) : crunch();
    room[0]++;
}

static void with_options(void) {
    struct tickprof_options options = {
        .flags = TICKPROF_SOURCE_TIMERS, .rate = 200, .in_memory_kib = 1024, .stop_after = 25};
    struct tickprof_core_status status;
    assert(tickprof_init_with(&options) == 0 && tickprof_mark("begun") == 0);
    tickprof_set_label(tickprof_name("request"));
    while (tickprof_is_running()) crunch();
    assert(tickprof_get_status(&status) == 0 && status.state == TICKPROF_STOPPED_AT_LIMIT);
    assert(status.rate == 200 && tickprof_finish() == 0);
}

int main(int count, char **words) {
    const char *way = count > 1 ? words[1] : "";
    struct sigaction action;
    if (strcmp(way, "options") == 0) return with_options(), 0;
    if (strcmp(way, "preloaded") != 0) assert(tickprof_init() == 0);
    while (clock() < CLOCKS_PER_SEC / 10) descend(strcmp(way, "deep") == 0 ? 16 : 0);
    sigaction(SIGUSR2, NULL, &action);
    if (action.sa_handler != SIG_DFL) puts("SIGUSR2 is taken");
    if (strcmp(way, "terminated") == 0) raise(SIGTERM);
    return 0;
}
