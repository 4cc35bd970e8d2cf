/* A program or a library whose one function is called WORK, and which can delete itself. */
#include "common.h"

#ifndef USES_LIBRARY
SPINNER(WORK)

void run(void) {
    WORK(30000);
    RETURN_HERE();
}
#endif

#ifndef LIBRARY
void run(void);

int main(int count, char **words) {
    if (count > 1) CHECK(unlink(words[1]) == 0);
    run();
    return 0;
}
#endif
