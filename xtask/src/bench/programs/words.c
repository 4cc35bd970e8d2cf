/* Formats, sorts and matches words for three seconds, mostly inside the C library. */

#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tickprof.h>
#include <time.h>

enum { COUNT = 20000 };

static int compare(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

int main(void) {
    static char *words[COUNT];
    regex_t pattern;
    long matches = 0;
    if (getenv("PROFILE_ITSELF") && tickprof_init() != 0) return 1;
    if (regcomp(&pattern, "([0-9]+)\\.(1|22)+[a-f]", REG_EXTENDED) != 0) return 1;
    while (clock() < 3 * CLOCKS_PER_SEC) {
        for (int i = 0; i < COUNT; i++) snprintf(words[i] = malloc(40), 40, "%.3f%x", rand() / 7.0, i);
        qsort(words, COUNT, sizeof *words, compare);
        for (int i = 0; i < COUNT; i++) {
            matches += regexec(&pattern, words[i], 0, NULL, 0) == 0;
            free(words[i]);
        }
    }
    printf("%ld\n", matches);
}
