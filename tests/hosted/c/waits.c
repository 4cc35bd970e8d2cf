/* Ways to wait above what earlier, deeper calls have left on the stack. Each first fills the stack
   with chains of `earlier_*` frames, which end where its own frame will. */

#include <poll.h>

#define APART __attribute__((noipa))
#define NO_TAIL_CALL __asm__ volatile("")
#define KEEP(room) __asm__ volatile("" : : "r"(room))
#define WAIT poll(0, 0, 30)

typedef void function(int);

APART static void earlier_directly(int depth) {
    if (depth > 0) earlier_directly(depth - 1);
    NO_TAIL_CALL;
}

static function earlier_by_pointer;
static function *volatile earlier = earlier_by_pointer;

APART static void earlier_by_pointer(int depth) {
    if (depth > 0) earlier(depth - 1);
    NO_TAIL_CALL;
}

APART static void waits_in_fixed_frame(int size) {
    char room[3000];
    KEEP(room + size);
    WAIT;
    KEEP(room);
}

APART static void waits_in_aligned_frame(int size) {
    _Alignas(256) char room[3000];
    KEEP(room + size);
    WAIT;
    KEEP(room);
}

APART static void waits_in_varying_frame(int size) {
    char room[size];
    KEEP(room);
    WAIT;
    KEEP(room);
}

APART static void calls_in_its_tail(int size) {
    waits_in_varying_frame(size);
}

#define CASE(name, call)              \
    APART void name(long steps) {     \
        (void)steps;                  \
        earlier_directly(400);        \
        call;                         \
        earlier(400);                 \
        call;                         \
        NO_TAIL_CALL;                 \
    }

static function *volatile fixed = waits_in_fixed_frame, *volatile varying = waits_in_varying_frame;

CASE(fixed_directly, waits_in_fixed_frame(0))
CASE(fixed_by_pointer, fixed(0))
CASE(aligned_directly, waits_in_aligned_frame(0))
CASE(varying_directly, waits_in_varying_frame(3000))
CASE(varying_by_tail_call, calls_in_its_tail(3000))
/* Nothing tells this frame's return address from the old ones below it. */
CASE(varying_by_pointer, varying(3000))
