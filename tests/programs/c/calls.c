/* Programs that would notice a signal, or a descriptor, that they did not ask for. */
#include "common.h"

#include <sys/syscall.h>
#include <sys/random.h>
#include <sys/signalfd.h>

SPINNER(busy)
SPINNER(afterwards)

static char megabyte[1 << 20];

static void *drain(void *descriptor) {
    static char room[1 << 16];
    while (read((long)descriptor, room, sizeof room) > 0) {}
    return NULL;
}

/* Each call comes right after computing, and none is retried. */
static void *make_whole_calls(void *unused) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    pthread_t reader = start_thread(drain, (void *)(long)ends[0]);
    for (int round = 0; round < 30; round++) {
        busy(5000);
        CHECK(getrandom(megabyte, sizeof megabyte, 0) == sizeof megabyte);
        busy(5000);
        CHECK(write(ends[1], megabyte, sizeof megabyte) == sizeof megabyte);
        busy(5000);
        CHECK(poll(NULL, 0, 3) == 0 && usleep(3000) == 0);
    }
    close(ends[1]);
    pthread_join(reader, NULL);
    return unused;
}

static void whole_calls(void) { make_whole_calls(NULL); }

#ifdef LINKED
static void whole_calls_beside_snapshots(void) {
    START();
    pthread_t worker = start_thread(make_whole_calls, NULL);
    while (pthread_tryjoin_np(worker, NULL) != 0) CHECK(tickprof_snapshot() == 0);
}
#else
static void whole_calls_beside_snapshots(void) { CHECK(!"linked"); }
#endif

/* The first signal may be pending by the time the thread is found blocking it, but no later one. */
static void blocks_and_asks(void) {
    sigset_t all;
    sigfillset(&all);
    block_behind_our_back(&all);
    int pending = signalfd(-1, &all, SFD_NONBLOCK);
    struct signalfd_siginfo taken;
    busy(200000);
    usleep(200000);
    while (read(pending, &taken, sizeof taken) > 0) {}
    busy(200000);
    CHECK(read(pending, &taken, sizeof taken) < 0);
    sigprocmask(SIG_UNBLOCK, &all, NULL);
    busy(100000);
    afterwards(300000);
}

static void unblocks_only_to_wait(void) {
    sigset_t all, none;
    sigfillset(&all), sigemptyset(&none);
    block_behind_our_back(&all);
    for (int round = 0; round < 200; round++) {
        busy(2000);
        CHECK(ppoll(NULL, 0, &(struct timespec){0, 2000000}, &none) == 0 || round < 100);
    }
}

static void *compute_briefly(void *unused) {
    busy(1000);
    return unused;
}

static void closes_everything(void) {
    busy(100000);
    closefrom(3);
    usleep(400000);
    for (int round = 0; round < 100; round++) {
        pthread_join(start_thread(compute_briefly, NULL), NULL);
        int lowest = dup(1);
        CHECK(lowest == 3 && close(lowest) == 0);
    }
    afterwards(300000);
}

/* The next program handles the sampling signal, and has no profiler. */
static void replaces_itself(void) {
    int ends[2];
    busy(50000);
    CHECK(pipe(ends) == 0);
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0) {
        /* It has a copy of every descriptor until the parent has ended. */
        close(ends[1]);
        syscall(SYS_exit_group, read(ends[0], ends, 1));
    }
    syscall(SYS_execve, "/proc/self/exe", (char *[]){"calls", "expects_no_signal", NULL}, (char *[]){NULL});
    CHECK(!"replaced");
}

static void unexpected(int signal) { _exit(signal); }

static void expects_no_signal(void) {
    signal(SIGURG, unexpected);
    busy(100000);
}

static volatile sig_atomic_t handled;
static struct sigaction replaced;

static void count_and_pass_on(int signal, siginfo_t *info, void *context) {
    handled++;
    if (replaced.sa_flags & SA_SIGINFO) replaced.sa_sigaction(signal, info, context);
}

/* It installs its handler again whenever it finds another there, and always calls that one. */
static void chains_handlers(void) {
    struct sigaction own = {.sa_sigaction = count_and_pass_on, .sa_flags = SA_SIGINFO}, found;
    for (int round = 0; round < 3; round++) {
        sigaction(SIGURG, &own, &found);
        if (found.sa_sigaction != count_and_pass_on) replaced = found;
        usleep(200000);
        handled = 0;
        afterwards(100000);
        raise(SIGURG);
        CHECK(handled >= 1 && handled <= 2);
    }
}

static void count(int signal) { handled += signal == SIGURG; }

/* A sample that is pending would swallow each of these. A runtime with small stacks asks for the signal stack. */
static void relies_on_every_signal(void) {
    struct sigaction own = {.sa_handler = count, .sa_flags = SA_ONSTACK}, found;
    sigset_t urgent;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    sigaction(SIGURG, &own, NULL);
    usleep(200000);
    handled = 0;
    for (int round = 0; round < 50; round++) {
        block_behind_our_back(&urgent);
        afterwards(6000);
        CHECK(raise(SIGURG) == 0 && sigprocmask(SIG_UNBLOCK, &urgent, NULL) == 0);
    }
    CHECK(handled == 50);
    CHECK(sigaction(SIGWINCH, NULL, &found) == 0 && found.sa_flags & SA_ONSTACK);
}

static void (*saved)(int);

static void count_and_call_plainly(int signal) {
    handled++;
    /* As whatever is left in these registers would be. */
    ((void (*)(int, long, long))(void (*)(void))saved)(signal, 8, 16);
}

static void saves_and_restores_the_handler(void) {
    saved = signal(SIGURG, count_and_call_plainly);
    raise(SIGURG);
    CHECK(handled > 0);
    signal(SIGURG, saved);
    usleep(200000);
    afterwards(300000);
}

static void reuses_standard_error(void) {
    unsetenv("TICKPROF_OUT");
    close(2);
    CHECK(open("data", O_WRONLY | O_CREAT, 0644) == 2);
    START();
    busy(50000);
}

MAIN(SCENARIO(whole_calls), SCENARIO(whole_calls_beside_snapshots), SCENARIO(blocks_and_asks),
     SCENARIO(closes_everything), SCENARIO(replaces_itself), SCENARIO(expects_no_signal),
     SCENARIO(unblocks_only_to_wait), SCENARIO(saves_and_restores_the_handler),
     SCENARIO(chains_handlers), SCENARIO(relies_on_every_signal), SCENARIO(reuses_standard_error))
