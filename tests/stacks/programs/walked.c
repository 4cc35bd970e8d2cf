/* One function for each shape of prologue and epilogue that GCC has. */

#define APART __attribute__((noipa))

int library_call(int (*callback)(int));
int library_leaf(int a, int b, int c, int d);

volatile int sink;

APART int leaf(int value) { return value * 3 + 1; }

APART int leaf_with_locals(int value) {
    volatile int locals[6];
    for (int i = 0; i < 2; i++) locals[i] = value + i;
    return locals[1];
}

APART int leaf_with_many_registers(int value) {
    int a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink, i = sink;
    int j = sink, k = sink, l = sink;
    sink = value;
    return (a ^ l) * (b ^ k) + (c ^ j) * (d ^ i) + (e ^ h) * (f ^ g);
}

APART int returns_early(int value) {
    if (value == 0) return 7;
    return leaf(value) + leaf_with_locals(value);
}

APART int calls_in_tail(int value) { return returns_early(value + 1); }

APART int recurses(int depth) {
    if (depth == 0) return leaf(depth);
    sink = recurses(depth - 1);
    return depth;
}

APART int with_large_frame(int value) {
    volatile char buffer[70000];
    buffer[value] = 1;
    return leaf(buffer[value]) + 1;
}

APART int with_variable_frame(int count) {
    volatile int buffer[count + 1];
    buffer[count] = 1;
    return leaf(buffer[count]) + 1;
}

APART int with_variable_arguments(int count, ...) {
    __builtin_va_list arguments;
    __builtin_va_start(arguments, count);
    int value = leaf(__builtin_va_arg(arguments, int));
    __builtin_va_end(arguments);
    return value + count;
}

#define SWITCH(value, f)                                                                         \
    switch (value) {                                                                             \
    case 0: return f(1) + 3;                                                                     \
    case 1: sink = 4; return f(2) ^ 5;                                                           \
    case 2: return sink;                                                                         \
    case 3: return f(sink) * 7;                                                                  \
    case 4: sink = f(6); return 2;                                                               \
    case 5: sink = 9; return sink - 1;                                                           \
    case 6: return f(7) - sink;                                                                  \
    case 7: return f(8) | sink;                                                                  \
    case 8: return f(9) & sink;                                                                  \
    case 9: sink = 1; sink = 2; return 0;                                                        \
    case 10: sink = 3; return f(sink) + sink;                                                    \
    case 11: return sink << f(1);                                                                \
    default: return -1;                                                                          \
    }

APART int switches(int value) { SWITCH(value, leaf) }
APART int leaf_switches(int value) { SWITCH(value, ) }

APART __attribute__((noreturn)) void fails(void) {
    for (;;) sink = 0;
}

APART int may_fail(int value) {
    if (value == 99) fails();
    if (value == 0) return 1;
    if (leaf(value) == 99) fails();
    return 2;
}

APART __attribute__((cold)) int rarely(int value) { return value + sink; }

APART int with_cold_part(int value) {
    int result = leaf(value);
    if (result == 4) result += rarely(value) * leaf(result);
    return result + leaf(value);
}

APART int calls_pointer(int (*function)(int)) { return function(2) + 1; }

APART int root(void) {
    int sum = leaf(1) + leaf_with_many_registers(2) + returns_early(0) + calls_in_tail(1);
    sum += recurses(2) + with_large_frame(3) + with_variable_frame(2);
    sum += with_variable_arguments(1, 5) + may_fail(0) + may_fail(1) + with_cold_part(1);
    for (int i = 0; i < 7; i++) sum += switches(i) + leaf_switches(i);
    return sum + calls_pointer(returns_early) + library_call(returns_early) + library_leaf(1, 2, 3, 4);
}
