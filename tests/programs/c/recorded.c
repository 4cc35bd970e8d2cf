/* Programs for `tickprof record`. */
#include "common.h"

#include <termios.h>

SPINNER(early)
SPINNER(late)

static void brief(void) {
    START();
    early(200000);
}

static void longer(void) { late(400000); }

/* Ends without a chance to complete its dump. */
static void killed(void) {
    early(300000);
    raise(SIGKILL);
}

static void terminated(void) {
    early(200000);
    raise(SIGTERM);
}

static void endless(void) {
    for (;;) late(1000);
}

static void stubborn(void) {
    signal(SIGTERM, SIG_IGN);
    printf("pid=%d\n", getpid());
    fflush(stdout);
    for (;;) late(1000);
}

static volatile sig_atomic_t heard[NSIG];

static void hear(int number) { heard[number]++; }

/* Prints how often it got each signal, up to the SIGTERM that ends it. */
static void counting(void) {
    signal(SIGINT, hear), signal(SIGUSR1, hear), signal(SIGTERM, hear);
    CHECK(write(1, "ready\n", 6) == 6);
    for (int reported = 0; !heard[SIGTERM]; early(1000))
        for (; reported < heard[SIGINT] + heard[SIGUSR1]; reported++) CHECK(write(1, "heard\n", 6) == 6);
    printf("int=%d usr1=%d term=%d\n", heard[SIGINT], heard[SIGUSR1], heard[SIGTERM]);
}

static void in_own_group(void) {
    CHECK(setpgid(0, 0) == 0);
    counting();
}

/* As a guest's console does, and then it is killed before it can undo that. */
static void raw(void) {
    struct termios modes;
    CHECK(tcgetattr(0, &modes) == 0);
    cfmakeraw(&modes);
    CHECK(tcsetattr(0, TCSANOW, &modes) == 0 && write(1, "<", 1) == 1);
    early(1200000);
    CHECK(write(1, ">", 1) == 1);
    raise(SIGKILL);
}

#ifdef LINKED
static void labeled(void) {
    early(200000);
    CHECK(tickprof_init_with(&(struct tickprof_options){.rate = 500}) == 0);
    tickprof_set_label(tickprof_name("request"));
    late(400000);
}
#define LINKED_SCENARIOS SCENARIO(labeled)
#else
#define LINKED_SCENARIOS
#endif

MAIN(SCENARIO(brief), SCENARIO(longer), SCENARIO(killed), SCENARIO(stubborn), SCENARIO(counting),
     SCENARIO(endless), SCENARIO(in_own_group), SCENARIO(raw), SCENARIO(terminated),
     LINKED_SCENARIOS)
