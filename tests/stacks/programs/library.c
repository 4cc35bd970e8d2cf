/* Stands for precompiled code, which may be built without frame pointers. */

extern volatile int sink;

int library_leaf(int a, int b, int c, int d) { return a * b + c * d + sink; }

/* Keeps enough values across its call to use the frame pointer's register for one. */
__attribute__((noipa)) static int crowded(int (*callback)(int), int value) {
    int a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink, i = sink;
    int j = sink, k = sink, l = sink;
    int result = callback(value);
    return (((((result ^ a) * b ^ c) * d ^ e) * f ^ g) * h ^ i) * j ^ k * (l + result);
}

__attribute__((noipa)) static int plain(int (*callback)(int)) { return callback(1) + 1; }

int library_call(int (*callback)(int)) {
    sink = plain(callback);
    return crowded(callback, 1) + 1;
}
