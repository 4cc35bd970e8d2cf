/* Programs in whose way a preloaded profiler could stand. */
#include "common.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

SPINNER(early)
SPINNER(late)

static int is_blocked(int number) {
    sigset_t now;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &now) == 0);
    return sigismember(&now, number);
}

/* Its own signals wait for it, also the one that samples. */
static void blocks_everything(void) {
    sigset_t all, before, urgent;
    sigfillset(&all), sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    CHECK(sigprocmask(SIG_SETMASK, &all, &before) == 0 && is_blocked(SIGURG));
    early(300000);
    for (int to_thread = 0; to_thread < 2; to_thread++) {
        siginfo_t info;
        CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0);
        CHECK((to_thread ? raise(SIGURG) : kill(getpid(), SIGURG)) == 0);
        do CHECK(sigtimedwait(&urgent, &info, &(struct timespec){5, 0}) == SIGURG);
        while (info.si_code != SI_USER);
        CHECK(info.si_pid == getpid());
    }
    CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0 && !is_blocked(SIGURG));
}

static volatile sig_atomic_t handled;

static void handle(int number) { handled = number; }

static void blocks_its_own_handler(void) {
    sigset_t all, before;
    sigfillset(&all), signal(SIGURG, handle);
    CHECK(sigprocmask(SIG_SETMASK, &all, &before) == 0 && raise(SIGURG) == 0 && !handled);
    CHECK(sigprocmask(SIG_SETMASK, &before, NULL) == 0 && handled);
}

/* Without a handler, a signal that it lets in is gone. */
static void lets_everything_in(void) {
    sigset_t all, none;
    sigfillset(&all), sigemptyset(&none);
    CHECK(sigprocmask(SIG_SETMASK, &all, NULL) == 0 && raise(SIGURG) == 0);
    for (int tries = 0; ppoll(NULL, 0, &(struct timespec){0, 1000000}, &none) != 0; tries++) CHECK(tries < 5);
}

/* As PostgreSQL does. */
static void reads_the_signal(void) {
    sigset_t urgent;
    struct signalfd_siginfo taken;
    sigemptyset(&urgent), sigaddset(&urgent, SIGURG);
    CHECK(sigprocmask(SIG_SETMASK, &urgent, NULL) == 0);
    int pending = signalfd(-1, &urgent, SFD_NONBLOCK);
    usleep(200000);
    while (read(pending, &taken, sizeof taken) > 0) {}
    early(300000);
    CHECK(read(pending, &taken, sizeof taken) < 0);
    CHECK(kill(getpid(), SIGURG) == 0 && read(pending, &taken, sizeof taken) > 0);
}

static void changes_namespaces(void) {
    early(200000);
    CHECK(setns(open("/proc/self/ns/mnt", O_RDONLY), 0) == 0);
    CHECK(unshare(-1) == -1 && errno == EINVAL);
    CHECK(syscall(SYS_unshare, CLONE_NEWUSER) == 0);
    late(400000);
}

static void *work_briefly(void *used) {
    *(long *)used += early(1);
    return NULL;
}

/* Where it is linked, these threads end before they are found. */
static void is_killed_after_brief_threads(void) {
    START();
    long used = 0;
    while (used < 300000) pthread_join(start_thread(work_briefly, &used), NULL);
    usleep(700000);
    raise(SIGKILL);
}

static void *work_late(void *unused) {
    late(200000);
    return unused;
}

static long switches(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

static void idles(void) {
    sleep(1);
    long before = switches();
    sleep(2);
    printf("switches=%ld\n", switches() - before);
    early(200000);
    sleep(1);
    pthread_join(start_thread(work_late, NULL), NULL);
}

MAIN(SCENARIO(blocks_everything), SCENARIO(reads_the_signal), SCENARIO(changes_namespaces), SCENARIO(idles),
     SCENARIO(blocks_its_own_handler), SCENARIO(lets_everything_in), SCENARIO(is_killed_after_brief_threads))
