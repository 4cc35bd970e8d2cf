/* One job, before and after a change that makes it take a tenth longer. */
#include "common.h"

SPINNER(unchanged)
SPINNER(changed)

INLINE void job(long micros) {
    unchanged(1200000);
    changed(micros);
    RETURN_HERE();
}

static void before(void) { job(300000); }

static void after(void) { job(450000); }

MAIN(SCENARIO(before), SCENARIO(after))
