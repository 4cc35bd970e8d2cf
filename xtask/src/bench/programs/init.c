/* The only program of a Linux that is booted: a short load of system calls, and then the end. */
#include <stdio.h>
#include <sys/random.h>
#include <sys/reboot.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    char bytes[4096];
    if (pipe(ends)) return 1;
    for (int round = 0; round < 100; round++) {
        if (fork() == 0) _exit(getrandom(bytes, sizeof bytes, GRND_INSECURE) < 0);
        wait(0);
        for (int left = 500; left > 0; left--)
            if (write(ends[1], bytes, 64) != read(ends[0], bytes, 64)) return 1;
    }
    puts("done");
    fflush(stdout), tcdrain(1);
    return reboot(RB_POWER_OFF);
}
