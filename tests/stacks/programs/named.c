/* The tests know which lines these are on. */

#ifdef _WIN32
#define EXPORTED __declspec(dllexport) __attribute__((noinline))
#else
#define EXPORTED __attribute__((visibility("default"), noinline))
#endif

volatile int sink;

static inline __attribute__((always_inline)) void inner(int value) {
    sink = value * 7;
}

EXPORTED void outer(int value) {
    sink = 1;
    inner(value);
    sink = 2;
}

static __attribute__((noinline)) int hidden(int value) {
    return sink * value + sink;
}

EXPORTED int root(int value) {
    outer(value);
    return hidden(value) + hidden(sink);
}

#ifdef PADDING
const char padding[PADDING] = {1};
EXPORTED void added(void) { sink = padding[sink]; }
#endif
