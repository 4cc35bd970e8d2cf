/* What is hard to see from outside. Each prints the CPU time of its parts, as `name=microseconds`. */
#include "common.h"

SPINNER(steady)
SPINNER(brief)

static void say(const char *name, long value) { printf("%s=%ld\n", name, value); }

static void *brief_thread(void *sum) {
    brief(400);
    *(long *)sum += cpu_micros();
    return NULL;
}

/* Half of the time is in threads that live less than a period. */
static void brief_threads(void) {
    long in_threads = 0, in_main = 0;
    for (int round = 0; round < 800; round++) {
        pthread_join(start_thread(brief_thread, &in_threads), NULL);
        in_main += steady(400);
    }
    say("brief", in_threads), say("steady", in_main);
}

OWN_FRAME long faulting(long least) {
    long start = cpu_micros(), bytes = 4 << 20;
    while (cpu_micros() - start < least) {
        volatile char *pages = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        madvise((void *)pages, bytes, MADV_NOHUGEPAGE);
        for (long at = 0; at < bytes; at += 4096) pages[at] = 1;
        munmap((void *)pages, bytes);
    }
    return cpu_micros() - start;
}

static void faults(void) { say("faulting", faulting(400000)), say("steady", steady(400000)); }

static void brief_process(void) { say("steady", steady(2000)); }

/* The pages of its buffer are never touched. */
OWN_FRAME void roomy(void) {
    char buffer[40000];
    __asm__ volatile("" ::"r"(buffer) : "memory");
    steady(600000);
    RETURN_HERE();
}

OWN_FRAME void deep(int levels) {
    char buffer[1024];
    explicit_bzero(buffer, sizeof buffer);
    levels ? deep(levels - 1) : (void)brief(200000);
    RETURN_HERE();
}

static void large_stacks(void) { roomy(), deep(100); }

/* Code with no file, which is named only at the end, as Java does. */
static void generated(void) {
#ifdef __x86_64__
    /* A frame record, a call of the second argument, and a return. */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd6, 0x5d, 0xc3};
#else
    static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#endif
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((long (*)(long, long (*)(long)))page)(300000, steady);
    sprintf(name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    if (map) fprintf(map, "%lx %zx made at run time\n", (long)page, sizeof code), fclose(map);
    say("pid", getpid());
}

OWN_FRAME void brief_wait(void) { usleep(300); RETURN_HERE(); }
OWN_FRAME void long_wait(void) { usleep(2100); RETURN_HERE(); }

static void short_waits(void) {
    long start = micros(CLOCK_MONOTONIC), in_brief = 0, now;
    while ((now = micros(CLOCK_MONOTONIC)) < start + 2000000) {
        brief_wait();
        in_brief += micros(CLOCK_MONOTONIC) - now;
        long_wait(), steady(600);
    }
    say("brief_wait", in_brief), say("all", now - start);
}

OWN_FRAME void *idle_thread(void *unused) {
    for (;;) pause();
    return unused;
}

OWN_FRAME void *busy_thread(void *unused) {
    for (;;) steady(1000);
    return unused;
}

/* Runs until its input ends. No signal reaches it. */
static void server(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(start_thread(idle_thread, NULL), "idle");
    pthread_setname_np(start_thread(busy_thread, NULL), "busy");
    CHECK(write(1, "ready\n", 6) == 6);
    CHECK(read(0, &all, 1) == 0);
}

MAIN(SCENARIO(brief_threads), SCENARIO(faults), SCENARIO(large_stacks), SCENARIO(generated),
     SCENARIO(short_waits), SCENARIO(brief_process), SCENARIO(server))
