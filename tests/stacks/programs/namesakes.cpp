// Built twice, with different values of NUMBER. Each function stores a number that says which it is.

#define STORE(number) (*(volatile unsigned *)0x1000 = 0x5ca1ab00 + NUMBER + (number))
#define INLINED __attribute__((always_inline))

namespace disk {
static inline INLINED void poll() { STORE(1); }
static inline INLINED void poll(int) { STORE(2); }
}

namespace {
__attribute__((noipa)) void helper() { STORE(3); }
}

extern "C" void ROOT() {
    disk::poll();
    disk::poll(0);
    helper();
    auto first = []() INLINED { STORE(4); };
    auto second = []() INLINED { STORE(5); };
    first(), second(), first();
}
