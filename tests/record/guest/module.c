/* A module of the kernel. A loader puts its three sections of code apart. */
#define APART __attribute__((noinline, noipa))
#define JOIN(a, b) a##b
#define OWN(a, b) JOIN(a, b)

unsigned stir(unsigned state);

static APART unsigned OWN(NAME, _loop)(unsigned state) {
    for (int turn = 0; turn < 2000; turn++) state = state * FACTOR + (state >> 7) + 1;
    return state;
}

APART unsigned OWN(NAME, _poll)(unsigned state) {
    for (volatile int left = 200; left > 0; left--) state = stir(OWN(NAME, _loop)(state));
    return state;
}

APART __attribute__((section(".short"))) unsigned OWN(NAME, _step)(unsigned state) {
    return OWN(NAME, _poll)(state) + FACTOR;
}

APART __attribute__((section(".entry"))) unsigned OWN(NAME, _entry)(unsigned state) {
    return OWN(NAME, _step)(state ^ FACTOR) * 3;
}
