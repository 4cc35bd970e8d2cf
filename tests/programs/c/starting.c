/* Starting a child in ways that leave no room for a look at its file. ./child is static, and ./foreign uses musl. */
#include "common.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <spawn.h>
#include <stddef.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static char *words[] = {"child", NULL};

static int spawn(const char *path) {
    pid_t child;
    int error = posix_spawn(&child, path, NULL, NULL, words, environ);
    if (error == 0) CHECK(waitpid(child, NULL, 0) == child);
    return error;
}

/* It kills for opening a file, which a static program has no need of. */
static void add_filter(int way) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_openat, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (way == 0) CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    if (way == 1) CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
    if (way == 2) CHECK(syscall(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0) == 0);
}

OWN_FRAME void start_filtered(int way, int shares_memory, const char *path) {
    pid_t child = shares_memory ? vfork() : fork();
    if (child == 0) add_filter(way), execv("./missing", words), execv(path, words), _exit(0);
    wait_for(child);
}

OWN_FRAME void start_by_vfork(void) {
    pid_t child = vfork();
    if (child == 0) execv("./child", words), _exit(1);
    wait_for(child);
}

static void filters_its_children(void) {
    for (int way = 0; way < 6; way++) start_filtered(way / 2, way % 2, "./child");
    CHECK(spawn("./foreign") == 0);
    start_filtered(0, 1, "./missing");
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
    CHECK(spawn("./foreign") == 0);
}

static void filters_itself(void) {
    pid_t child = fork();
    if (child == 0) add_filter(1), start_by_vfork(), start_by_vfork(), _exit(spawn("./child"));
    wait_for(child);
}

/* Before any library has started. */
static void call_early(void) { CHECK(syscall(SYS_close, -1) == -1 && errno == EBADF && prctl(PR_GET_DUMPABLE) == 1); }
__attribute__((section(".preinit_array"), used)) static void (*early)(void) = call_early;

static const char *target;
static char *top;

static int exec_target(void *by_name) {
    top = __builtin_frame_address(0);
    return by_name ? execvp(target + 2, words) : execv(target, words);
}

static long stack_for(const char *path, int by_name) {
    static _Alignas(16) char stack[65536];
    long untouched = 0;
    memset(stack, 0x5a, sizeof stack);
    target = path;
    wait_for(clone(exec_target, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, by_name ? stack : NULL));
    while (stack[untouched] == 0x5a) untouched++;
    return top - stack - untouched;
}

static void measures_its_stack(void) {
    char *list = getenv("LD_PRELOAD");
    CHECK(clearenv() == 0 && setenv("LD_PRELOAD", list, 1) == 0 && setenv("PATH", "/nowhere:.", 1) == 0);
    const char *paths[] = {"./child", "./script", "./foreign"};
    for (int at = 0; at < 6; at++) fprintf(stderr, "%ld\n", stack_for(paths[at / 2], at % 2));
}

static void starts_a_pipe(void) {
    char event[256];
    int watcher = inotify_init1(IN_NONBLOCK);
    CHECK(mkfifo("pipe", 0700) == 0 && inotify_add_watch(watcher, "pipe", IN_OPEN) >= 0);
    CHECK(spawn("./pipe") == EACCES);
    CHECK(read(watcher, event, sizeof event) == -1 && errno == EAGAIN);
}

static void locks_itself(void) {
    struct flock lock = {.l_type = F_RDLCK}, other = {.l_type = F_WRLCK};
    int file = open("starting", O_RDONLY);
    CHECK(fcntl(file, F_SETLK, &lock) == 0 && spawn("./starting") == 0);
    CHECK(fcntl(file, F_OFD_GETLK, &other) == 0 && other.l_type == F_RDLCK);
}

static void runs_out_of_descriptors(void) {
    char *list = strdup(getenv("LD_PRELOAD"));
    int last = -1;
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){32, 32}) == 0);
    for (int next; (next = dup(1)) >= 0;) last = next;
    for (int spare = 0; spare < 2; spare++, close(last)) {
        CHECK(popen("true", "r") == NULL);
        CHECK(strcmp(getenv("LD_PRELOAD"), list) == 0);
    }
}

MAIN(SCENARIO(filters_its_children), SCENARIO(filters_itself), SCENARIO(measures_its_stack), SCENARIO(starts_a_pipe),
     SCENARIO(locks_itself), SCENARIO(runs_out_of_descriptors))
