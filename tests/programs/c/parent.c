/* `parent WAY FILE` starts ./FILE in that way, and ends as it does. */
#include "common.h"

#include <spawn.h>
#include <sys/syscall.h>

#define WAY(name) if (strcmp(way, name) == 0)

int main(int count, char **words) {
    CHECK(count == 3);
    char *way = words[1], *name = words[2], path[100], *list[] = {name, NULL}, line[500];
    pid_t child = 0;
    sprintf(path, "./%s", name);
    setenv("PATH", "/nowhere:/usr/bin:", 1);
    WAY("execv") execv(path, list);
    WAY("execve") execve(path, list, environ);
    WAY("execvp") execvp(name, list);
    WAY("execvpe") execvpe(name, list, environ);
    WAY("execl") execl(path, name, NULL);
    WAY("execlp") execlp(name, name, NULL);
    WAY("execle") execle(path, name, NULL, environ);
    WAY("fexecve") fexecve(open(path, O_PATH), list, environ);
    WAY("execveat") execveat(open(".", O_PATH), name, list, environ, 0);
    WAY("syscall") syscall(SYS_execve, path, list, environ);
    WAY("vfork") if ((child = vfork()) == 0) execv(path, list), _exit(1);
    WAY("posix_spawn") posix_spawn(&child, path, NULL, NULL, list, environ);
    WAY("posix_spawnp") posix_spawnp(&child, name, NULL, NULL, list, environ);
    WAY("system") return system(path) != 0;
    WAY("popen") return printf("%s", fgets(line, sizeof line, popen(path, "r"))) < 0;
    WAY("large_environment") {
        for (int at = 0; at < 2000; at++) sprintf(line, "V%d", at), setenv(line, "", 1);
        execv(path, list);
    }
    WAY("chroot") CHECK(chroot(".") == 0), execv(path, list);
    WAY("chroot_with_a_copy") {
        char *copy[] = {line, NULL};
        sprintf(line, "LD_PRELOAD=%s", getenv("LD_PRELOAD"));
        CHECK(chroot("nowhere") == -1 && errno == ENOENT && strcmp(getenv("LD_PRELOAD"), line + 11) == 0);
        CHECK(chroot(".") == 0), execve(path, list, copy);
    }
    WAY("setuid") return setuid(65534) != 0 || system(path) != 0;
    CHECK(child > 0);
    wait_for(child);
}
