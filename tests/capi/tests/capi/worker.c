/* Starts a worker with every signal blocked, as liblzma does. It is not ready for EINTR. */

#include <poll.h>
#include <pthread.h>
#include <signal.h>

static volatile unsigned sink;

static void *worker(void *failure) {
    for (int round = 0; round < 60; round++) {
        for (int step = 0; step < 10000000; step++) sink += step;
        if (poll(0, 0, 1) != 0) return failure;
    }
    return 0;
}

int main(void) {
    sigset_t all, before;
    pthread_t thread;
    void *failed;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&thread, 0, worker, &all)) return 1;
    pthread_sigmask(SIG_SETMASK, &before, &all);
    pthread_join(thread, &failed);
    return failed || !sigismember(&all, SIGURG);
}
