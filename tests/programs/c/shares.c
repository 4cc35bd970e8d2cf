/* Programs that measure how their CPU time divides, and print `name=microseconds` for each part. */
#include "common.h"

SPINNER(early)
SPINNER(late)
SPINNER(elsewhere)

/* Shared with children. */
static _Atomic long *used;
enum { EARLY, LATE, ELSEWHERE };

static void begin(void) {
    used = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    START();
}

/* For work that must be noticed within a millisecond. A crowded host can take several to wake an idle
   virtual CPU, and with it the profiler's thread. */
static void keep_to_one_cpu(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

static long total(void) { return used[EARLY] + used[LATE] + used[ELSEWHERE]; }

static void end(void) {
    printf("early=%ld\nlate=%ld\nelsewhere=%ld\n", used[EARLY], used[LATE], used[ELSEWHERE]);
}

/* A read from a file is not cut short by a signal, so its sample waits for its end. */
OWN_FRAME long read_elsewhere(int file, char *room, size_t size) {
    long start = cpu_micros();
    CHECK(pread(file, room, size, 0) == (ssize_t)size);
    return cpu_micros() - start;
}

static void long_calls(void) {
    static char room[24 << 20];
    int file = memfd_create("data", 0);
    CHECK(write(file, memset(room, 1, sizeof room), sizeof room) == sizeof room);
    for (begin(); total() < 4000000;) {
        used[ELSEWHERE] += read_elsewhere(file, room, sizeof room);
        used[EARLY] += early(500 + rand() % 500);
        used[LATE] += late(500);
    }
    end();
}

static void *live_briefly(void *unused) {
    used[EARLY] += early(1500);
    used[LATE] += late(3500);
    return unused;
}

static void brief_threads(void) {
    keep_to_one_cpu();
    for (begin(); total() < 4000000;) {
        pthread_join(start_thread(live_briefly, NULL), NULL);
        used[ELSEWHERE] += elsewhere(5000);
    }
    end();
}

static void *work_in_a_crowd(void *unused) {
    used[EARLY] += early(10000);
    used[LATE] += late(25000);
    return unused;
}

static void many_busy_threads(void) {
    pthread_t threads[64];
    begin();
    for (int at = 0; at < 64; at++) threads[at] = start_thread(work_in_a_crowd, NULL);
    for (int at = 0; at < 64; at++) pthread_join(threads[at], NULL);
    used[ELSEWHERE] += elsewhere(1500000);
    end();
}

/* More threads than there are events, of which the last to start is the one that works. */
static void *sleep_forever(void *unused) {
    for (;;) pause();
    return unused;
}

static void *work_alone(void *unused) {
    used[EARLY] += early(300000);
    used[LATE] += late(700000);
    return unused;
}

static void one_among_many(void) {
    begin();
    for (int at = 0; at < 300; at++) start_thread(sleep_forever, NULL);
    pthread_join(start_thread(work_alone, NULL), NULL);
    used[ELSEWHERE] += elsewhere(500000);
    end();
}

static void brief_children(void) {
    char *const none[] = {NULL};
    keep_to_one_cpu();
    begin();
    for (int round = 0; round < 24; round++) {
        pid_t child = fork();
        if (child == 0) {
            used[EARLY] += early(20000);
            CHECK(execlp("no-such-program", "no-such-program", NULL) < 0 && errno == ENOENT);
            used[LATE] += late(20000);
            if (round % 4 == 1) execlp("true", "true", NULL);
            if (round % 4 == 2) execl("/bin/sh", "sh", "-c", "[ $6 = f ]", "sh", "a", "b", "c", "d", "e", "f", NULL);
            if (round % 4 == 3) execle("/bin/sh", "sh", "-c", "[ -z \"$TICKPROF_OUT\" ]", NULL, none);
            _exit(round % 4);
        }
        wait_for(child);
        used[ELSEWHERE] += elsewhere(40000);
    }
    end();
}

/* Real time, so that it stays in step whatever else happens. */
OWN_FRAME void spin_early(long until) { while (micros(CLOCK_MONOTONIC) < until) {} }
OWN_FRAME void spin_late(long until) { while (micros(CLOCK_MONOTONIC) < until) {} }

/* Long enough for chance to move a share by only half a point. */
static void cycle_of_one_period(void) {
    for (begin(); total() < 12000000;) {
        long cycle = micros(CLOCK_MONOTONIC) / 1000 * 1000, start = cpu_micros();
        spin_early(cycle + 250);
        long middle = cpu_micros();
        spin_late(cycle + 1000);
        used[EARLY] += middle - start;
        used[LATE] += cpu_micros() - middle;
    }
    end();
}

static void *work_with_signals_blocked(void *unused) {
    sigset_t all;
    sigfillset(&all);
    block_behind_our_back(&all);
    used[LATE] += late(500000);
    return unused;
}

static void cannot_be_sampled(void) {
    begin();
    pthread_join(start_thread(work_with_signals_blocked, NULL), NULL);
    used[EARLY] += early(1000000);
    end();
}

OWN_FRAME void wait_on_a_pipe(int descriptor) { CHECK(read(descriptor, &descriptor, 1) == 1); }

OWN_FRAME void wait_with_a_variable_frame(int size) {
    char room[size];
    __asm__ volatile("" ::"r"(room) : "memory");
    CHECK(poll(NULL, 0, 2) == 0);
    RETURN_HERE();
}

static void *wait_in_turns(void *descriptor) {
    for (int round = 0; round < 200; round++) {
        wait_on_a_pipe((long)descriptor);
        wait_with_a_variable_frame(16 + round * 8);
    }
    return NULL;
}

static void waits(void) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t waiter = start_thread(wait_in_turns, (void *)(long)ends[0]);
    for (int round = 0; round < 200; round++) CHECK(usleep(5000) == 0 && write(ends[1], "", 1) == 1);
    pthread_join(waiter, NULL);
}

MAIN(SCENARIO(long_calls), SCENARIO(brief_threads), SCENARIO(many_busy_threads), SCENARIO(one_among_many),
     SCENARIO(brief_children), SCENARIO(cycle_of_one_period), SCENARIO(cannot_be_sampled), SCENARIO(waits))
