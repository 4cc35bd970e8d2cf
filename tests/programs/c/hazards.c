/* Programs that a profiler can crash or stall. */
#include "common.h"

#include <dlfcn.h>
#include <grp.h>
#include <link.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/perf_event.h>
#include <linux/seccomp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>

SPINNER(busy)

#ifdef THREAD_LOCAL_BYTES
__thread char large_thread_local[THREAD_LOCAL_BYTES];
#endif

#ifdef OWN_ALLOCATOR
/* One that is made for a single thread. */
void *__libc_malloc(size_t), *__libc_realloc(void *, size_t);
void *malloc(size_t size) { return gettid() == getpid() ? __libc_malloc(size) : (abort(), NULL); }
void *realloc(void *block, size_t size) { return gettid() == getpid() ? __libc_realloc(block, size) : (abort(), NULL); }
#endif

static void plain(void) {
    START();
    char table[64] = {0};
    __asm__ volatile("" ::"r"(table) : "memory");
    busy(200000);
}

static void *read_zeros(void *file) {
    static char room[1 << 20];
    while (read((long)file, room, sizeof room) > 0) {}
    return NULL;
}

static void cancels_workers(void) {
    long zeros = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 200; round++) {
        void *result;
        pthread_t worker = start_thread(read_zeros, (void *)zeros);
        usleep(2000 + round * 37);
        CHECK(pthread_cancel(worker) == 0 && pthread_join(worker, &result) == 0);
        CHECK(result == PTHREAD_CANCELED);
    }
}

static pthread_barrier_t turns;

static int stay_in_the_loader(struct dl_phdr_info *info, size_t size, void *unused) {
    (void)info, (void)size, (void)unused;
    pthread_barrier_wait(&turns);
    pthread_barrier_wait(&turns);
    return 1;
}

static void *hold_the_loader(void *unused) {
    dl_iterate_phdr(stay_in_the_loader, NULL);
    return unused;
}

/* The lock is never released in the children, so any wait for it shows as a dump without samples. */
static void forks_in_the_loader(void) {
    pthread_barrier_init(&turns, NULL, 2);
    pthread_t holder = start_thread(hold_the_loader, NULL);
    pthread_barrier_wait(&turns);
    for (int round = 0; round < 4; round++) {
        pid_t child = fork();
        if (child == 0) busy(100000), _exit(0);
        wait_for(child);
    }
    pthread_barrier_wait(&turns);
    pthread_join(holder, NULL);
}

/* A child hangs if the profiler held the loader's lock at the fork. */
static void loads_and_forks(void) {
    for (int round = 0; round < 150; round++) {
        dlclose(dlopen("libm.so.6", RTLD_NOW));
        pid_t child = fork();
        if (child == 0) _exit(dlopen("libm.so.6", RTLD_NOW) == NULL);
        wait_for(child);
    }
}

static void *compute_when_told(void *unused) {
    pthread_barrier_wait(&turns);
    pthread_setname_np(pthread_self(), "renamed");
    busy(300000);
    return unused;
}

static void uses_up_its_memory(void) {
    pthread_barrier_init(&turns, NULL, 2);
    pthread_t worker = start_thread(compute_when_told, NULL);
    setrlimit(RLIMIT_AS, &(struct rlimit){1, 1});
    for (size_t size = 1 << 20; size > 0; size /= 2)
        for (void *block; (block = malloc(size));) __asm__ volatile("" ::"r"(block));
    pthread_barrier_wait(&turns);
    pthread_join(worker, NULL);
    busy(300000);
}

/* It is far too small for a signal's frame, and has a guard page below it. */
static void has_a_tiny_signal_stack(void) {
    char *pages = mmap(NULL, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *last = pages + (1 << 16) - getpagesize();
    CHECK(mprotect(last, getpagesize(), PROT_READ | PROT_WRITE) == 0);
    stack_t stack = {.ss_sp = last, .ss_size = 2048};
    while (sigaltstack(&stack, NULL) != 0) stack.ss_size += 256;
    busy(200000);
}

OWN_FRAME void below_the_guard(void) {
    busy(200000);
    RETURN_HERE();
}

static void guards_its_own_stack(void) {
    char room[3 * 4096];
    char *page = (char *)(((size_t)room + 4095) & ~(size_t)4095);
    busy(100000);
    CHECK(mprotect(page, 4096, PROT_NONE) == 0);
    below_the_guard();
    CHECK(mprotect(page, 4096, PROT_READ | PROT_WRITE) == 0);
}

static void add_filter(unsigned verdict) {
#define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1), BPF_STMT(BPF_RET | BPF_K, verdict)
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        REFUSE(SYS_perf_event_open), REFUSE(SYS_sched_setattr), REFUSE(SYS_process_vm_readv),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void *compute_a_while(void *unused) {
    busy(200000);
    return unused;
}

/* Preloaded, the filter comes after the profiler; linked, before. */
static void has_a_killing_filter(void) {
    add_filter(SECCOMP_RET_KILL_PROCESS);
    START();
    pthread_join(start_thread(compute_a_while, NULL), NULL);
    guards_its_own_stack();
}

/* Some kernels freeze when an event reaches a limit on its samples. This one ends whoever sets one. */
static void dies_of_an_event_limit(void) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, PERF_EVENT_IOC_REFRESH, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    START();
    pthread_join(start_thread(compute_a_while, NULL), NULL);
    busy(200000);
}

#ifdef FORBIDS_EVENTS
/* As a kernel does whose perf_event_paranoid is 3. */
long __real_syscall(long call, ...);
long __wrap_syscall(long call, long a, long b, long c, long d, long e, long f) {
    return call == SYS_perf_event_open ? (errno = EACCES, -1) : __real_syscall(call, a, b, c, d, e, f);
}
#endif

/* Prints the distinct users and capabilities that the process's threads have. */
static void print_privileges(void) {
    char command[200];
    sprintf(command, "cat /proc/%d/task/*/status | grep -E '^(Uid|Gid|CapPrm|CapEff)' | sort -u", getpid());
    unsetenv("LD_PRELOAD");
    CHECK(system(command) == 0);
}

/* It keeps its capabilities across the change of user, to change its groups afterwards. */
static void drops_privileges_in_steps(void) {
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2];
    START();
    CHECK(syscall(SYS_capget, &header, sets) == 0 && prctl(PR_SET_KEEPCAPS, 1) == 0);
    CHECK(setuid(65534) == 0 && setgid(65534) != 0);
    CHECK(syscall(SYS_capset, &header, sets) == 0);
    CHECK(setgid(65534) == 0 && setgroups(0, NULL) == 0);
    busy(200000);
}

static void drops_privileges_for_good(void) {
    CHECK(setgid(65534) == 0 && setuid(65534) == 0 && setuid(0) != 0);
    busy(200000);
    print_privileges();
}

#ifdef LINKED
static volatile sig_atomic_t toggles;

static void toggle(int signal) {
    int (*const calls[])(void) = {tickprof_stop,   tickprof_start, tickprof_pause,   tickprof_resume,
                                  tickprof_resume, tickprof_flush, tickprof_snapshot};
    int index = toggles++ % 7;
    if ((calls[index]() == 0) != (index != 4)) _exit(signal + index);
}

/* The handler interrupts the allocator, the loader and the profiler's own calls. */
static void controls_from_a_handler(void) {
    START();
    signal(SIGALRM, toggle);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
    for (size_t round = 0; toggles < 280; round++) {
        struct tickprof_core_status status;
        void *block = malloc(2000 + round % 50000);
        __asm__ volatile("" ::"r"(block));
        free(block);
        if (round % 500 == 0) CHECK(tickprof_flush() == 0 && tickprof_get_status(&status) == 0);
        if (round % 5000 == 0) dlclose(dlopen("libm.so.6", RTLD_NOW));
    }
    signal(SIGALRM, SIG_IGN);
}
#else
static void controls_from_a_handler(void) { CHECK(!"linked"); }
#endif

MAIN(SCENARIO(plain), SCENARIO(cancels_workers), SCENARIO(forks_in_the_loader), SCENARIO(loads_and_forks),
     SCENARIO(uses_up_its_memory), SCENARIO(has_a_tiny_signal_stack), SCENARIO(guards_its_own_stack),
     SCENARIO(has_a_killing_filter), SCENARIO(dies_of_an_event_limit), SCENARIO(drops_privileges_in_steps),
     SCENARIO(drops_privileges_for_good), SCENARIO(controls_from_a_handler))
