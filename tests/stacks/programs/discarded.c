/* Nothing calls these, and together they are longer than the code that is kept. */

extern volatile int sink;

static inline __attribute__((always_inline)) void ghost_inlined(int value) { sink = sink * value; }

#define FOUR(code) code code code code
#define GHOST(name) \
    void name(int value) { FOUR(FOUR(FOUR(FOUR(ghost_inlined(value);)))) }

void ghost_short(void) { sink = 0; }
GHOST(ghost_1) GHOST(ghost_2) GHOST(ghost_3) GHOST(ghost_4)
